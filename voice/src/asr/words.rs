//! A turn's words, put together from a streaming recognizer's reports.

use super::{Certainty, Report, join};

#[derive(Default)]
pub struct Words {
    pub closed: String,
    pub open: String,
    /// Open words that went into an earlier turn, and that the provider will report again.
    pub taken: usize,
}

impl Words {
    /// Returns whether the text changed.
    pub fn add(&mut self, report: &Report) -> bool {
        let fresh = report.text.split_whitespace().skip(self.taken).collect::<Vec<_>>().join(" ");
        let changed = fresh != self.open;
        self.open = fresh;
        if report.certainty >= Certainty::Final {
            *self = Self { closed: self.text(), ..Self::default() };
        }
        changed
    }

    pub fn text(&self) -> String {
        join(&self.closed, &self.open)
    }
}
