//! The append-only log that is a conversation. Its serialized form is a stored format.

use crate::model::ToolCall;
use crate::{BotMessage, MessageId};
use maestro_config::MemoryKey;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// From 0, without gaps, across all of a conversation's sessions.
    pub seq: u64,
    /// Milliseconds since the Unix epoch.
    pub at: i64,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// No state carries over from before it.
    SessionStarted {
        #[serde(default, skip_serializing_if = "Map::is_empty")]
        metadata: Map<String, Value>,
    },
    SessionEnded,
    User { text: String },
    Bot { message: BotMessage },
    /// Only the first `heard` bytes of a message reached the user.
    Cut { message: MessageId, heard: usize },
    MemorySet { key: MemoryKey, value: Value },
    SkillStarted { skill: String },
    SkillEnded { skill: String, cancelled: bool },
    BlockEnded { skill: String, block: String },
    ToolStarted { call: ToolCall },
    ToolFinished { call_id: String, tool: String, outcome: ToolOutcome },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolOutcome {
    Succeeded(Value),
    /// What the tool returned, or `{"error": ...}` if it raised or could not be started.
    Failed(Value),
    /// It started and never answered, for this reason. Its effects may or may not have happened.
    Unknown(String),
}
