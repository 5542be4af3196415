//! `audiosocket`: Asterisk's frames over plain TCP. Asterisk plays audio as it arrives, so we pace it.

use super::stream::{self, Malformed};
use super::{CallInfo, START_DEADLINE, VoiceChannel};
use crate::call::{Carrier, Inbound, Outbound};
use crate::hub::Hub;
use crate::refusal::{Code, Refusal};
use crate::wire;
use maestro_voice::Abilities;
use maestro_voice::audio::{Encoding, Format};
use parking_lot::Mutex;
use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, Sleep, sleep, timeout};
use tokio_util::sync::WaitForCancellationFutureOwned;

pub const NAME: &str = "audiosocket";
const FORMAT: Format = Format { encoding: Encoding::Linear16, rate: 8000 };
const FRAME: Duration = Duration::from_millis(20);
const FRAME_BYTES: usize = 320;
/// Asterisk gives up on a call after two seconds without a frame.
const KEEP_ALIVE: Duration = Duration::from_millis(500);
/// Out of descriptors, `accept` fails at once until one is freed.
const ACCEPT_AGAIN_AFTER: Duration = Duration::from_millis(100);

const HANG_UP: u8 = 0x00;
const UUID: u8 = 0x01;
const KEY: u8 = 0x03;
const AUDIO: u8 = 0x10;
const ERROR: u8 = 0xff;

/// A reload goes on with the listener, unless the address has changed.
#[derive(Default)]
struct Listeners(Mutex<HashMap<SocketAddr, Weak<TcpListener>>>);

pub fn bind(hub: &Hub, address: SocketAddr) -> io::Result<Arc<TcpListener>> {
    let listeners = hub.kept::<Listeners>();
    let mut listeners = listeners.0.lock();
    if let Some(listener) = listeners.get(&address).and_then(Weak::upgrade) {
        return Ok(listener);
    }
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    let listener = Arc::new(TcpListener::from_std(listener)?);
    listeners.insert(address, Arc::downgrade(&listener));
    Ok(listener)
}

pub async fn listen(channel: Arc<VoiceChannel>, listener: Arc<TcpListener>) {
    loop {
        match listener.accept().await {
            Ok((socket, peer)) => {
                channel.hub.sockets.spawn(serve(channel.clone(), socket, peer.ip().to_canonical()));
            }
            Err(error) => {
                tracing::warn!("{NAME} cannot accept a connection: {error}");
                sleep(ACCEPT_AGAIN_AFTER).await;
            }
        }
    }
}

async fn serve(channel: Arc<VoiceChannel>, mut socket: TcpStream, peer: IpAddr) {
    _ = socket.set_nodelay(true);
    // Asterisk on this machine relays many callers.
    let address = (!peer.is_loopback()).then_some(peer);
    let no_id = || Refusal::new(Code::BadRequest, "a connection did not begin with a UUID frame in time");
    let call_id = timeout(START_DEADLINE, read_uuid(&mut socket)).await.ok().flatten().ok_or_else(no_id);
    match call_id.and_then(|call_id| channel.admit(CallInfo { call_id, ..CallInfo::default() }, address)) {
        Ok(admitted) => admitted.run(Connection::new(&channel, socket)).await,
        Err(refusal) => drop(refusal.logged(NAME)),
    }
}

async fn read_uuid(socket: &mut TcpStream) -> Option<String> {
    let mut frame = [0; 19];
    socket.read_exact(&mut frame).await.ok()?;
    let uuid = frame.strip_prefix(&[UUID, 0, 16])?;
    Some([0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&uuid[group])).join("-"))
}

/// `None` until a whole frame of concern has come.
pub fn read_frame(unread: &mut Vec<u8>, audio: &mut Vec<u8>) -> Result<Option<Inbound>, Malformed> {
    while let Some((&[kind, high, low], rest)) = unread.split_first_chunk()
        && let Some(payload) = rest.get(..u16::from_be_bytes([high, low]).into())
    {
        let inbound = match (kind, payload) {
            (AUDIO, _) if payload.len().is_multiple_of(2) => {
                audio.extend_from_slice(payload);
                Some(Inbound::Audio)
            }
            (KEY, &[key]) => Some(Inbound::Key(key.into())),
            (HANG_UP | ERROR, _) => Some(Inbound::Stop),
            // The types after `AUDIO` are other sample rates.
            (KEY | AUDIO..=0x18, _) => return Err(Malformed),
            _ => None,
        };
        unread.drain(..3 + payload.len());
        if inbound.is_some() {
            return Ok(inbound);
        }
    }
    Ok(None)
}

struct Connection {
    socket: TcpStream,
    unread: Vec<u8>,
    unwritten: Vec<u8>,
    unplayed: VecDeque<u8>,
    played: usize,
    /// Each with the value of `played` at which it is reached.
    marks: VecDeque<(usize, u64)>,
    reached: VecDeque<u64>,
    is_playing: bool,
    next_frame: Pin<Box<Sleep>>,
    hanging_up: Pin<Box<WaitForCancellationFutureOwned>>,
}

impl Connection {
    fn new(channel: &VoiceChannel, socket: TcpStream) -> Self {
        let (unwritten, unplayed, played, marks, reached, is_playing) = Default::default();
        let unread = Vec::with_capacity(wire::READ_BUFFER_BYTES);
        let next_frame = Box::pin(sleep(KEEP_ALIVE));
        let hanging_up = Box::pin(channel.hub.hanging_up.child_token().cancelled_owned());
        Self {
            socket,
            unread,
            unwritten,
            unplayed,
            played,
            marks,
            reached,
            is_playing,
            next_frame,
            hanging_up,
        }
    }

    /// The last frame has been played, so the next one is due.
    fn tick(&mut self) {
        while let Some((_, mark)) = self.marks.pop_front_if(|(at, _)| *at <= self.played) {
            self.reached.push_back(mark);
        }
        let length = self.unplayed.len().min(FRAME_BYTES);
        let was_playing = std::mem::replace(&mut self.is_playing, length > 0);
        if self.is_playing || !was_playing {
            self.unwritten.push(AUDIO);
            self.unwritten.extend((FRAME_BYTES as u16).to_be_bytes());
            self.unwritten.extend(self.unplayed.drain(..length));
            self.unwritten.resize(self.unwritten.len() + FRAME_BYTES - length, FORMAT.silence());
        }
        self.played += length;
        let next =
            if self.is_playing { self.next_frame.deadline() + FRAME } else { Instant::now() + KEEP_ALIVE };
        self.next_frame.as_mut().reset(next);
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unwritten.is_empty() {
            let written = ready!(Pin::new(&mut self.socket).poll_write(cx, &self.unwritten))?;
            self.unwritten.drain(..written);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_inbound(&mut self, cx: &mut Context<'_>, audio: &mut Vec<u8>) -> Poll<io::Result<Inbound>> {
        while self.hanging_up.as_mut().poll(cx).is_pending() {
            ready!(self.poll_write(cx))?;
            if let Some(mark) = self.reached.pop_front() {
                return Poll::Ready(Ok(Inbound::Mark(mark)));
            }
            if self.next_frame.as_mut().poll(cx).is_ready() {
                self.tick();
                continue;
            }
            match read_frame(&mut self.unread, audio) {
                Ok(Some(inbound)) => return Poll::Ready(Ok(inbound)),
                Ok(None) if ready!(pin!(self.socket.read_buf(&mut self.unread)).poll(cx))? > 0 => {}
                Ok(None) => break,
                Err(Malformed) => {
                    stream::report_malformed(NAME);
                    break;
                }
            }
        }
        Poll::Ready(Ok(Inbound::Stop))
    }
}

impl Carrier for Connection {
    fn format(&self) -> Format {
        FORMAT
    }

    /// The queue is ours.
    fn abilities(&self) -> Abilities {
        Abilities { clear: true, mark: true }
    }

    async fn receive(&mut self, audio: &mut Vec<u8>) -> Inbound {
        poll_fn(|cx| self.poll_inbound(cx, audio)).await.unwrap_or(Inbound::Stop)
    }

    async fn send(&mut self, message: Outbound<'_>) -> io::Result<()> {
        match message {
            Outbound::Audio(audio) => self.unplayed.extend(audio),
            Outbound::Mark(mark) if !self.is_playing && self.unplayed.is_empty() => {
                self.reached.push_back(mark)
            }
            Outbound::Mark(mark) => self.marks.push_back((self.played + self.unplayed.len(), mark)),
            Outbound::Clear => (self.unplayed, self.marks) = Default::default(),
        }
        Ok(())
    }

    async fn flush(&mut self) -> io::Result<()> {
        if !self.is_playing && !self.unplayed.is_empty() {
            self.next_frame.as_mut().reset(Instant::now());
            self.tick();
        }
        poll_fn(|cx| self.poll_write(cx)).await
    }

    /// Reads on to the other side's close, since dropping a socket with unread data discards what we sent last.
    async fn close(mut self) {
        self.unwritten.extend([HANG_UP, 0, 0]);
        if self.socket.write_all(&self.unwritten).await.is_ok() && self.socket.shutdown().await.is_ok() {
            _ = tokio::io::copy(&mut self.socket, &mut tokio::io::sink()).await;
        }
    }
}
