//! Slack, against a stand-in. Requests are signed, and posts checked, by Slack's own SDK.

use axum::Router;
use axum::extract::WebSocketUpgrade;
use axum::extract::ws::{Message, WebSocket};
use axum::routing::{get, post};
use maestro_tests::{Answer, Daemon, Model, Project, Receiver, assert_contains, http, in_time, python};
use serde_json::{Value, json};
use tokio::sync::mpsc;

const SIGN: &str = "import sys, time; from slack_sdk.signature import SignatureVerifier as V; \
    t = str(int(time.time()) - int(sys.argv[3])); print(t, V(sys.argv[1]).generate_signature(timestamp=t, body=sys.argv[2]))";
const EVENTS_API: &str = "slack_signing_secret: secret";

struct Workspace {
    project: Project,
    model: Model,
    slack: Receiver,
    sockets: mpsc::UnboundedReceiver<WebSocket>,
}

async fn workspace(settings: &str) -> Workspace {
    let (opened, sockets) = mpsc::unbounded_channel();
    let link = async move |upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async move |socket| drop(opened.send(socket)))
    };
    let slack = Receiver::start("/api/chat.postMessage", |address| {
        let url = format!("ws://{address}/link");
        let open = async move |headers: axum::http::HeaderMap| {
            axum::Json(json!({"ok": headers["authorization"] == "Bearer xapp-1", "url": url}))
        };
        Router::new().route("/api/apps.connections.open", post(open)).route("/link", get(link))
    });
    let (model, slack) = (Model::start().await, slack.await);
    let channel = format!(
        "channels:\n  slack: {{slack_token: xoxb-1, api_base: 'http://{}/api/', {settings}}}",
        slack.address
    );
    Workspace { project: Project::small(&model.integrations(&channel)), model, slack, sockets }
}

/// A direct message, unless `changes` say otherwise.
fn message(ts: &str, text: &str, changes: Value) -> Value {
    let mut event = json!({"type": "message", "channel": "D1", "channel_type": "im", "user": "U1", "text": text, "ts": ts});
    event.as_object_mut().unwrap().extend(changes.as_object().cloned().unwrap_or_default());
    json!({"type": "event_callback", "event_id": format!("Ev{ts}{text}"), "authorizations": [{"user_id": "UBOT"}], "event": event})
}

async fn signed(daemon: &Daemon, secret: &str, age: &str, body: String) -> reqwest::Response {
    let signed = python(SIGN, &[secret, &body, age]).await;
    let (timestamp, signature) = signed.split_once(' ').unwrap();
    let kind = if body.starts_with('{') { "application/json" } else { "application/x-www-form-urlencoded" };
    let request = http().post(daemon.url("/webhooks/slack/webhook")).header("content-type", kind).body(body);
    request
        .header("x-slack-request-timestamp", timestamp)
        .header("x-slack-signature", signature)
        .send()
        .await
        .unwrap()
}

async fn deliver(daemon: &Daemon, event: &Value) {
    assert_eq!(signed(daemon, "secret", "0", event.to_string()).await.status(), 200);
}

fn texts(posts: &[Value]) -> Vec<&str> {
    posts.iter().map(|post| post["text"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn nodes_answer_a_message_once_and_take_over_from_one_that_dies() {
    let postgres = maestro_tests::Postgres::start().await;
    let Workspace { project, model, slack, .. } = workspace(EVENTS_API).await;
    crate::reload::edit(
        &project,
        "integrations.yml",
        "channels:",
        &format!("{}\nchannels:", postgres.setting()),
    );
    let (one, two) = tokio::join!(project.run(), project.run());
    model.will(["First", "Lost with its node", "Second"].map(Answer::text));
    let first = message("1.1", "hi", json!({}));
    tokio::join!(deliver(&one, &first), deliver(&two, &first));
    while postgres.query("SELECT 1 FROM inbox WHERE payload IS NULL").await.is_empty() {}
    two.kill().await;
    model.hold(true);
    deliver(&one, &message("1.2", "more", json!({}))).await;
    model.wait_for_requests(2).await;
    let _three = project.run().await;
    one.kill().await;
    model.hold(false);
    let posts = slack.taken(2).await;
    assert_eq!((texts(&posts), model.requests().len()), (vec!["First", "Second"], 3));
}

#[tokio::test]
async fn a_node_that_thaws_does_not_answer_what_another_has_answered() {
    let postgres = maestro_tests::Postgres::start().await;
    let Workspace { project, model, slack: _slack, .. } = workspace(EVENTS_API).await;
    let settings = format!("{}\nlimits: {{messages_per_sender: 1/s}}\nchannels:", postgres.setting());
    crate::reload::edit(&project, "integrations.yml", "channels:", &settings);
    let until = async |letter: &str| {
        let sql = format!("SELECT 1 FROM inbox WHERE {letter}");
        in_time(letter, async { while postgres.query(&sql).await.is_empty() {} }).await;
    };
    let frozen = project.run().await;
    model.hold(true);
    for ts in ["1.1", "1.2", "1.3"] {
        deliver(&frozen, &message(ts, "hi", json!({}))).await;
    }
    model.hold(false);
    // The limit keeps it waiting here, between the letter and its turn.
    until("id = 3 AND begun_at IS NOT NULL").await;
    frozen.signal("STOP").await;
    postgres
        .query("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'maestro'")
        .await;
    let other = project.run().await;
    until("id = 3 AND payload IS NULL").await;
    other.kill().await;
    frozen.signal("CONT").await;
    deliver(&frozen, &message("1.4", "hi", json!({}))).await;
    until("id = 4 AND payload IS NULL").await;
    assert_eq!(
        postgres.query("SELECT count(*) FROM events WHERE record::json ->> 'event' = 'user'").await,
        "4"
    );
}

#[tokio::test]
async fn only_fresh_signed_requests_are_taken() {
    let Workspace { project, .. } = workspace(EVENTS_API).await;
    let daemon = project.run().await;
    let challenge = || json!({"type": "url_verification", "challenge": "x1"}).to_string();
    assert_eq!(
        signed(&daemon, "secret", "0", challenge()).await.json::<Value>().await.unwrap()["challenge"],
        "x1"
    );
    for (secret, age, check) in
        [("wrong", "0", "X-Slack-Signature does not match"), ("secret", "400", "over five minutes off")]
    {
        assert_eq!(signed(&daemon, secret, age, challenge()).await.status(), 403);
        daemon.wait_for_log(check).await;
    }
}

#[tokio::test]
async fn a_slow_reply_is_acknowledged_first_and_sent_once_however_it_is_redelivered() {
    let Workspace { project, model, slack, .. } =
        workspace(&format!("{EVENTS_API}, slack_channel: C1")).await;
    let daemon = project.run().await;
    model.will([Answer::text("Hi <!channel> & all"), Answer::text("Second")]);
    model.hold(true);
    let in_channel = |kind: &str| {
        message("1.1", "<@UBOT> 1 &lt; 2", json!({"type": kind, "channel": "C1", "channel_type": "channel"}))
    };
    for kind in ["message", "app_mention", "message"] {
        deliver(&daemon, &in_channel(kind)).await;
    }
    let ignored = [
        json!({"bot_id": "B1"}),
        json!({"user": "UBOT"}),
        json!({"subtype": "message_changed"}),
        json!({"channel": "C2", "channel_type": "channel"}),
    ];
    for changes in ignored {
        deliver(&daemon, &message("1.2", "not for the agent", changes)).await;
    }
    slack.will_refuse([429]);
    model.hold(false);
    deliver(&daemon, &message("1.3", "again", json!({}))).await;
    let posts = slack.taken(2).await;
    assert_eq!(texts(&posts), ["Hi &lt;!channel&gt; &amp; all", "Second"]);
    assert_eq!(
        [&posts[0]["channel"], &posts[1]["channel"], &posts[0]["thread_ts"]],
        [&json!("C1"), &json!("D1"), &Value::Null]
    );
    assert_eq!(model.requests().len(), 2);
    assert_eq!(model.requests()[0]["messages"][1]["content"], "1 < 2");
    let tries = slack.posts(3).await;
    assert!((tries[1].at - tries[0].at).as_secs() >= 1, "it did not wait for Retry-After");
    assert_eq!(tries[0].headers["authorization"], "Bearer xoxb-1");
}

#[tokio::test]
async fn what_was_acknowledged_is_answered_once_across_restarts() {
    let Workspace { project, model, slack, .. } = workspace(EVENTS_API).await;
    let tool = "import time\nfrom rasa.calm_v2.tools.decorator import tool\n@tool(description='Pay.')\n\
                async def pay():\n    print('paying', flush=True)\n    time.sleep(600)\n";
    let skill = "---\nname: Pay\ndescription: Pay.\n---\n:::ordered_block id=main\nsteps: [{id: pay, execute_tool: pay}]\n:::\n";
    let project = project.with("skills/pay/tools.py", tool).with("skills/pay/skill.md", skill);
    let [first, second, third, fourth] = [("1", "one"), ("2", "two"), ("3", "/pay"), ("4", "four")]
        .map(|(ts, text)| message(ts, text, json!({})));

    // Killed before the turn is stored.
    let daemon = project.run().await;
    model.hold(true);
    deliver(&daemon, &first).await;
    model.wait_for_requests(1).await;
    daemon.kill().await;
    model.hold(false);
    let daemon = project.run().await;
    slack.taken(1).await;

    // Killed after the turn is stored, and before its reply is taken.
    deliver(&daemon, &first).await;
    model.will([Answer::text("Two")]);
    slack.will_refuse([503; 100]);
    deliver(&daemon, &second).await;
    slack.posts(2).await;
    daemon.kill().await;
    slack.will_refuse([]);
    let daemon = project.run().await;

    // Killed while a tool runs.
    deliver(&daemon, &third).await;
    daemon.wait_for_log("paying").await;
    daemon.kill().await;
    model.will([Answer::text("Four")]);
    let daemon = project.run().await;
    for event in [&second, &third, &fourth] {
        deliver(&daemon, event).await;
    }
    let posts = slack.taken(4).await;
    let unknown = "Sorry, I couldn't confirm whether that went through. Please check before you try again.";
    assert_eq!(texts(&posts), [Model::UNSCRIPTED, "Two", unknown, "Four"]);
    assert_eq!(
        project
            .query("maestro.db", "SELECT record FROM events WHERE record ->> 'event' = 'tool_started'")
            .len(),
        1
    );
}

#[tokio::test]
async fn buttons_and_threads() {
    let Workspace { project, slack, .. } =
        workspace(&format!("{EVENTS_API}, conversation_granularity: thread")).await;
    let skill = "---\nname: Size\ndescription: Size.\n---\n:::ordered_block id=main\n\
                 steps: [{id: ask, collect: size}, {id: tell, action: utter_size}]\n:::\n";
    let responses = "responses:\n  utter_size: ['You chose {size}. Bye.']\n  utter_ask_size:\n  - text: Which?\n    \
                     buttons: [{title: Big, payload: 'set:session.size.size=big'}]";
    let project = (project.with("skills/size/skill.md", skill).with("skills/size/responses.yml", responses))
        .with("skills/size/memory.yml", "schema: {public: {size: {type: text}}}");
    let daemon = project.run().await;
    deliver(&daemon, &message("5.5", "/size", json!({}))).await;
    let question = slack.taken(1).await.remove(0);
    assert_eq!(question["thread_ts"], "5.5");
    let validate = "import json, sys; from slack_sdk.models.blocks import Block; \
                    print([block.to_dict()['type'] for block in Block.parse_all(json.loads(sys.argv[1]))])";
    assert_eq!(python(validate, &[&question["blocks"].to_string()]).await, "['section', 'actions']");

    let press = json!({"type": "block_actions", "user": {"id": "U1"}, "channel": {"id": "D1"},
        "message": {"ts": "6.6", "thread_ts": "5.5"}, "actions": [question["blocks"][1]["elements"][0]]});
    let form = http().post(daemon.url("/")).form(&[("payload", press.to_string())]).build().unwrap();
    for _ in 0..2 {
        let body = String::from_utf8(form.body().unwrap().as_bytes().unwrap().into()).unwrap();
        assert_eq!(signed(&daemon, "secret", "0", body).await.status(), 200);
    }
    deliver(&daemon, &message("7.7", "thanks", json!({"thread_ts": "5.5"}))).await;
    assert_eq!(texts(&slack.taken(3).await), ["Which?", "You chose big. Bye.", Model::UNSCRIPTED]);
    assert_eq!(project.query("maestro.db", "SELECT sender FROM conversations"), ["U1_D1_5.5"]);
}

async fn exchange(socket: &mut WebSocket, id: &str, event: Value) {
    let envelope = json!({"type": "events_api", "envelope_id": id, "payload": event});
    socket.send(Message::text(envelope.to_string())).await.unwrap();
    loop {
        if let Message::Text(text) = in_time("an acknowledgement", socket.recv()).await.unwrap().unwrap() {
            return assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), json!({"envelope_id": id}));
        }
    }
}

#[tokio::test]
async fn socket_mode_follows_a_refresh_and_notices_a_dead_socket() {
    let Workspace { project, slack, mut sockets, .. } = workspace("slack_app_token: xapp-1").await;
    let daemon = project.run().await;
    let hello = Message::text(r#"{"type": "hello"}"#);
    let mut first = in_time("a socket", sockets.recv()).await.unwrap();
    first.send(hello.clone()).await.unwrap();
    exchange(&mut first, "e1", message("1", "one", json!({}))).await;
    assert_eq!(daemon.status_of("/webhooks/slack/").await, 200);
    assert_eq!(signed(&daemon, "secret", "0", "{}".into()).await.status(), 403, "the webhook is closed");

    first.send(Message::text(r#"{"type": "disconnect", "reason": "refresh_requested"}"#)).await.unwrap();
    exchange(&mut first, "e2", message("2", "on the old socket", json!({}))).await;
    // It is never read, so it answers no ping.
    let _dead = in_time("a second socket", sockets.recv()).await.unwrap();
    let mut third = in_time("a third socket", sockets.recv()).await.unwrap();
    assert_contains(&daemon.wait_for_log("socket is down").await, "stopped answering pings");
    assert_eq!([daemon.status_of("/webhooks/slack/").await, daemon.status_of("/readyz").await], [503, 200]);

    third.send(hello).await.unwrap();
    exchange(&mut third, "e3", message("1", "one", json!({}))).await;
    exchange(&mut third, "e4", message("3", "three", json!({}))).await;
    assert_eq!(daemon.status_of("/webhooks/slack/").await, 200);
    slack.taken(3).await;
    let heard = project.query(
        "maestro.db",
        "SELECT record ->> 'text' FROM events WHERE record ->> 'event' = 'user' ORDER BY seq",
    );
    assert_eq!(heard, ["one", "on the old socket", "three"]);
}
