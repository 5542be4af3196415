//! Whole calls on virtual time.

mod acoustic;
mod endings;
mod failures;
mod hostile;
mod interruptions;

use super::*;
use crate::detect::Activity;
use std::time::Duration;

const POLICY: Policy = Policy {
    interruptions: true,
    min_words: None,
    silence_timeout: Duration::from_secs(7),
    is_english: true,
    joins_clauses: true,
};
const TWILIO: Abilities = Abilities { clear: true, mark: true };
/// The stand-in voice's milliseconds for each byte of text.
const PACE: u64 = 60;
const ENGINE_DELAY: u64 = 100;
const STORY: &str = "Your order left our warehouse early on Monday. It should reach you by the weekend.";

/// Turn taking with a carrier, a recognizer and a voice. Each test plays the caller and the conversation.
struct Call {
    turns: TurnTaking,
    start: Instant,
    /// Milliseconds since `start`, as all times are here.
    now: u64,
    commands: Vec<(u64, Command)>,
    due: Vec<(u64, Event)>,
    /// When the carrier plays each millisecond of audio, and a byte of it.
    played: Vec<(u64, u8)>,
    /// What the recognizer will say when it is asked.
    transcript: String,
    last_id: u64,
    echoes_marks: bool,
    recognizes: bool,
    synthesizes: bool,
}

impl Call {
    /// A call whose greeting is awaited.
    fn begin(policy: Policy, abilities: Abilities) -> Self {
        let start = Instant::now();
        let mut call = Self {
            turns: TurnTaking::new(policy, Format::TELEPHONE, abilities, start),
            start,
            now: 0,
            commands: Vec::new(),
            due: Vec::new(),
            played: Vec::new(),
            transcript: String::new(),
            last_id: 0,
            echoes_marks: true,
            recognizes: true,
            synthesizes: true,
        };
        call.give(Event::Time);
        call
    }

    /// A call in which the bot is about to say `text`.
    fn saying(text: &str, answer: Answer) -> Self {
        let mut call = Self::begin(POLICY, TWILIO);
        call.reply(text, answer);
        call
    }

    /// A call in which a question was asked and heard.
    fn awaiting(answer: Answer) -> Self {
        let mut call = Self::saying("Well?", answer);
        call.wait(2000);
        call.played.clear();
        call
    }

    fn give(&mut self, event: Event) {
        self.turns.handle(event, self.start + Duration::from_millis(self.now));
        while let Some(command) = self.turns.poll_command() {
            self.obey(&command);
            self.commands.push((self.now, command));
        }
    }

    fn obey(&mut self, command: &Command) {
        let (now, answer_at) = (self.now, self.now + ENGINE_DELAY);
        let drained = self.played.last().map_or(now, |(at, _)| now.max(at + 1));
        match command {
            Command::Act(Action::Play(audio)) => {
                self.played.extend((drained..).zip(audio.iter().copied().step_by(8)))
            }
            Command::Act(Action::Mark(mark)) if self.echoes_marks => {
                self.due.push((drained, Event::Mark(*mark)))
            }
            Command::Act(Action::Clear) => {
                self.played.retain(|(at, _)| *at < now);
                self.due
                    .iter_mut()
                    .filter(|(_, event)| matches!(event, Event::Mark(_)))
                    .for_each(|due| due.0 = now);
            }
            Command::Say { text, .. } if self.synthesizes => {
                // A number in the text tells whose audio this is.
                let tag = text.split(|c: char| !c.is_ascii_digit()).find_map(|n| n.parse().ok()).unwrap_or(0);
                let audio = vec![tag; text.len() * PACE as usize * 8];
                self.due.extend([
                    (answer_at, Event::Synthesized(audio.into())),
                    (answer_at, Event::SynthesisDone),
                ]);
            }
            Command::CancelSynthesis => {
                self.due.retain(|(_, event)| !matches!(event, Event::Synthesized(_) | Event::SynthesisDone));
            }
            Command::Cue(Cue::Expect(_)) => {}
            Command::Cue(cue) => {
                self.due.retain(|(_, event)| !matches!(event, Event::Transcript { .. }));
                if *cue == Cue::NextTurn {
                    self.transcript.clear();
                } else if matches!(cue, Cue::Finalize(_)) && self.recognizes {
                    self.due.push((answer_at, settled(&self.transcript)));
                }
            }
            _ => {}
        }
    }

    /// Delivers the next event or timeout, unless it comes after `limit`.
    fn step(&mut self, limit: u64) -> bool {
        let timeout =
            self.turns.poll_timeout().map(|at| (at - self.start).as_nanos().div_ceil(1_000_000) as u64);
        let event_at = self.due.iter().map(|(at, _)| *at).min();
        let Some(next) = timeout.into_iter().chain(event_at).min().filter(|next| *next <= limit) else {
            self.now = limit;
            return false;
        };
        self.now = next;
        let event = self.due.iter().position(|(at, _)| *at == next).map(|index| self.due.remove(index).1);
        self.give(event.unwrap_or(Event::Time));
        true
    }

    fn wait(&mut self, ms: u64) {
        let limit = self.now + ms;
        while self.step(limit) {}
    }

    /// The caller speaks for `ms`. Returns when they stopped, which the detector reports 100 ms later.
    fn speak(&mut self, ms: u64, words: &str) -> u64 {
        self.wait(40);
        self.give(Event::Activity(Activity::Sound));
        self.give(Event::Activity(Activity::Speech));
        self.transcript = format!("{} {words}", self.transcript).trim().into();
        self.wait(ms - 40);
        self.due.push((self.now + 100, Event::Activity(Activity::Pause { masked: Duration::ZERO })));
        self.now
    }

    fn message(&mut self, text: &str, is_interruptible: bool) {
        self.last_id += 1;
        self.give(Event::Message(Message {
            id: self.last_id,
            text: text.into(),
            is_interruptible,
            is_fixed: false,
        }));
    }

    fn done(&mut self, answer: Answer) {
        let is_complete = |text: &str| ["yes", "no", "lost", "12 34"].contains(&text);
        self.give(Event::Done(Some(Expected { answer, is_complete: Box::new(is_complete) })));
    }

    fn reply(&mut self, text: &str, answer: Answer) {
        self.message(text, true);
        self.done(answer);
    }

    fn actions(&self) -> impl Iterator<Item = (u64, &Action)> {
        self.commands.iter().filter_map(|(at, command)| match command {
            Command::Act(action) => Some((*at, action)),
            _ => None,
        })
    }

    fn time_of(&self, wanted: Action) -> Option<u64> {
        self.actions().find(|(_, action)| **action == wanted).map(|(at, _)| at)
    }

    /// All that the conversation was told after the call's start.
    fn told(&self) -> Vec<Action> {
        let is_for_carrier =
            |a: &Action| matches!(a, Action::Play(_) | Action::Mark(_) | Action::Clear | Action::HangUp);
        self.actions()
            .skip(1)
            .map(|(_, action)| action.clone())
            .filter(|action| !is_for_carrier(action))
            .collect()
    }

    fn said(&self) -> Vec<&str> {
        let texts = self.commands.iter().filter_map(|(_, command)| match command {
            Command::Say { text, .. } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    fn longest_hole(&self) -> u64 {
        self.played.windows(2).map(|pair| pair[1].0 - pair[0].0 - 1).max().unwrap()
    }

    fn has_played_all_of(&self, text: &str) -> bool {
        self.played.len() as u64 >= (text.len() as u64 - 1) * PACE
    }
}

fn settled(text: &str) -> Event {
    Event::Transcript { text: text.into(), is_settled: true }
}

fn propose(text: &str) -> Action {
    Action::Propose(text.into())
}

fn cut(id: u64, heard: &str) -> Action {
    Action::Cut { id, heard: heard.len() }
}

fn digits(length: usize) -> Answer {
    Answer::Digits { length: Some(length), finish_key: None, allows_speech: true }
}
