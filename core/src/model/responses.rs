//! OpenAI's Responses API, the only one in which its newer models may both reason and call tools.

use super::endpoint::Endpoint;
use super::history::{self, Turn};
use super::reply::{Draft, PartialCall, Stop};
use super::{Failure, ModelRequest};
use serde_json::{Map, Value, json};

/// Whether chat completions refused a request, and named this API as the one for it.
pub fn is_asked_for(failure: &Failure) -> bool {
    failure.reason.contains("v1/responses")
}

pub fn body(endpoint: &Endpoint, request: &ModelRequest) -> serde_json::Result<Vec<u8>> {
    let mut input = Vec::new();
    for turn in history::turns(&request.messages, false) {
        match turn {
            Turn::User(text) => input.push(json!({"role": "user", "content": text})),
            Turn::Assistant { text, calls } => {
                input.extend((!text.is_empty()).then(|| json!({"role": "assistant", "content": text})));
                // With the item's own `id`, a call would need the reasoning that led to it.
                for asked in &calls {
                    input.push(json!({"type": "function_call", "call_id": asked.id(endpoint.provider),
                        "name": asked.call.name, "arguments": serde_json::to_string(asked.arguments())?}));
                }
                input.extend(calls.iter().map(|asked| {
                    let id = asked.id(endpoint.provider);
                    json!({"type": "function_call_output", "call_id": id, "output": asked.result()})
                }));
            }
        }
    }
    // `strict`, which is the default here, would make every argument required.
    let tools = request.tools.iter().map(|tool| {
        json!({"type": "function", "name": tool.name, "description": tool.description,
            "parameters": tool.parameters, "strict": false})
    });
    // Unless it is told not to, this API keeps each conversation.
    let mut body = json!({"model": endpoint.model, "instructions": request.system_prompt(), "store": false});
    (body["input"], body["tools"]) = (input.into(), tools.collect());
    add_parameters(&mut body, &endpoint.parameters);
    serde_json::to_vec(&body)
}

/// From their spelling in chat completions.
fn add_parameters(body: &mut Value, parameters: &Map<String, Value>) {
    for (name, value) in parameters {
        let place = match name.as_str() {
            "max_completion_tokens" => &mut body["max_output_tokens"],
            "reasoning_effort" => &mut body["reasoning"]["effort"],
            "verbosity" => &mut body["text"]["verbosity"],
            // A model that reasons refuses the first two, and the API lacks the rest.
            "temperature" | "top_p" => continue,
            "stream_options" | "stop" | "seed" | "frequency_penalty" | "presence_penalty" => continue,
            name => &mut body[name],
        };
        *place = value.clone();
    }
}

pub fn read(data: &str, draft: &mut Draft) -> Result<(), Failure> {
    let event: Value = serde_json::from_str(data)?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (item, response) = (&event["item"], &event["response"]);
    match event["type"].as_str().unwrap_or_default() {
        "response.output_text.delta" | "response.refusal.delta" => draft.text += &text(&event["delta"]),
        "response.output_item.done" if item["type"] == "function_call" => {
            let [id, name, arguments] = ["call_id", "name", "arguments"].map(|key| text(&item[key]));
            draft.calls.push(PartialCall { id, name, arguments, ..PartialCall::default() });
        }
        "response.completed" | "response.incomplete" => {
            let count = |key| response["usage"][key].as_u64().unwrap_or_default();
            draft.usage.prompt_tokens = count("input_tokens");
            draft.usage.completion_tokens = count("output_tokens");
            draft.stop = Some(match response["incomplete_details"]["reason"].as_str() {
                None => Stop::Complete,
                Some("content_filter") => Stop::Filtered,
                Some(_) => Stop::OutOfTokens,
            });
            draft.ended = true;
        }
        "response.failed" => return Err(Failure::passing(text(&response["error"]["message"]))),
        "error" => return Err(Failure::in_stream(data)),
        _ => {}
    }
    Ok(())
}
