//! The engines of one channel, loaded once and shared by its calls.

use crate::asr::{self, Recognizer};
use crate::audio::Format;
use crate::detect::{Detector, Silero};
use crate::link::Target;
use crate::tts::{self, Cache, Cached, Synthesizer};
use crate::turns::Policy;
use crate::{Error, LocalModel, Piper, Whisper, deepgram};
use maestro_config::{Env, VoiceSettings};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

#[derive(Clone)]
pub struct Engines(Arc<Loaded>);

struct Loaded {
    settings: VoiceSettings,
    asr: Asr,
    tts: Tts,
    silero: Option<Silero>,
    cache: Arc<Cache>,
    counters: Counters,
}

enum Asr {
    Whisper(Whisper),
    Deepgram((Target, &'static asr::Dialect)),
}

enum Tts {
    Piper(Piper),
    Deepgram((Target, &'static tts::Dialect)),
}

/// Totals over every call.
#[derive(Debug, Default)]
pub struct Counters {
    /// Turns that were begun early and dropped because the caller went on.
    pub abandoned_proposals: AtomicU64,
    /// Stops for what proved to be a noise, an echo or a backchannel.
    pub false_interruptions: AtomicU64,
    pub recognition_failures: AtomicU64,
    pub synthesis_failures: AtomicU64,
}

impl Engines {
    /// Reads the local models, which must be in the models folder, and reaches no provider.
    pub fn load(settings: &VoiceSettings, env: &Env) -> Result<Self, Error> {
        let asr = match LocalModel::of(&settings.asr, env)? {
            Some(model) => Asr::Whisper(Whisper::load(&model.path(env), &settings.asr.language)?),
            None => Asr::Deepgram(deepgram::recognizer(&settings.asr, env)?),
        };
        let tts = match LocalModel::of(&settings.tts, env)? {
            Some(model) => Tts::Piper(Piper::load(&model.path(env))?),
            None => Tts::Deepgram(deepgram::synthesizer(&settings.tts, env)?),
        };
        let silero = Silero::load(&LocalModel::Silero.path(env));
        let silero = silero.inspect_err(|error| tracing::warn!("using the built-in detector: {error}")).ok();
        let (cache, counters) = Default::default();
        Ok(Self(Arc::new(Loaded { settings: settings.clone(), asr, tts, silero, cache, counters })))
    }

    pub fn counters(&self) -> &Counters {
        &self.0.counters
    }

    pub(crate) fn detector(&self, format: Format) -> Detector {
        Detector::new(format, self.0.silero.clone())
    }

    pub(crate) fn recognizer(&self, format: Format) -> Box<dyn Recognizer> {
        match &self.0.asr {
            Asr::Whisper(whisper) => Box::new(asr::Local::new(whisper.clone(), format)),
            Asr::Deepgram((target, dialect)) => {
                Box::new(asr::Streaming::new(deepgram::in_format(target, format), dialect, format))
            }
        }
    }

    pub(crate) fn synthesizer(&self, format: Format) -> Cached {
        let engine: Box<dyn Synthesizer> = match &self.0.tts {
            Tts::Piper(piper) => Box::new(tts::Local::new(piper.clone(), format)),
            Tts::Deepgram((target, dialect)) => {
                Box::new(tts::Streaming::new(deepgram::in_format(target, format), dialect))
            }
        };
        Cached::new(engine, self.0.cache.clone(), format)
    }

    pub(crate) fn policy(&self) -> Policy {
        let settings = &self.0.settings;
        Policy {
            interruptions: settings.interruptions,
            min_words: settings.min_words,
            silence_timeout: settings.silence_timeout,
            is_english: settings.tts.language.to_lowercase().starts_with("en"),
            joins_clauses: !matches!(self.0.tts, Tts::Piper(_)),
        }
    }
}

impl fmt::Display for Engines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Loaded { settings, silero, .. } = &*self.0;
        let detector = if silero.is_some() { "silero" } else { "built-in" };
        write!(f, "asr {}, tts {}, detector {detector}", settings.asr.name, settings.tts.name)
    }
}
