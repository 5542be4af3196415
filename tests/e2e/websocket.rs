//! The chat socket's protocol.

use maestro_tests::{Answer, Daemon, Model, Project, texts};
use serde_json::json;
use tokio_tungstenite::tungstenite::Message;

async fn serve() -> (Model, Project, Daemon) {
    let model = Model::start().await;
    let project = Project::small(&model.integrations("channels: {websocket: {}}"));
    let daemon = project.run().await;
    (model, project, daemon)
}

#[tokio::test]
async fn text_is_streamed_then_given_whole_then_acknowledged() {
    const REPLY: &str = "Hello there. This comes a word at a time.";
    let (model, _project, daemon) = serve().await;
    model.will([REPLY; 3].map(Answer::text));
    for path in ["/webhooks/websocket/websocket", "/webhooks/websocket/", "/webhooks/websocket"] {
        let frames = daemon.socket_at(path, &[]).await.unwrap().say("hello").await;
        let [session, deltas @ .., message, done] = &frames[..] else { panic!("{frames:?}") };
        assert_eq!((&session["type"], session["token"].as_str().unwrap().len()), (&json!("session"), 32));
        assert!(deltas.iter().all(|delta| delta["type"] == "delta" && delta["id"] == message["id"]));
        let streamed: String = deltas.iter().map(|delta| delta["text"].as_str().unwrap()).collect();
        assert!(!streamed.is_empty() && REPLY.starts_with(&streamed), "{frames:?}");
        assert_eq!((&message["text"], done), (&json!(REPLY), &json!({"type": "done", "ended": false})));
    }
}

#[tokio::test]
async fn messages_sent_without_waiting_are_answered_in_order() {
    let (model, _project, daemon) = serve().await;
    model.will(["One.", "Two."].map(Answer::text));
    let mut socket = daemon.socket().await;
    for text in ["first", "second", "/session_end"] {
        socket.send(json!({"type": "message", "text": text})).await;
    }
    assert_eq!([texts(&socket.turn().await), texts(&socket.turn().await)], ["One.", "Two."]);
    assert_eq!(socket.turn().await, [json!({"type": "done", "ended": true})]);
}

#[tokio::test]
async fn a_reply_that_a_dropped_socket_missed_comes_with_the_resume() {
    let (model, project, daemon) = serve().await;
    let mut dropped = daemon.socket().await;
    let token = dropped.start().await;
    model.hold(true);
    dropped.send(json!({"type": "message", "text": "hello"})).await;
    model.wait_for_requests(1).await;
    drop(dropped);

    let mut socket = daemon.socket().await;
    socket.send(json!({"type": "resume", "token": token})).await;
    model.hold(false);
    let session = socket.next().await.unwrap();
    assert_eq!(session["messages"].as_array().unwrap().last().unwrap()["text"], Model::UNSCRIPTED);

    for file in project.path().join(".maestro").read_dir().unwrap() {
        assert!(!String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).contains(&token));
    }
}

#[tokio::test]
async fn a_bad_frame_ends_its_own_connection_only() {
    let (_model, _project, daemon) = serve().await;
    let mut bystander = daemon.socket().await;
    bystander.start().await;
    for (frame, error) in [
        (Message::text("{not json"), "bad_request"),
        (Message::text(r#"{"type": "message", "text": 7}"#), "bad_request"),
        (Message::text("[".repeat(100_000)), "bad_request"),
        (Message::binary(vec![1, 2, 3]), "bad_request"),
        (Message::text(r#"{"type": "resume", "token": "chosen by the client"}"#), "unknown_token"),
        (Message::text("a".repeat(128 * 1024 + 1)), "too_large"),
    ] {
        let mut socket = daemon.socket().await;
        socket.send_bad(frame).await;
        let frames = socket.rest().await;
        assert!(matches!(&frames[..], [frame] if frame["error"] == error), "{error}: {frames:?}");
    }
    assert_eq!(bystander.say(&"a".repeat(16 * 1024 + 1)).await[0]["error"], "too_large");
    assert_eq!(texts(&bystander.say("still there?").await), Model::UNSCRIPTED);
}
