//! The chat socket's frames.

use crate::refusal::Refusal;
use maestro_core::event::{Event, Record};
use maestro_core::{Button, MessageId, Outcome, Reply};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub const SHAPE: &str =
    r#"{"type": "start"}, {"type": "resume", "token": "TOKEN"} or {"type": "message", "text": "TEXT"}"#;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromClient {
    Start { metadata: Option<Map<String, Value>> },
    Resume { token: String },
    Message { text: String, metadata: Option<Map<String, Value>> },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToClient {
    Session { token: String, messages: Vec<Earlier> },
    Delta { id: MessageId, text: String },
    Message { id: MessageId, text: String, buttons: Vec<Button> },
    Done { ended: bool },
    Error(Refusal),
}

#[derive(Serialize)]
#[serde(tag = "from", rename_all = "snake_case")]
pub enum Earlier {
    User { text: String },
    Bot { id: MessageId, text: String, buttons: Vec<Button> },
}

impl From<Reply> for ToClient {
    fn from(reply: Reply) -> Self {
        match reply {
            Reply::Delta { id, text } => Self::Delta { id, text },
            Reply::Message(said) => Self::Message { id: said.id, text: said.text, buttons: said.buttons },
            Reply::Done(outcome) => Self::Done { ended: outcome == Outcome::Closed },
        }
    }
}

impl Earlier {
    pub fn id(&self) -> Option<MessageId> {
        if let Self::Bot { id, .. } = self { Some(*id) } else { None }
    }

    pub fn of(record: Record) -> Option<Self> {
        match record.event {
            Event::User { text } => Some(Self::User { text }),
            Event::Bot { message, .. } => {
                Some(Self::Bot { id: message.id, text: message.text, buttons: message.buttons })
            }
            _ => None,
        }
    }
}
