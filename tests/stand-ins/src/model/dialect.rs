//! What each vendor's API refuses, and how it streams a reply.

use super::Model;
use axum::http::{HeaderMap, Uri};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    OpenAi,
    Azure,
    Anthropic,
}

impl Dialect {
    pub fn of(uri: &Uri) -> Self {
        match uri.path() {
            "/v1/messages" => Self::Anthropic,
            path if path.starts_with("/openai/") => Self::Azure,
            _ => Self::OpenAi,
        }
    }

    pub fn check(self, uri: &Uri, headers: &HeaderMap, body: &Value) -> Result<(), String> {
        let has = |name: &str, value: &str| headers.get(name).is_some_and(|given| given == value);
        match self {
            // It also stands in for self-hosted servers, which need no key.
            Self::OpenAi if !headers.contains_key("authorization") => {}
            Self::OpenAi => require(has("authorization", &format!("Bearer {}", Model::KEY)), "wrong key")?,
            Self::Azure => {
                require(has("api-key", Model::KEY), "wrong key")?;
                require(
                    uri.query().is_some_and(|query| query.starts_with("api-version=")),
                    "no api-version",
                )?;
            }
            Self::Anthropic => {
                require(has("x-api-key", Model::KEY), "wrong key")?;
                require(has("anthropic-version", "2023-06-01"), "no anthropic-version")?;
            }
        }
        require(body["stream"] == true, "only streams are served")?;
        if self == Self::Anthropic { check_messages(body) } else { check_completion(body) }
    }

    /// Each call's id starts with `id`.
    pub fn events(self, id: &str, text: &str, calls: &[(String, Value)]) -> Vec<String> {
        let words = text.split_inclusive(' ');
        let calls = calls
            .iter()
            .enumerate()
            .map(|(at, (name, arguments))| (at, format!("{id}_{at}"), name, arguments.to_string()));
        if self != Self::Anthropic {
            let reason = if calls.len() == 0 { "stop" } else { "tool_calls" };
            let calls = calls.map(|(index, id, name, arguments)| {
                let function = json!({"name": name, "arguments": arguments});
                json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": function}]})
            });
            let deltas = words.map(|word| json!({"content": word})).chain(calls);
            let choices = deltas.map(|delta| json!({"index": 0, "delta": delta}));
            let choices = choices.chain([json!({"index": 0, "delta": {}, "finish_reason": reason})]);
            return choices
                .map(|choice| match choice.get("finish_reason") {
                    Some(_) => {
                        json!({"choices": [choice], "usage": {"prompt_tokens": 1, "completion_tokens": 1}})
                    }
                    None => json!({"choices": [choice]}),
                })
                .map(|chunk| format!("data: {chunk}\n\n"))
                .chain(["data: [DONE]\n\n".into()])
                .collect();
        }
        let reason = if calls.len() == 0 { "end_turn" } else { "tool_use" };
        let said = (
            json!({"type": "text", "text": ""}),
            words.map(|word| json!({"type": "text_delta", "text": word})).collect(),
        );
        let calls = calls.map(|(_, id, name, arguments)| {
            let start = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
            (start, vec![json!({"type": "input_json_delta", "partial_json": arguments})])
        });
        let mut events = vec![json!({"type": "message_start", "message": {"usage": {"input_tokens": 1}}})];
        for (index, (block, deltas)) in
            (!text.is_empty()).then_some(said).into_iter().chain(calls).enumerate()
        {
            events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
            events.extend(
                deltas
                    .iter()
                    .map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
            );
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        events.push(
            json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 1}}),
        );
        events.push(json!({"type": "message_stop"}));
        events
            .iter()
            .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()))
            .collect()
    }
}

fn check_completion(body: &Value) -> Result<(), String> {
    require(body.get("tools").is_none_or(|tools| items(tools).len() > 0), "`tools` is empty")?;
    let mut unanswered = Vec::new();
    for message in items(&body["messages"]) {
        if message["role"] == "tool" {
            let asked = unanswered.iter().position(|id| *id == &message["tool_call_id"]);
            unanswered.remove(asked.ok_or("a result answers no call")?);
        } else {
            require(unanswered.is_empty(), "a call has no result")?;
            unanswered.extend(items(&message["tool_calls"]).map(|call| &call["id"]));
            require(message["content"].is_string() || !unanswered.is_empty(), "a message has no content")?;
        }
    }
    require(unanswered.is_empty(), "a call has no result")
}

fn check_messages(body: &Value) -> Result<(), String> {
    const KEYS: [&str; 6] = ["model", "max_tokens", "system", "messages", "tools", "stream"];
    require(body.as_object().unwrap().keys().all(|key| KEYS.contains(&key.as_str())), "an unknown key")?;
    require(body["max_tokens"].is_u64(), "no max_tokens")?;
    require(body.to_string().matches(r#""cache_control":"#).count() <= 4, "over four cache marks")?;
    require(
        items(&body["tools"]).all(|tool| tool["input_schema"]["type"] == "object"),
        "a schema is no object",
    )?;
    require(items(&body["messages"]).len() % 2 == 1, "the last message is not the user's")?;
    let mut unanswered = Vec::new();
    for (message, role) in items(&body["messages"]).zip(["user", "assistant"].into_iter().cycle()) {
        require(message["role"] == role, "the roles do not alternate")?;
        let blocks = || items(&message["content"]);
        require(
            blocks().all(|block| block["text"].as_str().is_none_or(|text| !text.trim().is_empty())),
            "blank text",
        )?;
        let results: Vec<_> = blocks().map_while(|block| block.get("tool_use_id")).collect();
        require(results == unanswered, "a message does not open with the results of the calls before it")?;
        unanswered = blocks().filter(|block| block["type"] == "tool_use").map(|block| &block["id"]).collect();
    }
    Ok(())
}

fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map(|items| items.iter()).unwrap_or_default()
}

fn require(holds: bool, fault: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.into()) }
}
