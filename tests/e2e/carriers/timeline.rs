//! What the admin API shows of a call.

use super::{Centre, GREETING, time_to_say};
use crate::admin::{assert_described, steps};
use maestro_tests::carriers::Carrier;
use maestro_tests::{Model, Project, in_time, sentence};
use reqwest::Method;
use serde_json::Value;

#[tokio::test]
async fn it_has_the_waterfall_what_was_heard_and_the_recording_and_no_keyed_digit() {
    let greeting = ["And then there was another thing to tell"; 30].join(". ");
    let centre =
        Centre::open_with(super::GREET, &greeting, "recording: true", Project::with_admin_token).await;
    centre.deepgram.will_hear(&["Wait, where is my order?"]);
    let (daemon, call) = (&centre.daemon, Carrier::Twilio.call(&centre.daemon).await);
    let (mut phone, path) = (call.dial(), format!("conversations/twilio_media_streams:{}", call.id));
    phone.hear(time_to_say(&[GREETING])).await;
    phone.say(sentence());
    let timed = async {
        while daemon.metric(r#"reply_seconds_count{channel="twilio_media_streams"}"#).await.is_none() {}
    };
    in_time("the reply to be timed", timed).await;
    phone.press("7340021#");
    centre.model.wait_for_requests(2).await;
    phone.hang_up().await;
    centre.events(&call).await;

    let timeline = daemon.read(&path).await;
    let (greeted, keyed) = (steps(&timeline, "bot")[0], steps(&timeline, "user")[1]);
    let heard = greeted["heard"].as_str().unwrap();
    assert!(greeted["text"] == greeting && greeting.starts_with(heard) && heard.len() < greeting.len() / 2);
    assert!(
        keyed["keyed"] == true && keyed["text"] == "[private]" && !timeline.to_string().contains("7340021")
    );
    let turn = &timeline["sessions"][0]["turns"][1];
    let mut kinds =
        Vec::from_iter(turn["spans"].as_array().unwrap().iter().map(|span| span["kind"].as_str().unwrap()));
    kinds.sort();
    assert_eq!(kinds, ["model", "pause", "recognition", "synthesis"]);
    assert!(
        turn["latency_ms"].as_i64() > Some(100) && turn.to_string().contains(Model::UNSCRIPTED),
        "{turn}"
    );
    assert_described(&[("get", "conversations/{id}", &timeline)]).await;

    let recording = format!("/api/{path}/recordings/{}", timeline["recordings"][0].as_str().unwrap());
    let start =
        daemon.admin_request(Method::GET, &recording).header("range", "bytes=0-3").send().await.unwrap();
    assert_eq!(start.text().await.unwrap(), "RIFF");
    let other = daemon.admin_request(Method::GET, &format!("/api/{path}/recordings/..%2Fmaestro.db"));
    assert_eq!(other.send().await.unwrap().status(), 404);
    let erased = daemon.api(Method::DELETE, "people/%2B15555550100", Value::Null).await;
    assert_eq!([&erased["deleted_conversations"], &erased["deleted_recordings"]], [1, 1]);
}
