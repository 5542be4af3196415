//! One exchange as sound, through the real detector and turn taking. The providers are simulated.

use super::super::*;
use super::voices::{Phrase, SPEECH_LEVEL};
use crate::detect::{Detector, Silero};
use fastrand::Rng;

/// From a turn's start to its reply's first sentence. With the two engines, the providers take 590 ms.
const MODEL_DELAY: u64 = 390;
const INTERIM_EVERY: u64 = 1000;
const ENDPOINTING: u64 = 400;
/// Of the words in an echo, one in this many is misheard.
const MISHEARD_ONE_IN: u8 = 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Condition {
    Clean,
    /// White noise 10 dB below the speech.
    Noisy,
    /// The caller is 20 dB below the usual level.
    Quiet,
    /// The bot comes back 15 to 25 dB down, 60 to 400 ms later.
    Echo,
}

pub struct Scene {
    pub prompt: &'static str,
    pub awaited: Answer,
    /// When each sound begins, and its words.
    pub sounds: Vec<(u64, Phrase, String)>,
}

#[derive(Default)]
pub struct Outcome {
    /// When the first turn was committed, and its words.
    pub turn: Option<(u64, String)>,
    pub replied_at: Option<u64>,
    pub stops: Vec<u64>,
    pub prompt_was_cut: bool,
    pub found_speech: bool,
    pub abandoned: usize,
    pub finalized: usize,
}

/// Like Nova, it knows each word once half of it has been said, and also reports unasked.
#[derive(Default)]
struct Recognizer {
    /// The middle of each word, in order.
    words: Vec<(u64, String)>,
    reported: usize,
    closed: usize,
    heard_until: u64,
}

impl Recognizer {
    /// A word whose middle was silenced is lost.
    fn hear(&mut self, audio: &[u8]) {
        for frame in audio.chunks(160) {
            let span = self.heard_until + 1..=self.heard_until + 20;
            self.heard_until += 20;
            if frame.iter().all(|&byte| byte == Format::TELEPHONE.silence()) {
                self.words.retain(|(at, _)| !span.contains(at));
            }
        }
    }

    fn known(&self, now: u64) -> usize {
        self.words.partition_point(|(at, _)| *at <= now)
    }

    fn report(&mut self, call: &mut Call, is_settled: bool) {
        self.reported = self.known(self.heard_until);
        self.closed = if is_settled { self.reported } else { self.closed };
        let words: Vec<_> = self.words[..self.reported].iter().map(|(_, word)| word.as_str()).collect();
        call.due.push((call.now + ENGINE_DELAY, Event::Transcript { text: words.join(" "), is_settled }));
    }

    fn tick(&mut self, call: &mut Call) {
        let known = self.known(self.heard_until);
        if known > self.closed && call.now > self.words[known - 1].0 + 150 + ENDPOINTING {
            self.report(call, true);
        } else if known > self.reported && call.now.is_multiple_of(INTERIM_EVERY) {
            self.report(call, false);
        }
    }
}

struct Stage {
    call: Call,
    recognizer: Recognizer,
    /// Each byte of the bot's audio is an index into these.
    bot_words: Vec<String>,
    seen: usize,
    proposed: Option<(u64, String)>,
    outcome: Outcome,
}

impl Stage {
    fn obey(&mut self) {
        while let Some((at, command)) = self.call.commands.get(self.seen).cloned() {
            self.seen += 1;
            match command {
                Command::Say { text, .. } => self.synthesize(at, &text),
                Command::Cue(Cue::Finalize(_)) => {
                    self.outcome.finalized += 1;
                    self.recognizer.report(&mut self.call, true);
                }
                Command::Cue(Cue::NextTurn) => {
                    self.recognizer.words.drain(..std::mem::take(&mut self.recognizer.reported));
                    self.recognizer.closed = 0;
                }
                Command::Act(Action::Propose(text)) => self.ask_model(at, text),
                Command::Act(Action::Submit(Input::Speech(text))) => {
                    self.ask_model(at, text);
                    self.commit(at);
                }
                Command::Act(Action::Commit) => self.commit(at),
                Command::Act(Action::Abandon) => {
                    self.outcome.abandoned += 1;
                    self.call.due.retain(|(_, event)| !matches!(event, Event::Message(_)));
                }
                Command::Act(Action::Clear) => self.outcome.stops.push(at),
                Command::Act(Action::Cut { id: 1, .. }) => self.outcome.prompt_was_cut = true,
                _ => {}
            }
        }
    }

    fn synthesize(&mut self, at: u64, text: &str) {
        let mut audio = Vec::new();
        for word in text.split_inclusive(' ') {
            audio.extend(vec![self.bot_words.len() as u8; word.len() * PACE as usize * 8]);
            self.bot_words.push(word.trim().into());
        }
        let events = [Event::Synthesized(audio.into()), Event::SynthesisDone];
        self.call.due.extend(events.map(|event| (at + ENGINE_DELAY, event)));
    }

    /// An awaited answer is understood without the model.
    fn ask_model(&mut self, at: u64, text: String) {
        let delay = if is_whole_answer(&text) { 1 } else { MODEL_DELAY };
        let reply = Message { id: 2, text: "Noted.".into(), is_interruptible: true, is_fixed: false };
        self.call.due.push(((at + delay).max(self.call.now), Event::Message(reply)));
        self.proposed = Some((at + delay, text));
    }

    fn commit(&mut self, at: u64) {
        let (ready, text) = self.proposed.take().unwrap();
        self.call.due.push((ready.max(self.call.now), Event::Done(None)));
        self.outcome.turn.get_or_insert((at, text));
    }

    /// The word that the bot was saying, and for how many milliseconds it had been.
    fn bot_word_at(&self, ms: u64) -> Option<(&str, u64)> {
        let played = &self.call.played;
        let index = played.binary_search_by_key(&ms, |(at, _)| *at).ok()?;
        let word = played[index].1;
        let so_far = played[..index].iter().rev().zip(1..).take_while(|(p, back)| **p == (ms - back, word));
        Some((&self.bot_words[usize::from(word)], so_far.count() as u64))
    }
}

fn encoded(samples: &[f32]) -> Vec<u8> {
    let mut audio = Vec::with_capacity(samples.len());
    Format::TELEPHONE.encode(&samples.iter().map(|&sample| sample as i16).collect::<Vec<_>>(), &mut audio);
    audio
}

fn is_whole_answer(text: &str) -> bool {
    text == "no" || text.ends_with("407 296 558")
}

impl Scene {
    pub fn speech_ends_at(&self) -> u64 {
        self.sounds.last().map_or(0, |(at, sound, _)| at + sound.len() as u64 / 8)
    }

    pub async fn play(
        &self,
        condition: Condition,
        bot: &[f32],
        silero: &Silero,
        random: &mut Rng,
    ) -> Outcome {
        let (gain, noise) = match condition {
            Condition::Noisy => (1.0, SPEECH_LEVEL / 10f32.sqrt()),
            Condition::Quiet => (0.1, 16.0),
            Condition::Clean | Condition::Echo => (1.0, 30.0),
        };
        let (echo_gain, echo_delay) = (10f32.powf(-0.75 - random.f32() / 2.0), random.u64(60..=400));
        let (mut caller, mut recognizer) = (Vec::new(), Recognizer::default());
        for (at, sound, text) in &self.sounds {
            caller.resize(*at as usize * 8, 0.0);
            caller.extend(sound);
            let words: Vec<_> = text.split_whitespace().collect();
            let middle = |index| at + (sound.len() / 8 * (2 * index + 1) / (2 * words.len())) as u64;
            recognizer
                .words
                .extend(words.iter().enumerate().map(|(index, word)| (middle(index), (*word).into())));
        }

        let mut call = Call::begin(POLICY, TWILIO);
        (call.recognizes, call.synthesizes) = (false, false);
        call.message(self.prompt, true);
        let expected = Expected { answer: self.awaited.clone(), is_complete: Box::new(is_whole_answer) };
        call.give(Event::Done(Some(expected)));
        let (bot_words, seen, proposed, outcome) = Default::default();
        let mut stage = Stage { call, recognizer, bot_words, seen, proposed, outcome };
        let mut detector = Detector::new(Format::TELEPHONE, Some(silero.clone()));
        let (mut bot, mut played) = (bot.iter().cycle().skip(random.usize(..bot.len())), Vec::new());
        let end = self.speech_ends_at().max(self.prompt.len() as u64 * PACE) + 2500;
        while stage.call.now < end && stage.outcome.replied_at.is_none() {
            let start = stage.call.now;
            let mut frame: [f32; 160] = std::array::from_fn(|index| {
                let speech = caller.get(start as usize * 8 + index).unwrap_or(&0.0);
                speech * gain + (random.f32() - 0.5) * noise * 3.464
            });
            let is_playing = stage.bot_word_at(start).is_some();
            played.extend(bot.by_ref().take(160).map(|sample| if is_playing { *sample } else { 0.0 }));
            detector.play(&encoded(&played[played.len() - 160..]));
            if let Some(echoed) = start.checked_sub(echo_delay).filter(|_| condition == Condition::Echo) {
                let echo = &played[echoed as usize * 8..];
                frame.iter_mut().zip(echo).for_each(|(sample, echo)| *sample += echo * echo_gain);
                // The caller drowns an echo.
                if let Some((word, so_far)) = stage.bot_word_at(echoed).filter(|_| !self.is_sounding(start))
                    && so_far / 20 == word.len() as u64 * PACE / 40
                {
                    let word = if random.u8(..MISHEARD_ONE_IN) == 0 { "other" } else { word }.to_owned();
                    let place = stage.recognizer.known(start + 1);
                    stage.recognizer.words.insert(place, (start + 1, word));
                }
            }
            stage.recognizer.hear(&detector.hear(&encoded(&frame)));
            while stage.call.step(start + 20) {
                stage.obey();
            }
            for activity in detector.findings().await {
                let is_callers = self.sounds.first().is_some_and(|(at, ..)| start >= *at);
                stage.outcome.found_speech |= activity == Activity::Speech && is_callers;
                stage.call.give(Event::Activity(activity));
            }
            stage.outcome.found_speech |= self.is_sounding(start) && stage.call.turns.is_hearing_speech();
            stage.obey();
            stage.recognizer.tick(&mut stage.call);
            if let Some((committed, _)) = stage.outcome.turn {
                let is_reply = |word: u8| stage.bot_words[usize::from(word)] == "Noted.";
                let first = stage.call.played.iter().find(|(at, word)| *at >= committed && is_reply(*word));
                stage.outcome.replied_at = first.map(|(at, _)| *at);
            }
        }
        stage.outcome
    }

    fn is_sounding(&self, ms: u64) -> bool {
        self.sounds.iter().any(|(at, sound, _)| (*at..at + sound.len() as u64 / 8).contains(&ms))
    }
}

impl TurnTaking {
    fn is_hearing_speech(&self) -> bool {
        self.utterance.as_ref().is_some_and(|utterance| utterance.ended.is_none())
    }
}
