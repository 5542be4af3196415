//! `POST /api/calls`.

use super::{Centre, GREET, GREETING, named, time_to_say};
use axum::extract::Form;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use base64::prelude::*;
use maestro_tests::carriers::{BOT_PHONE, Carrier, SECRET, twilio};
use maestro_tests::{ADMIN_TOKEN, Project, assert_contains, http, python};
use serde_json::{Value, json};
use std::collections::HashMap;
use tokio::sync::mpsc;

const UNKNOWN_NUMBER: &str = "+15005550001";
/// The names that the SDK can send when it creates a call.
const SDK_NAMES: &str = r#"
import inspect, twilio.rest.api.v2010.account.call as call
print(*(name.title().replace("_", "") for name in inspect.signature(call.CallList.create).parameters))
"#;

type Fields = HashMap<String, String>;

/// Twilio's API, for the account AC1. It passes on each call that it takes.
async fn start_api() -> (String, mpsc::UnboundedReceiver<Fields>) {
    let (names, (placed, calls)) = (python(SDK_NAMES, &[]).await, mpsc::unbounded_channel());
    let create = async move |headers: HeaderMap, Form(form): Form<Fields>| {
        let login = format!("Basic {}", BASE64_STANDARD.encode(format!("AC1:{SECRET}")));
        let is_known = form.keys().all(|key| names.split(' ').any(|name| name == key));
        if headers["authorization"] != login || !is_known || form["From"] != BOT_PHONE {
            return (StatusCode::UNAUTHORIZED, Json(json!({"code": 20003, "message": "Authenticate"})));
        }
        if form["To"] == UNKNOWN_NUMBER {
            return (StatusCode::BAD_REQUEST, Json(json!({"code": 21217, "message": "Not a valid number"})));
        }
        placed.send(form).unwrap();
        (StatusCode::CREATED, Json(json!({"sid": "CA7", "status": "queued"})))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let router = Router::new().route("/2010-04-01/Accounts/AC1/Calls.json", post(create));
    tokio::spawn(axum::serve(listener, router).into_future());
    (address, calls)
}

/// With one line.
async fn dialling_centre() -> (Centre, mpsc::UnboundedReceiver<Fields>) {
    let (api, calls) = start_api().await;
    let set_up = |project: Project| {
        let keys = format!("account_sid: AC1, from_number: '{BOT_PHONE}', api_base: '{api}', auth_token");
        let settings = std::fs::read_to_string(project.path().join("integrations.yml")).unwrap();
        let settings =
            settings.replace("auth_token", &keys).replace("limits: {", "limits: {concurrent_calls: 1, ");
        project.with("integrations.yml", &settings).with_admin_token()
    };
    (Centre::open_with(GREET, GREETING, "", set_up).await, calls)
}

#[tokio::test]
async fn a_call_that_rings_during_a_reload_and_a_drain_is_answered() {
    let (centre, mut calls) = dialling_centre().await;
    let mut call = Carrier::Twilio.call(&centre.daemon).await;
    centre.daemon.api(reqwest::Method::POST, "calls", json!({"to": call.from})).await;
    centre.daemon.reload().await;
    centre.daemon.signal("TERM").await;
    centre.daemon.wait_for_log("calls=1").await;
    // It rings for longer than a daemon without calls takes to stop.
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    (call.id, call.answer_url) = ("CA7".into(), Some(calls.recv().await.unwrap()["Url"].clone()));
    let mut phone = call.dial();
    phone.hear(time_to_say(&[GREETING])).await;
    phone.hang_up().await;
    assert_eq!(centre.daemon.exit_code().await, Some(0));
}

#[tokio::test]
async fn a_placed_call_holds_a_line_and_knows_its_metadata_and_who_answered() {
    let (centre, mut calls) = dialling_centre().await;
    let place = async |token: &str, order: Value, status: u16| {
        let request = http().post(centre.daemon.url("/api/calls")).bearer_auth(token).json(&order);
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), status, "{order}");
        response.text().await.unwrap()
    };
    let mut call = Carrier::Twilio.call(&centre.daemon).await;
    let plain = json!({"to": call.from});
    place(SECRET, plain.clone(), 401).await;
    place(ADMIN_TOKEN, json!({"to": "my mother"}), 400).await;
    place(ADMIN_TOKEN, json!({"to": call.from, "metdata": {}}), 400).await;
    assert_contains(&place(ADMIN_TOKEN, json!({"to": UNKNOWN_NUMBER}), 502).await, "Not a valid number");

    place(ADMIN_TOKEN, plain.clone(), 201).await;
    assert_contains(&place(ADMIN_TOKEN, plain, 429).await, "concurrent_calls");
    let unanswered = calls.recv().await.unwrap();
    assert!(!unanswered.contains_key("MachineDetection"));
    let status = twilio::request(&call, &unanswered["StatusCallback"], &[("CallStatus", "no-answer")]);
    assert_eq!(status.send().await.unwrap().status(), 204);

    let metadata = json!({"order": "A-17", "user_phone": "+15555550666"});
    let order = json!({"to": call.from, "machine_detection": true, "metadata": metadata});
    assert_eq!(place(ADMIN_TOKEN, order, 201).await, r#"{"call_id":"CA7"}"#);
    let placed = calls.recv().await.unwrap();
    assert_eq!([&placed["To"], &placed["MachineDetection"]], [&call.from, "Enable"]);
    (call.id, call.answer_url) = ("CA7".into(), Some(placed["Url"].clone()));
    let mut phone = call.dial();
    phone.hear(time_to_say(&[GREETING])).await;
    phone.hang_up().await;

    let events = centre.events(&call).await;
    let memory = named(&events, "memory_set").into_iter();
    let memory =
        Value::from_iter(memory.map(|event| (event["key"].as_str().unwrap(), event["value"].clone())));
    let expected = json!({"system.call_id": "CA7", "system.user_phone": call.from, "system.bot_phone": BOT_PHONE,
        "system.direction": "outbound", "system.answered_by": "machine_start",
        "project.user_phone": call.from, "project.order": "A-17"});
    assert_eq!(memory, expected);
    assert_contains(&call.dial().end().await.answers[0], "<Hangup/>");
    centre.daemon.wait_for_log("an outbound call's token is unknown, used or expired").await;
}
