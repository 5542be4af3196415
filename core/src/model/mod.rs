//! Generative models behind one request and one reply.

mod anthropic;
mod embeddings;
mod endpoint;
mod group;
mod history;
mod messages;
mod openai;
mod race;
mod reasoning;
mod reply;
mod responses;
mod schema_mode;
mod seam;
#[cfg(test)]
mod tests;

pub use group::Models;
use maestro_providers::Failure;
pub use maestro_providers::http;
pub use messages::Messages;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::sync::Arc;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ModelRequest {
    /// The start of the system prompt, the same from turn to turn, so that providers can cache it.
    pub stable_prompt: String,
    /// The rest of the system prompt.
    pub live_prompt: String,
    /// Starts with a user message and ends with one or with a tool result. Each call has its result.
    pub messages: Messages,
    pub tools: Vec<Arc<ToolSpec>>,
    /// Messages with the call that each should lead to, for a model that has no tool calls of its own.
    pub examples: Vec<(String, ToolCall)>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    User(String),
    /// Several may follow each other.
    Assistant {
        text: String,
        calls: Vec<ToolCall>,
    },
    ToolResult {
        call_id: String,
        content: String,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema of type `object`.
    pub parameters: Value,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Unique within a request. In a reply, whatever the provider gave, which may repeat.
    pub id: String,
    pub name: String,
    /// An object, or the raw text as a string if the model did not write a JSON object.
    pub arguments: Value,
    /// What the provider attached and wants back, such as Gemini's thought signature.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub extra: Map<String, Value>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ModelEvent {
    /// Text for the user, with any reasoning removed.
    Text(String),
    /// The model broke off, and what follows is a whole new reply that begins differently.
    Restart,
    /// The last event.
    Done { calls: Vec<ToolCall>, usage: Usage },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub prompt_tokens: u64,
    pub completion_tokens: u64,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct ModelError(pub String);
