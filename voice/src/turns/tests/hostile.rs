//! Random calls with late, lost and repeated events, checked against the rules that always hold.

use super::*;
use fastrand::Rng;
use std::collections::BTreeMap;

const PHRASES: [&str; 7] = ["", "yes", "um", "wait a moment", "my card and", "12 34", "word word"];

/// The conversation's view of the call.
#[derive(Default)]
struct Referee {
    seen: usize,
    turn: Option<Turn>,
    /// The text of each message whose turn was committed, and how much of it was reported as heard.
    messages: BTreeMap<u64, (String, Option<usize>)>,
    abandoned: u32,
    is_over: bool,
}

#[derive(Default)]
struct Turn {
    is_committed: bool,
    messages: Vec<(u64, String)>,
}

impl Referee {
    fn watch(&mut self, call: &Call) {
        for (_, command) in &call.commands[std::mem::replace(&mut self.seen, call.commands.len())..] {
            assert!(!self.is_over, "{command:?} after the hang-up");
            match command {
                Command::Act(action) => self.judge(action),
                Command::Cue(Cue::NextTurn) => self.abandoned = 0,
                _ => {}
            }
        }
        assert!(call.played.last().is_none_or(|(at, _)| *at <= call.now + 2100), "the carrier is flooded");
    }

    fn judge(&mut self, action: &Action) {
        let is_committed = self.turn.as_ref().map(|turn| turn.is_committed);
        match (action, is_committed) {
            (Action::Submit(_), None) => self.turn = Some(Turn { is_committed: true, ..Turn::default() }),
            (Action::Propose(_), None) if self.abandoned < 2 => self.turn = Some(Turn::default()),
            (Action::Commit, Some(false)) => self.turn.as_mut().unwrap().is_committed = true,
            (Action::Abandon, Some(false)) => (self.turn, self.abandoned) = (None, self.abandoned + 1),
            (Action::Cut { id, heard }, None) => {
                let (text, cut) = self.messages.get_mut(id).expect("only a committed message is cut");
                assert!(text.is_char_boundary(*heard) && cut.replace(*heard).is_none());
            }
            (Action::Play(audio), _) => {
                let committed =
                    self.turn.iter().filter(|turn| turn.is_committed).flat_map(|turn| &turn.messages);
                let mut ids = self.messages.keys().chain(committed.map(|(id, _)| id));
                let is_ours = audio.iter().any(|&byte| byte != audio[0]) || audio[0] == 0 || audio[0] > 200;
                assert!(
                    is_ours || ids.any(|id| *id == u64::from(audio[0])),
                    "an uncommitted message is played"
                );
            }
            (Action::HangUp, None) => self.is_over = true,
            (Action::Interrupt, Some(true)) | (Action::Mark(_) | Action::Clear, _) => {}
            _ => panic!("{action:?} in a turn that is committed: {is_committed:?}"),
        }
    }

    fn say(&mut self, call: &mut Call, random: &mut Rng) {
        let Some(turn) = &mut self.turn else { return };
        let id = call.last_id + 1;
        let text = format!("wörd{id} wörd{id} wörd{id}. ").repeat(random.usize(1..4));
        turn.messages.push((id, text.clone()));
        if random.bool() {
            call.give(Event::Delta { id, text: text[..text.floor_char_boundary(random.usize(..40))].into() });
            self.watch(call);
        }
        call.last_id = id;
        if self.turn.as_ref().is_some_and(|turn| turn.messages.iter().any(|(own, _)| *own == id)) {
            call.give(Event::Message(Message {
                id,
                text,
                is_interruptible: random.u8(..5) > 0,
                is_fixed: false,
            }));
        }
    }

    fn finish(&mut self, call: &mut Call, event: Event) {
        if let Some(turn) = self.turn.take_if(|turn| turn.is_committed) {
            self.messages.extend(turn.messages.into_iter().map(|(id, text)| (id, (text, None))));
            call.give(event);
        }
    }
}

fn disturb(call: &mut Call, referee: &mut Referee, random: &mut Rng) {
    let phrase = PHRASES[random.usize(..PHRASES.len())];
    let answer = random.choice([Answer::Anything, Answer::Confirmation, Answer::YesOrNo, digits(4)]).unwrap();
    match random.u16(..400) {
        0..30 => call.give(Event::Activity(Activity::Sound)),
        30..70 => {
            call.give(Event::Activity(Activity::Speech));
            call.transcript = phrase.into();
        }
        70..150 => call.give(Event::Activity(Activity::Pause { masked: Duration::ZERO })),
        150..170 => call.give(Event::Transcript { text: phrase.into(), is_settled: random.bool() }),
        170..240 => referee.say(call, random),
        240..330 => referee.finish(call, Event::Done(Some(Expected { answer, ..Expected::default() }))),
        330..338 => call.give(Event::Key(random.choice("12#".chars().collect::<Vec<_>>()).unwrap())),
        338..360 => {
            let echoed = call.actions().filter_map(|(at, action)| match action {
                Action::Mark(mark) if at + 2100 < call.now => Some(*mark),
                _ => None,
            });
            let mark = random.choice(echoed.collect::<Vec<_>>()).unwrap_or_else(|| random.u64(..));
            call.give(Event::Mark(mark));
        }
        360..375 => call.echoes_marks ^= true,
        375..385 => call.due.iter_mut().for_each(|(at, _)| *at += 700),
        385..390 => call.due.retain(|(_, event)| !matches!(event, Event::Transcript { .. } | Event::Mark(_))),
        390..397 => {
            call.obey(&Command::CancelSynthesis);
            call.give(Event::SynthesisFailed);
        }
        397..399 => call.give(Event::RecognitionFailed { is_lasting: random.u8(..4) == 0 }),
        _ => call.give(Event::CallerLeft),
    }
}

fn run(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let policy = Policy {
        interruptions: random.u8(..5) > 0,
        min_words: (random.u8(..5) == 0).then_some(2),
        joins_clauses: random.bool(),
        ..POLICY
    };
    let mut call = Call::begin(policy, Abilities { clear: random.u8(..5) > 0, mark: random.u8(..5) > 0 });
    let mut referee = Referee::default();
    for step in 0.. {
        referee.watch(&call);
        if referee.is_over {
            break;
        } else if step < 100 {
            disturb(&mut call, &mut referee, &mut random);
        } else {
            assert!(step < 1000, "the call never ends");
            referee.finish(&mut call, Event::Closed);
        }
        let limit = call.now + random.u64(..if step < 100 { 500 } else { 1500 });
        referee.watch(&call);
        while call.step(limit) {
            referee.watch(&call);
        }
    }
    for (id, (text, cut)) in referee.messages {
        let played = call.played.iter().filter(|(_, tag)| u64::from(*tag) == id).count();
        let claimed = text[..cut.unwrap_or(text.len())].replace(' ', "").len();
        assert!(
            played >= claimed * PACE as usize,
            "message {id}: {claimed} bytes count as heard after {played} ms"
        );
    }
}

#[test]
fn no_order_of_events_breaks_a_rule_or_hangs_a_call() {
    for seed in 0..200 {
        assert!(std::panic::catch_unwind(|| run(seed)).is_ok(), "seed {seed}");
    }
}
