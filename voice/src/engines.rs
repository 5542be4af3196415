//! The engines of one channel, loaded once and shared by its calls.

use crate::asr::{self, Relay};
use crate::audio::Format;
use crate::chain::{Chain, Seating};
use crate::detect::{Detector, Silero};
use crate::tts::{self, Cache, Voices};
use crate::turns::Policy;
use crate::{Error, LocalModel, Piper, Whisper, vendors};
use maestro_config::{Env, SpeechEngine, VoiceSettings};
use maestro_providers::Service;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

#[derive(Clone)]
pub struct Engines(Arc<Loaded>);

struct Loaded {
    settings: VoiceSettings,
    asr: Arc<Chain<asr::Engine>>,
    tts: Arc<Chain<tts::Engine>>,
    silero: Option<Silero>,
    cache: Arc<Cache>,
    counters: Counters,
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
        let asr = Chain::load(Service::Asr, &settings.asr, env, |entry| match LocalModel::of(entry, env)? {
            Some(model) => Whisper::load(&model.path(env), &entry.language).map(asr::Engine::Whisper),
            None => vendors::recognizer(entry, env),
        })?;
        let tts = Chain::load(Service::Tts, &settings.tts, env, |entry| match LocalModel::of(entry, env)? {
            Some(model) => Piper::load(&model.path(env)).map(tts::Engine::Piper),
            None => vendors::voice(entry, env),
        })?;
        let silero = Silero::load(&LocalModel::Silero.path(env));
        let silero = silero.inspect_err(|error| tracing::warn!("using the built-in detector: {error}")).ok();
        let (cache, counters) = Default::default();
        Ok(Self(Arc::new(Loaded { settings: settings.clone(), asr, tts, silero, cache, counters })))
    }

    /// Whether each call needs a [`crate::Seat`].
    pub fn is_local(&self) -> bool {
        matches!(self.0.asr.engines[0], asr::Engine::Whisper(_))
            || matches!(self.0.tts.engines[0], tts::Engine::Piper(_))
    }

    pub fn counters(&self) -> &Counters {
        &self.0.counters
    }

    pub(crate) fn detector(&self, format: Format) -> Detector {
        Detector::new(format, self.0.silero.clone())
    }

    /// One call's recognizers and voices.
    pub(crate) fn open(&self, format: Format) -> (Relay, Voices) {
        let (Loaded { asr, tts, cache, .. }, seating) = (&*self.0, Seating::new(self.is_local()));
        (
            Relay::new(asr.clone(), seating.clone(), format),
            Voices::new(tts.clone(), seating, cache.clone(), format),
        )
    }

    pub(crate) fn policy(&self) -> Policy {
        let settings = &self.0.settings;
        Policy {
            interruptions: settings.interruptions,
            min_words: settings.min_words,
            silence_timeout: settings.silence_timeout,
            is_english: settings.tts[0].language.to_lowercase().starts_with("en"),
            joins_clauses: !matches!(self.0.tts.engines[0], tts::Engine::Piper(_)),
        }
    }
}

impl fmt::Display for Engines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Loaded { settings, silero, .. } = &*self.0;
        let detector = if silero.is_some() { "silero" } else { "built-in" };
        let names =
            |engines: &[SpeechEngine]| Vec::from_iter(engines.iter().map(|it| &*it.name)).join(" then ");
        write!(f, "asr {}, tts {}, detector {detector}", names(&settings.asr), names(&settings.tts))
    }
}
