//! What only some carriers have.

use super::conformance::check_with_the_vendors_parts;
use super::{ANNOUNCEMENT, ASK, Centre, GOODBYE, GREET, GREETING, PART, named, time_to_say};
use maestro_tests::carriers::{Carrier, PUBLIC_HOST, SECRET, jambonz, twilio};
use maestro_tests::{Model, Project, assert_contains, sentence};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

#[tokio::test]
async fn channels_with_like_settings_share_one_voice_and_so_its_cache() {
    let centre = Centre::open(&format!("{GREET}, {{id: end, action: action_hangup}}")).await;
    for carrier in [Carrier::Twilio, Carrier::Genesys] {
        assert!(!carrier.call(&centre.daemon).await.dial().end().await.sound.is_zero());
    }
    assert_eq!(centre.deepgram.spoken().concat().matches(GREETING).count(), 1);
}

#[tokio::test]
async fn audiocodes_validates_refuses_what_it_cannot_serve_and_resumes_a_call_on_a_new_socket() {
    let centre = Centre::open(&format!("{ASK}, {PART}")).await;
    let path = format!("/webhooks/audiocodes_stream/websocket?token={SECRET}");
    for (frame, answer) in [
        (json!({"type": "connection.validate"}), "connection.validated"),
        (json!({"type": "session.initiate", "supportedMediaFormats": ["wav/mulaw"]}), "session.error"),
        (json!({"type": "session.resume", "conversationId": "unknown"}), "session.error"),
    ] {
        let mut socket = centre.daemon.socket_at(&path, &[]).await.unwrap();
        socket.send(frame).await;
        assert_eq!(socket.rest().await[0]["type"], answer);
    }
    let call = Carrier::AudioCodes.call(&centre.daemon).await;
    let mut phone = call.dial();
    phone.hear(time_to_say(&[GREETING])).await;
    phone.break_socket();
    phone.press("4072");
    let seen = phone.end().await;
    assert_eq!(seen.sound + seen.unplayed, time_to_say(&[GREETING, GOODBYE]));
    let events = centre.events(&call).await;
    assert_eq!(named(&events, "session_started").len(), 1);
    assert!(!named(&events, "cut").is_empty(), "what crossed the gap does not count as heard");
}

#[tokio::test]
async fn a_stale_signature_a_wrong_key_and_another_calls_callback_are_refused_and_a_probe_starts_no_call() {
    let centre = Centre::open(GREET).await;
    let call = Carrier::Jambonz.call(&centre.daemon).await;
    assert_eq!(jambonz::request(&call, &call.webhook_url(), &[], 3600).send().await.unwrap().status(), 403);
    centre.daemon.wait_for_log("the Jambonz-Signature is stale").await;
    for (key, check) in [("guess", "the X-API-KEY is"), ("connector-key", "there is no Signature")] {
        let socket = centre.daemon.socket_at("/webhooks/genesys/websocket", &[("x-api-key", key)]).await;
        assert_eq!(socket.err(), Some(401));
        centre.daemon.wait_for_log(check).await;
    }

    let mut probe = Carrier::Genesys.call(&centre.daemon).await;
    probe.id = "00000000-0000-0000-0000-000000000000".into();
    assert_eq!(probe.dial().hang_up().await.refusal, None);
    assert!(centre.project.query("maestro.db", "SELECT sender FROM conversations").is_empty());

    let mut call = Carrier::Twilio.call(&centre.daemon).await;
    let mut phone = call.dial();
    phone.hear(time_to_say(&["Your"])).await;
    let url = call
        .webhook_url()
        .replace("streams/webhook", &format!("streams/dial_ended?call={}&token=1", call.id));
    for check in ["a callback's token is not", "the X-Twilio-Signature is not"] {
        assert_eq!(
            twilio::request(&call, &url, &[("DialCallStatus", "busy")]).send().await.unwrap().status(),
            403
        );
        centre.daemon.wait_for_log(check).await;
        call.secret = "forged".into();
    }
}

#[tokio::test]
async fn a_trial_call_follows_a_transfer_to_its_end() {
    let local = |project: Project| {
        let settings = std::fs::read_to_string(project.path().join("integrations.yml")).unwrap();
        project.with("integrations.yml", &settings.replace(&format!("server_url: {PUBLIC_HOST}, "), ""))
    };
    let centre = Centre::open_with("{id: pass, transfer: desk}", GREETING, "", local).await;
    let unsigned = centre.daemon.dial(None).call("+15555550100").await.err().unwrap();
    assert_contains(&unsigned.to_string(), "--auth-token");
    let caller = centre.daemon.dial(Some(SECRET)).call("A & B").await.unwrap();
    centre.daemon.wait_for_log("a call ended").await;
    let transferred = caller.hang_up().await.unwrap().unwrap();
    assert_eq!((&*transferred.to, &*transferred.summary), ("+15555550123", "user phone: A & B."));
}

#[tokio::test]
async fn a_full_house_is_busy_in_each_carriers_own_way() {
    let one_line = |project: Project| {
        let settings = std::fs::read_to_string(project.path().join("integrations.yml")).unwrap();
        project.with("integrations.yml", &settings.replace("limits: {", "limits: {concurrent_calls: 1, "))
    };
    let centre = Centre::open_with(GREET, GREETING, "", one_line).await;
    let mut holder = Carrier::AudioSocket.call(&centre.daemon).await.dial();
    holder.hear(time_to_say(&["Your"])).await;
    let dial = async |carrier: Carrier| carrier.call(&centre.daemon).await.dial().end().await;
    for (carrier, busy) in [(Carrier::Twilio, "<Reject"), (Carrier::Jambonz, "486")] {
        let answers = dial(carrier).await.answers;
        assert_contains(&answers[0], busy);
        check_with_the_vendors_parts(carrier, &answers).await;
    }
    assert_eq!(dial(Carrier::Browser).await.refusal, Some(429));
    for carrier in [Carrier::AudioCodes, Carrier::AudioSocket] {
        assert!(dial(carrier).await.sound.is_zero());
        centre
            .daemon
            .wait_for_log(&format!("{} refused a request: `limits.concurrent", carrier.name()))
            .await;
    }
}

#[tokio::test]
async fn audiosocket_takes_only_its_own_frames_and_a_bad_setting_stops_the_start() {
    let centre = Centre::open(GREET).await;
    let log = centre.daemon.wait_for_log("audiosocket is at tcp://127.0.0.1:").await;
    let address = log.split("tcp://").nth(1).unwrap().lines().next().unwrap();
    let wide_band = [&[1, 0, 16][..], &[7; 16], &[0x12, 0, 2, 0, 0]].concat();
    for (bytes, problem) in
        [(&b"GET / HTTP/1.1\r\n\r\n "[..], "did not begin with a UUID"), (&wide_band, "malformed")]
    {
        let mut socket = tokio::net::TcpStream::connect(address).await.unwrap();
        socket.write_all(bytes).await.unwrap();
        socket.read_to_end(&mut Vec::new()).await.unwrap();
        centre.daemon.wait_for_log(problem).await;
    }

    let speech = centre.deepgram.settings("deepgram");
    for (channel, rest, problem) in [
        ("audiosocket: {host: 0.0.0.0, port: 0", "", "needs `public: true`"),
        ("genesys: {api_key: a, client_secret: '?'", "", "must be in base64"),
        (
            "twilio_media_streams: {account_sid: AC1, from_number: '1'",
            "",
            "need `server_url` and `auth_token`",
        ),
        ("browser_audio: {public: true", "transfers: {desk: {to: '${DESK}'}}", "DESK is not set"),
        ("browser_audio: {public: true", "transfers: {desk: {to: '${DESK:-me}'}}", "`to` must be digits"),
    ] {
        let project = Project::small(
            &centre.model.integrations(&format!("channels:\n  {channel}, {speech}}}\n{rest}")),
        );
        assert_contains(&project.maestro(&["run", "--port", "0"], "").await.failed(78), problem);
    }
}

#[tokio::test]
async fn a_page_may_type_at_the_default_rate_and_one_sender_has_one_call() {
    let default_rate = |project: Project| {
        let settings = std::fs::read_to_string(project.path().join("integrations.yml")).unwrap();
        project.with("integrations.yml", &settings.replace("sample_rate: 16000, external", "external"))
    };
    let centre = Centre::open_with(GREET, GREETING, "", default_rate).await;
    let path = format!("/webhooks/browser_audio/websocket?token={SECRET}");
    let open = async |sender| centre.daemon.socket_at(&path, &[("x-sender", sender)]).await;
    let mut page = open("ann").await.unwrap();
    assert_eq!(page.next().await.unwrap(), json!({"type": "handshake", "sample_rate": 48_000}));
    assert_eq!([open("ann").await.err(), open("../ann").await.err()], [Some(429), Some(400)]);
    page.send(json!({"text": "Is it <b>open</b>?"})).await;
    centre.deepgram.wait_until_asked_for(Model::UNSCRIPTED).await;
    assert_contains(&centre.model.requests()[0].to_string(), "Is it <b>open</b>?");
    page.send(json!({"audio": "AA=="})).await;
    page.rest().await;
    centre.daemon.wait_for_log("browser_audio refused a request: a malformed").await;
}

/// It asks for the transfer once there is a file named `go`.
const SLOW_TRANSFER: &str = r#"
import asyncio, pathlib
from rasa.calm_v2.tools.decorator import tool

@tool(description="Find a person.")
async def find_person(context) -> dict:
    print("the search has begun", flush=True)
    while not (pathlib.Path(__file__).parents[2] / "go").exists():
        await asyncio.sleep(0.01)
    await context.transfer("desk")
    return {}
"#;

#[tokio::test]
async fn a_caller_who_talks_over_the_turn_that_transfers_still_hears_the_announcement() {
    let tool = |project: Project| project.with("skills/default_session_start/tools.py", SLOW_TRANSFER);
    let steps = format!("{ASK}, {{id: find, execute_tool: find_person}}");
    let centre = Centre::open_with(&steps, GREETING, "", tool).await;
    centre.deepgram.will_hear(&["Are you still there?"]);
    let mut phone = Carrier::Twilio.call(&centre.daemon).await.dial();
    phone.hear(time_to_say(&[GREETING])).await;
    phone.press("4072");
    centre.daemon.wait_for_log("the search has begun").await;
    phone.say(sentence());
    // Nothing shows when the words have taken the floor, and the announcement is due either way.
    tokio::time::sleep(2 * sentence().duration()).await;
    std::fs::write(centre.project.path().join("go"), "").unwrap();
    let seen = phone.end().await;
    assert!(seen.dialled.is_some() && seen.sound + seen.unplayed >= time_to_say(&[GREETING, ANNOUNCEMENT]));
    centre.deepgram.wait_until_asked_for(ANNOUNCEMENT).await;
}

#[tokio::test]
async fn a_caller_whose_transfer_fails_during_a_stop_comes_back() {
    let centre = Centre::open(&format!("{ASK}, {{id: pass, transfer: desk}}")).await;
    let mut call = Carrier::Twilio.call(&centre.daemon).await;
    call.desk_answers = false;
    let mut phone = call.dial();
    phone.hear(time_to_say(&[GREETING])).await;
    phone.press("4072");
    centre.deepgram.wait_until_asked_for(ANNOUNCEMENT).await;
    centre.daemon.signal("TERM").await;
    centre.deepgram.wait_until_asked_for(super::APOLOGY).await;
}
