//! Turns that are typed during a call.

use super::{Input, Reply, TurnTaking};

/// Any more are dropped.
const MOST_WAITING: usize = 16;

impl TurnTaking {
    pub(super) fn handle_typed(&mut self, text: String) {
        self.drop_utterance();
        if self.typed.len() < MOST_WAITING {
            self.typed.push_back(text);
        }
    }

    /// Like keys, they wait for the bot if it may not be interrupted. They never stop a turn that is running.
    pub(super) fn take_typed(&mut self) {
        if !self.typed.is_empty() && self.reply == Reply::None && self.may_interrupt() {
            self.drop_utterance();
            self.interrupt();
            self.typed.pop_front().into_iter().for_each(|text| self.submit(Input::Typed(text)));
        }
    }
}
