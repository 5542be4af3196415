//! A channel's handle on one conversation.

use crate::{MessageId, Reply, Turn};

/// Turns run one at a time, in the order given.
#[derive(Clone)]
pub struct Conversation {}

/// Too many turns are already waiting.
#[derive(Debug, thiserror::Error)]
#[error("too many messages are waiting in this conversation")]
pub struct Busy;

impl Conversation {
    /// Runs a turn to its end, whether or not the replies are read.
    pub fn submit(&self, _turn: Turn) -> Result<Replies, Busy> {
        todo!()
    }

    /// Starts a turn on a copy of the state. Its replies may be prepared but not played, and it runs no tool
    /// and stores nothing until [`Replies::commit`]. Dropping the replies before that abandons it.
    pub fn propose(&self, _turn: Turn) -> Result<Replies, Busy> {
        todo!()
    }

    /// Reports that the caller heard only the first `heard` bytes of a message. A message counts as heard
    /// otherwise, so report each one that was cut off or dropped before giving the next turn.
    pub fn cut(&self, _message: MessageId, _heard: usize) {
        todo!()
    }
}

/// The replies to one turn.
pub struct Replies {}

impl Replies {
    /// Cancel safe. A proposed turn yields `Done` only after its commit. `None` without a `Done` means that
    /// the turn could not be stored, and its last message was an apology.
    pub async fn next(&mut self) -> Option<Reply> {
        todo!()
    }

    pub fn commit(&mut self) {
        todo!()
    }

    /// Stops the model. A running tool finishes and its result is kept. Read on to `Done`: messages that
    /// still arrive must be played or reported with [`Conversation::cut`].
    pub fn interrupt(&mut self) {
        todo!()
    }
}
