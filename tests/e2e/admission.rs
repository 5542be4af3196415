//! Who gets in.

use maestro_tests::{Model, Project, assert_contains, http, texts};
use serde_json::{Value, json};

const SOCKET: &str = "/webhooks/websocket/websocket";
const NOT_LOCAL: [(&str, &str); 6] = [
    ("origin", "https://elsewhere.example"),
    ("origin", "null"),
    ("x-forwarded-for", "127.0.0.1"),
    ("forwarded", "for=127.0.0.1"),
    ("x-real-ip", "127.0.0.1"),
    ("host", "rebound.example"),
];

#[tokio::test]
async fn without_a_credential_only_direct_local_requests_are_served() {
    let model = Model::start().await;
    let project = Project::small(&model.integrations("channels: {rest: {}, websocket: {}}"));
    let daemon = project.run().await;
    assert_contains(
        &daemon.wait_for_log("ready").await,
        "add `token` (or `public: true`) under `channels.websocket`",
    );
    for (name, value) in NOT_LOCAL {
        let response = daemon.rest("ann", "hi").header(name, value).send().await.unwrap();
        assert_eq!(response.status(), 403, "{name}");
        assert_contains(
            &response.text().await.unwrap(),
            "add `token` (or `public: true`) under `channels.rest`",
        );
    }
    // The socket client always writes its own Host.
    for header in NOT_LOCAL.into_iter().filter(|(name, _)| *name != "host") {
        assert_eq!(daemon.socket_at(SOCKET, &[header]).await.err(), Some(403), "{header:?}");
    }
    assert!(model.requests().is_empty());
    daemon.wait_for_log("rest refused a request").await;
    let local_page = daemon.rest("ann", "hi").header("origin", "http://localhost:3000");
    assert_eq!(local_page.send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn a_public_server_url_on_any_channel_makes_no_request_local() {
    let channels = "channels: {rest: {}, websocket: {server_url: bot.example.com, public: true}}";
    let project = Project::small(&Model::start().await.integrations(channels));
    let daemon = project.run().await;
    let response = daemon.rest("ann", "hi").send().await.unwrap();
    assert_eq!(response.status(), 403);
    assert_contains(&response.text().await.unwrap(), "`server_url`");
    let mut public = daemon.socket_at(SOCKET, &NOT_LOCAL[..3]).await.unwrap();
    assert_eq!(texts(&public.say("hi").await), Model::UNSCRIPTED);
    assert_eq!(daemon.status_of("/healthz").await, 200);
}

#[tokio::test]
async fn a_token_is_needed_even_locally_and_is_never_logged() {
    let channels = "channels: {rest: {token: '${TOKEN}', public: true}, websocket: {token: open-sesame}}";
    let project = Project::small(&Model::start().await.integrations(channels));
    let project = project.with(".env", "TOKEN=rest-sesame\n").with_env("MAESTRO_LOG", "trace");
    let daemon = project.run().await;
    assert_eq!(daemon.rest("ann", "hi").send().await.unwrap().status(), 401);
    for (token, status) in [("", 401), ("rest-sesam", 401), ("open-sesame", 401), ("rest-sesame", 200)] {
        let request = daemon.rest("ann", "hi").bearer_auth(token).header("x-forwarded-for", "192.0.2.1");
        assert_eq!(request.send().await.unwrap().status(), status, "{token}");
    }
    for path in [SOCKET, "/webhooks/websocket/", &format!("{SOCKET}?token=rest-sesame")] {
        assert_eq!(daemon.socket_at(path, &[]).await.err(), Some(401), "{path}");
    }
    daemon.socket_at(SOCKET, &[("authorization", "bearer open-sesame")]).await.unwrap();
    let from_a_page = daemon.socket_at(&format!("{SOCKET}?token=open%2Dsesame"), &NOT_LOCAL[..1]).await;
    let resume_token = from_a_page.unwrap().start().await;
    daemon.signal("TERM").await;
    let log = daemon.wait_for_log("stopped").await;
    assert!(!log.contains("sesam") && !log.contains(&resume_token), "{log}");
}

#[tokio::test]
async fn a_visitor_fills_only_the_seeds_that_are_listed_and_a_backend_fills_all() {
    let metadata = json!({"customer": "ann", "page": "help"});
    for (rest, by_rest) in [("{token: t}", "(ann) help"), ("{}", "(ann) help"), ("{public: true}", "() home")]
    {
        let channels = format!("channels: {{rest: {rest}, websocket: {{token: t, client_seeds: [page]}}}}");
        let project = Project::small(&Model::start().await.integrations(&channels))
            .with(
                "memory.yml",
                "customer: {type: text, seed: true}\npage: {type: text, seed: true, initial_value: home}",
            )
            .with("responses.yml", "responses: {utter_greet: ['({customer}) {page}']}");
        let daemon = project.run().await;
        assert_contains(&daemon.wait_for_log("ready").await, "websocket's clients cannot seed customer;");
        let start = json!({"sender": "a", "message": "/session_start", "metadata": metadata});
        let posted = http().post(daemon.url("/webhooks/rest/webhook")).bearer_auth("t").json(&start);
        assert_eq!(posted.send().await.unwrap().json::<Value>().await.unwrap()[0]["text"], by_rest);
        let mut socket = daemon.socket_at(&format!("{SOCKET}?token=t"), &[]).await.unwrap();
        socket.send(json!({"type": "start", "metadata": metadata})).await;
        assert_eq!(texts(&socket.turn().await), "() help");
    }
}
