//! How loud the bot's own voice may be when it comes back down the line.
//!
//! Only levels are compared, since codecs and rooms leave little of a waveform. Time is counted in the caller's
//! frames, each of which stands for one frame of playback.

use super::gate::power;
use crate::audio::Format;
use std::collections::VecDeque;
use std::time::Duration;

/// The longest round trip, 600 ms.
const TAIL_FRAMES: usize = 30;
/// A trial hears out the echo of its first ten frames.
const TRIAL_FRAMES: usize = TAIL_FRAMES + 10;
/// The faintest of this many trials counts, because the caller may speak in the others.
const TRIALS: usize = 5;
/// 12 dB down. Anything louder is left to be judged by its words.
const LOUDEST_RETURN: f32 = 0.063;
/// 6 dB, for sounds that the line returns better than others.
const MARGIN: f32 = 4.0;
/// -36 dBFS. Less than this says nothing about the line.
const AUDIBLE: f32 = 500.0 * 500.0;
/// More than a carrier is ever given to hold.
const LONGEST_QUEUE: usize = 150;

#[derive(Default)]
pub struct Echo {
    unframed: Vec<i16>,
    /// The power of each frame that the carrier has yet to play.
    queued: VecDeque<f32>,
    played: VecDeque<f32>,
    trial: Option<Trial>,
    /// The share of the bot's power that came back in each of the latest trials.
    returns: VecDeque<f32>,
    expected: f32,
}

#[derive(Default)]
struct Trial {
    frames: usize,
    played: f32,
    heard: f32,
}

impl Echo {
    pub fn play(&mut self, audio: &[u8], format: Format) {
        format.decode(audio, &mut self.unframed);
        let frames =
            self.unframed.chunks_exact(format.bytes_in(Duration::from_millis(20)) / format.sample_bytes());
        let rest = frames.remainder().to_vec();
        self.queued.extend(frames.map(power));
        self.queued.drain(..self.queued.len().saturating_sub(LONGEST_QUEUE));
        self.unframed = rest;
    }

    pub fn clear(&mut self) {
        self.queued.clear();
    }

    /// Takes the power of the caller's next frame, or zero if it holds only the line's noise. Returns the power
    /// up to which that frame may be an echo.
    pub fn push(&mut self, heard: f32) -> f32 {
        let playing = self.queued.pop_front().unwrap_or(0.0);
        push_bounded(&mut self.played, playing, TAIL_FRAMES);
        let loudest = self.played.iter().copied().fold(0.0, f32::max);
        if playing > AUDIBLE {
            self.trial.get_or_insert_default();
        }
        if let Some(trial) = &mut self.trial {
            trial.frames += 1;
            trial.heard = trial.heard.max(heard);
            if trial.frames + TAIL_FRAMES <= TRIAL_FRAMES {
                trial.played = trial.played.max(loudest);
            }
        }
        if let Some(trial) = self.trial.take_if(|trial| trial.frames == TRIAL_FRAMES) {
            push_bounded(&mut self.returns, MARGIN * trial.heard / trial.played, TRIALS);
        }
        self.expected = loudest * self.returns.iter().copied().fold(LOUDEST_RETURN, f32::min);
        self.expected
    }

    /// The same power, but zero until a trial has shown what the line does.
    pub fn measured(&self) -> f32 {
        if self.returns.is_empty() { 0.0 } else { self.expected }
    }
}

fn push_bounded(values: &mut VecDeque<f32>, value: f32, most: usize) {
    if values.len() == most {
        values.pop_front();
    }
    values.push_back(value);
}
