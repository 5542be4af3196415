//! What every streaming voice needs: a warm connection, deadlines, and discarding what was cancelled.
//! A provider adds only a [`Dialect`].

use super::Synthesizer;
use crate::alarm::Alarm;
use crate::link::{Failure, Link, LinkEvent, Target};
use crate::turns::Event;
use std::collections::VecDeque;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::time::Instant;
use tokio_tungstenite::tungstenite::Message;

/// For the first audio, and then for each next piece of it.
const STALL_DEADLINE: Duration = Duration::from_secs(2);
/// After this many losses in a row an idle connection stays closed until there is something to say.
const IDLE_RECONNECTS: u32 = 3;

pub struct Dialect {
    /// The messages that have a whole text spoken.
    pub say: fn(&str) -> Vec<String>,
    pub cancel: &'static str,
    /// On one connection.
    pub requests_a_minute: usize,
    /// An error holds the provider's reason.
    pub decode: fn(&str) -> Result<Option<Notice>, String>,
}

pub enum Notice {
    Done,
    Cancelled,
}

pub struct Streaming {
    dialect: &'static Dialect,
    link: Link,
    is_speaking: bool,
    last_progress: Instant,
    alarm: Alarm,
    /// Audio carries no tag, so all of it is stale until every cancel is acknowledged.
    cancels_pending: usize,
    recent_requests: VecDeque<Instant>,
    losses: u32,
}

impl Streaming {
    pub fn new(target: Target, dialect: &'static Dialect) -> Self {
        Self {
            dialect,
            link: Link::new(target),
            is_speaking: false,
            last_progress: Instant::now(),
            alarm: Alarm::default(),
            cancels_pending: 0,
            recent_requests: VecDeque::new(),
            losses: 0,
        }
    }

    fn reopen(&mut self) {
        self.link.reopen(Duration::ZERO);
        self.cancels_pending = 0;
        self.recent_requests.clear();
    }

    /// At the provider's limit a fresh connection is opened now, while the caller listens.
    fn finish(&mut self) {
        self.is_speaking = false;
        self.alarm.clear();
        self.recent_requests.retain(|at| at.elapsed() <= Duration::from_secs(61));
        if self.recent_requests.len() >= self.dialect.requests_a_minute {
            self.reopen();
        }
    }

    fn fail(&mut self, failure: Failure) -> Option<Event> {
        let was_speaking = self.is_speaking;
        self.finish();
        self.losses += 1;
        if failure.is_lasting || self.losses > IDLE_RECONNECTS {
            self.link.close();
        } else {
            self.reopen();
        }
        let reason = self.link.redact(&failure.reason);
        if was_speaking || failure.is_lasting {
            tracing::warn!("synthesis failed: {reason}");
        } else {
            tracing::debug!("an idle voice's connection ended: {reason}");
        }
        was_speaking.then_some(Event::SynthesisFailed)
    }

    fn handle(&mut self, message: Message) -> Option<Event> {
        let is_current = self.is_speaking && self.cancels_pending == 0;
        match message {
            Message::Binary(audio) if is_current && !audio.is_empty() => {
                self.last_progress = Instant::now();
                return Some(Event::Synthesized(audio));
            }
            Message::Text(text) => match (self.dialect.decode)(&text) {
                Ok(Some(Notice::Done)) if is_current => {
                    self.losses = 0;
                    self.finish();
                    return Some(Event::SynthesisDone);
                }
                Ok(Some(Notice::Cancelled)) => self.cancels_pending = self.cancels_pending.saturating_sub(1),
                Ok(_) => {}
                Err(reason) => return self.fail(Failure::passing(reason)),
            },
            _ => {}
        }
        None
    }
}

impl Synthesizer for Streaming {
    fn say(&mut self, text: &str) {
        if self.link.is_closed() {
            self.reopen();
        }
        (self.dialect.say)(text).into_iter().for_each(|message| self.link.send(Message::text(message)));
        (self.is_speaking, self.last_progress) = (true, Instant::now());
        self.recent_requests.push_back(self.last_progress);
        self.alarm.set(STALL_DEADLINE);
    }

    fn cancel(&mut self) {
        if self.is_speaking {
            self.link.send(Message::text(self.dialect.cancel));
            self.cancels_pending += 1;
            self.finish();
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        loop {
            let event = match self.link.poll(cx) {
                Poll::Ready(LinkEvent::Opened) => {
                    self.last_progress = Instant::now();
                    None
                }
                Poll::Ready(LinkEvent::Message(message)) => self.handle(message),
                Poll::Ready(LinkEvent::Lost(failure)) => self.fail(failure),
                Poll::Pending if !self.alarm.rings(cx) => return Poll::Pending,
                Poll::Pending => match STALL_DEADLINE.checked_sub(self.last_progress.elapsed()) {
                    Some(left) => {
                        self.alarm.set(left + Duration::from_millis(1));
                        None
                    }
                    None => self.fail(Failure::passing("it sent no audio in time")),
                },
            };
            if let Some(event) = event {
                return Poll::Ready(event);
            }
        }
    }
}
