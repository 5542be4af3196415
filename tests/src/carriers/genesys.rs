//! Genesys Cloud's Audio Connector.

use super::handset::{Cue, End, Handset, Link, Wire, decoded, encoded, json, text};
use super::{BOT_PHONE, Call, PUBLIC_HOST, unix_time};
use hmac::{Hmac, KeyInit, Mac};
use maestro_voice::audio::Format;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_tungstenite::tungstenite::Message;

pub const API_KEY: &str = "connector-key";
const BURST: f64 = 25.0;
const FRAMES_A_SECOND: f64 = 5.0;

/// The call's id is its nonce too, so that dialling it twice is a replay.
async fn connect(call: &Call) -> Result<Link, u16> {
    let covered = [
        ("@request-target", "/webhooks/genesys/websocket"),
        ("@authority", PUBLIC_HOST),
        ("audiohook-organization-id", "organization"),
        ("audiohook-session-id", &call.id),
        ("audiohook-correlation-id", "correlation"),
        ("x-api-key", API_KEY),
    ];
    let (names, now) = (covered.map(|(name, _)| format!("\"{name}\"")).join(" "), unix_time());
    let input = format!(
        r#"({names});keyid="{API_KEY}";nonce="{}";alg="hmac-sha256";created={now};expires={}"#,
        call.id,
        now + 30
    );
    let lines = covered.map(|(name, value)| format!("\"{name}\": {value}\n")).concat();
    let mac = Hmac::<sha2::Sha256>::new_from_slice(&decoded(&json!(call.secret))).unwrap();
    let signature =
        mac.chain_update(format!("{lines}\"@signature-params\": {input}")).finalize().into_bytes();
    let (input, signature) = (format!("sig1={input}"), format!("sig1=:{}:", encoded(signature)));
    let headers = [&covered[2..], &[("signature-input", &input), ("signature", &signature)]].concat();
    Link::open(call, &call.socket_url(), &headers).await
}

pub(super) async fn run(call: &Call, handset: &mut Handset) -> Result<(), u16> {
    let mut link = connect(call).await?;
    let (id, allowance) = (call.id.clone(), (BURST, Instant::now()));
    let mut wire = Connector { id, seq: 0, server_seq: 0, allowance, variables: Value::Null };
    let offer = |channels| json!({"type": "audio", "format": "PCMU", "channels": channels, "rate": 8000});
    let participant = json!({"ani": format!("tel:{}", call.from), "dnis": format!("tel:{BOT_PHONE}")});
    let media = [offer(json!(["external", "internal"])), offer(json!(["external"]))];
    let open = json!({"conversationId": call.id, "participant": participant, "media": media});
    link.send(wire.frame("open", open)).await;
    link.send(wire.frame("ping", json!({}))).await;
    let opened = wire.check(&link.next().await.unwrap());
    assert_eq!((&opened["type"], &opened["parameters"]["media"]), (&json!("opened"), &json!([media[1]])));

    assert_ne!(handset.talk(&mut link, &mut wire).await, End::Closed, "only `disconnect` ends a session");
    let variable = |name| wire.variables[name].as_str().map(String::from);
    handset
        .note(|seen| (seen.dialled, seen.summary) = (variable("transfer_to"), variable("transfer_summary")));
    link.send(wire.frame("close", json!({"reason": "end"}))).await;
    let mut kinds = Vec::new();
    while let Some(frame) = link.next().await {
        kinds.extend(frame.is_text().then(|| wire.check(&frame)["type"].clone()));
    }
    assert_eq!(kinds.last(), Some(&json!("closed")));
    Ok(())
}

struct Connector {
    id: String,
    seq: u64,
    server_seq: u64,
    /// The binary frames that were still allowed at that time.
    allowance: (f64, Instant),
    variables: Value,
}

impl Connector {
    fn frame(&mut self, kind: &str, parameters: Value) -> Message {
        self.seq += 1;
        text(
            json!({"version": "2", "id": self.id, "type": kind, "seq": self.seq, "serverseq": self.server_seq,
            "position": "PT0S", "parameters": parameters}),
        )
    }

    fn check(&mut self, frame: &Message) -> Value {
        let frame = json(frame);
        self.server_seq += 1;
        assert!(
            frame["version"] == "2" && frame["id"] == self.id && frame["seq"] == self.server_seq,
            "{frame}"
        );
        assert!((1..=self.seq).contains(&frame["clientseq"].as_u64().unwrap()), "{frame}");
        frame
    }
}

impl Wire for Connector {
    fn format(&self) -> Format {
        Format::TELEPHONE
    }

    fn audio(&mut self, audio: Vec<u8>) -> Message {
        Message::binary(audio)
    }

    fn key(&mut self, key: char) -> Message {
        self.frame("dtmf", json!({"digit": key}))
    }

    fn read(&mut self, frame: Message) -> Cue {
        if frame.is_binary() {
            let (left, since) = self.allowance;
            let left = BURST.min(left + FRAMES_A_SECOND * since.elapsed().as_secs_f64()) - 1.0;
            assert!(left >= 0.0 && frame.len() <= 64_000, "too many frames, or too long a one");
            self.allowance = (left, Instant::now());
            return Cue::Play(frame.into_data().into());
        }
        let frame = self.check(&frame);
        match frame["type"].as_str().unwrap() {
            "pong" => Cue::Nothing,
            "event" if frame["parameters"]["entities"][0]["type"] == "barge_in" => Cue::Clear,
            "disconnect" if frame["parameters"]["reason"] == "completed" => {
                self.variables = frame["parameters"]["outputVariables"].clone();
                Cue::Release
            }
            _ => panic!("Genesys does not expect {frame}"),
        }
    }

    fn drained(&mut self) -> Option<Message> {
        Some(self.frame("playback_completed", json!({})))
    }
}
