//! Anthropic's Messages API.

use super::Failure;
use super::ModelRequest;
use super::endpoint::Endpoint;
use super::history::{self, Turn};
use super::reply::{Draft, PartialCall, Stop};
use maestro_config::Provider;
use serde::Serialize;
use serde_json::{Map, Value, json};
use std::borrow::Cow;

/// The API requires a limit. This one is far above a spoken or chat reply.
const DEFAULT_MAX_TOKENS: u32 = 4096;
const THINKING: &str = "thinking";

pub fn parameters(model: &str, written: &Map<String, Value>) -> Map<String, Value> {
    let mut parameters = Map::from_iter([("max_tokens".into(), DEFAULT_MAX_TOKENS.into())]);
    for (name, value) in written {
        let (name, value) = match name.as_str() {
            "max_completion_tokens" => ("max_tokens", value.clone()),
            "stop" => ("stop_sequences", if value.is_array() { value.clone() } else { json!([value]) }),
            "reasoning_effort" if value == "none" || value == "minimal" => match thinks_unasked(model) {
                true => ("output_config", json!({"effort": "low"})),
                false => continue,
            },
            "reasoning_effort" => ("output_config", json!({"effort": value})),
            "temperature" | "top_p" | "top_k" | "seed" | "frequency_penalty" | "presence_penalty" => {
                tracing::warn!("Anthropic's current models take no `{name}`, so it is not sent");
                continue;
            }
            name => (name, value.clone()),
        };
        parameters.insert(name.into(), value);
    }
    parameters.insert("stream".into(), true.into());
    parameters
}

/// As Claude does from its fifth generation on, where thinking can be lessened but not always turned off.
fn thinks_unasked(model: &str) -> bool {
    model.split(['-', '.']).find_map(|part| part.parse::<u8>().ok()).is_some_and(|generation| generation >= 5)
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Cacheable<Tool<'a>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Cacheable<Block<'a>>>,
    messages: Vec<Message<'a>>,
    #[serde(flatten)]
    parameters: &'a Map<String, Value>,
}

#[derive(Serialize)]
struct Cacheable<T> {
    #[serde(flatten)]
    item: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Ephemeral>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "ephemeral")]
struct Ephemeral {}

impl<T> From<T> for Cacheable<T> {
    fn from(item: T) -> Self {
        Self { item, cache_control: None }
    }
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Value,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Vec<Cacheable<Block<'a>>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: &'a str,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: &'a str,
        input: &'a Map<String, Value>,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: &'a str,
    },
    #[serde(untagged)]
    AsReceived(&'a Value),
}

pub fn body(endpoint: &Endpoint, request: &ModelRequest) -> serde_json::Result<Vec<u8>> {
    let tools = request.tools.iter().map(|tool| {
        Tool { name: &tool.name, description: &tool.description, input_schema: &tool.parameters }.into()
    });
    let mut tools: Vec<_> = tools.collect();
    cache_through(&mut tools);
    let mut system = Vec::from_iter(text_block(&request.stable_prompt).map(Cacheable::from));
    cache_through(&mut system);
    system.extend(text_block(&request.live_prompt).map(Cacheable::from));

    // Only thinking on a budget must be sent back. The newer models, which have none, refuse a block if the
    // prompt or the tools have changed since, and ours change with each step.
    let needs_thinking = endpoint.parameters.get(THINKING).is_some_and(|it| it["type"] == "enabled");
    let turns = history::turns(&request.messages, false);
    let mut messages: Vec<Message> = Vec::with_capacity(turns.len());
    let mut add = |role, block| match messages.last_mut() {
        Some(last) if last.role == role => last.content.push(Cacheable::from(block)),
        _ => messages.push(Message { role, content: vec![Cacheable::from(block)] }),
    };
    for turn in &turns {
        match turn {
            Turn::User(text) => add("user", Block::Text { text }),
            Turn::Assistant { text, calls } => {
                let thinking = calls.iter().filter(|_| needs_thinking).filter_map(|asked| {
                    asked.call.extra_from(Provider::Anthropic)?.get(THINKING)?.as_array()
                });
                for block in thinking.flatten().map(Block::AsReceived).chain(text_block(text)) {
                    add("assistant", block);
                }
                for asked in calls {
                    let (id, name) = (asked.id(Provider::Anthropic), &asked.call.name);
                    add("assistant", Block::ToolUse { id, name, input: asked.arguments() });
                }
                for asked in calls {
                    add(
                        "user",
                        Block::ToolResult {
                            tool_use_id: asked.id(Provider::Anthropic),
                            content: asked.result(),
                        },
                    );
                }
            }
        }
    }
    if let Some(last) = messages.last_mut() {
        cache_through(&mut last.content);
    }
    serde_json::to_vec(&Body {
        model: &endpoint.model,
        tools,
        system,
        messages,
        parameters: &endpoint.parameters,
    })
}

/// The API refuses a blank one.
fn text_block(text: &str) -> Option<Block<'_>> {
    (!text.trim().is_empty()).then_some(Block::Text { text })
}

/// Asks for the request to be cached up to the end of `items`.
fn cache_through<T>(items: &mut [Cacheable<T>]) {
    if let Some(last) = items.last_mut() {
        last.cache_control = Some(Ephemeral {});
    }
}

pub fn read(data: &str, draft: &mut Draft) -> Result<(), Failure> {
    let event: Value = serde_json::from_str(data)?;
    match text(&event["type"]) {
        "message_start" => count(&event["message"]["usage"], draft),
        "content_block_start" => start_block(&event["content_block"], event["index"].as_u64(), draft),
        "content_block_delta" => extend_block(&event["delta"], event["index"].as_u64(), draft),
        "message_delta" => {
            count(&event["usage"], draft);
            draft.stop = event["delta"]["stop_reason"].as_str().map(|reason| match reason {
                "max_tokens" | "model_context_window_exceeded" => Stop::OutOfTokens,
                "refusal" => Stop::Filtered,
                _ => Stop::Complete,
            });
        }
        "message_stop" => draft.ended = true,
        "error" => return Err(Failure::in_stream(data)),
        _ => {}
    }
    Ok(())
}

fn start_block(block: &Value, index: Option<u64>, draft: &mut Draft) {
    match text(&block["type"]) {
        "text" => draft.text.push_str(text(&block["text"])),
        "thinking" | "redacted_thinking" => draft.thinking.extend(block.as_object().cloned()),
        "tool_use" => {
            let (id, name) = (text(&block["id"]).into(), text(&block["name"]).into());
            let mut call = PartialCall { index, id, name, ..PartialCall::default() };
            if !draft.thinking.is_empty() {
                call.extra.insert(THINKING.into(), std::mem::take(&mut draft.thinking).into());
            }
            draft.calls.push(call);
        }
        _ => {}
    }
}

fn extend_block(delta: &Value, index: Option<u64>, draft: &mut Draft) {
    match text(&delta["type"]) {
        "text_delta" => draft.text.push_str(text(&delta["text"])),
        "input_json_delta" => {
            if let Some(call) = draft.calls.iter_mut().rfind(|call| call.index == index) {
                call.arguments.push_str(text(&delta["partial_json"]));
            }
        }
        kind @ ("thinking_delta" | "signature_delta") => {
            let field = kind.trim_end_matches("_delta");
            let so_far = draft.thinking.last_mut().map(|block| block.entry(field).or_insert("".into()));
            if let Some(Value::String(so_far)) = so_far {
                so_far.push_str(text(&delta[field]));
            }
        }
        _ => {}
    }
}

/// Counts are cumulative, and cached tokens are counted apart from the rest of the prompt.
fn count(usage: &Value, draft: &mut Draft) {
    let parts = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
    let prompt = parts.iter().filter_map(|part| usage[part].as_u64()).fold(0, u64::saturating_add);
    draft.usage.prompt_tokens = draft.usage.prompt_tokens.max(prompt);
    draft.usage.completion_tokens = usage["output_tokens"].as_u64().unwrap_or(draft.usage.completion_tokens);
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
