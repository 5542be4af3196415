use super::*;

fn call(id: &str, arguments: Value) -> ToolCall {
    ToolCall { id: id.into(), name: "find".into(), arguments, extra: Map::new() }
}

fn assistant(text: &str, calls: Vec<ToolCall>) -> Message {
    Message::Assistant { text: text.into(), calls }
}

fn result(id: &str) -> Message {
    Message::ToolResult { call_id: id.into(), content: "found".into() }
}

/// Has everything that some provider refuses.
fn awkward() -> ModelRequest {
    let parameters = json!({"type": "object", "properties": {"id": {"type": "integer"}}});
    ModelRequest {
        examples: Vec::new(),
        stable_prompt: "Stable".into(),
        live_prompt: "Live".into(),
        tools: vec![Arc::new(ToolSpec { name: "find".into(), description: "Finds".into(), parameters })],
        messages: vec![
            Message::User("Hi".into()),
            assistant("One.", vec![]),
            assistant(" ", vec![]),
            assistant(
                "Two.",
                vec![call("functions.find:0", json!({"id": 7})), call("c00000002", json!("{oops"))],
            ),
            result("functions.find:0"),
            result("c00000002"),
            Message::User("And?".into()),
            Message::User("".into()),
        ]
        .into(),
    }
}

fn roles(body: &Value) -> String {
    Vec::from_iter(body["messages"].as_array().unwrap().iter().map(|one| one["role"].as_str().unwrap()))
        .join(" ")
}

fn pieces(pieces: &[Value]) -> String {
    pieces.iter().map(|piece| chunk(json!({"tool_calls": [piece]}), None)).collect()
}

fn openai_reply() -> Answer {
    let calls = pieces(&[
        json!({"index": 0, "id": "a", "type": "function", "function": {"name": "find", "arguments": ""}}),
        json!({"index": 0, "function": {"arguments": "{\"id\""}}),
        json!({"index": 0, "function": {"arguments": ":7}"}}),
    ]);
    let usage = json!({"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [],
        "usage": {"prompt_tokens": 90, "completion_tokens": 12, "total_tokens": 102}});
    let end = chunk(json!({}), Some("tool_calls")) + &format!("data: {usage}\n\ndata: [DONE]\n\n");
    Answer::Events(text("Voilà") + &text(".") + &calls + &end)
}

fn call_for_responses() -> Answer {
    let message = "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. \
                   To use function tools, use /v1/responses or set reasoning_effort to 'none'.";
    Answer::Status(400, &[], json!({"error": {"message": message}}).to_string())
}

fn named_events(events: &[Value]) -> Answer {
    let event = |one: &Value| format!("event: {}\ndata: {one}\n\n", one["type"].as_str().unwrap());
    Answer::Events(events.iter().map(event).collect())
}

fn responses_reply() -> Answer {
    let call = json!({"type": "function_call", "id": "fc", "call_id": "a", "name": "find", "arguments": "{\"id\":7}"});
    let usage = json!({"input_tokens": 90, "output_tokens": 12, "total_tokens": 102});
    named_events(&[
        json!({"type": "response.output_item.done", "sequence_number": 0, "output_index": 0,
            "item": {"type": "reasoning", "id": "rs", "summary": []}}),
        json!({"type": "response.output_text.delta", "sequence_number": 1, "output_index": 1, "content_index": 0,
            "item_id": "msg", "delta": "Voilà.", "logprobs": []}),
        json!({"type": "response.output_item.done", "sequence_number": 2, "output_index": 2, "item": call}),
        json!({"type": "response.completed", "sequence_number": 3, "response": {"id": "r", "usage": usage}}),
    ])
}

fn anthropic_reply() -> Answer {
    let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta = |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let end = |index| json!({"type": "content_block_stop", "index": index});
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 80, "output_tokens": 1});
    let events = [
        json!({"type": "message_start", "message":
            {"id": "i", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}}),
        start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
        delta(0, json!({"type": "thinking_delta", "thinking": "Hmm"})),
        delta(0, json!({"type": "signature_delta", "signature": "sig"})),
        end(0),
        start(1, json!({"type": "text", "text": ""})),
        json!({"type": "ping"}),
        delta(1, json!({"type": "text_delta", "text": "Voilà."})),
        end(1),
        start(2, json!({"type": "tool_use", "id": "a", "name": "find", "input": {}})),
        delta(2, json!({"type": "input_json_delta", "partial_json": "{\"id\""})),
        delta(2, json!({"type": "input_json_delta", "partial_json": ":7}"})),
        end(2),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 12}}),
        json!({"type": "message_stop"}),
    ];
    named_events(&events)
}

#[tokio::test]
async fn the_vendors_sdks_accept_our_requests_and_read_the_replies_as_we_do() {
    for (provider, name, replies) in [
        (Provider::OpenAi, "openai", vec![openai_reply()]),
        (Provider::OpenAi, "responses", vec![call_for_responses(), responses_reply()]),
        (Provider::Anthropic, "anthropic", vec![anthropic_reply()]),
    ] {
        let stand_in = StandIn::start(replies.clone()).await;
        let mut settings = stand_in.settings(provider);
        let written = json!({"temperature": 0.1, "max_tokens": 99, "stop": "END", "reasoning_effort": "low"});
        settings.parameters = serde_json::from_value(written).unwrap();
        let models = group([settings]);
        let (said, ending) = hear(&models, awkward()).await;
        let (calls, usage) = ending.unwrap();
        let ours = json!([said, calls[0].id, calls[0].name, calls[0].arguments, usage]);
        assert_eq!(
            ours,
            json!(["Voilà.", "a", "find", {"id": 7}, {"prompt_tokens": 90, "completion_tokens": 12}])
        );

        let mut request = awkward();
        request.messages.extend([assistant(&said, calls), result("a")]);
        hear(&models, request).await.1.unwrap();
        let body = stand_in.seen()[replies.len()].body.to_string();
        let sdk = tokio::process::Command::new(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../target/test-venv/bin/python"
        ))
        .args(["-c", include_str!("sdk.py"), name, &stand_in.base, KEY, &body])
        .output()
        .await
        .expect("`make test` creates target/test-venv");
        assert!(sdk.status.success(), "{}", String::from_utf8_lossy(&sdk.stderr));
        assert_eq!(serde_json::from_slice::<Value>(&sdk.stdout).unwrap(), ours);
        let [ours, theirs] = &stand_in.seen()[replies.len()..] else { panic!("two more requests were made") };
        assert_eq!((&ours.uri, &ours.body), (&theirs.uri, &theirs.body));
        assert_eq!(ours.headers["authorization"], theirs.headers["authorization"]);
    }
}

#[tokio::test]
async fn anthropic_gets_cache_marks_alternating_roles_and_only_budgeted_thinking_back() {
    let stand_in = StandIn::start([anthropic_reply()]).await;
    let (mut budgeted, mut newer) =
        (stand_in.settings(Provider::Anthropic), stand_in.settings(Provider::Anthropic));
    budgeted.parameters.insert("thinking".into(), json!({"type": "enabled", "budget_tokens": 1024}));
    newer.model = Setting::new("claude-sonnet-5-5", Location::default());
    newer.parameters.insert("reasoning_effort".into(), "none".into());
    let (models, mut request) = (group([budgeted]), awkward());
    let (calls, _) = hear(&models, hello()).await.1.unwrap();
    request.messages.extend([assistant("", calls), result("a")]);
    hear(&models, request.clone()).await.1.unwrap();
    hear(&group([newer]), request).await.1.unwrap();
    let [body, newer] = [1, 2].map(|at| stand_in.seen()[at].body.clone());
    assert!(!newer.to_string().contains("thinking") && newer["output_config"]["effort"] == "low");
    assert_eq!(stand_in.seen()[1].headers["x-api-key"], KEY);
    assert_eq!(stand_in.seen()[1].headers["anthropic-version"], "2023-06-01");
    assert_eq!(roles(&body), "user assistant user assistant user");
    let messages = &body["messages"];
    assert_eq!(messages[1]["content"][1]["id"], messages[2]["content"][0]["tool_use_id"]);
    assert!(messages[1]["content"][1]["id"].as_str().unwrap().chars().all(char::is_alphanumeric));
    assert_eq!(messages[3]["content"][0], json!({"type": "thinking", "thinking": "Hmm", "signature": "sig"}));
    for cached in [&body["tools"][0], &body["system"][0], &messages[4]["content"][0]] {
        assert_eq!(cached["cache_control"], json!({"type": "ephemeral"}));
    }
    assert_eq!(body["system"][1], json!({"type": "text", "text": "Live"}));
}

#[tokio::test]
async fn each_dialect_gets_a_history_that_it_accepts() {
    let stand_in = StandIn::start([says("Fine")]).await;
    for provider in [Provider::OpenAi, Provider::Ollama, Provider::Mistral] {
        hear(&stand_in.models(provider), awkward()).await.1.unwrap();
    }
    let [openai, ollama, mistral] = &stand_in.seen()[..] else { panic!("three requests were made") };
    assert_eq!(roles(&openai.body), "system user assistant tool tool user user");
    assert_eq!(openai.body["messages"][0]["content"], "Stable\n\nLive");
    assert_eq!(openai.body["messages"][2]["content"], "One.\n\nTwo.");
    assert_eq!(openai.body["messages"][2]["tool_calls"][1]["function"]["arguments"], "{}");
    assert_eq!(
        (&*ollama.uri, &*roles(&ollama.body)),
        ("/v1/chat/completions", "system user assistant tool tool user")
    );
    assert_eq!(roles(&mistral.body), "system user assistant tool tool assistant user");
    assert!(mistral.body.get("stream_options").is_none());
    let id = mistral.body["messages"][2]["tool_calls"][0]["id"].as_str().unwrap();
    assert!(
        id.len() == 9
            && id.chars().all(char::is_alphanumeric)
            && mistral.body["messages"][3]["tool_call_id"] == id
    );
}

#[tokio::test]
async fn gemini_alone_gets_its_signatures_back() {
    let signature = json!({"google": {"thought_signature": "sig"}});
    let reply =
        pieces(&[json!({"id": "g", "function": {"name": "find"}}), json!({"extra_content": signature})]);
    let stand_in = StandIn::start([Answer::Events(reply + &stop("stop"))]).await;
    let (calls, _) = hear(&stand_in.models(Provider::Gemini), hello()).await.1.unwrap();
    let mut request = hello();
    request.messages.extend([
        assistant("", calls),
        result("g"),
        assistant("", vec![call("e", json!({}))]),
        result("e"),
    ]);
    for provider in [Provider::Gemini, Provider::OpenAi] {
        hear(&stand_in.models(provider), request.clone()).await.1.unwrap();
    }
    let seen = stand_in.seen();
    let extra = |message: usize| &seen[1].body["messages"][message]["tool_calls"][0]["extra_content"];
    assert_eq!(extra(1), &signature);
    assert_eq!(extra(3)["google"]["thought_signature"], "skip_thought_signature_validator");
    assert!(!seen[2].body.to_string().contains("extra_content"));
}

#[tokio::test]
async fn azure_is_addressed_by_deployment_or_by_its_v1_path() {
    let stand_in = StandIn::start([says("Fine")]).await;
    for version in [Some("2024-10-21"), Some("v1")] {
        let mut settings = stand_in.settings(Provider::Azure);
        settings.api_version = version.map(|version| Setting::new(version, Location::default()));
        hear(&group([settings]), hello()).await.1.unwrap();
    }
    let seen = stand_in.seen();
    assert_eq!(seen[0].uri, "/openai/deployments/m/chat/completions?api-version=2024-10-21");
    assert_eq!(seen[1].uri, "/openai/v1/chat/completions");
    assert_eq!(seen[0].headers["api-key"], KEY);
}

#[tokio::test]
async fn a_deployment_that_asks_for_the_responses_api_gets_it_from_then_on() {
    let cut_short = json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": "max_output_tokens"}}});
    let answers = [call_for_responses(), responses_reply(), named_events(&[cut_short]), call_for_responses()];
    let stand_in = StandIn::start(answers).await;
    let mut settings = stand_in.settings(Provider::Azure);
    settings.api_version = Some(Setting::new("2024-10-21", Location::default()));
    settings.parameters.insert("temperature".into(), 0.into());
    let models = group([settings]);
    assert_eq!(hear(&models, awkward()).await.0, "Voilà.");
    assert!(hear(&models, hello()).await.1.unwrap_err().contains("raise max_tokens"));
    assert!(hear(&models, hello()).await.1.unwrap_err().contains("HTTP 400"));
    for Seen { uri, body, .. } in &stand_in.seen()[1..] {
        assert_eq!(
            (&**uri, &body["store"], body.get("temperature")),
            ("/openai/v1/responses", &json!(false), None)
        );
    }
}

#[tokio::test]
async fn in_schema_mode_each_tools_references_lead_to_its_own_definitions() {
    let stand_in = StandIn::start([says(r#"{"tool": "tell-user", "arguments": {"text": "Hi"}}"#)]).await;
    let tools = ["integer", "string"].map(|kind| {
        let parameters = json!({"type": "object", "properties": {"id": {"$ref": "#/$defs/Id"}},
            "$defs": {"Id": {"type": kind}}});
        Arc::new(ToolSpec { name: kind.into(), description: String::new(), parameters })
    });
    let models = group([ModelSettings { calls_by_schema: true, ..stand_in.settings(Provider::SelfHosted) }]);
    assert_eq!(hear(&models, ModelRequest { tools: tools.into(), ..hello() }).await.0, "Hi");
    let schema = &stand_in.seen()[0].body["response_format"]["json_schema"]["schema"];
    for tool in [0, 1].map(|at| &schema["anyOf"][at]["properties"]) {
        let reference = tool["arguments"]["properties"]["id"]["$ref"].as_str().unwrap();
        assert_eq!(schema.pointer(&reference[1..]).unwrap()["type"], tool["tool"]["const"]);
    }
}

#[tokio::test]
async fn calls_are_told_apart_however_a_server_numbers_them() {
    let piece = |index: Option<u8>, id: &str, name: &str, arguments: Value| json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}});
    let (one, two) = (|| json!("{\"n\":1}"), || json!("{\"n\":2}"));
    let dialects = [
        vec![piece(Some(0), "a", "f", one()), piece(Some(0), "b", "f", two())],
        vec![piece(None, "", "f", one()), piece(None, "", "f", two())],
        vec![piece(Some(0), "null", "f", json!({"n": 1})), piece(Some(1), "null", "f", json!({"n": 2}))],
        vec![
            piece(Some(0), "a", "f", json!("{\"n\"")),
            piece(Some(1), "b", "f", json!("{\"n\":")),
            piece(Some(0), "a", "f", json!(":1}")),
            piece(Some(1), "", "", json!("2}")),
        ],
    ];
    for dialect in dialects {
        let stand_in = StandIn::start([Answer::Events(pieces(&dialect) + &stop("stop"))]).await;
        let (calls, _) = hear(&stand_in.models(Provider::SelfHosted), hello()).await.1.unwrap();
        assert!(calls.iter().all(|call| call.name == "f" && !call.id.is_empty()));
        assert_eq!(
            Value::from_iter(calls.into_iter().map(|call| call.arguments)),
            json!([{"n": 1}, {"n": 2}])
        );
    }
}

#[tokio::test]
async fn reasoning_and_loose_framing_do_not_reach_the_user() {
    let parts = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "no"}]}, {"type": "text", "text": "!"}]);
    let events = [
        ": keep-alive\n\ndata: {\"choices\":[]}\n\ndata:{\"choices\":[{\"index\":0}]}\n\n".to_owned(),
        chunk(json!({"content": null, "reasoning_content": "no", "tool_calls": null}), None),
        text("<thi") + &text("nk>no</think>\n") + &text("Yes"),
        chunk(json!({"content": parts}), None),
        pieces(&[json!({"function": {"name": "find", "arguments": "{oops"}})]),
        chunk(json!({}), Some("stop")),
    ];
    let stand_in = StandIn::start([Answer::Events(events.concat().trim_end().replace('\n', "\r\n"))]).await;
    let (said, ending) = hear(&stand_in.models(Provider::SelfHosted), hello()).await;
    assert_eq!((&*said, &ending.unwrap().0[0].arguments), ("Yes!", &json!("{oops")));
}

#[tokio::test]
async fn embeddings_come_in_batches_and_in_order() {
    let answer = |range: std::ops::Range<u8>| {
        let data = range.clone().rev().map(|n| json!({"index": n - range.start, "embedding": [n]}));
        Answer::Status(200, &[], json!({"data": Vec::from_iter(data)}).to_string())
    };
    let stand_in = StandIn::start([answer(0..64), answer(64..70)]).await;
    let models = stand_in.models(Provider::OpenAi);
    let vectors = models.embed(&vec![String::new(); 70]).await.unwrap();
    assert_eq!(vectors, Vec::from_iter((0..70u8).map(|n| vec![f32::from(n)])));
    assert_eq!(
        (&*stand_in.seen()[0].uri, &stand_in.seen()[0].body["input"][0]),
        ("/embeddings", &json!(" "))
    );
    assert!(models.embed(&["one".into()]).await.unwrap_err().0.contains("not 1 vectors"));
}
