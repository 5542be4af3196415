//! A project changes while the daemon runs.

use maestro_tests::{Daemon, Model, Project, assert_contains, http, in_time, texts};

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

/// Gives the URL of a new Socket.IO session.
async fn open_polling(daemon: &Daemon) -> String {
    let url = daemon.url("/socket.io/?EIO=4&transport=polling");
    let opened = http().get(&url).send().await.unwrap().text().await.unwrap();
    format!("{url}&sid={}", opened.split('"').nth(3).unwrap())
}

async fn exchange(session: &str, packet: &'static str) -> String {
    assert_eq!(http().post(session).body(packet).send().await.unwrap().status(), 200);
    http().get(session).send().await.unwrap().text().await.unwrap()
}

#[tokio::test]
async fn a_reload_reaches_open_sockets_and_a_broken_project_is_refused() {
    let project = ledger("").await;
    let daemon = project.run().await;
    let mut socket = daemon.socket().await;
    socket.say("/pay").await;
    let session = open_polling(&daemon).await;

    edit(&project, "responses.yml", "Paid", "Settled");
    edit(&project, "skills/pay/tools.py", "bill + ", "'new ' + bill + ");
    edit(&project, "integrations.yml", "rest: {}", "rest: {token: sesame}");
    daemon.reload().await;
    assert_contains(&texts(&socket.say("10000001").await), "Settled 10000001.");
    assert_eq!(project.settled(), ["new 10000001"]);
    assert_eq!(daemon.rest("ann", "hi").send().await.unwrap().status(), 401);
    exchange(&session, "40").await;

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
async fn open_sockets_are_closed_when_their_channel_gets_a_credential_or_goes() {
    let project = ledger("").await;
    let daemon = project.run().await;
    let (mut socket, session) = (daemon.socket().await, open_polling(&daemon).await);
    socket.say("/pay").await;
    exchange(&session, "40").await;
    daemon.reload().await;
    edit(&project, "integrations.yml", "websocket: {}, socketio: {}", "websocket: {token: sesame}");
    edit(&project, "integrations.yml", "rest: {}", "socketio: {token: sesame}");
    daemon.reload().await;
    assert_eq!(socket.next().await.unwrap()["error"], "unauthorized");
    assert!(socket.next().await.is_none());
    assert_contains(&http().get(&session).send().await.unwrap().text().await.unwrap(), "connect again");

    let mut socket = daemon.socket_at("/webhooks/websocket/websocket?token=sesame", &[]).await.unwrap();
    edit(&project, "integrations.yml", "websocket: {token: sesame}", "rest: {}");
    daemon.reload().await;
    assert_eq!(socket.next().await.unwrap()["error"], "unauthorized");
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
async fn open_sockets_keep_neither_the_workers_nor_the_limits_of_an_old_version() {
    let project = ledger("").await;
    let daemon = project.run().await;
    let (old, mut socket, session) = (daemon.workers(), daemon.socket().await, open_polling(&daemon).await);
    socket.say("/pay").await;
    exchange(&session, "40").await;
    assert_contains(&exchange(&session, r#"42["session_request", {}]"#).await, "session_confirm");
    edit(&project, "integrations.yml", "channels:", "limits: {messages_per_sender: 1/day}\nchannels:");
    daemon.reload().await;
    socket.say("10000001").await;
    socket.send(serde_json::json!({"type": "message", "text": "/pay"})).await;
    assert_eq!(socket.next().await.unwrap()["error"], "rate_limited");
    let ended = async {
        while daemon.workers().iter().any(|worker| old.contains(worker)) {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    };
    assert!(!old.is_empty());
    in_time("the old workers to end", ended).await;
}

#[tokio::test]
async fn a_skill_that_is_removed_while_a_crash_cuts_its_tool_short_leaves_a_conversation_that_works() {
    let project = ledger("").await.with("hold", "").with_admin_token();
    let daemon = project.run().await;
    daemon.say("ann", "/pay").await;
    tokio::select! {
        _ = daemon.wait_for_log("settling") => {}
        answer = daemon.rest("ann", "10000001").send() => panic!("{answer:?}"),
    }
    daemon.kill().await;
    std::fs::remove_dir_all(project.path().join("skills/pay")).unwrap();
    let project = project.with("responses.yml", "responses: {}");
    let daemon = project.run().await;
    assert_eq!(daemon.read("conversations/rest:ann/state").await["stack"][0]["skill"], "pay");
    assert_contains(&daemon.say("ann", "Well?").await, Model::UNSCRIPTED);
    assert_contains(&daemon.read("conversations/rest:ann").await.to_string(), r#""status":"unknown""#);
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
