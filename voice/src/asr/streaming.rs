//! What every streaming recognizer needs: batching, assembly of the turn, deadlines, and keeping
//! the audio that is not transcribed yet. A provider adds only a [`Dialect`].
//!
//! There is no keep-alive message, because audio never stops: the call fills the carrier's gaps with silence.

use super::words::Words;
use super::{Certainty, Dialect, Handover, Notice, Pacing, Recognizer, Report};
use crate::alarm::Alarm;
use crate::audio::Format;
use crate::link::{Link, LinkEvent, Target};
use crate::turns::{Cue, Event};
use maestro_providers::Failure;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::time::Instant;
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
/// Makes up for times that were rounded down.
const ROUNDING: Duration = Duration::from_micros(5);

/// Positions are bytes of audio since the call began.
pub struct Streaming {
    dialect: Box<dyn Dialect>,
    pacing: Pacing,
    /// Set where waiting less is better than taking what there is, since another recognizer can take over.
    patience: Option<Duration>,
    link: Link,
    format: Format,
    /// The audio that no final report covers, and its position.
    open_audio: Vec<u8>,
    open_at: usize,
    sent: usize,
    /// The position of this stream's time zero.
    origin: usize,
    /// How far the provider has given its last word.
    decided: usize,
    /// How far it has reported at all, and when.
    reported: (usize, Instant),
    /// Where the words of earlier turns end.
    turn_start: usize,
    is_in_turn: bool,
    /// The stream's end has been sent, and not yet acknowledged.
    is_ending: bool,
    words: Words,
    is_settled: bool,
    ask: Option<Ask>,
    unanswered: usize,
    alarm: Alarm,
    handover: Option<Handover>,
    ready: Option<Event>,
}

/// A request for the words up to a pause.
struct Ask {
    speech_end: usize,
    is_due: bool,
    is_sent: bool,
    provider_is_alive: bool,
}

impl Streaming {
    pub fn new(
        target: Target,
        dialect: Box<dyn Dialect>,
        format: Format,
        patience: Option<Duration>,
    ) -> Self {
        let mut link = Link::new(target);
        link.open();
        Self {
            pacing: dialect.pacing(),
            dialect,
            patience,
            link,
            format,
            open_audio: Vec::new(),
            open_at: 0,
            sent: 0,
            origin: 0,
            decided: 0,
            reported: (0, Instant::now()),
            turn_start: 0,
            is_in_turn: false,
            is_ending: false,
            words: Words::default(),
            is_settled: false,
            ask: None,
            unanswered: 0,
            alarm: Alarm::default(),
            handover: None,
            ready: None,
        }
    }

    fn heard(&self) -> usize {
        self.open_at + self.open_audio.len()
    }

    fn can_send(&self) -> bool {
        self.link.is_open() && !self.is_ending
    }

    fn send_audio(&mut self) {
        let unsent = &self.open_audio[self.sent.saturating_sub(self.open_at)..];
        for audio in unsent.chunks(self.format.bytes_in(10 * BATCH)) {
            self.link.send(self.dialect.audio(audio));
        }
        self.sent = self.heard();
    }

    fn forget_before(&mut self, position: usize) {
        let count = position.saturating_sub(self.open_at).min(self.open_audio.len());
        self.open_audio.drain(..count);
        self.open_at += count;
    }

    /// If nothing can be sent now, it is called again when something can.
    fn send_ask(&mut self) {
        let can_send = self.can_send();
        let Some(ask) = &mut self.ask else { return };
        (ask.is_due, ask.is_sent, ask.provider_is_alive) = (true, can_send, false);
        if can_send {
            self.send_audio();
            self.link.send(self.dialect.finalize());
            (self.unanswered, self.is_ending) = (self.unanswered + 1, self.pacing.finalize_ends_stream);
        }
        // Connecting has a deadline of its own.
        if self.link.is_open() || self.patience.is_some() {
            self.alarm.set(self.patience.unwrap_or(ANSWER_DEADLINE));
        }
    }

    fn begin_stream(&mut self) {
        (self.origin, self.sent, self.unanswered) = (self.open_at, self.open_at, 0);
        self.dialect.begin().into_iter().for_each(|message| self.link.send(message));
        if self.ask.as_ref().is_some_and(|ask| ask.is_due) {
            self.send_ask();
        } else {
            self.send_audio();
        }
    }

    /// A stream that the provider ended by itself may have left some audio unread, which is sent again.
    fn handle_stream_end(&mut self) {
        if std::mem::take(&mut self.is_ending) {
            self.words = Words { closed: self.words.text(), ..Words::default() };
            self.decided = self.sent;
            self.forget_before(self.sent);
            if self.ask.as_ref().is_some_and(|ask| ask.is_sent || self.decided >= ask.speech_end) {
                self.settle();
            }
        }
        self.begin_stream();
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
        let until = (self.origin + self.format.bytes_in(report.until + ROUNDING)).min(self.sent);
        self.reported = (until, Instant::now());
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
                    && until >= ask.speech_end + self.format.bytes_in(self.pacing.slack + WORDLESS_AFTER);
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

    fn fail(&mut self, failure: Failure) {
        self.link.close();
        self.alarm.clear();
        let (words, read) = match self.is_settled {
            true => (self.words.text(), self.reported.0),
            false => (self.words.closed.clone(), self.turn_start),
        };
        self.forget_before(read);
        self.handover = Some(Handover { failure, words, audio: std::mem::take(&mut self.open_audio) });
        self.ready = Some(Event::RecognitionFailed { is_lasting: true });
    }

    fn handle_link(&mut self, event: LinkEvent) {
        match event {
            LinkEvent::Opened => {
                self.reported.1 = Instant::now();
                self.begin_stream();
            }
            LinkEvent::Message(Message::Text(text)) => match self.dialect.decode(&text) {
                Ok(Some(Notice::Report(report))) => self.handle_report(report),
                Ok(Some(Notice::StreamEnded)) => self.handle_stream_end(),
                Ok(None) => {}
                Err(failure) => self.fail(failure),
            },
            LinkEvent::Message(_) => {}
            LinkEvent::Lost(failure) => self.fail(failure),
        }
    }

    fn handle_alarm(&mut self) {
        let Some(ask) = &self.ask else { return };
        // One that is left to find the pause reports several times a second, so its silence already tells.
        let has_gone_quiet = self.patience.is_some_and(|limit| self.reported.1.elapsed() > limit * 2 / 3);
        let has_read_all = self.reported.0 >= ask.speech_end;
        let is_enough = has_read_all && (self.words.open.is_empty() || self.patience.is_none());
        if !ask.is_due && !has_gone_quiet {
            self.send_ask();
        } else if ask.is_sent && ask.provider_is_alive && is_enough && !self.is_ending {
            self.unanswered = 0;
            self.settle();
        } else {
            self.fail(Failure::timed_out("it stopped answering"));
        }
    }
}

impl Recognizer for Streaming {
    fn hear(&mut self, audio: &[u8], is_quiet: bool) {
        self.open_audio.extend_from_slice(audio);
        // A provider that is left to find the pause needs every frame of it at once.
        let is_urgent = self.ask.as_ref().is_some_and(|ask| !ask.is_sent);
        if is_urgent || self.heard() - self.sent >= self.format.bytes_in(BATCH) {
            if self.can_send() {
                self.send_audio();
            }
            // The next recognizer should not have to work through silence.
            if is_quiet && !self.is_in_turn && self.words.open.is_empty() {
                self.forget_before(self.sent.saturating_sub(self.format.bytes_in(HINDSIGHT)));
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
        (self.is_settled, self.ready, self.is_in_turn) = (false, None, cue != Cue::NextTurn);
        match cue {
            Cue::Finalize(quiet) => {
                let speech_end = self.heard().saturating_sub(self.format.bytes_in(quiet + self.pacing.slack));
                self.ask = Some(Ask { speech_end, is_due: false, is_sent: false, provider_is_alive: false });
                if self.decided > speech_end {
                    self.settle();
                } else if self.pacing.finalize_after <= quiet {
                    self.send_ask();
                } else {
                    self.alarm.set(self.pacing.finalize_after - quiet);
                }
            }
            Cue::NextTurn => {
                let taken = self.words.taken + self.words.open.split_whitespace().count();
                self.words = Words { taken, ..Words::default() };
                self.turn_start = if taken > 0 { self.reported.0 } else { self.turn_start };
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

    fn take_handover(&mut self) -> Option<Handover> {
        self.handover.take()
    }
}
