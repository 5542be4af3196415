//! `audiocodes_stream`: the streaming mode of AudioCodes' Bot API.

use super::stream::{self, Base64, Codec, Decoded, Malformed, Missed, Outbox, Stream, json_frame};
use super::{CallInfo, VoiceChannel};
use crate::admission;
use crate::call::{Carrier, Handover, Inbound, Outbound, Transfer};
use crate::refusal::{Code, Refusal};
use axum::Router;
use axum::extract::WebSocketUpgrade;
use axum::extract::ws::{Message, WebSocket, close_code};
use axum::http::request::Parts;
use axum::routing::get;
use maestro_voice::Abilities;
use maestro_voice::audio::{Encoding, Format};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

pub const NAME: &str = "audiocodes_stream";
pub const PATH: &str = "/webhooks/audiocodes_stream/websocket";
/// For the gateway to come back after a dropped socket.
const RESUME_DEADLINE: Duration = Duration::from_secs(5);
/// The gateway's own limit on ringing should come first.
const TRANSFER_DEADLINE: Duration = Duration::from_secs(90);
/// The cheapest first.
const FORMATS: [(&str, Format); 4] = [
    ("raw/mulaw", Format::TELEPHONE),
    ("raw/lpcm16_8", Format { encoding: Encoding::Linear16, rate: 8000 }),
    ("raw/lpcm16", Format { encoding: Encoding::Linear16, rate: 16_000 }),
    ("raw/lpcm16_24", Format { encoding: Encoding::Linear16, rate: 24_000 }),
];

struct AudioCodes {
    channel: Arc<VoiceChannel>,
    calls: Arc<Calls>,
}

/// By call id, the way to give a call its next socket.
#[derive(Default)]
struct Calls(Mutex<HashMap<String, mpsc::Sender<WebSocket>>>);

pub fn routes(channel: Arc<VoiceChannel>, token: Option<String>) -> Router {
    let shared = Arc::new(AudioCodes { channel: channel.clone(), calls: channel.hub.kept() });
    let connect = async move |upgrade: WebSocketUpgrade, request: Parts| {
        let authenticate = |()| token.map_or(Ok(()), |token| admission::check_token(&request, &token));
        channel.gate.admit_under_way(&request).and_then(authenticate).map_err(|it| it.logged(NAME))?;
        let address = channel.address(&request);
        Ok::<_, Refusal>(channel.upgrade(upgrade, move |socket| shared.serve(socket, address)))
    };
    Router::new().route(PATH, get(connect))
}

impl AudioCodes {
    async fn serve(self: Arc<Self>, socket: WebSocket, address: Option<IpAddr>) {
        let mut stream = Stream::new(&self.channel, socket, Session::default());
        let admitted = match stream.opening(|session| session.opening.take()).await {
            Ok(Opening::Validate) => return stream.shut(close_code::NORMAL).await,
            Ok(Opening::Resume(call_id)) => {
                let call = self.calls.0.lock().get(&call_id).cloned();
                if let Some(place) = call.and_then(|call| call.try_reserve_owned().ok())
                    && let Some(socket) = stream.socket.take()
                {
                    return drop(place.send(socket));
                }
                Err(Refusal::new(Code::Forbidden, "the session to resume is unknown or over"))
            }
            Ok(Opening::NoFormat) => Err(Refusal::new(Code::BadRequest, "no `raw/` media format is offered")),
            // Only now is it known not to be a call that resumes.
            Ok(Opening::Start(_)) if self.channel.hub.stopping.is_cancelled() => Err(Refusal::stopping()),
            Ok(Opening::Start(call)) => self.channel.admit(call, address),
            Err(refusal) => Err(refusal),
        };
        let admitted = match admitted {
            Ok(admitted) => admitted,
            Err(refusal) => {
                stream.outbox.push_back(match stream.codec.media {
                    Some(_) => activity(json!({"type": "event", "name": "hangup"})),
                    None => json_frame(json!({"type": "session.error", "reason": refusal.message})),
                });
                return stream.refuse(refusal).await;
            }
        };
        let (sender, sockets) = mpsc::channel(1);
        self.calls.0.lock().insert(admitted.call_id.clone(), sender);
        admitted.run(Resumable { stream, sockets, lost_at: None }).await;
        self.calls.0.lock().retain(|_, call| !call.is_closed());
    }
}

/// A stream that outlives its socket. What is sent while it has none is lost.
struct Resumable {
    stream: Stream<Session>,
    sockets: mpsc::Receiver<WebSocket>,
    lost_at: Option<Instant>,
}

impl Carrier for Resumable {
    fn format(&self) -> Format {
        self.stream.format()
    }

    fn abilities(&self) -> Abilities {
        self.stream.abilities()
    }

    async fn receive(&mut self, audio: &mut Vec<u8>) -> Inbound {
        loop {
            let socket = match self.lost_at {
                Some(lost_at) => {
                    timeout_at(lost_at + RESUME_DEADLINE, self.sockets.recv()).await.ok().flatten()
                }
                // The gateway may notice a dead socket before we do.
                None => tokio::select! {
                    socket = self.sockets.recv() => socket,
                    inbound = self.stream.receive(audio) => {
                        if self.stream.socket.is_some() {
                            return inbound;
                        }
                        self.lost_at = Some(Instant::now());
                        continue;
                    }
                },
            };
            let Some(socket) = socket else { return Inbound::Stop };
            self.stream.outbox = [self.stream.codec.accepted()].into();
            (self.stream.socket, self.stream.codec.playing_until, self.lost_at) = (Some(socket), None, None);
            return Inbound::Gap;
        }
    }

    async fn send(&mut self, message: Outbound<'_>) -> io::Result<()> {
        self.stream.send(message).await
    }

    async fn flush(&mut self) -> io::Result<()> {
        if self.stream.flush().await.is_err() {
            self.stream.socket = None;
        }
        Ok(())
    }

    async fn transfer(&mut self, Transfer { destination, to, summary }: &Transfer) -> Handover {
        let target = if to.starts_with("sip") { to.clone() } else { format!("tel:{to}") };
        // Encoded, since a header holds no line break and should hold only ASCII.
        let summary: String = url::form_urlencoded::byte_serialize(summary.as_bytes()).collect();
        let Stream { codec, outbox, .. } = &mut self.stream;
        codec.wake(outbox);
        codec.is_connected = None;
        outbox.push_back(activity(json!({"type": "event", "name": "transfer", "activityParams": {
            "transferTarget": target, "handoverReason": destination, "transferNotifications": true,
            "transferNotificationsHangupMS": 1000,
            "transferSipHeaders": [{"name": "X-Transfer-Summary", "value": summary.replace('+', "%20")}],
        }})));
        match self.stream.until(TRANSFER_DEADLINE, |session| session.is_connected).await {
            Ok(true) => {
                // It would take our closing first for a fault.
                _ = self.stream.until(RESUME_DEADLINE, |_| None::<()>).await;
                Handover::Connected
            }
            Ok(false) | Err(Missed::Late) => Handover::Failed,
            Err(Missed::Stopped) => Handover::CallerLeft,
        }
    }

    async fn close(mut self) {
        let Stream { codec, outbox, .. } = &mut self.stream;
        codec.wake(outbox);
        self.stream.close().await;
    }
}

enum Opening {
    /// The console's test of the connection.
    Validate,
    Resume(String),
    NoFormat,
    Start(CallInfo),
}

#[derive(Default)]
pub struct Session {
    media: Option<(&'static str, Format)>,
    opening: Option<Opening>,
    keys: VecDeque<char>,
    play_stream: u64,
    /// While a play stream is open, when its audio runs out.
    playing_until: Option<Instant>,
    /// The last transfer's result.
    is_connected: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Frame<'a> {
    #[serde(borrow, rename = "type")]
    kind: Cow<'a, str>,
    #[serde(borrow, default)]
    conversation_id: Cow<'a, str>,
    #[serde(borrow)]
    audio_chunk: Option<Base64<'a>>,
    #[serde(default)]
    supported_media_formats: Vec<String>,
    #[serde(default)]
    activities: Vec<Value>,
}

fn activity(activity: Value) -> Message {
    json_frame(json!({"type": "activities", "activities": [activity]}))
}

impl Session {
    fn accepted(&self) -> Message {
        json_frame(json!({"type": "session.accepted", "mediaFormat": self.media.map(|(name, _)| name)}))
    }

    fn read_activity(&mut self, activity: &Value, call_id: &str) {
        let parameter = |name| activity["parameters"][name].as_str().map(String::from);
        match activity["name"].as_str() {
            Some("start") if self.media.is_some() => {
                self.opening = Some(Opening::Start(CallInfo {
                    call_id: call_id.into(),
                    user_phone: parameter("caller"),
                    bot_phone: parameter("callee"),
                    ..CallInfo::default()
                }));
            }
            Some("dtmf" | "DTMF") => self.keys.extend(activity["value"].as_str().unwrap_or_default().chars()),
            Some("transferStatus") => self.is_connected = Some(activity["value"]["status"] == "answered"),
            _ => {}
        }
    }
}

impl Codec for Session {
    /// Nothing is documented to discard the audio that the gateway holds, so it is given little.
    const ABILITIES: Abilities = Abilities { clear: false, mark: false };

    fn format(&self) -> Format {
        self.media.map_or(Format::TELEPHONE, |(_, format)| format)
    }

    fn read_text(&mut self, text: &str, audio: &mut Vec<u8>, out: &mut Outbox) -> Decoded {
        let frame: Frame = stream::parse(text)?;
        match &*frame.kind {
            "userStream.chunk" => return stream::read_base64(&frame.audio_chunk.ok_or(Malformed)?.0, audio),
            "session.end" => return Ok(Some(Inbound::Stop)),
            "userStream.start" => out.push_back(json_frame(json!({"type": "userStream.started"}))),
            "userStream.stop" => out.push_back(json_frame(json!({"type": "userStream.stopped"}))),
            "activities" => {
                frame.activities.iter().for_each(|it| self.read_activity(it, &frame.conversation_id))
            }
            "session.initiate" if self.media.is_none() => {
                let offered = &frame.supported_media_formats;
                self.media = FORMATS.into_iter().find(|(name, _)| offered.iter().any(|it| it == name));
                match self.media {
                    Some(_) => out.push_back(self.accepted()),
                    None => self.opening = Some(Opening::NoFormat),
                }
            }
            "session.resume" => self.opening = Some(Opening::Resume(frame.conversation_id.into())),
            "connection.validate" => {
                out.push_back(json_frame(json!({"type": "connection.validated", "success": true})));
                self.opening = Some(Opening::Validate);
            }
            _ => {}
        }
        Ok(None)
    }

    fn read_on(&mut self) -> Option<Inbound> {
        self.keys.pop_front().map(Inbound::Key)
    }

    fn write(&mut self, message: Outbound<'_>, out: &mut Outbox) {
        let Outbound::Audio(audio) = message else { return };
        self.play_stream += u64::from(self.playing_until.is_none());
        let (id, now) = (self.play_stream.to_string(), Instant::now());
        if self.playing_until.is_none() {
            let format = self.media.map(|(name, _)| name);
            out.push_back(json_frame(
                json!({"type": "playStream.start", "streamId": id, "mediaFormat": format}),
            ));
        }
        let start = self.playing_until.map_or(now, |until| until.max(now));
        self.playing_until = Some(start + self.format().duration_of(audio.len()));
        let before = [r#"{"type":"playStream.chunk","streamId":""#, &id, r#"","audioChunk":""#];
        out.push_back(stream::base64_frame(&before, audio, r#""}"#));
    }

    fn wake_at(&self) -> Option<Instant> {
        self.playing_until
    }

    /// Unless its barge-in is on, the gateway listens only once the play stream has stopped.
    fn wake(&mut self, out: &mut Outbox) {
        if self.playing_until.take().is_some() {
            let id = self.play_stream.to_string();
            out.push_back(json_frame(json!({"type": "playStream.stop", "streamId": id})));
        }
    }

    /// After a transfer, a hang-up might end the call that was handed over.
    fn farewell(&mut self) -> Option<Message> {
        (self.is_connected != Some(true)).then(|| activity(json!({"type": "event", "name": "hangup"})))
    }
}
