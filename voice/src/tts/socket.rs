//! A voice on a web socket, which is kept warm, and whose cancelled audio is thrown away.

use super::remote::{Packet, Transport};
use crate::audio::Format;
use crate::link::{Link, LinkEvent, Target, fresh_id};
use governor::middleware::StateInformationMiddleware;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use maestro_providers::{Failure, Kind};
use std::num::NonZeroU32;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::time::Instant;
use tokio_tungstenite::tungstenite::Message;

/// After this many early losses in a row an idle connection stays closed until there is something to say.
const IDLE_RECONNECTS: u32 = 3;
/// A connection that has lasted this long was closed for being idle.
const STEADY: Duration = Duration::from_secs(10);
const USUAL_TEXT: u32 = 250;

pub trait Dialect: Send {
    /// What one connection may be asked for.
    fn allowance(&self) -> Option<Allowance> {
        None
    }

    fn greeting(&self) -> Option<Message> {
        None
    }

    /// The messages that have a whole text spoken.
    fn say(&self, id: &str, text: &str) -> Vec<Message>;

    /// What must wait for a text's first audio.
    fn after_first_audio(&self, _id: &str) -> Option<Message> {
        None
    }

    fn cancel(&self, id: &str) -> Cancel;

    /// An error concerns the whole connection.
    fn decode(&self, message: Message) -> Result<Packet, Failure>;
}

pub enum Cancel {
    /// Audio carries no id, so all of it is stale until the message is acknowledged.
    Acknowledged(Message),
    ById(Message),
    Reconnect,
}

/// Of texts, and of their characters.
pub struct Allowance([DefaultDirectRateLimiter<StateInformationMiddleware>; 2]);

impl Allowance {
    /// Three quarters may go at once and the rest trickles in, so that no minute holds more than these.
    pub fn a_minute(texts: u32, characters: u32) -> Self {
        let count = |count| NonZeroU32::new(count).expect("a vendor allows more than a few");
        let quota = |most: u32| Quota::per_minute(count(most / 4)).allow_burst(count(most - most / 4));
        Self([texts, characters].map(|most| RateLimiter::direct(quota(most)).with_middleware()))
    }

    /// `None` if the text does not fit, else whether another is sure to.
    fn take(&self, text: &str) -> Option<bool> {
        let length = NonZeroU32::MIN.saturating_add(text.chars().count() as u32);
        let (texts, characters) = (self.0[0].check().ok()?, self.0[1].check_n(length).ok()?.ok()?);
        Some(texts.remaining_burst_capacity() > 0 && characters.remaining_burst_capacity() > USUAL_TEXT)
    }
}

pub struct Socket {
    dialect: Box<dyn Dialect>,
    link: Link,
    wire: Format,
    /// Of the present text.
    id: Option<String>,
    after_first_audio: Option<Message>,
    cancels_pending: usize,
    allowance: Option<Allowance>,
    /// The connection is replaced after the present text, while the caller listens to it.
    is_spent: bool,
    opened_at: Instant,
    losses: u32,
}

impl Socket {
    pub fn new((target, wire, dialect): (Target, Format, Box<dyn Dialect>)) -> Self {
        let (link, opened_at) = (Link::new(target), Instant::now());
        let (id, after_first_audio, cancels_pending, allowance, is_spent, losses) = Default::default();
        let mut socket = Self {
            dialect,
            link,
            wire,
            id,
            after_first_audio,
            cancels_pending,
            allowance,
            is_spent,
            opened_at,
            losses,
        };
        socket.reopen();
        socket
    }

    fn reopen(&mut self) {
        self.link.open();
        self.dialect.greeting().into_iter().for_each(|greeting| self.link.send(greeting));
        (self.cancels_pending, self.allowance, self.opened_at) =
            (0, self.dialect.allowance(), Instant::now());
    }

    fn allows(&mut self, text: &str) -> bool {
        let has_more = self.allowance.as_ref().map_or(Some(true), |allowance| allowance.take(text));
        self.is_spent = has_more != Some(true);
        has_more.is_some()
    }

    fn lose_idle(&mut self, failure: &Failure) {
        self.losses = if self.opened_at.elapsed() > STEADY { 0 } else { self.losses + 1 };
        if failure.kind == Kind::Lasting || self.losses > IDLE_RECONNECTS {
            self.link.close();
        } else {
            self.reopen();
        }
    }

    /// The packet, if it concerns the present text.
    fn sort(&mut self, packet: Packet) -> Result<Option<Packet>, Failure> {
        if packet.id.is_none()
            && let Some(failure) = packet.failure
        {
            return Err(failure);
        }
        self.cancels_pending = self.cancels_pending.saturating_sub(packet.acknowledges_cancel.into());
        if self.id.is_none() || self.cancels_pending > 0 || packet.id.is_some() && packet.id != self.id {
            return Ok(None);
        }
        if let Some(message) = self.after_first_audio.take_if(|_| !packet.audio.is_empty()) {
            self.link.send(message);
        }
        if packet.is_last {
            (self.id, self.losses) = (None, 0);
            if self.is_spent {
                self.reopen();
            }
        }
        Ok(Some(packet))
    }
}

impl Transport for Socket {
    const DEADLINE: Duration = Duration::from_secs(2);

    fn say(&mut self, text: &str) -> Format {
        if self.link.is_closed() || !self.allows(text) {
            self.reopen();
            self.allows(text);
        }
        let id = self.id.insert(fresh_id());
        self.dialect.say(id, text).into_iter().for_each(|message| self.link.send(message));
        self.after_first_audio = self.dialect.after_first_audio(id);
        self.wire
    }

    fn cancel(&mut self) {
        match self.id.take().map(|id| self.dialect.cancel(&id)) {
            Some(Cancel::Acknowledged(message)) => {
                self.link.send(message);
                self.cancels_pending += 1;
            }
            Some(Cancel::ById(message)) => self.link.send(message),
            Some(Cancel::Reconnect) => self.reopen(),
            None => {}
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Packet, Failure>> {
        loop {
            let sorted = match ready!(self.link.poll(cx)) {
                LinkEvent::Opened => Ok(Some(Packet { is_opening: true, ..Packet::default() })),
                LinkEvent::Message(message) => self.dialect.decode(message).and_then(|it| self.sort(it)),
                LinkEvent::Lost(failure) => Err(failure),
            };
            match sorted {
                Ok(Some(packet)) => return Poll::Ready(Ok(packet)),
                Ok(None) => {}
                Err(failure) if self.id.is_some() => return Poll::Ready(Err(failure)),
                Err(failure) => self.lose_idle(&failure),
            }
        }
    }
}
