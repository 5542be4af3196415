//! A project changes while the daemon runs.

use maestro_tests::{Daemon, Model, Project, assert_contains, http, texts};

const CHANNELS: &str = "channels: {rest: {}, websocket: {}, socketio: {}}";

pub fn edit(project: &Project, file: &str, from: &str, to: &str) {
    let path = project.path().join(file);
    let text = std::fs::read_to_string(&path).unwrap();
    assert_contains(&text, from);
    std::fs::write(path, text.replace(from, to)).unwrap();
}

async fn ledger(rest: &str) -> Project {
    Project::ledger(&Model::start().await.integrations(&format!("{CHANNELS}\n{rest}")))
}

async fn poll(daemon: &Daemon, query: &str) -> reqwest::RequestBuilder {
    http().get(daemon.url(&format!("/socket.io/?EIO=4&transport=polling{query}")))
}

#[tokio::test]
async fn a_reload_reaches_open_sockets_and_a_broken_project_is_refused() {
    let project = ledger("").await;
    let daemon = project.run().await;
    let mut socket = daemon.socket().await;
    socket.say("/pay").await;
    let opened = poll(&daemon, "").await.send().await.unwrap().text().await.unwrap();
    let session = format!("&sid={}", opened.split('"').nth(3).unwrap());

    edit(&project, "responses.yml", "Paid", "Settled");
    edit(&project, "skills/pay/tools.py", "bill + ", "'new ' + bill + ");
    edit(&project, "integrations.yml", "rest: {}", "rest: {token: sesame}");
    daemon.reload().await;
    assert_contains(&texts(&socket.say("10000001").await), "Settled 10000001.");
    assert_eq!(project.settled(), ["new 10000001"]);
    assert_eq!(daemon.rest("ann", "hi").send().await.unwrap().status(), 401);
    let mut join = poll(&daemon, &session).await.body("40").build().unwrap();
    *join.method_mut() = reqwest::Method::POST;
    assert_eq!(http().execute(join).await.unwrap().status(), 200);

    edit(&project, "responses.yml", "Which bill?", "Which one?");
    for (file, good, bad, reason) in [
        ("skills/pay/skill.md", "utter_paid", "utter_unknown", "skills/pay/skill.md"),
        ("skills/pay/tools.py", "import asyncio", "import no_such_module", "no_such_module"),
        ("integrations.yml", "token: sesame", "token: ' '", "empty"),
    ] {
        edit(&project, file, good, bad);
        assert_contains(&daemon.logged_after_hangup("the reload is refused").await, reason);
        edit(&project, file, bad, good);
    }
    assert_eq!(texts(&socket.say("/pay").await), "Which bill?");
}

#[tokio::test]
async fn a_turn_in_hand_keeps_its_version_and_a_stored_one_recovers_from_a_step_that_is_gone() {
    let project = ledger("").await.with("hold", "");
    let daemon = project.run().await;
    for sender in ["ann", "bob"] {
        daemon.say(sender, "/pay").await;
    }
    let reload = async {
        daemon.wait_for_log("settling").await;
        edit(&project, "responses.yml", "Paid", "Settled");
        edit(&project, "skills/pay/skill.md", "id: ask,", "id: inquire,");
        daemon.reload().await;
        std::fs::remove_file(project.path().join("hold")).unwrap();
    };
    assert_contains(&tokio::join!(daemon.say("ann", "10000001"), reload).0, "Paid 10000001.");
    assert_eq!(daemon.say("bob", "10000002").await, Model::UNSCRIPTED);
    assert_eq!(daemon.say("bob", "/pay").await, "Which bill?");
    assert_eq!(project.settled(), ["10000001"]);
}

#[tokio::test]
async fn a_reload_resets_no_rate_limit_and_moves_no_store() {
    let project = ledger("limits: {messages_per_sender: 1/day}").await;
    let daemon = project.run().await;
    daemon.say("ann", "/pay").await;
    daemon.reload().await;
    assert_eq!(daemon.rest("ann", "hi").send().await.unwrap().status(), 429);
    std::fs::write(project.path().join(".env"), "MAESTRO_DATA_DIR=elsewhere").unwrap();
    daemon.logged_after_hangup("moving the store takes a restart").await;
}

#[tokio::test]
async fn watch_reloads_on_a_save_and_in_a_new_folder() {
    let project = ledger("").await;
    let daemon = project.run_with(&["--watch"]).await;
    let skill = |text: &str| {
        format!(
            "---\nname: New\ndescription: New.\n---\n\n:::ordered_block id=main\nsteps: [{{id: a, action: {text}}}]\n:::\n"
        )
    };
    let project = project.with("skills/new/skill.md", &skill("utter_ask_bill"));
    daemon.wait_for_log("reloaded").await;
    assert_contains(&daemon.say("ann", "/new").await, "Which bill?");
    let _project = project.with("skills/new/skill.md", &skill("utter_missing"));
    daemon.wait_for_log("utter_missing").await;
}
