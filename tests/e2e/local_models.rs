//! `self-hosted` and `ollama`, as a stand-in. `make test-llama` uses a real server.

use crate::tools::{REST, with_tool};
use maestro_tests::{Answer, Daemon, Model, Project, assert_contains};
use serde_json::{Value, json};

fn integrations(model: &Model, settings: &str) -> String {
    format!("llm: {{{settings}, model: stand-in, api_base: '{}'}}\n{REST}", model.api_base)
}

async fn warmed(project: &Project) -> Daemon {
    let daemon = project.run().await;
    daemon.wait_for_log("the model has read the prompt").await;
    daemon
}

fn by_schema(tool: &str, arguments: Value) -> Answer {
    Answer::text(&json!({"tool": tool, "arguments": arguments}).to_string())
}

#[tokio::test]
async fn the_schema_mode_runs_a_task_from_a_warm_prompt_and_asks_for_what_was_invented() {
    let model = Model::start().await;
    let project = Project::copy_of("examples/bank")
        .with("integrations.yml", &integrations(&model, "provider: ollama, tool_calls: schema"));
    model.will([by_schema("tell-user", json!({"text": "Hello."}))]);
    let daemon = warmed(&project).await;
    let fields = json!({"to_account": "savings", "amount": 100});
    model.will([by_schema("activate", json!({"target_id": "transfer_money", "fields": fields}))]);
    assert_contains(&daemon.say("ann", "Move something to savings").await, "PIN");
    let [warming, first] = &model.take_requests()[..] else { panic!() };
    let prefix = |request: &Value| {
        request["messages"][0]["content"].as_str().unwrap().split("# Now").next().map(String::from)
    };
    assert_eq!(prefix(warming), prefix(first));
    assert!(first["tools"].is_null() && first["response_format"].to_string().contains("transfer_money"));

    assert_eq!(daemon.say("ann", "4821").await, "How much would you like to move?");
    model.will([
        by_schema("set_fields", json!({"amount": 500})),
        by_schema("tell-user", json!({"text": "How \"much\"?"})),
    ]);
    assert_eq!(daemon.say("ann", "Whatever you think is best").await, "How \"much\"?");
    assert!(!model.take_requests()[1]["response_format"].to_string().contains("set_fields"));
    model.will([by_schema("set_fields", json!({"amount": 25}))]);
    assert_contains(&daemon.say("ann", "Let us say twenty five then").await, "move $25 to your savings");
    daemon.say("ann", "yes").await;
    assert_eq!(project.query("bank.sqlite", "SELECT what FROM orders"), ["move $25.00 to savings"]);
}

#[tokio::test]
async fn a_tool_runs_on_what_the_user_or_a_tool_said_and_not_on_an_invention() {
    let model = Model::start().await;
    let project = with_tool(&integrations(&model, "provider: self-hosted"), "return {'friend': 'Bea'}");
    let daemon = warmed(&project).await;
    let act = |how: &str| Answer::call("act", json!({"how": how}));
    model.will([
        Answer::call("activate", json!({"target_id": "talk"})),
        act("Bea"),
        Answer::text("Who is it for?"),
    ]);
    assert_contains(&daemon.say("ann", "Please act").await, "Who is it for?");
    model.will([act("Carl"), act("Bea"), Answer::text("Done.")]);
    daemon.say("ann", "For carl, and then his friend").await;
    let ran = "SELECT record ->> '$.call.arguments.how' FROM events WHERE record ->> 'event' = 'tool_started' ORDER BY seq";
    assert_eq!(project.query("maestro.db", ran), ["Carl", "Bea"]);
}
