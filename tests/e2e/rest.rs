//! The `rest` channel's wire.

use maestro_tests::{Model, Project, assert_contains, http, in_time};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

#[tokio::test]
async fn a_message_is_read_whatever_its_content_type() {
    let project = Project::small(&Model::start().await.integrations("channels: {rest: {}}"));
    let daemon = project.run().await;
    for (content_type, body) in [
        ("text/plain", r#"{"sender": "7", "message": "hi", "metadata": null}"#),
        ("application/x-www-form-urlencoded", "\u{feff}{\"sender\": 7, \"message\": 12}"),
    ] {
        let request = http().post(daemon.url("/webhooks/rest/webhook")).header("content-type", content_type);
        let replies: Value = request.body(body).send().await.unwrap().json().await.unwrap();
        assert_eq!(replies, json!([{"recipient_id": "7", "text": Model::UNSCRIPTED}]));
    }
}

#[tokio::test]
async fn a_bad_request_is_told_why_and_starts_no_turn() {
    let model = Model::start().await;
    let project = Project::small(&model.integrations("channels: {rest: {}}"));
    let daemon = project.run().await;
    let long = |length| json!({"sender": "ann", "message": "a".repeat(length)}).to_string();
    let nested = format!(r#"{{"sender": "ann", "message": "hi", "metadata": {}"#, r#"{"a":"#.repeat(10_000));
    for (body, status, cause) in [
        (String::new(), 400, "not valid JSON"),
        ("sender=ann".into(), 400, "not valid JSON"),
        (nested, 400, "recursion limit"),
        ("7".into(), 400, "wrong shape"),
        (r#"{"sender": "ann", "message": "hi", "metadata": 1}"#.into(), 400, "metadata"),
        (r#"{"message": "hi"}"#.into(), 400, "`sender` is missing"),
        (r#"{"sender": "", "message": "hi"}"#.into(), 400, "`sender` must be"),
        (r#"{"sender": "ann", "message": ["hi"]}"#.into(), 400, "`message` is missing or is not a string"),
        (long(16 * 1024 + 1), 413, "message is over 16384 bytes"),
        (long(128 * 1024), 413, "body is over 131072 bytes"),
    ] {
        let response = http().post(daemon.url("/webhooks/rest/webhook")).body(body).send().await.unwrap();
        assert_eq!(response.status(), status, "{cause}");
        assert_contains(&response.text().await.unwrap(), cause);
    }
    assert!(model.requests().is_empty());
    assert_eq!(daemon.say("ann", "hi").await, Model::UNSCRIPTED);
}

#[tokio::test]
async fn a_request_that_is_never_finished_is_dropped() {
    let project = Project::small(&Model::start().await.integrations("channels: {rest: {}}"));
    let daemon = project.run().await;
    let answer_to = async |unfinished: &str| {
        let mut connection = TcpStream::connect(&daemon.address).await.unwrap();
        let request = format!("POST /webhooks/rest/webhook HTTP/1.1\r\nHost: localhost\r\n{unfinished}");
        connection.write_all(request.as_bytes()).await.unwrap();
        let mut answer = String::new();
        in_time("the connection to close", connection.read_to_string(&mut answer)).await.unwrap();
        answer
    };
    let (to_headers, to_body) = tokio::join!(answer_to("Content-"), answer_to("Content-Length: 9\r\n\r\n{"));
    assert_eq!(to_headers, "");
    assert_contains(&to_body, "408 Request Timeout");
}

#[tokio::test]
async fn input_channel_cannot_reach_another_channels_conversation() {
    let model = Model::start().await;
    let project = Project::small(&model.integrations("channels: {rest: {}}"));
    project.maestro(&["chat"], "my word is swordfish\n").await.succeeded();
    let daemon = project.run().await;
    let body = json!({"sender": "terminal", "input_channel": "chat", "message": "what is my word?"});
    http().post(daemon.url("/webhooks/rest/webhook")).json(&body).send().await.unwrap();
    let knows = model.requests().into_iter().map(|request| request.to_string().contains("swordfish"));
    assert_eq!(knows.collect::<Vec<_>>(), [true, false]);
}
