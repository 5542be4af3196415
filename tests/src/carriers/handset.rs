//! What all the simulators share: a clock, a mouth, an ear and a connection.

use super::{Call, Seen};
use base64::prelude::*;
use futures_util::{SinkExt, StreamExt};
use maestro_voice::audio::{Clip, Encoding, Format};
use serde_json::Value;
use std::collections::VecDeque;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, interval};
use tokio_tungstenite::tungstenite::client::ClientRequestBuilder;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

const FRAME: Duration = Duration::from_millis(20);

pub enum Order {
    Say(Clip),
    Press(char),
    HangUp,
    Break,
}

/// What a frame from the daemon asks for.
pub enum Cue {
    Play(Vec<u8>),
    Mark(Value),
    Clear,
    /// The daemon is done with this stream.
    Release,
    Nothing,
}

#[derive(Debug, PartialEq, Eq)]
pub enum End {
    HungUp,
    Broken,
    Released,
    /// By the daemon, with no frame to say so.
    Closed,
}

/// A carrier's frames.
pub trait Wire: Send {
    fn format(&self) -> Format;
    fn audio(&mut self, audio: Vec<u8>) -> Message;
    fn key(&mut self, key: char) -> Message;
    fn read(&mut self, frame: Message) -> Cue;

    fn reached(&mut self, _mark: Value, _was_cleared: bool) -> Option<Message> {
        None
    }

    fn drained(&mut self) -> Option<Message> {
        None
    }
}

pub enum Link {
    Web(Box<WebSocketStream<MaybeTlsStream<TcpStream>>>),
    /// AudioSocket's frames, each as a binary message, and what has been read of the next.
    Tcp(TcpStream, Vec<u8>),
}

impl Link {
    /// The error is the status of the refusal.
    pub async fn open(call: &Call, url: &str, headers: &[(&str, &str)]) -> Result<Self, u16> {
        let request = ClientRequestBuilder::new(call.proxied(url).parse().unwrap());
        let request =
            headers.iter().fold(request, |request, (name, value)| request.with_header(*name, *value));
        let config = WebSocketConfig::default().read_buffer_size(4096);
        match tokio_tungstenite::connect_async_with_config(request, Some(config), true).await {
            Ok((socket, _)) => Ok(Self::Web(Box::new(socket))),
            Err(Error::Http(response)) => Err(response.status().as_u16()),
            Err(error) => panic!("{error}"),
        }
    }

    /// The next read tells whether the daemon has gone.
    pub async fn send(&mut self, frame: Message) {
        match self {
            Self::Web(socket) => _ = socket.send(frame).await,
            Self::Tcp(socket, _) => _ = socket.write_all(&frame.into_data()).await,
        }
    }

    pub async fn next(&mut self) -> Option<Message> {
        match self {
            Self::Web(socket) => socket.next().await?.ok().filter(|frame| !frame.is_close()),
            Self::Tcp(socket, unread) => loop {
                let length = unread.get(1..3).map(|it| 3 + usize::from(u16::from_be_bytes([it[0], it[1]])));
                if let Some(length) = length.filter(|&length| length <= unread.len()) {
                    return Some(Message::binary(unread.drain(..length).collect::<Vec<_>>()));
                }
                socket.read_buf(unread).await.ok().filter(|&count| count > 0)?;
            },
        }
    }

    pub async fn next_json(&mut self) -> Value {
        json(&self.next().await.expect("the daemon closed the socket"))
    }

    /// Returns the frames that still came.
    pub async fn close(mut self) -> Vec<Message> {
        if let Self::Web(socket) = &mut self {
            _ = socket.as_mut().close(None).await;
        }
        let mut rest = Vec::new();
        while let Some(frame) = self.next().await {
            rest.push(frame);
        }
        rest
    }
}

pub struct Handset {
    orders: mpsc::UnboundedReceiver<Order>,
    seen: watch::Sender<Seen>,
}

impl Handset {
    pub fn new(orders: mpsc::UnboundedReceiver<Order>, seen: watch::Sender<Seen>) -> Self {
        Self { orders, seen }
    }

    pub fn note(&self, change: impl FnOnce(&mut Seen)) {
        self.seen.send_modify(change);
    }

    /// Sends a webhook's request, and gives its answer or the status of its refusal.
    pub async fn ask(&self, request: reqwest::RequestBuilder) -> Result<String, u16> {
        let response = request.header("x-forwarded-proto", "https").send().await.unwrap();
        let response = response.error_for_status().map_err(|error| error.status().unwrap().as_u16())?;
        let answer = response.text().await.unwrap();
        self.note(|seen| seen.answers.push(answer.clone()));
        Ok(answer)
    }

    /// Carries audio both ways until one side stops.
    pub async fn talk(&mut self, link: &mut Link, wire: &mut impl Wire) -> End {
        let (format, mut clock) = (wire.format(), interval(FRAME));
        let (mut to_say, mut to_play) = (VecDeque::new(), VecDeque::new());
        let (mut marks, mut played) = (VecDeque::<(usize, Value)>::new(), 0);
        let end = loop {
            let mut out = Vec::new();
            tokio::select! {
                _ = clock.tick() => {
                    let length = format.bytes_in(FRAME);
                    let mut said: Vec<_> = to_say.drain(..length.min(to_say.len())).collect();
                    said.resize(length, format.silence());
                    out.push(wire.audio(said));
                    let frame: Vec<_> = to_play.drain(..length.min(to_play.len())).collect();
                    played += frame.len();
                    if !frame.is_empty() {
                        self.note(|seen| seen.sound += sound_in(&frame, format));
                        out.extend(to_play.is_empty().then(|| wire.drained()).flatten());
                    }
                    while let Some((_, mark)) = marks.pop_front_if(|(at, _)| *at <= played) {
                        out.extend(wire.reached(mark, false));
                    }
                }
                frame = link.next() => match frame.map(|frame| wire.read(frame)) {
                    Some(Cue::Play(audio)) => to_play.extend(audio),
                    Some(Cue::Mark(mark)) => marks.push_back((played + to_play.len(), mark)),
                    Some(Cue::Clear) => {
                        to_play.clear();
                        out.extend(marks.drain(..).filter_map(|(_, mark)| wire.reached(mark, true)));
                        self.note(|seen| seen.was_cleared = true);
                    }
                    Some(Cue::Nothing) => {}
                    Some(Cue::Release) => break End::Released,
                    None => break End::Closed,
                },
                order = self.orders.recv() => match order {
                    Some(Order::Say(clip)) => to_say.extend(clip.encoded(format)),
                    Some(Order::Press(key)) => out.push(wire.key(key)),
                    Some(Order::Break) => break End::Broken,
                    Some(Order::HangUp) | None => break End::HungUp,
                },
            }
            for frame in out {
                link.send(frame).await;
            }
        };
        self.note(|seen| {
            seen.unplayed += sound_in(to_play.make_contiguous(), format);
            seen.released_at =
                matches!(end, End::Released | End::Closed).then(Instant::now).or(seen.released_at);
        });
        end
    }
}

fn sound_in(audio: &[u8], format: Format) -> Duration {
    let mut samples = Vec::new();
    format.decode(audio, &mut samples);
    format.duration_of(format.sample_bytes() * samples.iter().filter(|&&sample| sample != 0).count())
}

pub fn linear(rate: &Value) -> Format {
    Format { encoding: Encoding::Linear16, rate: rate.as_u64().unwrap() as u32 }
}

pub fn json(frame: &Message) -> Value {
    serde_json::from_str(frame.to_text().unwrap()).unwrap()
}

pub fn text(frame: Value) -> Message {
    Message::text(frame.to_string())
}

pub fn encoded(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

pub fn decoded(text: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(text.as_str().unwrap()).unwrap()
}
