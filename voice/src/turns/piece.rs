//! A stretch of one message, with its audio.

use super::messages::Timing;
use crate::audio::Format;
use crate::text::{Clause, Splitter};
use std::time::Duration;

/// Slower than any voice, so that guesses at what was heard err on the side of less.
const SLOW_SPEECH_PER_BYTE: Duration = Duration::from_millis(90);
const DIGIT_BYTES: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Source {
    /// `None` for our own apologies, which are no part of the conversation.
    pub message: Option<u64>,
    pub is_interruptible: bool,
    pub is_fixed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Synthesis {
    Waiting,
    Running,
    Complete,
}

#[derive(Default)]
struct Size {
    bytes: usize,
    letters: usize,
}

pub fn letters(text: &str) -> usize {
    text.matches(char::is_alphanumeric).count()
}

pub struct Piece {
    pub source: Source,
    pub clause: Clause,
    pub audio: Vec<u8>,
    pub synthesis: Synthesis,
    /// What the voice was given, in which numbers and the like are written out.
    spoken: Size,
    /// From the voice's timings: positions in the audio, each with how many letters it has said by then.
    marks: Vec<(usize, usize)>,
    /// False while its turn is only proposed.
    pub may_play: bool,
}

impl Piece {
    pub fn new(source: Source, clause: Clause, may_play: bool) -> Self {
        let (audio, spoken, marks) = Default::default();
        Self { source, clause, audio, synthesis: Synthesis::Waiting, spoken, marks, may_play }
    }

    pub fn begin(&mut self, spoken: &str) {
        // A digit takes as long to say as a word.
        let bytes = spoken.len() + DIGIT_BYTES * spoken.matches(char::is_numeric).count();
        (self.synthesis, self.spoken) = (Synthesis::Running, Size { bytes, letters: letters(spoken) });
    }

    pub fn add_timings(&mut self, timings: Vec<Timing>, format: Format) {
        for Timing { letters, end } in timings.into_iter().filter(|timing| timing.letters > 0) {
            let before = self.marks.last().map_or(0, |(_, letters)| *letters);
            if before < self.spoken.letters {
                self.marks.push((format.bytes_in(end), before + letters));
            }
        }
    }

    pub fn is_complete(&self) -> bool {
        self.synthesis == Synthesis::Complete
    }

    /// The whole words that the first `bytes` of the audio hold: by the voice's timings, else at an even pace.
    pub fn words_in(&self, bytes: usize, format: Format) -> &str {
        let text = &self.clause.text;
        if self.is_complete() && bytes >= self.audio.len() {
            return text;
        }
        if !self.marks.is_empty() {
            let said = self.marks.iter().take_while(|(at, _)| *at <= bytes).last().map_or(0, |mark| mark.1);
            let mut left = said * letters(text) / self.spoken.letters;
            let is_said = |word: &&str| left.checked_sub(letters(word)).map(|rest| left = rest).is_some();
            let length = text.split_inclusive(char::is_whitespace).take_while(is_said).map(str::len).sum();
            return text[..length].trim_end();
        }
        let guess = format.bytes_in(SLOW_SPEECH_PER_BYTE) * self.spoken.bytes.max(text.len());
        let total = if self.is_complete() { self.audio.len() } else { guess.max(self.audio.len() + 1) };
        let reached = text.floor_char_boundary(text.trim_end().len() * bytes / total);
        &text[..text[..reached].rfind(char::is_whitespace).unwrap_or(0)]
    }

    /// Ends this piece with the audio that it has, and returns one that begins with the first clause that it
    /// does not hold whole. That is always at least the last one, whose end only the voice could have vouched for.
    pub fn split_off_unspoken(&mut self, format: Format) -> Self {
        let said = self.words_in(self.audio.len(), format).len();
        let (text, mut splitter) = (&self.clause.text, Splitter::default());
        let ends = splitter.push(text).into_iter().map(|clause| clause.start + clause.text.len());
        let is_whole = |end: &usize| text[..*end].trim_end().len() <= said && letters(&text[*end..]) > 0;
        let kept = ends.take_while(is_whole).last().unwrap_or(0);
        let (before, start) = (letters(text).max(1), self.clause.start + kept);
        let clause = Clause { start, text: self.clause.text.split_off(kept) };
        self.spoken.letters = (self.spoken.letters * letters(&self.clause.text) / before).max(1);
        self.complete(format);
        Self::new(self.source, clause, self.may_play)
    }

    pub fn complete(&mut self, format: Format) {
        self.audio.truncate(self.audio.len() - self.audio.len() % format.sample_bytes());
        self.synthesis = Synthesis::Complete;
    }
}
