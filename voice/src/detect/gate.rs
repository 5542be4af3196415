//! The first stage, which sees every frame: is there any sound above the line's noise?

use super::PAUSE;
use std::time::Duration;

/// A click is shorter.
const ONSET_FRAMES: u32 = 2;
const PAUSE_FRAMES: u32 = PAUSE.as_millis() as u32 / 20;
/// Powers are mean squares. The faintest sound is from -64 to -52 dBFS, as the speaker is quiet or loud.
const FAINTEST: (f32, f32) = (20.0 * 20.0, 80.0 * 80.0);
/// A sound is from 2 to 5 dB above the noise, as the noise is steady or restless.
const ABOVE_NOISE: (f32, f32) = (1.5, 3.2);
/// How many times the noise's mean deviation that is.
const DEVIATIONS: f32 = 6.0;
/// 30 dB below a sound's peak is breath and reverberation.
const BELOW_PEAK: f32 = 1000.0;
/// From the loudest part of a word down to its edges.
const WORD_DECIBELS: f32 = 23.0;
/// Measured on recorded speech in white noise: each decibel that is lost hides this much of two words' edges.
const MASKED_PER_DECIBEL: Duration = Duration::from_millis(35);
const MOST_MASKED: Duration = Duration::from_millis(500);
/// Speech has a dip in every half second, so what lasts through this many frames of echo is noise.
const ECHO_FRAMES: u32 = 25;

#[derive(Default)]
pub struct Gate {
    noise: f32,
    /// Of the noise, from frame to frame.
    deviation: f32,
    /// Of the last few frames.
    level: f32,
    peak: f32,
    /// Like `peak`, but over the last few seconds of sound.
    speaker: f32,
    /// The level of the last word or two.
    ending: f32,
    is_open: bool,
    /// Frames in a row that disagree with `is_open`.
    dissent: u32,
    /// The number of frames lately taken for an echo, and the least power among them.
    echoes: Option<(u32, f32)>,
}

/// Less the mean, since cheap microphones have an offset.
pub fn power(frame: &[i16]) -> f32 {
    let add = |(sum, squares), &sample: &i16| (sum + i64::from(sample), squares + i64::from(sample).pow(2));
    let (sum, squares): (i64, i64) = frame.iter().fold((0, 0), add);
    (squares - sum * sum / frame.len() as i64) as f32 / frame.len() as f32
}

impl Gate {
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn floor(&self) -> f32 {
        let margin =
            (1.0 + DEVIATIONS * self.deviation / self.noise.max(1.0)).clamp(ABOVE_NOISE.0, ABOVE_NOISE.1);
        (self.speaker / BELOW_PEAK).clamp(FAINTEST.0, FAINTEST.1).max(self.noise * margin)
    }

    /// How much longer than it is a pause may seem, because the speaker is faint or the line noisy.
    pub fn masked(&self) -> Duration {
        let decibels_lost = WORD_DECIBELS - 10.0 * (self.ending.max(1.0) / self.floor()).log10();
        (MASKED_PER_DECIBEL * decibels_lost.round() as u32).min(MOST_MASKED)
    }

    /// Takes a frame's power, and the power that an echo may have.
    pub fn push(&mut self, power: f32, echo: f32) {
        self.level += (power - self.level) * 0.2;
        self.peak = if self.is_open { power.max(self.peak * 0.97) } else { 0.0 };
        if self.is_open {
            self.speaker = power.max(self.speaker * 0.99);
        }
        let floor = self.floor();
        let is_loud = power > floor.max(self.peak / BELOW_PEAK).max(echo);
        if is_loud {
            self.ending = power.max(self.ending * 0.9);
        }
        if !self.is_open && power <= self.noise * ABOVE_NOISE.1 {
            self.deviation += ((power - self.noise).abs() - self.deviation) * 0.05;
        }
        if power < self.noise {
            self.noise += (power - self.noise) * 0.1;
        } else if !is_loud && power > floor && power <= echo {
            let (count, least) = self.echoes.get_or_insert((0, power));
            (*count, *least) = (*count + 1, least.min(power));
        } else if !is_loud && !self.is_open {
            self.noise += (power - self.noise) * 0.05;
        }
        if let Some((ECHO_FRAMES, least)) =
            self.echoes.take_if(|(count, _)| *count == ECHO_FRAMES || power <= floor)
        {
            (self.noise, self.deviation) = (least, least / 4.0);
        }
        self.dissent = if is_loud == self.is_open { 0 } else { self.dissent + 1 };
        if self.dissent == if self.is_open { PAUSE_FRAMES } else { ONSET_FRAMES } {
            (self.is_open, self.dissent) = (is_loud, 0);
        }
    }

    /// The present sound is no voice, so it becomes the background.
    pub fn accept_as_noise(&mut self) {
        (self.noise, self.is_open, self.dissent) = (self.level, false, 0);
        self.deviation = self.level / 4.0;
    }
}
