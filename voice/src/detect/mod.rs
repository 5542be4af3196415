//! Speech detection, as a cascade. A gate sees every frame and finds sounds; a dearer second stage sees only
//! the start of each sound, until it has found a voice there.

mod gate;
mod silero;
#[cfg(test)]
mod tests;
mod voicing;

use crate::audio::{Format, Resampler};
use crate::workers::Pending;
use gate::Gate;
use silero::Memory;
pub(crate) use silero::Silero;
use std::collections::VecDeque;
use std::task::{Context, Poll};
use std::time::Duration;

/// The quiet after which [`Activity::Pause`] is reported. Most gaps inside a word are shorter.
pub const PAUSE: Duration = Duration::from_millis(100);

const RATE: u32 = 8000;
/// The gate's 20 ms.
const FRAME: usize = 160;
/// The second stage's 32 ms.
const WINDOW: usize = 256;
/// The second stage starts this far before the moment at which the gate opened.
const LEAD_IN: usize = 2 * WINDOW;
/// A sound with no voice in this many windows is the new background.
const NOISE_WINDOWS: usize = 24;
/// A voice that goes on this long without a pause is checked again, lest noise hold the turn open.
const RECHECK_FRAMES: u32 = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    /// A sound began. It may yet prove to be speech.
    Sound,
    Speech,
    /// The sound or speech ended, [`PAUSE`] ago. Up to `masked` of the pause may be speech too faint to notice.
    Pause {
        masked: Duration,
    },
}

pub struct Detector {
    format: Format,
    resampler: Option<(Resampler, Vec<i16>)>,
    silero: Option<Silero>,
    gate: Gate,
    /// Less than a frame, between calls.
    unframed: Vec<i16>,
    /// The lead-in, or what the second stage has yet to see.
    unchecked: Vec<i16>,
    sound: Option<Sound>,
    activity: VecDeque<Activity>,
}

#[derive(Default)]
struct Sound {
    is_speech: bool,
    /// Frames for which the last finding of a voice still holds.
    trusted_for: u32,
    windows_checked: usize,
    voiced_in_a_row: usize,
    memory: Option<Memory>,
    search: Option<Pending<Option<Memory>>>,
}

impl Detector {
    pub fn new(format: Format, silero: Option<Silero>) -> Self {
        Self {
            format,
            resampler: (format.rate != RATE).then(|| (Resampler::new(format.rate, RATE), Vec::new())),
            silero,
            gate: Gate::default(),
            unframed: Vec::new(),
            unchecked: Vec::new(),
            sound: None,
            activity: VecDeque::new(),
        }
    }

    pub fn hear(&mut self, audio: &[u8]) {
        let mut samples = std::mem::take(&mut self.unframed);
        match &mut self.resampler {
            None => self.format.decode(audio, &mut samples),
            Some((resampler, decoded)) => {
                decoded.clear();
                self.format.decode(audio, decoded);
                resampler.push(decoded, &mut samples);
            }
        }
        samples.as_chunks().0.iter().for_each(|frame| self.push(frame));
        samples.drain(..samples.len() - samples.len() % FRAME);
        self.unframed = samples;
    }

    pub fn is_quiet(&self) -> bool {
        self.sound.is_none() && self.activity.is_empty()
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Activity> {
        while let Some(sound) = &mut self.sound
            && let Some(search) = &mut sound.search
            && let Poll::Ready(found) = search.as_mut().poll(cx)
        {
            sound.search = None;
            match found {
                Ok(Some(memory)) => sound.memory = Some(memory),
                // Under overload it is better to stop for a noise than to be deaf.
                Ok(None) | Err(_) => self.found_voice(),
            }
            self.check();
        }
        self.activity.pop_front().map_or(Poll::Pending, Poll::Ready)
    }

    fn push(&mut self, frame: &[i16; FRAME]) {
        self.gate.push(frame);
        if self.sound.as_ref().is_none_or(|sound| sound.trusted_for > 0) {
            self.unchecked.drain(..self.unchecked.len().saturating_sub(LEAD_IN - FRAME));
        }
        if self.unchecked.len() < 2 * NOISE_WINDOWS * WINDOW {
            self.unchecked.extend_from_slice(frame);
        }
        match &mut self.sound {
            Some(sound) => sound.trusted_for = sound.trusted_for.saturating_sub(1),
            None if self.gate.is_open() => {
                self.sound = Some(Sound::default());
                self.activity.push_back(Activity::Sound);
            }
            None => return,
        }
        self.check();
    }

    /// Gives the second stage its next windows, and ends a sound that is over.
    fn check(&mut self) {
        let Some(sound) = &mut self.sound else { return };
        let windows = self.unchecked.len() / WINDOW;
        let is_over = !self.gate.is_open();
        let is_checked = sound.search.is_none() && (windows == 0 || sound.windows_checked >= NOISE_WINDOWS);
        if is_over && (sound.is_speech || is_checked) || is_checked && sound.windows_checked >= NOISE_WINDOWS
        {
            if !is_over {
                self.gate.accept_as_noise();
            }
            self.sound = None;
            self.activity.push_back(Activity::Pause { masked: self.gate.masked() });
        } else if sound.trusted_for == 0 && sound.search.is_none() && windows > 0 {
            sound.windows_checked += windows;
            let samples: Vec<i16> = self.unchecked.drain(..windows * WINDOW).collect();
            if let Some(silero) = &self.silero {
                sound.search = Some(silero.search(sound.memory.take().unwrap_or_default(), samples));
            } else if samples.as_chunks().0.iter().any(|window| sound.is_voiced_again(window)) {
                self.found_voice();
            }
        }
    }

    fn found_voice(&mut self) {
        let found = Sound { is_speech: true, trusted_for: RECHECK_FRAMES, ..Sound::default() };
        if self.sound.replace(found).is_some_and(|sound| !sound.is_speech) {
            self.activity.push_back(Activity::Speech);
        }
    }
}

impl Sound {
    /// One window is not enough, since the edge of a tone can pass for a voice.
    fn is_voiced_again(&mut self, window: &[i16; WINDOW]) -> bool {
        self.voiced_in_a_row = if voicing::is_voiced(window) { self.voiced_in_a_row + 1 } else { 0 };
        self.voiced_in_a_row >= 2
    }
}
