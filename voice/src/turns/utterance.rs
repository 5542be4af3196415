//! What the caller is saying, and what its wording and timing suggest.

use super::messages::{Answer, Expected};
use crate::text::{asks_to_stop, is_backchannel, leads_on, trailing_digits, words};
use std::time::{Duration, Instant};

/// The silence that ends a turn: a 500 ms pause inside a sentence, the faint edges of the words around it,
/// and the 40 ms in which the next sound is noticed. A model's reply is seldom ready sooner.
pub const USUAL_WAIT: Duration = Duration::from_millis(680);
/// After a complete expected answer.
const SHORT_WAIT: Duration = Duration::from_millis(300);
/// Pauses between groups of digits reach 1.2 s, and seem longer by the faint edges of the words.
const LONG_WAIT: Duration = Duration::from_millis(1500);
const MOST_ABANDONED: u8 = 2;
/// Bytes of one turn's transcript, which is far more than a minute of speech.
const LONGEST_TEXT: usize = 8192;

pub struct Utterance {
    pub began: Instant,
    /// `None` while the caller is speaking.
    pub ended: Option<Instant>,
    pub text: String,
    pub words: Vec<String>,
    /// The silence after which these words are a whole turn.
    pub wait: Duration,
    /// Added to the wait, since this much of the silence may be faint speech.
    pub masked: Duration,
    pub transcript: Transcript,
    /// It was said while the bot had the floor, and has not taken the floor.
    pub is_out_of_turn: bool,
    /// A first part of it ended while the bot had the floor, and was not transcribed before more came.
    pub has_early_part: bool,
    /// The bot stopped in mid-speech for it.
    pub stopped_bot: bool,
    /// It went on for longer than an echo of the bot could.
    pub outlasted_bot: bool,
    /// The turn just before, of which these words are the late end.
    pub continues: Option<String>,
    pub abandoned: u8,
    /// Sounds after it that were taken for more of it, though no voice was found in them.
    pub doubts: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transcript {
    /// Words are arriving. The instant is that of the latest.
    Open(Instant),
    /// The caller has paused, and the recognizer has yet to be asked.
    Wanted,
    Asked(Instant),
    Settled,
}

impl Utterance {
    pub fn new(began: Instant, is_out_of_turn: bool) -> Self {
        Self {
            began,
            ended: None,
            text: String::new(),
            words: Vec::new(),
            wait: USUAL_WAIT,
            masked: Duration::ZERO,
            transcript: Transcript::Open(began),
            is_out_of_turn,
            has_early_part: false,
            stopped_bot: false,
            outlasted_bot: false,
            continues: None,
            abandoned: 0,
            doubts: 0,
        }
    }

    /// Returns whether the words changed.
    pub fn set_text(&mut self, text: &str) -> bool {
        self.text = text[..text.floor_char_boundary(LONGEST_TEXT)].to_owned();
        let before = std::mem::replace(&mut self.words, words(&self.text));
        before != self.words
    }

    pub fn may_propose(&self) -> bool {
        self.abandoned < MOST_ABANDONED
    }

    pub fn whole_text(&self) -> String {
        self.continues.as_ref().map_or_else(|| self.text.clone(), |start| format!("{start} {}", self.text))
    }

    pub fn choose_wait(&mut self, expected: &Expected) {
        let digits = trailing_digits(&self.words);
        let is_complete = || (expected.is_complete)(&self.whole_text());
        // An amount is written with its sign once the speaker has named the currency.
        let is_amount =
            self.text.split_whitespace().last().is_some_and(|last| last.contains(['$', '€', '£']));
        self.wait = match expected.answer {
            _ if leads_on(&self.words) => LONG_WAIT,
            Answer::Confirmation => USUAL_WAIT,
            _ if expected.answer.is_closed() && is_complete() => SHORT_WAIT,
            _ if is_amount => USUAL_WAIT,
            Answer::Number | Answer::Digits { .. } if digits > 0 => LONG_WAIT,
            _ if digits >= 3 => LONG_WAIT,
            _ => USUAL_WAIT,
        };
    }

    /// Whether it is the bot's own last words, come back down the line and perhaps misheard in part.
    pub fn is_echo_of(&self, recent_text: impl FnOnce() -> String) -> bool {
        !self.outlasted_bot && self.own_words(&recent_text()).len() * 4 <= self.words.len()
    }

    /// Whether it may be a "yes" that was murmured before the question was over.
    pub fn may_be_early_consent(&self, expected: &Expected) -> bool {
        self.has_early_part && expected.answer == Answer::Confirmation && is_backchannel(&self.words)
    }

    /// Whether its words are more than a listener's murmur.
    pub fn claims_floor(&self, recent_text: &str, line_echoes: bool) -> bool {
        if !line_echoes {
            return !is_backchannel(&self.words) && !self.is_echo_of(|| recent_text.into());
        }
        // A single word may be a misheard echo.
        let own = self.own_words(recent_text);
        let meant = own.iter().filter(|word| !is_backchannel(std::slice::from_ref(word)));
        asks_to_stop(&own) || meant.count() > 1 && !is_backchannel(&own)
    }

    fn own_words(&self, recent_text: &str) -> Vec<String> {
        let recent = words(recent_text);
        let recent = &recent[recent.len().saturating_sub(self.words.len() + 5)..];
        self.words.iter().filter(|word| !recent.contains(word)).cloned().collect()
    }
}
