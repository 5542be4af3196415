//! Conversations as they may be shown: to an operator, in a trace or in a webhook. Nothing private is in them.

mod digest;
mod masking;
mod privacy;
#[cfg(test)]
mod tests;
mod timeline;
mod transcript;
mod waterfall;

pub(crate) use masking::remember;
pub use masking::{MASK, mask_for_log};
pub use privacy::Privacy;
pub use timeline::{Ending, Session, Step, Turn, What, ending, timeline};
pub use transcript::transcript;
pub use waterfall::Span;

use crate::event::{Event, Record};
use crate::orchestrator::Orchestrator;
use crate::{Agent, ConversationId, Medium};
use serde_json::Value;

tokio::task_local! {
    /// The conversation that the running task serves, for its log lines.
    pub static CONVERSATION: ConversationId;
}

impl Agent {
    pub fn timeline(&self, log: &[Record]) -> Vec<Session> {
        timeline(log, self.parts().tools.catalog(), &Privacy::of(log, self.project()))
    }

    /// The turn that holds the event `seq` of `log`.
    pub fn turn_at(&self, log: &[Record], seq: u64) -> Option<Turn> {
        self.timeline(log).into_iter().flat_map(|session| session.turns).rfind(|turn| turn.seq <= seq)
    }

    /// The stack, the memory and the gates, as they are after `log`.
    pub fn standing(&self, id: &ConversationId, medium: Medium, log: &[Record]) -> Value {
        self.replay(id, medium, log).standing(&Privacy::of(log, self.project()))
    }

    /// What the model was sent for the call that the event `seq` of `log` ends.
    pub fn prompt(&self, id: &ConversationId, medium: Medium, log: &[Record], seq: u64) -> Option<Value> {
        let ask = match &log.iter().find(|record| record.seq == seq)?.event {
            Event::ModelCalled { ask, .. } | Event::ModelStopped { ask, .. } => ask.as_ref()?,
            _ => return None,
        };
        let before = &log[..log.partition_point(|record| record.seq < ask.seq)];
        Some(self.replay(id, medium, before).prompt_of(ask, &Privacy::of(log, self.project())))
    }

    fn replay(&self, id: &ConversationId, medium: Medium, log: &[Record]) -> Orchestrator {
        Orchestrator::new(self.project().clone(), self.parts().tools.catalog().clone(), id, medium, log)
    }
}
