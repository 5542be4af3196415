//! A project's tools and hooks, wherever they run.

mod checks;
mod events;
mod hooks;
mod mcp;
mod operations;
mod outcome;
mod python;
mod resolve;
mod runner;
#[cfg(test)]
mod tests;

pub(crate) use checks::takes;
pub use python::python_command;
pub use runner::Tools;

use crate::catalog::Operation;
use crate::event::Record;
use crate::model::{ModelRequest, ToolSpec};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;

/// A tool named this, followed by an entry's name, checks the model's writes to that entry.
pub const POST_WRITE_PREFIX: &str = "run_after_setting_";

/// Which tools each skill has. Plain data, so that the orchestrator can hold it.
#[derive(Debug, Default)]
pub struct Catalog {
    /// By skill id, then by tool name: the skill's own tools, post-write checks included, and its imports.
    pub skills: HashMap<String, IndexMap<String, Tool>>,
    /// The points that have a `modify_*` hook.
    pub modifying_hooks: Vec<HookPoint>,
    /// Those of the catalog skills, by `<skill>.<id>`. A call in the event log is a `skill_op` if its name is here.
    pub operations: HashMap<String, Arc<Operation>>,
}

/// Models refuse a dot in a tool's name, so they alone know `tides.forecast` as `tides__forecast`.
pub fn name_for_model(tool: &str) -> Cow<'_, str> {
    if tool.contains('.') { tool.replace('.', "__").into() } else { tool.into() }
}

#[derive(Debug, Clone)]
pub struct Tool {
    /// An argument outside `properties` is dropped, or for an operation refused, unless `additionalProperties` is true.
    pub spec: Arc<ToolSpec>,
    pub timeout: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookPoint {
    IncomingMessage,
    TurnStarted,
    TurnFinished,
    ModelRequest,
    ModelResponse,
    ToolCall,
    ToolResult,
    OutgoingText,
    KnowledgeQuery,
    KnowledgeResults,
}

/// What a hook sees, and what a `modify_*` hook gives back.
#[derive(Debug, Clone, PartialEq)]
pub enum HookPayload {
    IncomingMessage { text: String },
    TurnStarted,
    TurnFinished,
    ModelRequest { request: ModelRequest, iteration: usize },
    ModelResponse { text: String },
    ToolCall { tool: String, arguments: Map<String, Value> },
    ToolResult { tool: String, value: Value, is_error: bool },
    OutgoingText { text: String },
    KnowledgeQuery { query: String },
    KnowledgeResults { query: String, passages: Vec<String> },
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum HookError {
    /// It raised `RetryModel` with this feedback.
    #[error("a hook asked the model to try again: {0}")]
    Retry(String),
    /// It raised, hung, returned rubbish or lost its worker.
    #[error("a hook failed: {0}")]
    Failed(String),
}

/// What a running tool asks of its conversation. Its worker waits for each answer.
#[derive(Debug)]
pub enum ContextRequest {
    /// Null if the entry is unset, undeclared or not readable.
    Get {
        name: String,
        answer: oneshot::Sender<Value>,
    },
    /// An error is raised inside the tool.
    Set {
        name: String,
        value: Value,
        answer: oneshot::Sender<Result<(), String>>,
    },
    Send {
        text: String,
    },
    /// An error is raised inside the tool.
    Transfer {
        destination: String,
        answer: oneshot::Sender<Result<(), String>>,
    },
    IsCancelled {
        answer: oneshot::Sender<bool>,
    },
    Events {
        answer: oneshot::Sender<Vec<Record>>,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub struct Invocation {
    pub skill: String,
    pub tool: String,
    pub arguments: Map<String, Value>,
}
