//! The media stream, as a [`Carrier`].

use super::NAME;
use super::frames::{self, Frame, Kind, Start};
use crate::call::{Carrier, Inbound, Outbound};
use crate::refusal::{Code, Refusal};
use crate::wire;
use axum::extract::ws::{Message, WebSocket, close_code};
use base64::prelude::*;
use futures_util::SinkExt;
use maestro_voice::Abilities;
use maestro_voice::audio::Format;
use std::io;
use tokio_tungstenite::tungstenite;
use tokio_util::sync::CancellationToken;

pub struct Stream {
    pub socket: WebSocket,
    pub stream_sid: String,
    pub hanging_up: CancellationToken,
}

/// Reads up to the `start` frame.
pub async fn start(socket: &mut WebSocket) -> Option<Start> {
    loop {
        match socket.recv().await?.ok()? {
            Message::Text(text) => match serde_json::from_str(&text).ok()? {
                Frame { event: Kind::Other, .. } => {}
                Frame { start, .. } => {
                    return start.map(|start| *start).filter(|it| frames::is_id(&it.stream_sid));
                }
            },
            Message::Ping(_) | Message::Pong(_) => {}
            Message::Binary(_) | Message::Close(_) => return None,
        }
    }
}

impl Carrier for Stream {
    fn format(&self) -> Format {
        Format::TELEPHONE
    }

    fn abilities(&self) -> Abilities {
        Abilities { clear: true, mark: true }
    }

    async fn receive(&mut self, audio: &mut Vec<u8>) -> Inbound {
        // Frames come fifty times a second, so looking between them is soon enough.
        while !self.hanging_up.is_cancelled() {
            let read = match self.socket.recv().await {
                Some(Ok(Message::Text(text))) => decode(&text, audio),
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => continue,
                Some(Ok(Message::Binary(_))) => Err(Malformed),
                Some(Err(error)) => match error.into_inner().downcast_ref() {
                    Some(tungstenite::Error::Capacity(_) | tungstenite::Error::Utf8(_)) => Err(Malformed),
                    _ => break,
                },
                Some(Ok(Message::Close(_))) | None => break,
            };
            match read {
                Ok(Some(inbound)) => return inbound,
                Ok(None) => {}
                Err(Malformed) => {
                    Refusal::new(Code::BadRequest, "a malformed or oversized frame ended its call")
                        .logged(NAME);
                    break;
                }
            }
        }
        Inbound::Stop
    }

    async fn send(&mut self, message: Outbound<'_>) -> io::Result<()> {
        self.socket.feed(Message::text(encode(&self.stream_sid, message))).await.map_err(io::Error::other)
    }

    async fn flush(&mut self) -> io::Result<()> {
        self.socket.flush().await.map_err(io::Error::other)
    }

    async fn close(self) {
        wire::close(self.socket, close_code::NORMAL).await;
    }
}

#[derive(Debug, PartialEq)]
struct Malformed;

/// `None` for a frame that is of no concern to the call.
fn decode(text: &str, audio: &mut Vec<u8>) -> Result<Option<Inbound>, Malformed> {
    let frame: Frame = serde_json::from_str(text).map_err(|_| Malformed)?;
    Ok(match frame.event {
        Kind::Media => Some(
            frame.media.and_then(|media| media.decode(audio)).map(|()| Inbound::Audio).ok_or(Malformed)?,
        ),
        Kind::Mark => frame.mark.ok_or(Malformed)?.name.parse().ok().map(Inbound::Mark),
        Kind::Dtmf => Some(Inbound::Key(frame.dtmf.ok_or(Malformed)?.digit)),
        Kind::Stop => Some(Inbound::Stop),
        Kind::Start | Kind::Clear | Kind::Other => None,
    })
}

fn encode(sid: &str, message: Outbound) -> String {
    match message {
        Outbound::Audio(audio) => {
            let mut frame = String::with_capacity(audio.len() * 4 / 3 + sid.len() + 64);
            frame.extend([r#"{"event":"media","streamSid":""#, sid, r#"","media":{"payload":""#]);
            BASE64_STANDARD.encode_string(audio, &mut frame);
            frame + r#""}}"#
        }
        Outbound::Mark(mark) => {
            format!(r#"{{"event":"mark","streamSid":"{sid}","mark":{{"name":"{mark}"}}}}"#)
        }
        Outbound::Clear => format!(r#"{{"event":"clear","streamSid":"{sid}"}}"#),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    #[test]
    fn frames_are_read_however_their_json_is_spelled() {
        let mut audio = Vec::new();
        for (text, expected) in [
            (r#"{"media":{"chunk":"1","payload":"\/\/8="},"event":"media"}"#, Ok(Some(Inbound::Audio))),
            (r#"{"event":"dtmf","dtmf":{"track":"inbound_track","digit":"*"}}"#, Ok(Some(Inbound::Key('*')))),
            (r#"{"event":"mark","mark":{"name":"7"}}"#, Ok(Some(Inbound::Mark(7)))),
            (r#"{"event":"mark","mark":{"name":"not ours"}}"#, Ok(None)),
            (r#"{"event":"invented later"}"#, Ok(None)),
            (r#"{"event":"stop","stop":{}}"#, Ok(Some(Inbound::Stop))),
            (r#"{"event":"media"}"#, Err(Malformed)),
            ("{}", Err(Malformed)),
        ] {
            assert_eq!(decode(text, &mut audio), expected, "{text}");
        }
        assert_eq!(audio, [0xff, 0xff]);
        assert_eq!(decode(r#"{"event":"media","media":{"payload":"!"}}"#, &mut audio), Err(Malformed));
    }

    #[test]
    fn frames_are_written_in_twilios_shapes() {
        let written = |message| serde_json::from_str::<Value>(&encode("MZ1", message)).unwrap();
        let media = json!({"event": "media", "streamSid": "MZ1", "media": {"payload": "//8="}});
        assert_eq!(written(Outbound::Audio(&[0xff, 0xff])), media);
        assert_eq!(
            written(Outbound::Mark(7)),
            json!({"event": "mark", "streamSid": "MZ1", "mark": {"name": "7"}})
        );
        assert_eq!(written(Outbound::Clear), json!({"event": "clear", "streamSid": "MZ1"}));
    }
}
