//! Recognition by loudness. Times are milliseconds of audio.

use super::SpeechVendors;
use maestro_voice::audio::Format;

/// A mean amplitude, about -46 dBFS.
const LOUD: usize = 130;
/// Sound after this much quiet is a new phrase.
const BETWEEN_PHRASES: u64 = 300;
/// With a delay of 100 ms, this gives the 260 ms that Deepgram states for Flux.
const EAGER_END: u64 = 160;
const END: u64 = 400;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Update,
    Eager,
    Ended,
    Forced,
}

pub struct Report {
    pub kind: Kind,
    pub words: String,
    pub start: u64,
    pub end: u64,
    pub last_sound: u64,
}

pub struct Ears {
    vendors: SpeechVendors,
    format: Format,
    between_updates: u64,
    samples: Vec<i16>,
    now: u64,
    quiet_for: u64,
    /// The words that no final report covers, and where their audio begins.
    pub words: String,
    start: u64,
}

pub fn is_loud(frame: &[i16]) -> bool {
    frame.iter().map(|sample| usize::from(sample.unsigned_abs())).sum::<usize>() > LOUD * frame.len()
}

impl Ears {
    pub fn new(vendors: SpeechVendors, format: Format, between_updates: u64) -> Self {
        let (samples, words) = Default::default();
        Self { vendors, format, between_updates, samples, now: 0, quiet_for: END, words, start: 0 }
    }

    pub fn hear(&mut self, audio: &[u8]) -> Vec<Report> {
        let mut samples = std::mem::take(&mut self.samples);
        self.format.decode(audio, &mut samples);
        let frames = samples.chunks_exact(self.format.rate as usize / 50);
        self.samples = frames.remainder().into();
        frames.filter_map(|frame| self.hear_frame(is_loud(frame))).collect()
    }

    fn hear_frame(&mut self, is_loud: bool) -> Option<Report> {
        if is_loud && self.vendors.state().counts_frames {
            self.add("la");
        } else if is_loud && self.quiet_for >= BETWEEN_PHRASES {
            self.add(&self.vendors.next_phrase());
        }
        self.now += 20;
        self.quiet_for = if is_loud { 0 } else { self.quiet_for + 20 };
        let kind = match self.quiet_for {
            EAGER_END if !self.words.is_empty() => Kind::Eager,
            END if !self.words.is_empty() => Kind::Ended,
            _ => self.now.is_multiple_of(self.between_updates).then_some(Kind::Update)?,
        };
        Some(self.report(kind))
    }

    pub fn add(&mut self, words: &str) {
        self.words = format!("{} {words}", self.words).trim().into();
    }

    pub fn report(&mut self, kind: Kind) -> Report {
        let (words, start, end) = (self.words.clone(), self.start, self.now);
        if matches!(kind, Kind::Ended | Kind::Forced) {
            (self.words, self.start) = (String::new(), end);
        }
        Report { kind, words, start, end, last_sound: end.saturating_sub(self.quiet_for).max(start) }
    }
}
