//! Twilio's webhook and stream, short of a spoken conversation.

use maestro_channels::twilio::caller::DialError;
use maestro_tests::{Daemon, Model, PATIENCE, Project, Socket, Voice, assert_contains, http, test_python};
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

const WEBHOOK: &str = "/webhooks/twilio_media_streams/webhook";
const STREAM: &str = "/webhooks/twilio_media_streams/websocket";
const BUSY: &str = r#"<Response><Reject reason="busy"/></Response>"#;

async fn serve(settings: &str, limits: &str) -> (Project, Daemon) {
    let settings = format!("channels:\n  twilio_media_streams: {{{settings}}}\nlimits: {{{limits}}}");
    let project = Project::small(&Model::start().await.integrations(&settings));
    let daemon = project.run().await;
    (project, daemon)
}

fn webhook(daemon: &Daemon, call: &str, from: &str) -> RequestBuilder {
    http().post(daemon.url(WEBHOOK)).form(&[("CallSid", call), ("From", from), ("To", "+15555550199")])
}

async fn body(request: RequestBuilder, status: u16) -> String {
    let response = request.send().await.unwrap();
    assert_eq!(response.status(), status);
    response.text().await.unwrap()
}

pub async fn ticket(daemon: &Daemon, call: &str) -> String {
    let twiml = body(webhook(daemon, call, "+15555550100"), 200).await;
    twiml.split(r#"name="token" value=""#).nth(1).unwrap().split('"').next().unwrap().into()
}

pub async fn stream(daemon: &Daemon, call: &str, parameters: Value) -> Socket {
    let mut socket = daemon.socket_at(STREAM, &[]).await.unwrap();
    socket.send(json!({"event": "connected", "protocol": "Call", "version": "1.0.0"})).await;
    let start = json!({"streamSid": "MZ1", "callSid": call, "customParameters": parameters});
    socket.send(json!({"event": "start", "start": start})).await;
    socket
}

async fn signed_by_the_sdk(auth_token: &str, url: &str, form: &str) -> String {
    let script = "import sys, urllib.parse, twilio.request_validator as v\n\
        class Form(dict): getall = dict.get\n\
        form = Form(urllib.parse.parse_qs(sys.argv[3], keep_blank_values=True))\n\
        print(v.RequestValidator(sys.argv[1]).compute_signature(sys.argv[2], form), end='')";
    let output = test_python().args(["-c", script, auth_token, url, form]).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn the_sdks_signature_is_checked_against_the_public_url_from_behind_a_proxy() {
    let (_project, daemon) = serve("server_url: 'bot.example.com/a&b', auth_token: sesame", "").await;
    let form = "To=%2B15555550199&CallSid=CA01&CallerName=Zo%C3%AB+%3C%26%3E&Empty=&a=2&a=1&a=2";
    let post = |form: &str| {
        let request = http().post(daemon.url(&format!("{WEBHOOK}?line=a%20b"))).body(form.to_owned());
        request.header("host", "backend.internal").header("x-forwarded-proto", "https")
    };
    for (auth_token, base, sent, status) in [
        ("sesame", "https://bot.example.com/a&b", form, 200),
        ("sesame", "https://bot.example.com:443/a&b", form, 200),
        ("sesame", "http://backend.internal", form, 403),
        ("another", "https://bot.example.com/a&b", form, 403),
        ("sesame", "https://bot.example.com/a&b", &form.replace("CA01", "CA02"), 403),
    ] {
        let signature = signed_by_the_sdk(auth_token, &format!("{base}{WEBHOOK}?line=a%20b"), form).await;
        let answer = body(post(sent).header("x-twilio-signature", signature), status).await;
        let stream = format!(r#"<Stream url="wss://bot.example.com/a&amp;b{STREAM}">"#);
        assert_contains(&answer, if status == 200 { &stream } else { "check `auth_token` and `server_url`" });
    }
    body(post(form), 403).await;
    let log = daemon.wait_for_log("there is no X-Twilio-Signature").await;
    assert!(log.contains("the X-Twilio-Signature is not that of") && !log.contains("sesame"), "{log}");
}

#[tokio::test]
async fn basic_authentication_challenges_and_then_admits() {
    let (_project, daemon) = serve("username: twilio, password: sesame", "").await;
    let request = || webhook(&daemon, "CA01", "+15555550100");
    let challenge = request().send().await.unwrap();
    assert_eq!(challenge.status(), 401);
    assert_contains(challenge.headers()["www-authenticate"].to_str().unwrap(), "Basic");
    body(request().basic_auth("twilio", Some("wrong")), 401).await;
    let request = || request().basic_auth("twilio", Some("sesame"));
    assert_contains(&body(request(), 200).await, &format!("ws://{}{STREAM}", daemon.address));
    assert_contains(&body(request().header("host", "elsewhere.example"), 403).await, "add `server_url`");
}

#[tokio::test]
async fn a_stream_needs_its_own_calls_unused_token_and_cannot_restate_the_call() {
    let (project, daemon) = serve("", "").await;
    assert_contains(&daemon.wait_for_log("ready").await, "asr whisper, tts piper, detector silero");
    let forwarded = webhook(&daemon, "CA01", "").header("x-forwarded-for", "192.0.2.1");
    assert_contains(&body(forwarded, 403).await, "add `auth_token`");
    assert_contains(&body(webhook(&daemon, "<Hangup/>", ""), 400).await, "CallSid");
    let never_starts = daemon.socket_at(STREAM, &[]).await.unwrap();

    let (token, others) = (ticket(&daemon, "CA01").await, ticket(&daemon, "CA02").await);
    for parameters in [json!({}), json!({"token": "guess"}), json!({"token": others})] {
        assert!(stream(&daemon, "CA01", parameters).await.rest().await.is_empty());
    }
    let mut genuine = stream(&daemon, "CA01", json!({"token": token, "user_phone": "+15555550666"})).await;
    assert_eq!(genuine.next().await.unwrap()["streamSid"], "MZ1");
    assert!(stream(&daemon, "CA01", json!({"token": token})).await.rest().await.is_empty());
    drop(genuine);
    daemon.wait_for_log("a call ended").await;
    assert!(stream(&daemon, "CA01", json!({"token": token})).await.rest().await.is_empty());
    assert!(never_starts.rest().await.is_empty());
    let events = project.query("maestro.db", "SELECT record FROM events").concat();
    assert!(events.contains(r#""user_phone":"+15555550100""#) && !events.contains("0666"), "{events}");
}

#[tokio::test]
async fn a_bad_frame_ends_its_own_call_only() {
    let (_project, daemon) = serve("silence_timeout: 600", "").await;
    let mut bystander = daemon.dial(None).call("+15555550101").await.unwrap();
    let oversized = json!({"event": "media", "media": {"payload": "/".repeat(128 * 1024)}}).to_string();
    let not_base64 = r#"{"event": "media", "media": {"payload": "!"}}"#;
    let frames =
        [Message::text("{"), Message::text(not_base64), Message::binary(vec![0]), Message::text(oversized)];
    for (number, frame) in frames.into_iter().enumerate() {
        let call = format!("CA{number}");
        let mut socket = stream(&daemon, &call, json!({"token": ticket(&daemon, &call).await})).await;
        socket.send_bad(frame).await;
        socket.rest().await;
        daemon.wait_for_log(&format!("a call ended call_id=\"{call}\"")).await;
    }
    daemon.wait_for_log("a malformed or oversized frame ended its call").await;
    bystander.wait_for_speech(PATIENCE).await.unwrap();
    bystander.press("1").await.unwrap();
}

#[tokio::test]
async fn a_full_line_is_busy_until_a_call_ends_and_the_carrier_is_not_limited_by_address() {
    let limits = "concurrent_calls: 1, calls_per_caller: 1/day, requests_per_address: 1/day";
    let (_project, daemon) = serve("auth_token: sesame", limits).await;
    let dial = daemon.dial(Some("sesame"));
    let first = dial.call("+15555550101").await.unwrap();
    assert!(matches!(dial.call("+15555550102").await, Err(DialError::Busy)));
    first.wait_for_speech(PATIENCE).await.unwrap();
    first.hang_up().await;
    daemon.wait_for_log("a call ended").await;
    assert!(matches!(dial.call("+15555550101").await, Err(DialError::Busy)));
    daemon.wait_for_log("`limits.calls_per_caller` is reached").await;
    dial.call("+15555550102").await.unwrap().wait_for_speech(PATIENCE).await.unwrap();
}

#[tokio::test]
async fn withheld_numbers_are_not_one_caller_and_unsigned_calls_are_limited_by_address() {
    let (_project, daemon) = serve("", "calls_per_caller: 1/day, requests_per_address: 2/day").await;
    for (call, is_busy) in [("CA1", false), ("CA2", false), ("CA3", true)] {
        assert_eq!(body(webhook(&daemon, call, "Anonymous"), 200).await.contains(BUSY), is_busy, "{call}");
    }
}

#[tokio::test]
async fn the_call_command_says_why_a_call_failed() {
    let (project, daemon) = serve("auth_token: sesame", "calls_per_caller: 1/day").await;
    Voice::Flite("slt").record("Hello.", &project.path().join("hello.wav")).await;
    daemon.dial(Some("sesame")).call("+15555550100").await.unwrap().hang_up().await;
    let call = async |url: &str, file, auth_token| {
        project.maestro(&["call", url, "--wav", file, "--auth-token", auth_token], "").await.failed(1)
    };
    assert_contains(&call(&daemon.url(WEBHOOK), "hello.wav", "sesame").await, "the line is busy");
    assert_contains(
        &call(&daemon.url("/"), "hello.wav", "wrong").await,
        "refused (403 Forbidden): the X-Twilio",
    );
    assert_contains(&call(&daemon.url("/elsewhere"), "hello.wav", "").await, "there is no webhook at");
    assert_contains(&call(&daemon.address, "agent.yml", "").await, "save it as a PCM WAV file");

    // Bound and not listening: the port is ours, and refuses connections.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    assert_contains(
        &call(&closed.local_addr().unwrap().to_string(), "hello.wav", "").await,
        "is `maestro run` serving",
    );
}
