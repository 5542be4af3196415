//! `hooks.py`, around a scripted model.

use crate::tools::{REST, last_result, with_tool};
use maestro_tests::{Answer, Model, Project, assert_contains};
use serde_json::json;

fn with_hooks(model: &Model, hooks: &str) -> Project {
    with_tool(&model.integrations(REST), "return {'did': how}")
        .with("references/pets.md", "# Pets\n\nCats are welcome.\n")
        .with("hooks.py", &format!("from rasa.mantle.hooks import *\n{hooks}"))
}

#[tokio::test]
async fn each_modifying_hook_changes_what_passes_it() {
    let changes = [
        ("incoming_message", "'text': payload.text.replace('4821', '****')"),
        ("model_request", "'messages': [{'role': 'system', 'content': 'Mind the gap.'}, *payload.messages]"),
        ("model_response", "'text': payload.text.replace('Go on', 'Carry on')"),
        ("tool_call", "'arguments': {'how': payload.arguments['how'] + ' and gently'}"),
        ("tool_result", "'value': payload.value.replace('did', 'has done')"),
        ("outgoing_text", "'text': payload.text + ' Over.'"),
        ("knowledge_query", "'query': 'cats'"),
        ("knowledge_results", "'passages': [passage.upper() for passage in payload.passages]"),
    ];
    let hooks = changes.map(|(point, change)| {
        format!("@modify_{point}()\nasync def {point}(payload):\n    return payload.model_copy(update={{{change}}})\n")
    });
    let model = Model::start().await;
    let project = with_hooks(&model, &hooks.concat());
    let daemon = project.run().await;
    model.will([
        Answer::call("activate", json!({"target_id": "talk"})),
        Answer::call("search_knowledge", json!({"query": "felines"})),
        Answer::call("act", json!({"how": "soon"})),
    ]);
    assert_eq!(daemon.say("ann", "My PIN is 4821").await, "Carry on, I am listening. Over.");
    assert_eq!(last_result(&model), r#"{"has done":"soon and gently"}"#);
    let request = model.requests().pop().unwrap().to_string();
    for part in ["My PIN is ****", "Mind the gap.", "CATS ARE WELCOME."] {
        assert_contains(&request, part);
    }
    assert!(!project.query("maestro.db", "SELECT record FROM events").concat().contains("is 4821"));
}

#[tokio::test]
async fn retry_model_refuses_a_call_and_a_reply_and_an_observer_sees_the_rest() {
    let hooks = "
@modify_tool_call()
async def no_haste(payload):
    if payload.arguments['how'] == 'hastily':
        raise RetryModel('Take your time.')
    return payload

@modify_model_response()
async def no_promises(payload):
    if 'promise' in payload.text:
        raise RetryModel('Make no promises.')
    return payload

@on_outgoing_text()
async def watch(payload):
    print(payload.sender_id, 'was told', payload.text)
";
    let model = Model::start().await;
    let project = with_hooks(&model, hooks);
    let daemon = project.run().await;
    model.will([
        Answer::call("activate", json!({"target_id": "talk"})),
        Answer::call("act", json!({"how": "hastily"})),
        Answer::text("I promise."),
        Answer::text("I will try."),
    ]);
    assert_eq!(daemon.say("ann", "Please act").await, "I will try.");
    assert_eq!(last_result(&model), r#"{"error":"Take your time."}"#);
    assert_contains(&model.requests()[3].to_string(), "Make no promises.");
    assert!(!daemon.wait_for_log("ann was told I will try.").await.contains("was told I promise"));
}

#[tokio::test]
async fn a_request_whose_hook_crashes_is_not_sent() {
    let model = Model::start().await;
    let project =
        with_hooks(&model, "@modify_model_request()\nasync def redact(payload):\n    raise KeyError\n");
    assert_contains(&project.run().await.say("ann", "My PIN is 4821").await, "Sorry");
    assert_eq!(model.requests().len(), 0);
}
