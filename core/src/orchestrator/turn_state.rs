//! What the orchestrator tracks while a turn runs. None of it outlives the turn.

use super::offer::Focus;
use super::speech::Draft;
use super::writes::Writing;
use crate::UserInput;
use crate::event::Ask;
use crate::model::ToolCall;
use std::collections::VecDeque;

#[derive(Debug, Clone, Default)]
pub struct TurnState {
    pub running: bool,
    /// It ends once the outbox is empty.
    pub over: bool,
    pub interrupted: bool,
    /// The opener runs before the user's message is read.
    pub opening: bool,
    /// The user's message, until it is logged.
    pub input: Option<UserInput>,
    pub is_keyed: bool,
    /// Nothing has acted on the user's message yet.
    pub unhandled: bool,
    /// The user spoke, and has been told nothing since.
    pub words_due: bool,
    pub owed: Owed,
    /// A tool's result has not been put into words.
    pub unreported: bool,
    /// That result is a failure.
    pub failed: bool,
    /// The skill is done but for one pass in which the model reports that result.
    pub finishing: bool,
    /// It is the user's turn to speak.
    pub yielded: bool,
    /// What the last message was.
    pub said_question: bool,
    pub said_farewell: bool,
    /// The question is asked even though it already has been.
    pub ask_again: bool,
    /// A task ended with nothing under it.
    pub wrap_up_due: bool,
    /// What the model was last shown.
    pub seen: Option<Focus>,
    /// The model has nothing to add while the focus stays like this.
    pub settled: Option<Focus>,
    pub aside: Option<Aside>,
    /// The rest of the batch.
    pub calls: VecDeque<ToolCall>,
    /// The calls were read from the user's words by rule, not by a model.
    pub by_rule: bool,
    /// The model invented a value, so it has no tools until it has asked for it.
    pub must_ask: bool,
    /// The destination of a transfer that is due.
    pub transfer: Option<String>,
    pub writing: Option<Writing>,
    /// Messages that wait for a rephrasing or a hook, and those behind them.
    pub outbox: VecDeque<Draft>,
    /// A hook's reason for refusing the model's last reply.
    pub feedback: Option<String>,
    pub model_calls: usize,
    /// The request that is under way.
    pub ask: Option<Box<Ask>>,
    pub steps: usize,
    pub model_down: bool,
    pub retried_empty: bool,
    pub filler_used: bool,
    pub searched: bool,
}

/// Whether the model has yet to see something, such as a result or a refusal.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owed {
    #[default]
    Nothing,
    /// It matters only while the step stays the same.
    Here,
    Anywhere,
}

/// Text that came with bookkeeping calls alone. If they change nothing for the model, it is the reply, which
/// saves a model call.
#[derive(Debug, Clone)]
pub struct Aside {
    pub text: String,
    /// It was streamed, so it has been sent already.
    pub sent: bool,
}

impl TurnState {
    pub fn owe(&mut self, owed: Owed) {
        self.owed = self.owed.max(owed);
    }

    pub fn moved_on(&mut self) {
        if self.owed == Owed::Here {
            self.owed = Owed::Nothing;
        }
    }

    /// Whether the engine may put a question of its own now.
    pub fn may_ask(&self) -> bool {
        !self.unhandled && !self.yielded && self.owed == Owed::Nothing
    }
}
