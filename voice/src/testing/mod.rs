//! Recordings, sounds and real models for the tests.

pub mod provider;

use crate::audio::Clip;
use crate::detect::Silero;
use crate::text::words;
use crate::{LocalModel, Piper, Whisper};
use maestro_config::Env;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

/// Asterisk's prompts: a person, recorded at 8 kHz.
pub const PROMPTS: [(&str, &str); 6] = [
    ("agent-pass", "Please enter your password followed by the pound key"),
    ("conf-invalid", "That is not a valid conference number. Please try again"),
    ("conf-onlyperson", "You are currently the only person in this conference"),
    ("queue-thankyou", "Thank you for your patience"),
    ("vm-sorry", "I'm sorry I did not understand your response"),
    ("vm-no", "No"),
];

pub fn prompt(name: &str) -> Clip {
    Clip::read_wav(format!("/usr/share/asterisk/sounds/en/{name}.wav").as_ref()).unwrap()
}

pub fn whisper() -> Whisper {
    static MODEL: LazyLock<Whisper> = LazyLock::new(|| {
        Whisper::load(&LocalModel::default_whisper().path(&Env::default()), "en-US").unwrap()
    });
    MODEL.clone()
}

pub fn piper() -> Piper {
    Piper::load(&LocalModel::default_piper().path(&Env::default())).unwrap()
}

pub fn silero() -> Silero {
    Silero::load(&LocalModel::Silero.path(&Env::default())).unwrap()
}

pub fn tones(frequencies: &[f32], ms: usize) -> Clip {
    let wave = |at: usize, hertz: &f32| 6000.0 * (std::f32::consts::TAU * hertz * at as f32 / 8000.0).sin();
    let sample = |at| frequencies.iter().map(|hertz| wave(at, hertz)).sum::<f32>() as i16;
    Clip { rate: 8000, samples: (0..ms * 8).map(sample).collect() }
}

pub fn noise(rms: f32, ms: usize) -> Clip {
    let mut random = fastrand::Rng::with_seed(7);
    Clip {
        rate: 8000,
        samples: (0..ms * 8).map(|_| ((random.f32() - 0.5) * rms * 12f32.sqrt()) as i16).collect(),
    }
}

pub fn rms(samples: &[i16]) -> f32 {
    (samples.iter().map(|&sample| f32::from(sample).powi(2)).sum::<f32>() / samples.len() as f32).sqrt()
}

/// White noise, `decibels` below the level of the speech.
pub fn with_noise(clip: &Clip, decibels: f32) -> Clip {
    let level = rms(&trimmed(clip.clone()).samples) / 10f32.powf(decibels / 20.0);
    let noise = noise(level, clip.samples.len().div_ceil(8)).samples;
    Clip {
        rate: clip.rate,
        samples: clip.samples.iter().zip(noise).map(|(a, b)| a.saturating_add(b)).collect(),
    }
}

/// Without the quiet at either end.
pub fn trimmed(clip: Clip) -> Clip {
    let loud: Vec<bool> = clip.samples.as_chunks::<160>().0.iter().map(|frame| rms(frame) > 200.0).collect();
    let (first, last) = (loud.iter().position(|&l| l).unwrap(), loud.iter().rposition(|&l| l).unwrap());
    Clip { rate: clip.rate, samples: clip.samples[first * 160..(last + 1) * 160].to_vec() }
}

pub fn joined(clips: impl IntoIterator<Item = Clip>) -> Clip {
    Clip { rate: 8000, samples: clips.into_iter().flat_map(|clip| clip.resampled(8000).samples).collect() }
}

pub fn word_errors(said: &str, heard: &str) -> usize {
    strsim::generic_levenshtein(&words(said), &words(heard))
}

pub fn run(program: &str, arguments: &str, input: &[u8]) -> Vec<u8> {
    let mut command = Command::new(program);
    let mut child =
        command.args(arguments.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{program} {arguments}");
    output.stdout
}
