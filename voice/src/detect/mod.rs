//! Speech detection, as a cascade. A gate sees every frame and finds sounds; a dearer second stage sees only
//! the start of each sound, until it has found a voice there.

mod echo;
mod gate;
mod silero;
#[cfg(test)]
mod tests;
mod voicing;

use crate::audio::{Format, Resampler};
use crate::workers::Pending;
use echo::Echo;
use gate::Gate;
pub(crate) use gate::power;
use silero::Memory;
pub(crate) use silero::Silero;
use std::borrow::Cow;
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
/// Under an echo, this much before and after speech may be its faint edges.
const EDGE: Duration = Duration::from_millis(240);
const EDGE_FRAMES: u32 = EDGE.as_millis() as u32 / 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Nothing,
    Echo,
    Sound,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    /// A sound began. It may yet prove to be speech.
    Sound,
    /// That sound lies over an echo of the bot.
    OverEcho,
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
    echo: Echo,
    /// Of the latest frame.
    content: Content,
    /// Frames to come that may still be the faint end of speech.
    edge_frames: u32,
    /// The latest echo, in which the faint start of a word may yet be found.
    withheld: Vec<u8>,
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
            echo: Echo::default(),
            content: Content::Nothing,
            edge_frames: 0,
            withheld: Vec::new(),
            unframed: Vec::new(),
            unchecked: Vec::new(),
            sound: None,
            activity: VecDeque::new(),
        }
    }

    /// Takes the bot's audio as it is sent.
    pub fn play(&mut self, audio: &[u8]) {
        self.echo.play(audio, self.format);
    }

    /// The carrier has dropped what it had not played.
    pub fn clear_playback(&mut self) {
        self.echo.clear();
    }

    /// Returns the audio for a recognizer, with silence in place of the bot's echo.
    pub fn hear<'a>(&mut self, audio: &'a [u8]) -> Cow<'a, [u8]> {
        let mut samples = std::mem::take(&mut self.unframed);
        match &mut self.resampler {
            None => self.format.decode(audio, &mut samples),
            Some((resampler, decoded)) => {
                decoded.clear();
                self.format.decode(audio, decoded);
                resampler.push(decoded, &mut samples);
            }
        }
        let mut has_sound = false;
        for frame in samples.as_chunks().0 {
            self.push(frame);
            has_sound |= self.content == Content::Sound;
        }
        samples.drain(..samples.len() - samples.len() % FRAME);
        self.unframed = samples;
        self.without_echo(audio, if has_sound { Content::Sound } else { self.content })
    }

    fn without_echo<'a>(&mut self, audio: &'a [u8], content: Content) -> Cow<'a, [u8]> {
        match content {
            Content::Echo => {
                self.withheld.extend_from_slice(audio);
                let old = self.withheld.len().saturating_sub(self.format.bytes_in(EDGE));
                self.withheld.drain(..old).map(|_| self.format.silence()).collect()
            }
            _ if self.withheld.is_empty() => audio.into(),
            _ => {
                if content == Content::Nothing {
                    self.withheld.fill(self.format.silence());
                }
                self.withheld.drain(..).chain(audio.iter().copied()).collect()
            }
        }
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
        let (power, floor) = (power(frame), self.gate.floor());
        let echo = self.echo.push(if power > floor { power } else { 0.0 });
        self.gate.push(power, echo);
        let is_speech = self.sound.as_ref().is_some_and(|sound| sound.is_speech);
        self.edge_frames = if is_speech { EDGE_FRAMES } else { self.edge_frames.saturating_sub(1) };
        self.content = if power > floor.max(echo) || self.edge_frames > 0 {
            Content::Sound
        } else if echo > floor {
            Content::Echo
        } else {
            Content::Nothing
        };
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
                self.activity.extend((self.echo.measured() > floor).then_some(Activity::OverEcho));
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
