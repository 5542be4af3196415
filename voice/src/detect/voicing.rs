//! The second stage where Silero is missing: a voice has a pitch, and is not a telephone's tone.

use super::{RATE, WINDOW};
use std::f32::consts::TAU;

/// Periods of 400 Hz down to 70 Hz.
const PITCH_LAGS: std::ops::RangeInclusive<usize> = 20..=114;
/// Keypad, dial, ringing, busy and fax tones, in Hz.
const TONES: [u16; 16] =
    [697, 770, 852, 941, 1209, 1336, 1477, 1633, 350, 400, 425, 440, 480, 620, 1100, 2100];

pub fn is_voiced(window: &[i16; WINDOW]) -> bool {
    let samples = window.map(f32::from);
    // Rumble resembles itself at any lag, so tilt the spectrum away from it.
    let tilted: Vec<f32> = samples.windows(2).map(|pair| pair[1] - 0.7 * pair[0]).collect();
    let is_periodic = PITCH_LAGS.into_iter().any(|lag| {
        let (early, late) = (&tilted[..tilted.len() - lag], &tilted[lag..]);
        dot(early, late) > 0.6 * (dot(early, early) * dot(late, late)).sqrt()
    });
    is_periodic && !is_tone(&samples)
}

fn is_tone(samples: &[f32]) -> bool {
    let mut energies = TONES.map(|frequency| energy_at(samples, frequency.into()));
    energies.sort_by(|a, b| b.total_cmp(a));
    energies[0] + energies[1] > 0.75 * dot(samples, samples)
}

/// Goertzel's algorithm, scaled so that a pure tone gives its whole energy.
fn energy_at(samples: &[f32], frequency: f32) -> f32 {
    let feedback = 2.0 * (TAU * frequency / RATE as f32).cos();
    let (a, b) = samples.iter().fold((0.0, 0.0), |(a, b), sample| (sample + feedback * a - b, a));
    (a * a + b * b - feedback * a * b) * 2.0 / samples.len() as f32
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
