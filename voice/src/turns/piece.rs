//! A stretch of one message, with its audio.

use crate::audio::Format;
use crate::text::Clause;
use std::time::Duration;

/// Slower than any voice, so that guesses at what was heard err on the side of less.
const SLOW_SPEECH_PER_BYTE: Duration = Duration::from_millis(90);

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

pub struct Piece {
    pub source: Source,
    pub clause: Clause,
    pub audio: Vec<u8>,
    pub synthesis: Synthesis,
    pub failures: u8,
    /// False while its turn is only proposed.
    pub may_play: bool,
}

impl Piece {
    pub fn new(source: Source, clause: Clause, may_play: bool) -> Self {
        Self { source, clause, audio: Vec::new(), synthesis: Synthesis::Waiting, failures: 0, may_play }
    }

    pub fn is_complete(&self) -> bool {
        self.synthesis == Synthesis::Complete
    }

    /// The whole words that the first `bytes` of the audio hold, supposing an even pace.
    pub fn words_in(&self, bytes: usize, format: Format) -> &str {
        let text = &self.clause.text;
        let guess = format.bytes_in(SLOW_SPEECH_PER_BYTE) * text.len();
        let total = if self.is_complete() { self.audio.len() } else { guess.max(self.audio.len() + 1) };
        if bytes >= total {
            return text;
        }
        let reached = text.floor_char_boundary(text.trim_end().len() * bytes / total);
        &text[..text[..reached].rfind(char::is_whitespace).unwrap_or(0)]
    }

    /// Ends this piece with the audio that it has, and returns one for the words that it lacks.
    pub fn split_off_unspoken(&mut self, format: Format) -> Self {
        let spoken = self.words_in(self.audio.len(), format).len();
        let clause = Clause { start: self.clause.start + spoken, text: self.clause.text.split_off(spoken) };
        self.complete(format);
        Self { failures: self.failures + 1, ..Self::new(self.source, clause, self.may_play) }
    }

    pub fn complete(&mut self, format: Format) {
        self.audio.truncate(self.audio.len() - self.audio.len() % format.sample_bytes());
        self.synthesis = Synthesis::Complete;
    }
}
