//! Piper, on this machine.

use super::rendering::Rendering;
use crate::Error;
use crate::audio::Clip;
use crate::capacity::{Copies, has_idle_cores, inference};
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use rten::{Model, ThreadPool, Value};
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
/// A stretch is due this long before it is played, since it may have to wait out a recognition.
const HEAD_START: Duration = Duration::from_millis(700);

static MODELS: Copies<Model> = Copies::new();

/// A voice, which is in memory once however often it is loaded.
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

    pub async fn speak(&self, text: &str) -> Result<Clip, Error> {
        let samples = self.stretches(Instant::now(), text).try_concat().await?;
        Ok(Clip { rate: self.rate(), samples })
    }

    pub(super) fn rate(&self) -> u32 {
        self.voice.audio.sample_rate.get()
    }

    /// Work whose sound `plays_at` an earlier time goes first.
    pub(super) fn stretches(
        &self,
        plays_at: Instant,
        text: &str,
    ) -> BoxStream<'static, Result<Vec<i16>, Error>> {
        let (piper, text, rate) = (self.clone(), text.to_owned(), self.rate());
        let first = async move {
            let phonemes =
                tokio::time::timeout(PHONEMIZER_DEADLINE, phonemize(&piper.voice.espeak.voice, &text));
            let phonemes = phonemes.await.unwrap_or_else(|late| Err(late.into()));
            let phonemes = phonemes.map_err(|error| Error::engine(PHONEMIZER, error))?;
            // The voice stops dead at its last word, and the next sentence would follow without a breath.
            let breath = vec![0; rate as usize * if phonemes.ends_with(',') { 60 } else { 160 } / 1000];
            if phonemes.is_empty() {
                return Ok::<_, Error>(stream::empty().boxed());
            }
            let begin: Resume = Box::new(move |threads| piper.begin(&phonemes, threads));
            let voiced = stream::try_unfold((Some(begin), plays_at), move |(resume, plays_at)| async move {
                let Some(resume) = resume else { return Ok(None) };
                let (samples, rest) = render(resume, plays_at).await?;
                let length = Duration::from_secs(samples.len() as u64) / rate;
                Ok(Some((samples, (rest, plays_at.max(Instant::now()) + length))))
            });
            Ok(voiced.chain(stream::iter([Ok(breath)])).boxed())
        };
        stream::once(first).try_flatten().boxed()
    }

    pub(super) fn begin(
        &self,
        phonemes: &str,
        threads: &Arc<ThreadPool>,
    ) -> Result<Rendering, Box<dyn std::error::Error>> {
        let Self { voice, model } = self;
        let ids_of = |symbol: char| voice.phoneme_id_map.get(symbol.encode_utf8(&mut [0; 4]));
        let known = std::iter::once('^').chain(phonemes.chars()).filter_map(ids_of);
        let padded = known.flat_map(|ids| [Some(ids), ids_of('_')]).chain([ids_of('$')]);
        let ids: Vec<i32> = padded.flatten().flatten().copied().collect();
        let Inference { noise_scale, length_scale, noise_w } = voice.inference;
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
        Rendering::begin(model.clone(), inputs, threads)
    }
}

/// Gives a clause that has more to render. It runs on a thread for inference.
type Resume = Box<dyn FnOnce(&Arc<ThreadPool>) -> Result<Rendering, Box<dyn std::error::Error>> + Send>;

async fn render(resume: Resume, plays_at: Instant) -> Result<(Vec<i16>, Option<Resume>), Error> {
    let failed = |error| Error::engine("piper", error);
    let due = (plays_at - HEAD_START).max(Instant::now());
    let job = inference().run_spread(due, has_idle_cores, move |pools, places| {
        let threads = &pools[places - 1];
        let mut rendering = resume(threads).map_err(failed)?;
        let samples = rendering.next_stretch(threads).map_err(failed)?;
        Ok((samples, (!rendering.is_done()).then(|| Box::new(|_: &_| Ok(rendering)) as Resume)))
    });
    job.await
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
