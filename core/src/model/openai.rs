//! Chat completions, in the dialects of OpenAI, Azure, Gemini, Mistral and self-hosted servers.

use super::Failure;
use super::ModelRequest;
use super::endpoint::Endpoint;
use super::history::{self, Exchange, NOTHING_SAID, Turn};
use super::reply::{Draft, PartialCall, Stop};
use maestro_config::Provider;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::borrow::Cow;
use std::sync::LazyLock;

/// Gemini refuses a call without a thought signature, and takes this one for a call that it did not make.
static UNSIGNED: LazyLock<Map<String, Value>> = LazyLock::new(|| {
    let signature = json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
    Map::from_iter([("extra_content".into(), signature)])
});

pub fn parameters(provider: Provider, written: &Map<String, Value>) -> Map<String, Value> {
    let spelled = written.iter().map(|(name, value)| {
        let name = match (name.as_str(), provider) {
            ("max_tokens", Provider::OpenAi | Provider::Azure) => "max_completion_tokens",
            ("max_completion_tokens", Provider::Mistral | Provider::Ollama) => "max_tokens",
            ("seed", Provider::Mistral) => "random_seed",
            (name, _) => name,
        };
        (name.to_owned(), value.clone())
    });
    let mut parameters: Map<_, _> = spelled.collect();
    parameters.insert("stream".into(), true.into());
    // Mistral reports usage unasked, and refuses keys that it does not know.
    if provider != Provider::Mistral {
        parameters.insert("stream_options".into(), json!({"include_usage": true}));
    }
    parameters
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    messages: Vec<Message<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(flatten)]
    parameters: &'a Map<String, Value>,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Message<'a> {
    System {
        content: &'a str,
    },
    User {
        content: &'a str,
    },
    Assistant {
        content: Option<&'a str>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        content: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        name: Option<&'a str>,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: Cow<'a, str>,
    function: CalledFunction<'a>,
    #[serde(flatten)]
    extra: Option<&'a Map<String, Value>>,
}

#[derive(Serialize)]
struct CalledFunction<'a> {
    name: &'a str,
    arguments: String,
}

pub fn body(endpoint: &Endpoint, request: &ModelRequest) -> serde_json::Result<Vec<u8>> {
    let provider = endpoint.provider;
    let system = request.system_prompt();
    let turns = history::turns(&request.messages, !matches!(provider, Provider::OpenAi | Provider::Azure));
    let mut messages = Vec::with_capacity(2 * turns.len() + 1);
    messages.extend((!system.is_empty()).then_some(Message::System { content: &system }));
    for turn in &turns {
        match turn {
            Turn::User(content) => {
                // Mistral lets only the assistant follow a result.
                if provider == Provider::Mistral && matches!(messages.last(), Some(Message::Tool { .. })) {
                    messages.push(Message::Assistant { content: Some(NOTHING_SAID), tool_calls: Vec::new() });
                }
                messages.push(Message::User { content });
            }
            Turn::Assistant { text, calls } => {
                let tool_calls = calls.iter().enumerate().map(|(at, asked)| call(asked, at == 0, provider));
                let content = (!text.is_empty()).then_some(&**text);
                messages
                    .push(Message::Assistant { content, tool_calls: tool_calls.collect::<Result<_, _>>()? });
                messages.extend(calls.iter().map(|asked| Message::Tool {
                    tool_call_id: asked.id(provider),
                    content: asked.result(),
                    name:
                        matches!(provider, Provider::Gemini | Provider::Mistral).then_some(&asked.call.name),
                }));
            }
        }
    }
    let tools = request.tools.iter().map(|tool| Tool {
        function: Function { name: &tool.name, description: &tool.description, parameters: &tool.parameters },
    });
    serde_json::to_vec(&Body {
        model: &endpoint.model,
        messages,
        tools: tools.collect(),
        parameters: &endpoint.parameters,
    })
}

fn call<'a>(asked: &Exchange<'a>, is_first: bool, provider: Provider) -> serde_json::Result<Call<'a>> {
    let unsigned = (is_first && provider == Provider::Gemini).then(|| &*UNSIGNED);
    Ok(Call {
        id: asked.id(provider),
        function: CalledFunction {
            name: &asked.call.name,
            arguments: serde_json::to_string(asked.arguments())?,
        },
        extra: asked.call.extra_from(provider).or(unsigned),
    })
}

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Counts>,
    error: Option<IgnoredAny>,
    /// vLLM's errors are flat.
    message: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<Value>,
    refusal: Option<String>,
    tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<u64>,
    id: Option<String>,
    function: Option<FunctionDelta>,
    #[serde(flatten)]
    extra: Map<String, Value>,
}

#[derive(Default, Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    arguments: Option<Value>,
}

#[derive(Deserialize)]
struct Counts {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
}

pub fn read(event: &str, draft: &mut Draft) -> Result<(), Failure> {
    if event == "[DONE]" {
        draft.ended = true;
        return Ok(());
    }
    let chunk: Chunk = serde_json::from_str(event)?;
    if chunk.error.is_some() || (chunk.message.is_some() && chunk.choices.is_none()) {
        return Err(Failure::in_stream(event));
    }
    if let Some(counts) = chunk.usage {
        draft.usage.prompt_tokens = counts.prompt_tokens.unwrap_or_default();
        draft.usage.completion_tokens = counts.completion_tokens.unwrap_or_default();
    }
    let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
    match choice.finish_reason.as_deref() {
        None | Some("") => {}
        Some("error") => return Err(Failure::passing("the provider ended the reply with an error")),
        Some("length" | "model_length") => draft.stop = Some(Stop::OutOfTokens),
        Some("content_filter") => draft.stop = Some(Stop::Filtered),
        Some(_) => draft.stop = Some(Stop::Complete),
    }
    let Some(delta) = choice.delta else { return Ok(()) };
    match &delta.content {
        Some(Value::String(text)) => draft.text.push_str(text),
        // Mistral's reasoning models send typed parts, of which those that think have no `text`.
        Some(Value::Array(parts)) => draft.text.extend(parts.iter().filter_map(|part| part["text"].as_str())),
        _ => {}
    }
    draft.text.extend(delta.refusal);
    for piece in delta.tool_calls.into_iter().flatten() {
        add_to_call(&mut draft.calls, piece);
    }
    Ok(())
}

/// Servers leave out, repeat and reuse both ids and indexes, so neither is relied on alone.
fn add_to_call(calls: &mut Vec<PartialCall>, piece: CallDelta) {
    let CallDelta { index, id, function, extra } = piece;
    let FunctionDelta { name, arguments } = function.unwrap_or_default();
    let (id, name) = (id.unwrap_or_default(), name.unwrap_or_default());
    let arguments = match arguments {
        Some(Value::String(text)) => text,
        other => other.map(|whole| whole.to_string()).unwrap_or_default(),
    };
    let agree = |old: &str, new: &str| old.is_empty() || new.is_empty() || old == new;
    let candidate = calls.iter().rposition(|call| {
        agree(&call.id, &id) && (index.is_none() || call.index.is_none() || call.index == index)
    });
    let continued = candidate.filter(|&at| {
        let is_whole = || serde_json::from_str::<IgnoredAny>(&calls[at].arguments).is_ok();
        agree(&calls[at].name, &name) && (name.is_empty() || arguments.trim().is_empty() || !is_whole())
    });
    let at = continued.unwrap_or_else(|| {
        calls.push(PartialCall { index, ..PartialCall::default() });
        calls.len() - 1
    });
    let call = &mut calls[at];
    if call.id.is_empty() {
        call.id = id;
    }
    if call.name.is_empty() {
        call.name = name;
    }
    call.arguments.push_str(&arguments);
    call.extra.extend(extra.into_iter().filter(|(key, value)| key != "type" && !value.is_null()));
}
