//! What every hosted voice needs, however it is reached: a deadline, and audio that is fit to play.

use super::Synthesizer;
use super::decoder::Decoder;
use crate::alarm::Alarm;
use crate::audio::Format;
use crate::turns::{Event, Timing};
use bytes::Bytes;
use maestro_providers::Failure;
use serde_json::Value;
use std::collections::VecDeque;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::time::Instant;

/// One message from a voice.
#[derive(Default)]
pub struct Packet {
    /// Of the text that it concerns, if it says.
    pub id: Option<String>,
    pub audio: Bytes,
    /// The audio's real format, if it says.
    pub format: Option<Format>,
    pub timings: Vec<Timing>,
    /// They count from this packet's audio, and not from the text's first.
    pub are_timings_relative: bool,
    pub is_last: bool,
    pub acknowledges_cancel: bool,
    /// The connection has only now opened.
    pub is_opening: bool,
    pub failure: Option<Failure>,
}

impl Packet {
    pub fn about(id: &Value) -> Self {
        Self { id: id.as_str().map(String::from), ..Self::default() }
    }
}

pub trait Transport: Send {
    /// For the first audio and for each next piece, when no other voice is waiting.
    const DEADLINE: Duration;

    /// Returns the format that was asked for.
    fn say(&mut self, text: &str) -> Format;

    fn cancel(&mut self);

    /// Gives only what concerns the present text.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Packet, Failure>>;
}

pub struct Remote<T> {
    transport: T,
    format: Format,
    patience: Duration,
    /// While it speaks.
    decoder: Option<Decoder>,
    last_progress: Instant,
    alarm: Alarm,
    ready: VecDeque<Event>,
    failure: Option<Failure>,
}

impl<T: Transport> Remote<T> {
    pub fn new(transport: T, format: Format, patience: Option<Duration>) -> Self {
        let (decoder, alarm, ready, failure) = Default::default();
        let patience = patience.unwrap_or(T::DEADLINE);
        Self { transport, format, patience, decoder, last_progress: Instant::now(), alarm, ready, failure }
    }

    fn handle(&mut self, mut packet: Packet) -> Result<(), Failure> {
        let Some(decoder) = &mut self.decoder else { return Ok(()) };
        packet.failure.map_or(Ok(()), Err)?;
        packet.format.into_iter().for_each(|format| decoder.expect(format));
        if packet.are_timings_relative {
            packet.timings.iter_mut().for_each(|timing| timing.end += decoder.received());
        }
        if !packet.timings.is_empty() {
            self.ready.push_back(Event::Timed(packet.timings));
        }
        let mut audio = decoder.push(&packet.audio)?;
        if packet.is_last {
            audio.extend(decoder.finish()?);
        }
        if packet.is_opening || !audio.is_empty() {
            self.last_progress = Instant::now();
        }
        self.ready.extend((!audio.is_empty()).then(|| Event::Synthesized(audio.into())));
        if packet.is_last {
            self.ready.push_back(Event::SynthesisDone);
            self.rest();
        }
        Ok(())
    }

    fn check_progress(&mut self) -> Result<(), Failure> {
        let left = self.patience.checked_sub(self.last_progress.elapsed());
        let left = left.ok_or_else(|| Failure::timed_out("it sent no audio in time"))?;
        self.alarm.set(left + Duration::from_millis(1));
        Ok(())
    }

    fn rest(&mut self) {
        self.decoder = None;
        self.alarm.clear();
    }
}

impl<T: Transport> Synthesizer for Remote<T> {
    fn say(&mut self, text: &str) {
        self.decoder = Some(Decoder::new(self.transport.say(text), self.format));
        self.last_progress = Instant::now();
        self.alarm.set(self.patience);
    }

    fn cancel(&mut self) {
        if self.decoder.is_some() {
            self.transport.cancel();
        }
        self.rest();
        self.ready.clear();
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        loop {
            if let Some(event) = self.ready.pop_front() {
                return Poll::Ready(event);
            }
            // The alarm comes first, since a voice may send much that is not audio.
            let handled = match self.alarm.rings(cx) {
                true => self.check_progress(),
                false => std::task::ready!(self.transport.poll(cx)).and_then(|packet| self.handle(packet)),
            };
            if let Err(failure) = handled {
                self.rest();
                self.failure = Some(failure);
                self.ready.clear();
                return Poll::Ready(Event::SynthesisFailed);
            }
        }
    }

    fn take_failure(&mut self) -> Option<Failure> {
        self.failure.take()
    }
}
