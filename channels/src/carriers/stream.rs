//! The one web socket loop. With a [`Codec`], it is a [`Carrier`].

use super::{START_DEADLINE, VoiceChannel};
use crate::call::{Carrier, Handover, Inbound, Outbound, Transfer};
use crate::refusal::{Code, Refusal};
use crate::wire;
use axum::extract::ws::{Message, WebSocket, close_code};
use base64::prelude::*;
use futures_util::{SinkExt, StreamExt};
use maestro_voice::Abilities;
use maestro_voice::audio::Format;
use serde::Deserialize;
use std::borrow::Cow;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::time::{Instant, Sleep, sleep, timeout};
use tokio_tungstenite::tungstenite;
use tokio_util::sync::WaitForCancellationFutureOwned;

/// For the carrier to acknowledge a hang-up.
const FAREWELL_DEADLINE: Duration = Duration::from_secs(2);

pub type Outbox = VecDeque<Message>;
/// `None` for a frame that is of no concern to the call.
pub type Decoded = Result<Option<Inbound>, Malformed>;

#[derive(Debug, PartialEq)]
pub struct Malformed;

/// Serde borrows a `Cow` only where it is a whole field.
#[derive(Deserialize)]
pub struct Base64<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// A carrier's frames. Audio is appended to `audio`, and frames to send to `out`.
pub trait Codec: Send + Sized + 'static {
    const ABILITIES: Abilities;

    fn format(&self) -> Format;

    fn read_text(&mut self, text: &str, audio: &mut Vec<u8>, out: &mut Outbox) -> Decoded;

    fn read_binary(&mut self, _bytes: &[u8], _audio: &mut Vec<u8>) -> Decoded {
        Err(Malformed)
    }

    /// The next event of a frame that held several.
    fn read_on(&mut self) -> Option<Inbound> {
        None
    }

    fn write(&mut self, message: Outbound<'_>, out: &mut Outbox);

    /// When [`Codec::wake`] is due.
    fn wake_at(&self) -> Option<Instant> {
        None
    }

    fn wake(&mut self, _out: &mut Outbox) {}

    /// The frame that ends the stream, where closing the socket is not enough.
    fn farewell(&mut self) -> Option<Message> {
        None
    }

    fn transfer(_: &mut Stream<Self>, _: &Transfer) -> impl Future<Output = Handover> + Send {
        async { Handover::Unable }
    }
}

pub struct Stream<C> {
    /// `None` once it is closed or broken.
    pub socket: Option<WebSocket>,
    pub codec: C,
    pub outbox: Outbox,
    /// The carrier has said that the stream is over.
    pub has_stopped: bool,
    channel: &'static str,
    is_unflushed: bool,
    alarm: Pin<Box<Sleep>>,
    hanging_up: Pin<Box<WaitForCancellationFutureOwned>>,
}

#[derive(PartialEq, Eq)]
pub enum Missed {
    Stopped,
    Late,
}

impl<C: Codec> Stream<C> {
    pub fn new(channel: &VoiceChannel, socket: WebSocket, codec: C) -> Self {
        Self {
            socket: Some(socket),
            codec,
            outbox: Outbox::new(),
            has_stopped: false,
            channel: channel.name(),
            is_unflushed: false,
            alarm: Box::pin(sleep(Duration::ZERO)),
            hanging_up: Box::pin(channel.hub.hanging_up.child_token().cancelled_owned()),
        }
    }

    /// Answers the carrier's frames, and drops its audio, until the codec has what `find` looks for.
    pub async fn until<T>(
        &mut self,
        patience: Duration,
        mut find: impl FnMut(&mut C) -> Option<T>,
    ) -> Result<T, Missed> {
        let search = async {
            loop {
                let inbound = poll_fn(|cx| self.poll_inbound(cx, &mut Vec::new())).await;
                match find(&mut self.codec) {
                    Some(found) => return Ok(found),
                    None if inbound == Some(Inbound::Stop) => return Err(Missed::Stopped),
                    None => {}
                }
            }
        };
        timeout(patience, search).await.unwrap_or(Err(Missed::Late))
    }

    /// Waits for the frame that says which call this is.
    pub async fn opening<T>(&mut self, find: impl FnMut(&mut C) -> Option<T>) -> Result<T, Refusal> {
        let refusal = |_| Refusal::new(Code::Forbidden, "a stream did not begin with a valid start in time");
        self.until(START_DEADLINE, find).await.map_err(refusal)
    }

    pub async fn refuse(mut self, refusal: Refusal) {
        refusal.logged(self.channel);
        self.shut(close_code::POLICY).await;
    }

    /// Ends the stream in the carrier's own way.
    pub async fn finish(&mut self) {
        if !self.has_stopped
            && let Some(farewell) = self.codec.farewell()
        {
            self.outbox.push_back(farewell);
            let acknowledged = async {
                while poll_fn(|cx| self.poll_frame(cx, &mut Vec::new())).await != Some(Inbound::Stop) {}
            };
            _ = timeout(FAREWELL_DEADLINE, acknowledged).await;
        }
        self.shut(close_code::NORMAL).await;
    }

    pub async fn shut(&mut self, code: u16) {
        _ = timeout(FAREWELL_DEADLINE, self.flush()).await;
        if let Some(socket) = self.socket.take() {
            wire::close(socket, code).await;
        }
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), axum::Error>> {
        let Some(socket) = &mut self.socket else {
            self.outbox.clear();
            return Poll::Ready(Ok(()));
        };
        while !self.outbox.is_empty() {
            ready!(socket.poll_ready_unpin(cx))?;
            self.is_unflushed = true;
            self.outbox.pop_front().map_or(Ok(()), |frame| socket.start_send_unpin(frame))?;
        }
        if self.is_unflushed {
            ready!(socket.poll_flush_unpin(cx))?;
            self.is_unflushed = false;
        }
        Poll::Ready(Ok(()))
    }

    fn poll_inbound(&mut self, cx: &mut Context<'_>, audio: &mut Vec<u8>) -> Poll<Option<Inbound>> {
        match self.hanging_up.as_mut().poll(cx) {
            Poll::Ready(()) => Poll::Ready(Some(Inbound::Stop)),
            Poll::Pending => self.poll_frame(cx, audio),
        }
    }

    /// It reads nothing while there is something to write, which bounds the outbox.
    fn poll_frame(&mut self, cx: &mut Context<'_>, audio: &mut Vec<u8>) -> Poll<Option<Inbound>> {
        if let Some(inbound) = self.codec.read_on() {
            return Poll::Ready(Some(inbound));
        }
        if ready!(self.poll_flush(cx)).is_err() {
            self.socket = None;
        }
        let Some(socket) = &mut self.socket else { return Poll::Ready(Some(Inbound::Stop)) };
        if let Some(due) = self.codec.wake_at() {
            if self.alarm.deadline() != due {
                self.alarm.as_mut().reset(due);
            }
            if self.alarm.as_mut().poll(cx).is_ready() {
                self.codec.wake(&mut self.outbox);
                return Poll::Ready(None);
            }
        }
        let decoded = match ready!(socket.poll_next_unpin(cx)) {
            Some(Ok(Message::Text(text))) => self.codec.read_text(&text, audio, &mut self.outbox),
            Some(Ok(Message::Binary(bytes))) => self.codec.read_binary(&bytes, audio),
            // The next read answers a close, and then ends.
            Some(Ok(Message::Ping(_) | Message::Pong(_) | Message::Close(_))) => Ok(None),
            broken => match broken.and_then(Result::err).is_some_and(is_misuse) {
                true => Err(Malformed),
                false => {
                    self.socket = None;
                    return Poll::Ready(Some(Inbound::Stop));
                }
            },
        };
        Poll::Ready(match decoded {
            Ok(inbound) if audio.len().is_multiple_of(self.codec.format().sample_bytes()) => {
                self.has_stopped |= inbound == Some(Inbound::Stop);
                inbound
            }
            _ => {
                report_malformed(self.channel);
                Some(Inbound::Stop)
            }
        })
    }
}

impl<C: Codec> Carrier for Stream<C> {
    fn format(&self) -> Format {
        self.codec.format()
    }

    fn abilities(&self) -> Abilities {
        C::ABILITIES
    }

    async fn receive(&mut self, audio: &mut Vec<u8>) -> Inbound {
        loop {
            if let Some(inbound) = poll_fn(|cx| self.poll_inbound(cx, audio)).await {
                return inbound;
            }
        }
    }

    async fn send(&mut self, message: Outbound<'_>) -> io::Result<()> {
        self.codec.write(message, &mut self.outbox);
        Ok(())
    }

    async fn flush(&mut self) -> io::Result<()> {
        poll_fn(|cx| self.poll_flush(cx)).await.map_err(io::Error::other)
    }

    async fn transfer(&mut self, transfer: &Transfer) -> Handover {
        C::transfer(self, transfer).await
    }

    async fn close(mut self) {
        self.finish().await;
    }
}

fn is_misuse(error: axum::Error) -> bool {
    use tungstenite::Error::{Capacity, Utf8};
    matches!(error.into_inner().downcast_ref(), Some(Capacity(_) | Utf8(_)))
}

pub fn report_malformed(channel: &'static str) {
    Refusal::new(Code::BadRequest, "a malformed or oversized frame ended its call").logged(channel);
}

pub fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Malformed> {
    serde_json::from_str(text).map_err(|_| Malformed)
}

pub fn read_base64(text: &str, audio: &mut Vec<u8>) -> Decoded {
    BASE64_STANDARD.decode_vec(text, audio).map(|()| Some(Inbound::Audio)).map_err(|_| Malformed)
}

/// A text frame of `audio` in base64, between the other parts.
pub fn base64_frame(before: &[&str], audio: &[u8], after: &str) -> Message {
    let mut frame = String::with_capacity(audio.len() * 4 / 3 + 256);
    frame.extend(before.iter().copied());
    BASE64_STANDARD.encode_string(audio, &mut frame);
    Message::text(frame + after)
}

pub fn json_frame(frame: serde_json::Value) -> Message {
    Message::text(frame.to_string())
}
