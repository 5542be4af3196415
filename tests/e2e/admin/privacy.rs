//! Nothing private reaches the API or a log.

use super::{BLOCK, PIN, bank, say_all, steps};
use crate::reload::edit;
use crate::tools::{REST, with_tool};
use maestro_tests::{Answer, Daemon, Model, Project, assert_contains};
use serde_json::{Value, json};

const CARD: &str = "4111 1111 1111 1111";

/// All that the API tells of a conversation, without the numbers, since a time may hold a PIN's digits.
async fn all_shown(daemon: &Daemon, id: &str) -> String {
    fn texts(value: &Value) -> String {
        match value {
            Value::Array(items) => items.iter().map(texts).collect(),
            Value::Object(fields) => fields.values().map(texts).collect(),
            Value::Number(number) if number.as_u64() > Some(1 << 40) => String::new(),
            other => format!("{other}\n"),
        }
    }
    let timeline = daemon.read(&format!("conversations/{id}")).await;
    let prompts = steps(&timeline, "model")
        .into_iter()
        .map(|step| format!("conversations/{id}/prompts/{}", step["seq"]));
    let mut shown = texts(&timeline);
    for path in prompts.chain([format!("conversations/{id}/state"), "conversations".into()]) {
        shown += &texts(&daemon.read(&path).await);
    }
    shown
}

#[tokio::test]
async fn a_pin_is_masked_in_its_utterance_in_a_tools_input_and_after_its_entry_is_renamed() {
    let project = bank("");
    let daemon = project.run().await;
    say_all(&daemon, "ann", &[BLOCK[0], "9090", BLOCK[1], BLOCK[2], &format!("It was {PIN}, card {CARD}")])
        .await;
    for is_renamed in [false, true] {
        if is_renamed {
            edit(&project, "skills/verify_pin/memory.yml", "    pin:", "    code:");
            edit(
                &project,
                "skills/verify_pin/skill.md",
                "collect: pin",
                "collect: code\n    utterance: utter_ask_pin",
            );
            edit(&project, "skills/verify_pin/skill.md", "verify_pin.pin", "verify_pin.code");
            daemon.reload().await;
        }
        let shown = all_shown(&daemon, "rest:ann").await;
        assert_contains(&shown, "It was [private], card [private]");
        assert!([PIN, "9090", BLOCK[1], "1111"].iter().all(|private| !shown.contains(private)), "{shown}");
    }
    for (query, count) in [(PIN, 0), ("9090", 0), ("debit", 1)] {
        assert_eq!(
            daemon.read(&format!("conversations?query={query}")).await["conversations"]
                .as_array()
                .unwrap()
                .len(),
            count
        );
    }
}

#[tokio::test]
async fn prompts_and_logs_are_masked_and_logs_name_the_conversation() {
    let model = Model::start().await;
    let body =
        format!("print('got', how, '{CARD}', os.environ['SHOP_API_KEY'], flush=True)\nreturn {{'for': how}}");
    let project = with_tool(&model.integrations(REST), &body)
        .with(
            "skills/talk/memory.yml",
            "schema:\n  public:\n    surname: {type: text, pii: true, llm_settable: true}\n",
        )
        .with_env("SHOP_API_KEY", "sk-0123456789")
        .with_admin_token();
    let daemon = project.run_with(&["--log-format", "json"]).await;
    model.will([
        Answer::call("activate", json!({"target_id": "talk"})),
        Answer::call("set_fields", json!({"surname": "Okonkwo"})),
        Answer::call("act", json!({"how": "okonkwo"})),
        Answer::text("Thanks, Ms OKONKWO."),
        Answer::Failure(400),
    ]);
    say_all(&daemon, "ann", &["I am O K O N K W O, with an oh", "More?"]).await;
    daemon.wait_for_log("got [private] [private] [secret]").await;
    let log = daemon.wait_for_log("the model failed").await;
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    let failure = lines.iter().find(|line| line["message"] == "the model failed").unwrap();
    assert_eq!([&failure["level"], &failure["conversation"]], ["WARN", "rest:ann"]);
    let shown = (all_shown(&daemon, "rest:ann").await + &log).to_lowercase();
    assert_contains(&shown, "thanks, ms [private].");
    assert!(["okonkwo", "with an oh", "sk-01"].iter().all(|private| !shown.contains(private)), "{shown}");
}

#[tokio::test]
async fn what_becomes_private_leaves_the_list_and_the_index_and_stays_hidden_once_its_step_is_gone() {
    let project = Project::ledger(&Model::start().await.integrations(REST)).with_admin_token();
    let daemon = project.run().await;
    say_all(&daemon, "ann", &["Bill 70000001 is due", "/pay", "Is it 7654321?", "70000001"]).await;
    let found = async || daemon.read("conversations?query=70000001").await["conversations"] != json!([]);
    assert!(found().await);
    for (file, from, to) in
        [("memory.yml", "digits: 8", "digits: 8, pii: true"), ("skill.md", "id: ask,", "id: get,")]
    {
        edit(&project, &format!("skills/pay/{file}"), from, to);
        daemon.reload().await;
        let shown = all_shown(&daemon, "rest:ann").await;
        assert_contains(&shown, "Bill [private] is due");
        assert!(!found().await && !shown.contains("70000001") && !shown.contains("7654321"), "{shown}");
    }
}

#[tokio::test]
async fn a_value_that_goes_straight_to_a_tool_is_kept_out_of_the_log() {
    let model = Model::start().await;
    let project = with_tool(&model.integrations(REST), "print('got', ['to\\n' + how], flush=True)")
        .with("skills/talk/memory.yml", "schema:\n  public:\n    how: {type: text, pii: true}\n");
    let daemon = project.run().await;
    model.will([
        Answer::call("activate", json!({"target_id": "talk"})),
        Answer::call("act", json!({"how": "Okonkwo"})),
    ]);
    daemon.say("ann", "I am Okonkwo").await;
    assert_contains(&daemon.wait_for_log("got [").await, r"got ['to\n[private]']");
}
