//! Whisper, on this machine.

use crate::Error;
use crate::audio::{Clip, to_float};
use crate::capacity::{Copies, has_idle_cores, inference, threads_a_job};
use crate::text::{trailing_digits, words};
use crate::workers::Pending;
use parking_lot::Mutex;
use regex::Regex;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Instant;
use whisper_rs::{FullParams, SamplingStrategy, WhisperContext, WhisperError, WhisperState};

const RATE: u32 = 16_000;
/// The encoder's positions for each second of audio, and for its whole window.
const POSITIONS_A_SECOND: f32 = 50.0;
const FULL_WINDOW: i32 = 1500;
/// In a smaller window the decoder often repeats itself, and `tiny` does so sooner than the other sizes.
const SMALLEST_WINDOW: i32 = 192;
const SMALLEST_TINY_WINDOW: i32 = 256;
const TINY_LAYERS: i32 = 4;
/// Speech that seems to repeat is read again in this.
const ROOMY_WINDOW: i32 = 512;
const LONGEST_HINT: usize = 200;

static MODELS: Copies<Model> = Copies::new();

/// A model, which is in memory once however often it is loaded, and a language.
#[derive(Clone)]
pub struct Whisper {
    model: Arc<Model>,
    language: &'static str,
}

struct Model {
    context: WhisperContext,
    /// Working memory, for as many runs as there have been at once.
    idle: Mutex<Vec<WhisperState>>,
}

impl Whisper {
    /// `language` is a tag such as `en` or `de-CH`.
    pub fn load(path: &Path, language: &str) -> Result<Self, Error> {
        Self::check_processor()?;
        whisper_rs::install_logging_hooks();
        let code: String = language.chars().take_while(char::is_ascii_alphabetic).collect();
        let code = whisper_rs::get_lang_id(&code.to_lowercase()).and_then(whisper_rs::get_lang_str);
        let code = code.ok_or_else(|| Error::Setting(format!("Whisper knows no language `{language}`")))?;
        let model = MODELS.share(path, || {
            let broken = || Error::model(path, "it is not a whole ggml Whisper model");
            super::ggml::check_whole(path).map_err(|_| broken())?;
            let context = WhisperContext::new_with_params(path, Default::default()).map_err(|_| broken())?;
            let state = context.create_state().map_err(|error| Error::model(path, error))?;
            Ok(Model { context, idle: Mutex::new(vec![state]) })
        })?;
        if code != "en" && !model.context.is_multilingual() {
            let problem =
                format!("{} knows only English; for `{language}`, use `model: base`", path.display());
            return Err(Error::Setting(problem));
        }
        Ok(Self { model, language: code })
    }

    /// Without this, the first transcript would end the process with an illegal instruction.
    pub fn check_processor() -> Result<(), Error> {
        #[cfg(target_arch = "x86_64")]
        if whisper_rs::SystemInfo::default().avx2
            && !(is_x86_feature_detected!("avx2")
                && is_x86_feature_detected!("bmi2")
                && is_x86_feature_detected!("fma")
                && is_x86_feature_detected!("f16c"))
        {
            let problem = "this build of Whisper needs a processor with AVX2, BMI2, FMA and F16C";
            return Err(Error::Setting(format!(
                "{problem}; build Maestro on this machine, or choose another `asr`"
            )));
        }
        Ok(())
    }

    /// `hint` is text of the kind expected, or empty. Whisper invents words for silence and noise, so
    /// give it speech only.
    pub fn transcribe(&self, clip: Clip, hint: &str) -> Pending<String> {
        let (whisper, hint) =
            (self.clone(), hint[..hint.floor_char_boundary(LONGEST_HINT)].replace('\0', " "));
        inference().run_spread(Instant::now(), has_idle_cores, move |_, places| {
            let text = whisper.decode(&clip, &hint, places * threads_a_job());
            text.map_err(|error| Error::engine("whisper", error))
        })
    }

    fn decode(&self, clip: &Clip, hint: &str, threads: usize) -> Result<String, WhisperError> {
        let mut samples: Vec<f32> = clip.resampled(RATE).samples.into_iter().map(to_float).collect();
        // Trailing silence keeps the last word whole, and whisper.cpp skips very short input.
        samples.resize((samples.len() + RATE as usize / 4).max(RATE as usize * 5 / 4), 0.0);
        let seconds = samples.len() as f32 / RATE as f32;
        let is_tiny = self.model.context.model_n_audio_layer() <= TINY_LAYERS;
        let window = (((seconds + 1.0) * POSITIONS_A_SECOND) as u32).next_multiple_of(16) as i32;
        let window = window.max(if is_tiny { SMALLEST_TINY_WINDOW } else { SMALLEST_WINDOW });
        let prompt = self.model.context.tokenize(&format!(" {hint}"), LONGEST_HINT + 1)?;

        // Timestamps stay on: without them a small window makes the decoder repeat itself.
        let mut params = FullParams::new(SamplingStrategy::Greedy { best_of: 1 });
        params.set_language(Some(self.language));
        params.set_n_threads(threads as i32);
        params.set_no_context(true);
        params.set_temperature_inc(0.0);
        params.set_print_progress(false);
        params.set_print_timestamps(false);
        params.set_single_segment(window <= FULL_WINDOW);
        // This ends a loop early. Other languages, and above all other scripts, need far more tokens for a word.
        let tokens_a_second = if self.language == "en" { 7.0 } else { 30.0 };
        params.set_max_tokens(12 + (seconds * tokens_a_second) as i32);
        if !hint.is_empty() {
            params.set_tokens(&prompt);
        }
        let idle = self.model.idle.lock().pop();
        let mut state = idle.map_or_else(|| self.model.context.create_state(), Ok)?;
        let mut read = |window: i32| {
            let mut params = params.clone();
            params.set_audio_ctx(window.min(FULL_WINDOW));
            state.full(params, &samples)?;
            state.as_iter().map(|segment| Ok(segment.to_str_lossy()?.into_owned())).collect()
        };
        let first: Result<String, WhisperError> = read(window);
        let text = match first? {
            text if window < ROOMY_WINDOW && starts_over(&text) => read(ROOMY_WINDOW)?,
            text => text,
        };
        self.model.idle.lock().push(state);
        Ok(tidy(&text))
    }
}

/// Whether its first words come again at once, or at its end.
fn starts_over(text: &str) -> bool {
    let said = words(text);
    (2..said.len().saturating_sub(1)).any(|at| said.iter().zip(&said[at..]).take(at).all(|(a, b)| a == b))
}

/// Drops descriptions of sounds, and sentences that the decoder repeated. An area code keeps its brackets.
fn tidy(text: &str) -> String {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\[[^\]]*\]?|\([^)\d]*(\)|$)|\*[^*]*\*|♪[^♪]*♪?|>>").expect("a valid pattern")
    });
    let text = TAG.replace_all(text, " ").split_whitespace().collect::<Vec<_>>().join(" ");
    let mut sentences: Vec<&str> = Vec::new();
    let mut start = 0;
    let ends = text.match_indices(' ').map(|(at, _)| at).filter(|&at| text[..at].ends_with(['.', '?', '!']));
    for end in ends.chain([text.len()]) {
        let sentence = text[start..end].trim();
        start = end;
        let said = words(sentence);
        // Groups of a number may well repeat.
        let is_repeat = trailing_digits(&said) == 0 && sentences.last().is_some_and(|s| words(s) == said);
        if !said.is_empty() && !is_repeat {
            sentences.push(sentence);
        }
    }
    sentences.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audio::Format;
    use crate::testing::{PROMPTS, prompt, whisper, with_noise, word_errors};

    #[test]
    fn tags_and_repeats_are_dropped() {
        assert_eq!(tidy(" [BLANK_AUDIO] (coughs) *sigh* ♪ la ♪ ..."), "");
        assert_eq!(tidy(" Block it. Block it. block it [Mus"), "Block it.");
        assert_eq!(tidy(" Send $1.50. Thank you."), "Send $1.50. Thank you.");
        assert_eq!(tidy(" 42. 42."), "42. 42.");
        assert_eq!(tidy(" Call (555) 010-4477. (door clo"), "Call (555) 010-4477.");
    }

    #[test]
    fn a_loop_is_told_from_a_doubled_word() {
        assert!(starts_over("someone has my card someone has my card someone") && starts_over("4, 8. 4, 8."));
        assert!(starts_over("What is my balance? What is"));
        assert!(!starts_over("No, no, block it.") && !starts_over("4 4 2 1") && !starts_over(""));
    }

    #[tokio::test]
    async fn recorded_speech_is_understood_over_a_noisy_line() {
        let (mut errors, mut total) = (0, 0);
        for (name, said) in PROMPTS {
            let line = with_noise(&prompt(name), 20.0).encoded(Format::TELEPHONE);
            let heard = whisper().transcribe(Clip::decoded(Format::TELEPHONE, &line), "").await.unwrap();
            errors += word_errors(said, &heard);
            total += words(said).len();
        }
        assert!(errors * 100 <= total * 15, "{errors} errors in {total} words");
    }

    #[test]
    fn a_truncated_model_is_named_with_the_fix() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let whole = std::fs::read(crate::LocalModel::default_whisper().path(&Default::default())).unwrap();
        for length in [0, 48, 100_000, whole.len() / 2, whole.len() - 1] {
            std::fs::write(&file, &whole[..length]).unwrap();
            let error = Whisper::load(file.path(), "en").err().unwrap().to_string();
            assert!(
                error.contains("not a whole ggml Whisper model") && error.contains("models pull"),
                "{error}"
            );
        }
    }
}
