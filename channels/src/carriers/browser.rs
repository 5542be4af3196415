//! `browser_audio`: a web page's microphone and speaker.

use super::stream::{self, Base64, Codec, Decoded, Malformed, Outbox, Stream, json_frame};
use super::{CallInfo, VoiceChannel};
use crate::call::{Inbound, Outbound};
use crate::refusal::Refusal;
use crate::{admission, secret};
use axum::Router;
use axum::extract::WebSocketUpgrade;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use maestro_core::MAX_MESSAGE_BYTES;
use maestro_voice::Abilities;
use maestro_voice::audio::{Encoding, Format};
use serde::Deserialize;
use serde_json::json;
use std::net::IpAddr;
use std::sync::Arc;

pub const NAME: &str = "browser_audio";
pub const PATH: &str = "/webhooks/browser_audio/websocket";
pub const INSPECTOR: &str = "inspector";
const INSPECTOR_FORMAT: Format = Format { encoding: Encoding::Linear16, rate: 16_000 };

pub struct Browser {
    pub channel: Arc<VoiceChannel>,
    pub token: Option<String>,
    pub format: Format,
    pub sender_header: Option<String>,
}

impl Browser {
    pub fn routes(self) -> Router {
        let browser = Arc::new(self);
        let connect = async move |upgrade: WebSocketUpgrade, request: Parts| {
            browser.connect(upgrade, &request).map_err(|refusal| refusal.logged(NAME))
        };
        Router::new().route(PATH, get(connect))
    }

    fn connect(&self, upgrade: WebSocketUpgrade, request: &Parts) -> Result<Response, Refusal> {
        let (channel, format) = (self.channel.clone(), self.format);
        channel.gate.admit(&channel.hub, request)?;
        self.token.as_ref().map_or(Ok(()), |token| admission::check_token(request, token))?;
        let sender = self.sender_header.as_ref().and_then(|name| request.headers.get(name));
        let call_id = match sender {
            Some(sender) => String::from_utf8_lossy(sender.as_bytes()).into(),
            None => format!("inspect-{}", secret::random_token()),
        };
        // The token may stand in a web page, so it does not lift the limit on an address.
        take_call(channel, format, upgrade, call_id, Some(admission::peer(request)))
    }
}

/// The console's calls, in this channel's protocol. Whoever connects must have been authenticated.
pub struct Inspector(pub(super) Arc<VoiceChannel>);

impl Inspector {
    pub fn engines(&self) -> String {
        self.0.setup.engines.to_string()
    }

    pub fn connect(&self, upgrade: WebSocketUpgrade, call_id: String) -> Response {
        let taken = match self.0.hub.stopping.is_cancelled() {
            true => Err(Refusal::stopping()),
            false => take_call(self.0.clone(), INSPECTOR_FORMAT, upgrade, call_id, None),
        };
        taken.map_err(|refusal| refusal.logged(INSPECTOR)).into_response()
    }
}

fn take_call(
    channel: Arc<VoiceChannel>,
    format: Format,
    upgrade: WebSocketUpgrade,
    call_id: String,
    address: Option<IpAddr>,
) -> Result<Response, Refusal> {
    let (limiter, id) = (channel.hub.limiter.clone(), channel.conversation_id(&call_id));
    let codec = Page { format, admit_message: Box::new(move || limiter.message(&id, None)) };
    let admitted =
        channel.admit(CallInfo { call_id, direction: Some("inbound"), ..CallInfo::default() }, address)?;
    Ok(channel.clone().upgrade(upgrade, async move |socket| {
        let mut stream = Stream::new(&channel, socket, codec);
        stream.outbox.push_back(json_frame(json!({"type": "handshake", "sample_rate": format.rate})));
        admitted.run(stream).await;
    }))
}

pub struct Page {
    pub format: Format,
    pub admit_message: Box<dyn Fn() -> Result<(), Refusal> + Send>,
}

#[derive(Deserialize)]
struct Frame<'a> {
    #[serde(borrow)]
    audio: Option<Base64<'a>>,
    marker: Option<String>,
    text: Option<String>,
}

impl Codec for Page {
    const ABILITIES: Abilities = Abilities { clear: true, mark: true };

    fn format(&self) -> Format {
        self.format
    }

    fn read_text(&mut self, text: &str, audio: &mut Vec<u8>, out: &mut Outbox) -> Decoded {
        match stream::parse(text)? {
            Frame { audio: Some(Base64(payload)), .. } => stream::read_base64(&payload, audio),
            Frame { marker: Some(marker), .. } => Ok(marker.parse().ok().map(Inbound::Mark)),
            Frame { text: Some(text), .. } if text.len() > MAX_MESSAGE_BYTES => Err(Malformed),
            Frame { text: Some(text), .. } if !text.trim().is_empty() => {
                let allowed = (self.admit_message)();
                let refuse = |refusal: Refusal| out.push_back(json_frame(json!(refusal.logged(NAME))));
                Ok(allowed.map_err(refuse).ok().map(|()| Inbound::Text(text)))
            }
            Frame { .. } => Ok(None),
        }
    }

    fn write(&mut self, message: Outbound<'_>, out: &mut Outbox) {
        out.push_back(match message {
            Outbound::Audio(audio) => stream::base64_frame(&[r#"{"audio":""#], audio, r#""}"#),
            Outbound::Mark(mark) => json_frame(json!({"marker": mark.to_string()})),
            Outbound::Clear => json_frame(json!({"interruptPlayback": true})),
        });
    }
}
