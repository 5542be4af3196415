//! Recognition by loudness. Times are milliseconds of audio.

use super::{Deepgram, Input, Outbox, Session, text};
use maestro_voice::audio::Format;
use serde_json::{Value, json};
use tokio::time::Instant;

/// A mean amplitude, about -46 dBFS.
const LOUD: usize = 130;
/// Sound after this much quiet is a new phrase.
const BETWEEN_PHRASES: u64 = 300;
/// With a delay of 100 ms, this gives the 260 ms that Deepgram states for Flux.
const EAGER_END: u64 = 160;
const END: u64 = 400;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Nova,
    Flux,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Report {
    Update,
    Eager,
    Ended,
    Forced,
}

pub struct Ears {
    protocol: Protocol,
    deepgram: Deepgram,
    format: Format,
    samples: Vec<i16>,
    now: u64,
    quiet_for: u64,
    /// The words that no final report covers, and where their audio begins.
    words: String,
    start: u64,
}

impl Ears {
    pub fn new(protocol: Protocol, deepgram: Deepgram, format: Format) -> Self {
        let (samples, words) = Default::default();
        Self { protocol, deepgram, format, samples, now: 0, quiet_for: END, words, start: 0 }
    }

    /// The samples in 20 ms.
    fn frame(&self) -> usize {
        self.format.rate as usize / 50
    }

    fn hear_frame(&mut self) -> Option<Report> {
        let sum: usize =
            self.samples.drain(..self.frame()).map(|sample| usize::from(sample.unsigned_abs())).sum();
        let is_loud = sum > LOUD * self.frame();
        if is_loud && self.quiet_for >= BETWEEN_PHRASES {
            self.add(&self.deepgram.next_phrase());
        }
        self.now += 20;
        self.quiet_for = if is_loud { 0 } else { self.quiet_for + 20 };
        let is_flux = self.protocol == Protocol::Flux;
        match self.quiet_for {
            EAGER_END if is_flux && !self.words.is_empty() => Some(Report::Eager),
            END if !self.words.is_empty() => Some(Report::Ended),
            _ => self.now.is_multiple_of(if is_flux { 240 } else { 1000 }).then_some(Report::Update),
        }
    }

    fn add(&mut self, words: &str) {
        self.words = format!("{} {words}", self.words).trim().into();
    }

    fn message(&mut self, report: Report) -> Value {
        let [start, end] = [self.start, self.now].map(|ms| ms as f64 / 1000.0);
        let is_final = matches!(report, Report::Ended | Report::Forced);
        let words = if is_final { std::mem::take(&mut self.words) } else { self.words.clone() };
        self.start = if is_final { self.now } else { self.start };
        let (event, trigger) = match report {
            Report::Update => ("Update", None),
            Report::Eager => ("EagerEndOfTurn", None),
            Report::Ended => ("EndOfTurn", Some("model")),
            Report::Forced => ("EndOfTurn", Some("manual")),
        };
        match self.protocol {
            Protocol::Nova => json!({"type": "Results", "start": start, "duration": end - start,
                "is_final": is_final, "speech_final": report == Report::Ended,
                "from_finalize": report == Report::Forced, "channel": {"alternatives": [{"transcript": words}]}}),
            Protocol::Flux => json!({"type": "TurnInfo", "event": event, "trigger": trigger,
                "transcript": words, "audio_window_start": start, "audio_window_end": end}),
        }
    }
}

impl Session for Ears {
    fn handle(&mut self, input: Input<'_>, due: Instant, outbox: &mut Outbox) {
        let mut send = |ears: &mut Self, report| outbox.push_back((due, text(&ears.message(report))));
        match input {
            Input::Audio(audio) => {
                self.format.decode(audio, &mut self.samples);
                while self.samples.len() >= self.frame() {
                    self.hear_frame().into_iter().for_each(|report| send(self, report));
                }
            }
            Input::Control(control) => match (self.protocol, control["type"].as_str()) {
                (Protocol::Nova, Some("Finalize")) => send(self, Report::Forced),
                // Flux ignores it between turns.
                (Protocol::Flux, Some("ForceEndTurn")) if !self.words.is_empty() => {
                    send(self, Report::Forced)
                }
                _ => {}
            },
            Input::Unprompted(words) => {
                self.add(&words);
                send(self, Report::Ended);
            }
        }
    }
}
