use super::*;
use crate::model::{Message, ToolCall};

const HOOKS: &str = r#"
from rasa.mantle.hooks import *
SEEN, FINISHED = [], asyncio.Event()
@modify_outgoing_message()
async def first(payload: OutgoingTextPayload):
    return eval(payload.text)
@modify_outgoing_text()
async def second(payload):
    return payload.model_copy(update={"text": payload.text + "!"})
@modify_tool_call()
async def guard(payload):
    if payload.arguments["amount"] > 100:
        raise RetryModel("Too much.")
    return payload.model_copy(update={"arguments": {"amount": 1}})
@modify_tool_result()
async def redact(payload):
    return payload.model_copy(update={"value": payload.value.replace("1234", "****")})
@modify_model_request()
async def remind(payload):
    extra = [{"role": "system", "content": "Be brief."}] * payload.iteration
    return payload.model_copy(update={"messages": payload.messages + extra})
@on_incoming_message()
async def note(payload):
    SEEN.append(payload.sender_id + payload.text)
@on_turn_finished()
async def finished(payload):
    FINISHED.set()
"#;

#[tokio::test]
async fn hooks_change_refuse_or_fail() {
    let (fixture, ann) = (Fixture::start(&[("hooks.py", HOOKS)]).await, conversation("ann"));
    let modify = async |payload| fixture.tools.modify(&ann, payload).await;
    let text = |text: &str| HookPayload::OutgoingText { text: text.into() };
    assert_eq!(modify(text("payload")).await, Ok(text("payload!")));
    for broken in ["1 / 0", "None", "payload.model_copy(update={'txet': ''})", "os._exit(1)"] {
        assert!(matches!(modify(text(broken)).await, Err(HookError::Failed(_))), "{broken}");
    }
    let pay = |amount: u32| HookPayload::ToolCall {
        tool: "pay".into(),
        arguments: Map::from_iter([("amount".into(), amount.into())]),
    };
    assert_eq!(modify(pay(50)).await, Ok(pay(1)));
    assert_eq!(modify(pay(500)).await, Err(HookError::Retry("Too much.".into())));
    let result =
        |pin| HookPayload::ToolResult { tool: "pay".into(), value: json!({"pin": pin}), is_error: false };
    assert_eq!(modify(result("1234")).await, Ok(result("****")));
    let unhooked = HookPayload::KnowledgeQuery { query: "hours".into() };
    assert_eq!(modify(unhooked.clone()).await, Ok(unhooked));
}

#[tokio::test]
async fn a_model_request_survives_the_trip_through_a_hook() {
    let (fixture, ann) = (Fixture::start(&[("hooks.py", HOOKS)]).await, conversation("ann"));
    let extra = Map::from_iter([("gemini".into(), json!({"signature": "s"}))]);
    let call = ToolCall { id: "a".into(), name: "pay".into(), arguments: json!({"amount": 1}), extra };
    let messages = vec![
        Message::User("Pay".into()),
        Message::Assistant { text: String::new(), calls: vec![call] },
        Message::ToolResult { call_id: "a".into(), content: "{}".into() },
    ];
    let payload = |live: &str, iteration| {
        let (stable_prompt, live_prompt, messages) = ("Stable".into(), live.into(), messages.clone());
        let request =
            ModelRequest { stable_prompt, live_prompt, messages: messages.into(), ..Default::default() };
        HookPayload::ModelRequest { request, iteration }
    };
    assert_eq!(fixture.tools.modify(&ann, payload("Live", 0)).await, Ok(payload("Live", 0)));
    assert_eq!(fixture.tools.modify(&ann, payload("Live", 1)).await, Ok(payload("Live\n\nBe brief.", 1)));
}

#[tokio::test]
async fn observers_run_in_order_beside_the_conversations_tools() {
    let seen = "\nimport hooks\n@tool(description='d')
async def seen():\n    await hooks.FINISHED.wait()\n    return ToolResult(hooks.SEEN)";
    let integrations = format!("{INTEGRATIONS}python: {{workers: 1}}");
    let fixture =
        Fixture::start(&[("hooks.py", HOOKS), (TOOLS, seen), ("integrations.yml", &integrations)]).await;
    assert!(fixture.tools.has_observers());
    for text in ["1", "2"] {
        fixture.tools.observe(&conversation("ann"), HookPayload::IncomingMessage { text: text.into() });
    }
    fixture.tools.observe(&conversation("ann"), HookPayload::TurnFinished);
    assert_eq!(fixture.value("ann", "seen").await, json!(["ann1", "ann2"]));
}
