//! Rate limits on the text channels.

use maestro_tests::{Daemon, Model, Project, texts};
use reqwest::RequestBuilder;

const LIMITS: &str = "limits: {messages_per_sender: 2/day, requests_per_address: 5/day}";

async fn serve(channels: &str) -> (Project, Daemon) {
    let project = Project::small(&Model::start().await.integrations(channels));
    let daemon = project.run().await;
    (project, daemon)
}

async fn statuses(requests: impl IntoIterator<Item = RequestBuilder>) -> Vec<u16> {
    let mut statuses = Vec::new();
    for request in requests {
        statuses.push(request.send().await.unwrap().status().as_u16());
    }
    statuses
}

#[tokio::test]
async fn a_flood_is_refused_and_costs_others_at_its_address_nothing() {
    let (_project, daemon) = serve(&format!("channels: {{rest: {{}}}}\n{LIMITS}")).await;
    let flood = statuses((0..20).map(|_| daemon.rest("flood", "hi"))).await;
    assert_eq!(flood, [[200; 2].as_slice(), &[429; 18]].concat());
    let refused = daemon.rest("flood", "hi").send().await.unwrap();
    let wait: u32 = refused.headers()["retry-after"].to_str().unwrap().parse().unwrap();
    assert!((40_000..=43_200).contains(&wait), "{wait}");
    assert_eq!(
        statuses(["a", "b", "c", "d"].map(|sender| daemon.rest(sender, "hi"))).await,
        [200, 200, 200, 429]
    );
    assert_eq!(daemon.status_of("/healthz").await, 200);
}

#[tokio::test]
async fn a_backend_with_the_token_is_limited_by_sender_alone() {
    let (_project, daemon) = serve(&format!("channels: {{rest: {{token: t}}}}\n{LIMITS}")).await;
    assert_eq!(statuses((0..3).map(|_| daemon.rest("a", "hi"))).await, [401; 3]);
    let sent =
        statuses("abcdefgaa".chars().map(|sender| daemon.rest(&sender.to_string(), "hi").bearer_auth("t")))
            .await;
    assert_eq!(sent, [[200; 8].as_slice(), &[429]].concat());
}

#[tokio::test]
async fn a_socket_gets_an_error_frame_and_stays_open() {
    let (_project, daemon) = serve(&format!("channels: {{websocket: {{}}}}\n{LIMITS}")).await;
    let mut flood = daemon.socket().await;
    flood.start().await;
    assert_eq!(texts(&flood.say("hi").await), Model::UNSCRIPTED);
    for _ in 0..10 {
        let refusal = &flood.say("hi").await[0];
        assert!(refusal["error"] == "rate_limited" && refusal["retry_after"].as_u64() > Some(0), "{refusal}");
    }
    assert_eq!(texts(&daemon.socket().await.say("hi").await), Model::UNSCRIPTED);
    assert_eq!(daemon.socket_at("/webhooks/websocket/websocket", &[]).await.err(), Some(429));
}

#[tokio::test]
async fn limits_are_on_by_default() {
    let (_project, daemon) = serve("channels: {rest: {}}").await;
    let sent = statuses((0..300).map(|_| daemon.rest("flood", "/session_start"))).await;
    assert!(sent[..60] == [200; 60] && sent.contains(&429), "{sent:?}");
}
