//! Our recognition beside whisper-rs at its defaults, on people's recorded speech.

use maestro_config::Env;
use maestro_voice::audio::{Clip, Format};
use maestro_voice::{LocalModel, Precision, Whisper, convert_whisper};
use std::path::Path;
use std::time::{Duration, Instant};
use whisper_rs::{FullParams, SamplingStrategy, WhisperContext};

const SPHINX: &str = "/usr/share/pocketsphinx/test/data";
const PROMPTS: usize = 20;
const DECIBELS_OVER_NOISE: f32 = 15.0;
const NUMBERS: [&str; 11] =
    ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"];

pub async fn run(checkpoint: &Path, is_noisy: bool) {
    let clips: Vec<_> = recordings()
        .into_iter()
        .map(|(clip, said)| (if is_noisy { by_phone(&clip) } else { clip }, said))
        .collect();
    let (ours, usual) = (LocalModel::default_whisper().path(&Env::default()), checkpoint.join("f16.bin"));
    if !usual.exists() {
        convert_whisper(checkpoint, &usual, Precision::F16).unwrap();
    }
    let whisper = Whisper::load(&ours, "en").unwrap();
    measure("Maestro", &clips, async |clip| whisper.transcribe(clip.clone(), "").await.unwrap()).await;
    for (label, path) in [("whisper-rs, f16", usual), ("whisper-rs, q4_0", ours)] {
        let mut state =
            WhisperContext::new_with_params(&path, Default::default()).unwrap().create_state().unwrap();
        let transcribe = async |clip: &Clip| {
            let samples: Vec<_> =
                clip.resampled(16_000).samples.iter().map(|&it| f32::from(it) / 32768.0).collect();
            state.full(FullParams::new(SamplingStrategy::Greedy { best_of: 1 }), &samples).unwrap();
            state.as_iter().map(|segment| segment.to_string()).collect()
        };
        measure(label, &clips, transcribe).await;
    }
}

async fn measure(label: &str, clips: &[(Clip, String)], mut transcribe: impl AsyncFnMut(&Clip) -> String) {
    let (began, mut errors, mut total) = (Instant::now(), 0, 0);
    for (clip, said) in clips {
        errors += strsim::generic_levenshtein(&words(said), &words(&transcribe(clip).await));
        total += words(said).len();
    }
    let (count, audio) =
        (clips.len() as u32, clips.iter().map(|(clip, _)| clip.duration()).sum::<Duration>());
    let (each, rate) = ((began.elapsed() / count).as_millis(), 100.0 * errors as f64 / total as f64);
    println!("{label}: {each} ms a clip of {:.1?}; {rate:.1}% errors in {total} words", audio / count);
}

fn words(text: &str) -> Vec<String> {
    let text = text.to_lowercase().replace("mr.", "mister");
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '\'').filter(|word| !word.is_empty());
    words
        .map(|word| word.parse().ok().and_then(|at: usize| NUMBERS.get(at).copied()).unwrap_or(word).into())
        .collect()
}

/// Every fifth of Asterisk's plain prompts of 5 to 14 words, and all of PocketSphinx's cards and readings.
fn recordings() -> Vec<(Clip, String)> {
    let mut zcat = std::process::Command::new("zcat");
    let prompts =
        zcat.arg("/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz").output().unwrap().stdout;
    let prompts = String::from_utf8_lossy(&prompts);
    let is_plain = |said: &str| {
        (5..15).contains(&words(said).len()) && !said.contains(|c: char| c.is_numeric() || "[(<".contains(c))
    };
    let prompts = prompts.lines().filter_map(|line| line.split_once(": ")).filter(|(_, said)| is_plain(said));
    let path = |name| format!("/usr/share/asterisk/sounds/en_US_f_Allison/{name}.wav");
    let mut files: Vec<_> =
        prompts.step_by(5).take(PROMPTS).map(|(name, said)| (path(name), said.to_owned())).collect();
    assert_eq!(files.len(), PROMPTS, "install asterisk-core-sounds-en");
    for (folder, index) in [("cards", "cards.transcription"), ("librivox", "transcription")] {
        for line in std::fs::read_to_string(format!("{SPHINX}/{folder}/{index}")).unwrap().lines() {
            let (said, name) = line.trim_start_matches("<s>").split_once("</s> (").unwrap();
            files.push((format!("{SPHINX}/{folder}/{}.wav", name.trim_end_matches(')')), said.into()));
        }
    }
    files.into_iter().map(|(file, said)| (Clip::read_wav(file.as_ref()).unwrap(), said)).collect()
}

/// White noise, then G.711.
fn by_phone(clip: &Clip) -> Clip {
    let (mut clip, mut random) = (clip.resampled(8000), fastrand::Rng::with_seed(1));
    let power = clip.samples.iter().map(|&it| f32::from(it).powi(2)).sum::<f32>() / clip.samples.len() as f32;
    let spread = (12.0 * power / 10f32.powf(DECIBELS_OVER_NOISE / 10.0)).sqrt();
    clip.samples.iter_mut().for_each(|it| *it = it.saturating_add(((random.f32() - 0.5) * spread) as i16));
    Clip::decoded(Format::TELEPHONE, &clip.encoded(Format::TELEPHONE))
}
