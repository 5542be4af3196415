//! `jambonz_stream`: verbs in JSON, and the `listen` verb's socket.

use super::stream::{self, Codec, Decoded, Outbox, json_frame};
use super::webhook::{Dialect, Notice, RING_SECONDS, Verb, Webhook};
use crate::call::{Inbound, Outbound};
use crate::refusal::{Code, Refusal};
use crate::server_url::ServerUrl;
use crate::{admission, secret, wire};
use axum::extract::Request;
use axum::extract::ws::Message;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use maestro_voice::Abilities;
use maestro_voice::audio::Format;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

pub const NAME: &str = "jambonz_stream";
pub const PATH: &str = "/webhooks/jambonz_stream/webhook";
/// How far a signature's time may be from ours.
const TOLERANCE_SECONDS: u64 = 300;
/// From our sending audio to its playing: the network, and the 80 ms that jambonz gathers first.
const LAG: Duration = Duration::from_millis(120);
const FIELDS: [&str; 7] =
    ["call_sid", "from", "to", "direction", "call_status", "dial_call_status", "answered_by"];

pub struct Jambonz {
    pub webhook_secret: Option<String>,
    pub format: Format,
}

pub fn routes(webhook: Arc<Webhook<Jambonz>>) -> Router {
    let (routes, path) = (webhook.routes(), webhook.path("call_status"));
    let status = async move |request: Request| {
        webhook.read_callback(request).await.map(drop).map_err(|refusal| refusal.logged(NAME))
    };
    routes.route(&path, post(status))
}

impl Dialect for Jambonz {
    type Codec = Listen;
    const SUBPROTOCOL: Option<&str> = Some("audio.jambonz.org");

    fn read(&self, request: &Parts, _: &ServerUrl, body: &[u8]) -> Result<Notice, Refusal> {
        if let Some(secret) = &self.webhook_secret {
            check_signature(secret, request, body)
                .map_err(|problem| Refusal::new(Code::Forbidden, problem))?;
        }
        let body: Value = wire::parse_json(body, r#"{"call_sid": "..."}"#)?;
        Notice::read(FIELDS, |name| Some(body[name].as_str()?.into()))
    }

    fn write(&self, verb: Verb<'_>) -> Response {
        let rate = self.format.rate;
        let verb = match verb {
            Verb::Busy => json!({"verb": "sip:decline", "status": 486, "reason": "Busy Here"}),
            Verb::Stream { url, token, then } => {
                let mut listen = json!({
                    "verb": "listen", "url": url, "sampleRate": rate, "mixType": "mono", "passDtmf": true,
                    "bidirectionalAudio": {"enabled": true, "streaming": true, "sampleRate": rate},
                    "metadata": {"token": token},
                });
                then.into_iter().for_each(|then| listen["actionHook"] = then.into());
                listen
            }
            Verb::Dial { to, whisper, then, .. } => {
                let target = match to.starts_with("sip") {
                    true => json!({"type": "sip", "sipUri": to}),
                    false => json!({"type": "phone", "number": to}),
                };
                json!({"verb": "dial", "target": [target], "timeout": RING_SECONDS,
                    "confirmHook": whisper, "actionHook": then})
            }
            Verb::Whisper("") => return Json(json!([])).into_response(),
            Verb::Whisper(text) => json!({"verb": "say", "text": text}),
            Verb::HangUp => json!({"verb": "hangup"}),
        };
        Json([verb]).into_response()
    }

    fn codec(&self) -> Listen {
        let (credentials, marks, reached) = Default::default();
        Listen { format: self.format, credentials, playing_until: Instant::now(), marks, reached }
    }

    fn credentials(codec: &mut Listen) -> Option<(String, String)> {
        codec.credentials.take()
    }
}

fn check_signature(secret: &str, request: &Parts, body: &[u8]) -> Result<(), &'static str> {
    let header = admission::header_text(request, "jambonz-signature")
        .ok_or("there is no Jambonz-Signature, which `webhook_secret` requires")?;
    let values = |name| header.split(',').filter_map(move |item| item.trim().strip_prefix(name));
    let time = values("t=").next().unwrap_or_default();
    let expected = hex::encode(secret::sign(secret, &[time.as_bytes(), b".", body]));
    if !values("v1=").any(|given| secret::matches(&expected, given)) {
        return Err("the Jambonz-Signature is not that of the body; check `webhook_secret`");
    }
    let is_fresh = time.parse().is_ok_and(|time| super::unix_time().abs_diff(time) <= TOLERANCE_SECONDS);
    is_fresh.ok_or("the Jambonz-Signature is stale; check both machines' clocks")
}

/// It keeps the marks by its own clock. jambonz places one only when more audio follows, so a reply's last would
/// not come back. And it does so as a sample of -1, which speech has too and resampling destroys.
pub struct Listen {
    format: Format,
    credentials: Option<(String, String)>,
    playing_until: Instant,
    marks: VecDeque<(Instant, u64)>,
    reached: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Frame {
    /// Only the first frame has it. The verb's `metadata` is merged into that frame.
    call_sid: Option<String>,
    #[serde(default)]
    token: String,
    dtmf: Option<char>,
}

impl Codec for Listen {
    const ABILITIES: Abilities = Abilities { clear: true, mark: true };

    fn format(&self) -> Format {
        self.format
    }

    fn read_text(&mut self, text: &str, _: &mut Vec<u8>, _: &mut Outbox) -> Decoded {
        let Frame { call_sid, token, dtmf } = stream::parse(text)?;
        self.credentials = call_sid.map(|call_sid| (call_sid, token));
        Ok(dtmf.map(Inbound::Key))
    }

    fn read_binary(&mut self, bytes: &[u8], audio: &mut Vec<u8>) -> Decoded {
        audio.extend_from_slice(bytes);
        Ok(Some(Inbound::Audio))
    }

    fn read_on(&mut self) -> Option<Inbound> {
        self.reached.take().map(Inbound::Mark)
    }

    fn write(&mut self, message: Outbound<'_>, out: &mut Outbox) {
        match message {
            Outbound::Audio(audio) => {
                let start = self.playing_until.max(Instant::now() + LAG);
                self.playing_until = start + self.format.duration_of(audio.len());
                out.push_back(Message::binary(audio.to_vec()));
            }
            Outbound::Mark(mark) => self.marks.push_back((self.playing_until, mark)),
            Outbound::Clear => {
                (self.playing_until, self.marks) = (Instant::now(), VecDeque::new());
                out.push_back(json_frame(json!({"type": "killAudio"})));
            }
        }
    }

    fn wake_at(&self) -> Option<Instant> {
        self.marks.front().map(|(at, _)| *at)
    }

    fn wake(&mut self, _: &mut Outbox) {
        self.reached = self.marks.pop_front().map(|(_, mark)| mark);
    }

    fn farewell(&mut self) -> Option<Message> {
        Some(json_frame(json!({"type": "disconnect"})))
    }
}
