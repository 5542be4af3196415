//! Tool calls for a model whose chat template has none. The server holds each reply to a JSON Schema in which
//! every reply is one call, and words for the user are a call too.

use super::ModelRequest;
use super::endpoint::Endpoint;
use super::history::{self, Turn};
use super::reply::{Draft, PartialCall, Stop};
use serde_json::{Map, Value, json};

/// No project's tool can have this name, since it is not a Python identifier.
const REPLY: &str = "tell-user";
const FORMAT: &str =
    "# Reply format\nReply with one JSON object that names one of these tools and its arguments.";
/// A small model may fill a string for as long as it is let.
const DEFAULT_MAX_TOKENS: u32 = 300;

pub fn body(endpoint: &Endpoint, request: &ModelRequest) -> serde_json::Result<Vec<u8>> {
    let words = json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
    let tools = request.tools.iter().map(|tool| (&*tool.name, &*tool.description, &tool.parameters));
    let (mut guide, mut choices, mut definitions) = (FORMAT.to_owned(), Vec::new(), Map::new());
    for (name, description, parameters) in
        tools.chain([(REPLY, "Answer the user, or ask a question.", &words)])
    {
        guide += &format!("\n- {name}: {description} {}", parameters["properties"]);
        let mut arguments = without_definitions(parameters, choices.len(), &mut definitions)?;
        arguments["additionalProperties"] = (parameters["additionalProperties"] == true).into();
        let properties = json!({"tool": {"const": name}, "arguments": arguments});
        choices.push(json!({
            "type": "object", "properties": properties, "required": ["tool", "arguments"], "additionalProperties": false
        }));
    }
    let system = [&*request.stable_prompt, &guide, &request.live_prompt].join("\n\n");
    let mut messages = vec![("system", system)];
    for (said, call) in &request.examples {
        messages.extend([("user", said.clone()), ("assistant", written(&call.name, &call.arguments))]);
    }
    for turn in history::turns(&request.messages, true) {
        match turn {
            Turn::User(text) => messages.push(("user", text.into())),
            Turn::Assistant { text, calls } => {
                messages.extend(
                    (!text.is_empty()).then(|| ("assistant", written(REPLY, &json!({"text": text})))),
                );
                for asked in calls {
                    messages
                        .push(("assistant", written(&asked.call.name, &asked.arguments().clone().into())));
                    messages.push(("user", format!("(Result of {}: {})", asked.call.name, asked.result())));
                }
            }
        }
    }
    // Many templates refuse two messages of one role in a row.
    messages.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1.extend(["\n", &next.1])).is_some());
    let messages: Vec<_> =
        messages.iter().map(|(role, text)| json!({"role": role, "content": text})).collect();
    let mut schema = json!({"anyOf": choices});
    if !definitions.is_empty() {
        schema["$defs"] = definitions.into();
    }
    let format = json!({"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}});
    let mut body = Map::from_iter([("temperature".into(), 0.into())]);
    if !endpoint.parameters.contains_key("max_completion_tokens") {
        body.insert("max_tokens".into(), DEFAULT_MAX_TOKENS.into());
    }
    body.extend(endpoint.parameters.clone());
    body.extend(
        [("model", json!(endpoint.model)), ("messages", messages.into()), ("response_format", format)]
            .map(|(key, value)| (key.into(), value)),
    );
    serde_json::to_vec(&body)
}

/// A reference starts from the root of the whole schema. So a tool's definitions move there, marked with its number.
fn without_definitions(
    parameters: &Value,
    tool: usize,
    definitions: &mut Map<String, Value>,
) -> serde_json::Result<Value> {
    let marked = parameters.to_string().replace(r##""#/$defs/"##, &format!(r##""#/$defs/t{tool}-"##));
    let mut parameters: Map<String, Value> = serde_json::from_str(&marked)?;
    if let Some(Value::Object(own)) = parameters.shift_remove("$defs") {
        definitions.extend(own.into_iter().map(|(name, schema)| (format!("t{tool}-{name}"), schema)));
    }
    Ok(parameters.into())
}

fn written(tool: &str, arguments: &Value) -> String {
    json!({"tool": tool, "arguments": arguments}).to_string()
}

/// Turns a reply's JSON, as it arrives, into words or a call.
#[derive(Default)]
pub struct Reader {
    json: String,
    passed_on: usize,
}

impl Reader {
    pub fn held(&self) -> usize {
        self.json.len()
    }

    /// Gives the words that `piece` adds.
    pub fn push(&mut self, piece: &str) -> String {
        self.json += piece;
        // Inside the text, or just after it, one of these endings makes the object whole.
        let whole = ["\"}}", "}}", "}", ""].iter().find_map(|end| parse(&format!("{}{end}", self.json)));
        let text = whole
            .as_ref()
            .filter(|whole| whole["tool"] == REPLY)
            .and_then(|it| it["arguments"]["text"].as_str());
        let new = text.and_then(|text| text.get(self.passed_on..)).unwrap_or_default();
        self.passed_on += new.len();
        new.into()
    }

    /// Whether the reply was of use.
    pub fn finish(self, draft: &mut Draft) -> bool {
        match parse(&self.json) {
            Some(whole) if whole["tool"] == REPLY => true,
            Some(whole) => {
                let name = whole["tool"].as_str().unwrap_or_default().into();
                draft.calls.push(PartialCall {
                    name,
                    arguments: whole["arguments"].to_string(),
                    ..Default::default()
                });
                true
            }
            None => self.passed_on > 0 || draft.stop == Some(Stop::OutOfTokens),
        }
    }
}

fn parse(json: &str) -> Option<Value> {
    serde_json::from_str::<Value>(json).ok().filter(|whole| whole["tool"].is_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_stream_and_calls_do_not_however_the_reply_is_split() {
        let words = r#"{ "tool": "tell-user", "arguments": {"text": "Say \"hi\" \u00e9 \ud83d\ude00 }"} }"#;
        let call = r#"{"tool":"note","arguments":{"text":"private"}}"#;
        for (reply, said, calls) in [(words, "Say \"hi\" é 😀 }", 0), (call, "", 1)] {
            for size in 1..reply.len() {
                let (mut reader, mut draft) = (Reader::default(), Draft::default());
                let pieces =
                    reply.as_bytes().chunks(size).map(|piece| reader.push(str::from_utf8(piece).unwrap()));
                assert_eq!(pieces.collect::<String>(), said);
                assert!(reader.finish(&mut draft) && draft.calls.len() == calls);
            }
        }
        let mut reader = Reader::default();
        assert_eq!(reader.push("Hello there."), "");
        assert!(!reader.finish(&mut Draft::default()));
    }
}
