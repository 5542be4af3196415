//! What every streaming recognizer needs: batching, assembly of the turn, deadlines, and reconnecting with
//! the audio that was not transcribed. A provider adds only a [`Dialect`].
//!
//! There is no keep-alive message, because audio never stops: the call fills the carrier's gaps with silence.

use super::{Recognizer, join};
use crate::alarm::Alarm;
use crate::audio::Format;
use crate::link::{Failure, Link, LinkEvent, Target};
use crate::turns::{Cue, Event};
use std::task::{Context, Poll};
use std::time::Duration;
use tokio_tungstenite::tungstenite::Message;

/// Writes cost more than bytes. Nothing waits on a batch, since a pause sends it at once.
const BATCH: Duration = Duration::from_millis(100);
const LONGEST_REPLAY: Duration = Duration::from_secs(30);
/// A recognizer that reports no words may still find some this far back.
const HINDSIGHT: Duration = Duration::from_secs(2);
/// A sound in which no word was found this long after its end has none.
const WORDLESS_AFTER: Duration = Duration::from_millis(400);
/// Longer than the second between a provider's interim results.
const ANSWER_DEADLINE: Duration = Duration::from_millis(1500);
/// The wait before each new attempt, in milliseconds.
const BACKOFF: [u64; 3] = [20, 250, 1000];

pub struct Dialect {
    /// Asks for the words so far.
    pub finalize: &'static str,
    /// The silence in which the provider is left to find the pause by itself.
    pub finalize_after: Duration,
    /// By how much the provider may place the end of speech before we do.
    pub slack: Duration,
    /// An error holds the provider's reason.
    pub decode: fn(&str) -> Result<Option<Report>, String>,
}

/// Replaces the reports since the last final one.
pub struct Report {
    pub text: String,
    /// How much of this connection's audio it covers.
    pub until: Duration,
    pub certainty: Certainty,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Partial,
    /// The provider expects no more words, but has not closed these.
    Likely,
    Final,
    /// Final, and the provider found the speaker silent.
    Ended,
    /// Final, because we asked.
    Forced,
}

/// Positions are bytes of audio since the call began.
pub struct Streaming {
    dialect: &'static Dialect,
    link: Link,
    format: Format,
    /// The audio that no final report covers, and its position.
    open_audio: Vec<u8>,
    open_at: usize,
    sent: usize,
    /// The position of this connection's time zero.
    origin: usize,
    /// How far the provider has given its last word.
    decided: usize,
    words: Words,
    is_settled: bool,
    ask: Option<Ask>,
    unanswered: usize,
    alarm: Alarm,
    failures: usize,
    ready: Option<Event>,
}

/// A request for the words up to a pause.
struct Ask {
    speech_end: usize,
    is_sent: bool,
    provider_is_alive: bool,
}

#[derive(Default)]
struct Words {
    closed: String,
    open: String,
    /// Open words that went into an earlier turn, and that the provider will report again.
    taken: usize,
}

impl Words {
    /// Returns whether the text changed.
    fn add(&mut self, report: &Report) -> bool {
        let fresh = report.text.split_whitespace().skip(self.taken).collect::<Vec<_>>().join(" ");
        let changed = fresh != self.open;
        self.open = fresh;
        if report.certainty >= Certainty::Final {
            *self = Self { closed: self.text(), ..Self::default() };
        }
        changed
    }

    fn text(&self) -> String {
        join(&self.closed, &self.open)
    }
}

impl Streaming {
    pub fn new(target: Target, dialect: &'static Dialect, format: Format) -> Self {
        Self {
            dialect,
            link: Link::new(target),
            format,
            open_audio: Vec::new(),
            open_at: 0,
            sent: 0,
            origin: 0,
            decided: 0,
            words: Words::default(),
            is_settled: false,
            ask: None,
            unanswered: 0,
            alarm: Alarm::default(),
            failures: 0,
            ready: None,
        }
    }

    fn heard(&self) -> usize {
        self.open_at + self.open_audio.len()
    }

    fn send_audio(&mut self) {
        let unsent = &self.open_audio[self.sent.saturating_sub(self.open_at)..];
        for audio in unsent.chunks(self.format.bytes_in(10 * BATCH)) {
            self.link.send(Message::binary(audio.to_vec()));
        }
        self.sent = self.heard();
    }

    fn forget_before(&mut self, position: usize) {
        let count = position.saturating_sub(self.open_at).min(self.open_audio.len());
        self.open_audio.drain(..count);
        self.open_at += count;
    }

    /// While the link is down this waits, under the link's own deadline, to be called again.
    fn send_ask(&mut self) {
        if let Some(ask) = self.ask.as_mut().filter(|_| self.link.is_open()) {
            (ask.is_sent, ask.provider_is_alive) = (true, false);
            self.send_audio();
            self.link.send(Message::text(self.dialect.finalize));
            self.unanswered += 1;
            self.alarm.set(ANSWER_DEADLINE);
        }
    }

    fn withdraw_ask(&mut self) {
        self.ask = None;
        self.alarm.clear();
    }

    fn settle(&mut self) {
        self.withdraw_ask();
        self.is_settled = true;
        self.announce();
    }

    fn announce(&mut self) {
        self.ready = Some(Event::Transcript { text: self.words.text(), is_settled: self.is_settled });
    }

    fn handle_report(&mut self, report: Report) {
        self.failures = 0;
        let until = (self.origin + self.format.bytes_in(report.until)).min(self.sent);
        let changed = self.words.add(&report);
        match report.certainty {
            Certainty::Partial if report.text.is_empty() => {
                self.forget_before(until.saturating_sub(self.format.bytes_in(HINDSIGHT)));
            }
            Certainty::Partial => self.is_settled &= !changed,
            Certainty::Likely => self.decided = until,
            Certainty::Final | Certainty::Ended | Certainty::Forced => {
                self.decided = until;
                self.forget_before(until);
            }
        }
        let is_forced = report.certainty == Certainty::Forced;
        self.unanswered = self.unanswered.saturating_sub(is_forced.into());
        let settles = match &mut self.ask {
            Some(ask) => {
                ask.provider_is_alive = true;
                // Counting alone would not do, because a provider with nothing to say may not answer.
                let is_answered = is_forced && ask.is_sent && self.unanswered == 0;
                let is_wordless = report.text.is_empty()
                    && until >= ask.speech_end + self.format.bytes_in(self.dialect.slack + WORDLESS_AFTER);
                self.decided >= ask.speech_end || is_answered || is_wordless
            }
            None => matches!(report.certainty, Certainty::Likely | Certainty::Ended) && !self.is_settled,
        };
        if settles {
            self.settle();
        } else if changed {
            self.announce();
        }
    }

    fn handle_failure(&mut self, failure: Failure) {
        tracing::warn!("recognition failed: {}", self.link.redact(&failure.reason));
        self.alarm.clear();
        match BACKOFF.get(self.failures).filter(|_| !failure.is_lasting) {
            Some(&wait) => self.link.reopen(Duration::from_millis(wait)),
            None => {
                self.link.close();
                self.ready = Some(Event::RecognitionFailed { is_lasting: true });
            }
        }
        self.failures += 1;
    }

    fn handle_link(&mut self, event: LinkEvent) {
        match event {
            LinkEvent::Opened => {
                (self.origin, self.sent, self.unanswered) = (self.open_at, self.open_at, 0);
                self.send_ask();
            }
            LinkEvent::Message(Message::Text(text)) => match (self.dialect.decode)(&text) {
                Ok(Some(report)) => self.handle_report(report),
                Ok(None) => {}
                Err(reason) => self.handle_failure(Failure::passing(reason)),
            },
            LinkEvent::Message(_) => {}
            LinkEvent::Lost(failure) => self.handle_failure(failure),
        }
    }

    fn handle_alarm(&mut self) {
        match self.ask {
            Some(Ask { is_sent: false, .. }) => self.send_ask(),
            Some(Ask { provider_is_alive: true, .. }) => {
                self.unanswered = 0;
                self.settle();
            }
            _ => self.handle_failure(Failure::passing("it stopped answering")),
        }
    }
}

impl Recognizer for Streaming {
    fn hear(&mut self, audio: &[u8], _is_quiet: bool) {
        self.open_audio.extend_from_slice(audio);
        // A provider that is left to find the pause needs every frame of it at once.
        let is_urgent = self.ask.as_ref().is_some_and(|ask| !ask.is_sent);
        if is_urgent || self.heard() - self.sent >= self.format.bytes_in(BATCH) {
            if self.link.is_open() {
                self.send_audio();
            }
            if self.open_audio.len() > self.format.bytes_in(LONGEST_REPLAY) {
                self.forget_before(self.heard() - self.format.bytes_in(LONGEST_REPLAY - HINDSIGHT));
            }
        }
    }

    fn cue(&mut self, cue: Cue) {
        if let Cue::Expect(_) = cue {
            return;
        }
        self.withdraw_ask();
        (self.is_settled, self.ready) = (false, None);
        match cue {
            Cue::Finalize(quiet) => {
                let speech_end =
                    self.heard().saturating_sub(self.format.bytes_in(quiet + self.dialect.slack));
                self.ask = Some(Ask { speech_end, is_sent: false, provider_is_alive: false });
                if self.decided > speech_end {
                    self.settle();
                } else if self.dialect.finalize_after <= quiet {
                    self.send_ask();
                } else {
                    self.alarm.set(self.dialect.finalize_after - quiet);
                }
            }
            Cue::NextTurn => {
                let taken = self.words.taken + self.words.open.split_whitespace().count();
                self.words = Words { taken, ..Words::default() };
            }
            Cue::Speech | Cue::Expect(_) => {}
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        loop {
            if let Some(event) = self.ready.take() {
                return Poll::Ready(event);
            } else if let Poll::Ready(event) = self.link.poll(cx) {
                self.handle_link(event);
            } else if self.alarm.rings(cx) {
                self.handle_alarm();
            } else {
                return Poll::Pending;
            }
        }
    }
}
