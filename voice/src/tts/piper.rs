//! Piper, on this machine.

use crate::Error;
use crate::audio::{Clip, from_float};
use crate::capacity::{Copies, inference};
use crate::workers::Pending;
use rten::{Model, Value};
use serde::Deserialize;
use std::collections::HashMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

const PHONEMIZER: &str = "espeak-ng";
const PHONEMIZER_DEADLINE: Duration = Duration::from_secs(10);
/// Every clause is scaled to this peak, which leaves room for resampling to overshoot.
const PEAK: f32 = 0.7;

static MODELS: Copies<Model> = Copies::new();

/// A voice, which is in memory once however often it is loaded. rten spreads each clause over the cores.
#[derive(Clone)]
pub struct Piper {
    voice: Arc<Voice>,
    model: Arc<Model>,
}

/// The JSON file beside a model.
#[derive(Deserialize)]
struct Voice {
    audio: Audio,
    espeak: Espeak,
    inference: Inference,
    phoneme_id_map: HashMap<String, Vec<i32>>,
}

#[derive(Deserialize)]
struct Audio {
    sample_rate: std::num::NonZeroU32,
}

#[derive(Deserialize)]
struct Espeak {
    voice: String,
}

#[derive(Deserialize)]
struct Inference {
    noise_scale: f32,
    length_scale: f32,
    noise_w: f32,
}

impl Piper {
    pub fn load(path: &Path) -> Result<Self, Error> {
        std::process::Command::new(PHONEMIZER).arg("--version").output().map_err(|error| {
            let fix = "install it (`apt install espeak-ng`), or choose another `tts`";
            Error::engine("piper", format!("cannot run {PHONEMIZER}: {error}; {fix}"))
        })?;
        let beside = path.with_added_extension("json");
        let json = std::fs::read(&beside).map_err(|error| Error::model(&beside, error))?;
        let voice = serde_json::from_slice(&json).map_err(|error| Error::model(&beside, error))?;
        let model =
            MODELS.share(path, || Model::load_file(path).map_err(|error| Error::model(path, error)))?;
        Ok(Self { voice: Arc::new(voice), model })
    }

    /// No audio comes before all of `text` is done, so keep it to a sentence where delay matters.
    pub fn speak(&self, text: &str) -> Pending<Clip> {
        self.speak_by(Instant::now(), text)
    }

    /// Work that is due sooner goes first.
    pub(crate) fn speak_by(&self, due: Instant, text: &str) -> Pending<Clip> {
        let (Self { voice, model }, text) = (self.clone(), text.to_owned());
        Box::pin(async move {
            let phonemes =
                tokio::time::timeout(PHONEMIZER_DEADLINE, phonemize(&voice.espeak.voice, &text)).await;
            let phonemes = phonemes.unwrap_or_else(|late| Err(late.into()));
            let phonemes = phonemes.map_err(|error| Error::engine(PHONEMIZER, error))?;
            inference()
                .run_by(due, move |()| voice.render(&model, &phonemes).map_err(|e| Error::engine("piper", e)))
                .await
        })
    }
}

async fn phonemize(voice: &str, text: &str) -> std::io::Result<String> {
    let mut command = Command::new(PHONEMIZER);
    command.args(["-q", "--ipa", "-b", "1", "--stdin", "-v", voice]).kill_on_drop(true);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut stdin = child.stdin.take().expect("it is piped");
    // Double brackets and control characters are commands to espeak-ng.
    let text = text.replace(|c: char| c.is_control() || c == '[' || c == ']', " ") + "\n";
    let input = text.as_bytes();
    let write = async move { stdin.write_all(input).await };
    let (written, output) = tokio::join!(write, child.wait_with_output());
    let output = output?;
    if !output.status.success() {
        return Err(std::io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()));
    }
    written.map(|()| punctuate(&String::from_utf8_lossy(&output.stdout), &text))
}

/// espeak-ng writes a line for each clause and drops the marks, which the voice needs for its melody.
fn punctuate(clauses: &str, text: &str) -> String {
    let is_mark = |c: &char| ".,?!:;".contains(*c);
    let mark_of = |word: &str| word.trim_end_matches(['"', '\'', ')', '”']).chars().last().filter(is_mark);
    let clauses: Vec<&str> = clauses.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let mut marks: Vec<char> = text.split_whitespace().filter_map(mark_of).collect();
    if marks.len() != clauses.len() {
        marks = vec![','; clauses.len().saturating_sub(1)];
        marks.push(text.split_whitespace().last().and_then(mark_of).unwrap_or('.'));
    }
    clauses.iter().zip(marks).map(|(clause, mark)| format!("{clause}{mark}")).collect::<Vec<_>>().join(" ")
}

impl Voice {
    fn render(&self, model: &Model, phonemes: &str) -> Result<Clip, Box<dyn std::error::Error>> {
        let rate = self.audio.sample_rate.get();
        if phonemes.is_empty() {
            return Ok(Clip { rate, samples: Vec::new() });
        }
        let ids_of = |symbol: char| self.phoneme_id_map.get(symbol.encode_utf8(&mut [0; 4]));
        let known = std::iter::once('^').chain(phonemes.chars()).filter_map(ids_of);
        let padded = known.flat_map(|ids| [Some(ids), ids_of('_')]).chain([ids_of('$')]);
        let ids: Vec<i32> = padded.flatten().flatten().copied().collect();
        let Inference { noise_scale, length_scale, noise_w } = self.inference;
        let mut inputs = vec![
            (model.node_id("input_lengths")?, Value::from_shape([1], vec![ids.len() as i32])?.into()),
            (model.node_id("input")?, Value::from_shape([1, ids.len()], ids)?.into()),
            (
                model.node_id("scales")?,
                Value::from_shape([3], vec![noise_scale, length_scale, noise_w])?.into(),
            ),
        ];
        if let Some(speaker) = model.find_node("sid") {
            inputs.push((speaker, Value::from_shape([1], vec![0])?.into()));
        }
        let output = model.node_id("output")?;
        let [audio] = rten::thread_pool().run(|| {
            // The voice draws its noise from this thread's generator. Seeded, a text always sounds the same.
            fastrand::seed(0);
            model.run_n(inputs, [output], None)
        })?;
        let (_, audio) = audio.into_shape_vec::<f32, 4>()?;
        let gain = PEAK / audio.iter().fold(0.1, |peak: f32, sample| peak.max(sample.abs()));
        let mut samples: Vec<i16> = audio.into_iter().map(|sample| from_float(sample * gain)).collect();
        // The voice stops dead at its last word, and the next sentence would follow without a breath.
        let breath_ms = if phonemes.ends_with(',') { 60 } else { 160 };
        samples.resize(samples.len() + rate as usize * breath_ms / 1000, 0);
        Ok(Clip { rate, samples })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{piper, whisper, word_errors};

    #[test]
    fn marks_return_to_their_clauses() {
        assert_eq!(punctuate("a\n b\nc\n", "Hi, you. Well?"), "a, b. c?");
        assert_eq!(punctuate("a\nb\n", "Mr. X, Esq. Well?"), "a, b?");
    }

    #[tokio::test]
    async fn whisper_understands_what_piper_says() {
        let said = "Your card is now blocked. Is there anything else that I can help you with today?";
        let clip = piper().speak(said).await.unwrap().resampled(8000);
        let heard = whisper().transcribe(clip, "").await.unwrap();
        assert!(word_errors(said, &heard) <= 3, "{heard}");
    }

    #[tokio::test]
    async fn text_is_never_an_option_or_a_command() {
        let phonemes = phonemize("en", "--version [[h@'loU]]").await.unwrap();
        assert!(phonemes.starts_with('v') && !phonemes.contains("həlˈəʊ"), "{phonemes}");
    }
}
