//! Hook payloads, to and from the fields of their Python classes.

use super::{HookPayload, HookPoint};
use crate::model::{Message, Messages, ModelRequest, ToolCall};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

impl HookPayload {
    pub fn point(&self) -> HookPoint {
        match self {
            Self::IncomingMessage { .. } => HookPoint::IncomingMessage,
            Self::TurnStarted => HookPoint::TurnStarted,
            Self::TurnFinished => HookPoint::TurnFinished,
            Self::ModelRequest { .. } => HookPoint::ModelRequest,
            Self::ModelResponse { .. } => HookPoint::ModelResponse,
            Self::ToolCall { .. } => HookPoint::ToolCall,
            Self::ToolResult { .. } => HookPoint::ToolResult,
            Self::OutgoingText { .. } => HookPoint::OutgoingText,
            Self::KnowledgeQuery { .. } => HookPoint::KnowledgeQuery,
            Self::KnowledgeResults { .. } => HookPoint::KnowledgeResults,
        }
    }

    pub(super) fn fields(&self) -> Value {
        match self {
            Self::TurnStarted | Self::TurnFinished => json!({}),
            Self::IncomingMessage { text } | Self::ModelResponse { text } | Self::OutgoingText { text } => {
                json!({"text": text})
            }
            Self::ModelRequest { request, iteration } => {
                let system = json!({"role": "system", "content": request.system_prompt()});
                let messages = [system].into_iter().chain(request.messages.iter().map(write_message));
                json!({"messages": Vec::from_iter(messages), "iteration": iteration})
            }
            Self::ToolCall { tool, arguments } => json!({"tool_name": tool, "arguments": arguments}),
            Self::ToolResult { tool, value, is_error } => {
                json!({"tool_name": tool, "value": as_text(value), "is_error": is_error})
            }
            Self::KnowledgeQuery { query } => json!({"query": query}),
            Self::KnowledgeResults { query, passages } => json!({"query": query, "passages": passages}),
        }
    }

    /// Takes over the fields that a hook may change.
    pub(super) fn updated(mut self, mut fields: Value) -> Result<Self, String> {
        let fields = &mut fields;
        match &mut self {
            Self::TurnStarted | Self::TurnFinished => {}
            Self::IncomingMessage { text } | Self::ModelResponse { text } | Self::OutgoingText { text } => {
                *text = take(fields, "text")?;
            }
            Self::ModelRequest { request, .. } => read_messages(request, take(fields, "messages")?)?,
            Self::ToolCall { tool, .. } if fields["tool_name"] != **tool => {
                return Err("it changed `tool_name`; raise RetryModel to refuse a call".into());
            }
            Self::ToolCall { arguments, .. } => *arguments = take(fields, "arguments")?,
            Self::ToolResult { value, is_error, .. } => {
                let changed = take(fields, "value")?;
                *value = if value.is_string() { changed } else { from_text(changed) };
                *is_error = take(fields, "is_error")?;
            }
            Self::KnowledgeQuery { query } => *query = take(fields, "query")?,
            Self::KnowledgeResults { passages, .. } => *passages = take(fields, "passages")?,
        }
        Ok(self)
    }
}

fn take<T: DeserializeOwned>(fields: &mut Value, name: &str) -> Result<T, String> {
    let field = fields.get_mut(name).map(Value::take).unwrap_or_default();
    serde_json::from_value(field)
        .map_err(|_| format!("the `{name}` that it returned is missing or of the wrong type"))
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn from_text(value: Value) -> Value {
    value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value)
}

fn write_message(message: &Message) -> Value {
    match message {
        Message::User(text) => json!({"role": "user", "content": text}),
        Message::Assistant { text, calls } if calls.is_empty() => {
            json!({"role": "assistant", "content": text})
        }
        Message::Assistant { text, calls } => {
            let calls = calls.iter().map(|call| {
                let function = json!({"name": call.name, "arguments": as_text(&call.arguments)});
                json!({"id": call.id, "type": "function", "function": function})
            });
            json!({"role": "assistant", "content": text, "tool_calls": Vec::from_iter(calls)})
        }
        Message::ToolResult { call_id, content } => {
            json!({"role": "tool", "tool_call_id": call_id, "content": content})
        }
    }
}

/// System messages, wherever a hook put them, become the one system prompt.
fn read_messages(request: &mut ModelRequest, written: Vec<Value>) -> Result<(), String> {
    let (mut system, mut messages) = (Vec::new(), Vec::new());
    for mut message in written {
        let text = match &message["content"] {
            Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
            _ => take::<Option<String>>(&mut message, "content")?.unwrap_or_default(),
        };
        match take::<String>(&mut message, "role")?.as_str() {
            "system" | "developer" => system.push(text),
            "user" => messages.push(Message::User(text)),
            "tool" => messages
                .push(Message::ToolResult { call_id: take(&mut message, "tool_call_id")?, content: text }),
            "assistant" => {
                let calls = take::<Option<Vec<Value>>>(&mut message, "tool_calls")?.into_iter().flatten();
                let calls = calls.map(|call| read_call(call, &request.messages)).collect::<Result<_, _>>()?;
                messages.push(Message::Assistant { text, calls });
            }
            role => return Err(format!("it returned a message with the unknown role `{role}`")),
        }
    }
    let system = system.join("\n\n");
    match system.strip_prefix(&request.stable_prompt) {
        Some(rest) => request.live_prompt = rest.trim_start_matches('\n').to_owned(),
        None => (request.stable_prompt, request.live_prompt) = (system, String::new()),
    }
    request.messages = messages.into();
    Ok(())
}

fn read_call(mut call: Value, originals: &Messages) -> Result<ToolCall, String> {
    let id: String = take(&mut call, "id")?;
    let mut function = take(&mut call, "function")?;
    let original = originals.iter().find_map(|message| match message {
        Message::Assistant { calls, .. } => calls.iter().find(|call| call.id == id),
        _ => None,
    });
    Ok(ToolCall {
        name: take(&mut function, "name")?,
        arguments: from_text(take(&mut function, "arguments")?),
        extra: original.map(|call| call.extra.clone()).unwrap_or_default(),
        id,
    })
}
