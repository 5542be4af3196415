//! The post that follows each session.

use axum::Router;
use maestro_tests::{Project, Receiver, python};
use serde_json::{Value, json};

const SECRET: &str = "whsec_c2VjcmV0IG9mIHRoZSB0ZXN0";

async fn bank(agent_settings: &str) -> (Project, Receiver) {
    let receiver = Receiver::start("/ended", |_| Router::new()).await;
    let webhook = format!("{{url: 'http://{}/ended', secret: {SECRET}}}", receiver.address);
    let integrations = format!(
        "llm: {{provider: builtin}}\nchannels: {{rest: {{}}}}\nwebhooks: {{conversation_ended: {webhook}}}"
    );
    let project = Project::copy_of("examples/bank").with("integrations.yml", &integrations);
    let agent = std::fs::read_to_string(project.path().join("agent.yml")).unwrap();
    (project.with("agent.yml", &(agent + agent_settings)), receiver)
}

#[tokio::test]
async fn it_is_signed_masks_the_pin_and_is_tried_until_taken_across_a_restart() {
    let (project, receiver) = bank("").await;
    let daemon = project.run().await;
    receiver.will_refuse([500; 100]);
    for text in ["Block my debit card", "four eight two", "four eight two one", "yes", "no thanks"] {
        daemon.say("ann", text).await;
    }
    daemon.wait_for_log("was not taken").await;
    daemon.kill().await;
    receiver.will_refuse([]);
    let _daemon = project.run().await;

    let report = receiver.taken(1).await.remove(0);
    assert_eq!([&report["sender_id"], &report["outcome"]], ["ann", "closed"]);
    assert_eq!(
        report["skills"],
        json!([{"id": "verify_pin", "completed": true}, {"id": "block_card", "completed": true}])
    );
    let said = report["transcript"].as_array().unwrap().iter().filter(|line| line["from"] == "user");
    assert_eq!(
        Value::from_iter(said.map(|line| line["text"].clone())),
        json!(["Block my debit card", "[private]", "[private]", "yes", "no thanks"])
    );

    let posts = receiver.posts(2).await;
    let (first, last) = (&posts[0], &posts[posts.len() - 1]);
    assert_eq!(first.headers["webhook-id"], last.headers["webhook-id"]);
    let headers =
        Value::from_iter(last.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())));
    let verify = "import json, sys; from standardwebhooks import Webhook; \
                  print(Webhook(sys.argv[1]).verify(sys.argv[2], json.loads(sys.argv[3]))['type'])";
    assert_eq!(python(verify, &[SECRET, &last.body, &headers.to_string()]).await, "conversation.ended");
}

#[tokio::test]
async fn each_session_is_reported_once_with_how_it_ended() {
    let (project, receiver) = bank("session_config: {session_expiration_time: 0.1}").await;
    let daemon = project.run().await;
    for text in ["hello", "/session_start", "/session_end", "When are you open?"] {
        daemon.say("ann", text).await;
    }
    let mut reports = receiver.taken(3).await;
    reports.sort_by_key(|report| report["started_at"].as_i64());
    let summary = |report: &Value| json!([report["outcome"], report["transcript"].as_array().unwrap().len()]);
    assert_eq!(
        Value::from_iter(reports.iter().map(summary)),
        json!([["restarted", 2], ["user_left", 1], ["expired", 4]])
    );
}
