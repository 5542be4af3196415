//! Which model files the local engines use, and where they lie.

use crate::{Error, Precision};
use maestro_config::{Env, SpeechEngine, VoiceSettings};
use std::path::PathBuf;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LocalModel {
    /// A size, such as `base`.
    Whisper(String),
    /// A voice, such as `en_US-ljspeech-medium`.
    Piper(String),
    Silero,
    /// The user's own file. A relative path starts at the models folder.
    File(PathBuf),
}

impl LocalModel {
    pub fn default_whisper() -> Self {
        Self::Whisper("base".into())
    }

    pub fn default_piper() -> Self {
        Self::Piper("en_US-ljspeech-medium".into())
    }

    /// `None` for an engine that runs elsewhere.
    pub fn of(engine: &SpeechEngine, env: &Env) -> Result<Option<Self>, Error> {
        let (default, named): (Self, fn(String) -> Self) = match engine.name.as_str() {
            "whisper" => (Self::default_whisper(), Self::Whisper),
            "piper" => (Self::default_piper(), Self::Piper),
            _ => return Ok(None),
        };
        let Some(setting) = engine.voice.as_ref().or(engine.model.as_ref()) else { return Ok(Some(default)) };
        let name = setting.resolve(env)?;
        let is_file = name.contains('/') || name.ends_with(".bin") || name.ends_with(".onnx");
        Ok(Some(if is_file { Self::File(name.into()) } else { named(name) }))
    }

    /// The Whisper that listens to a room between conversations, whichever engine hears those.
    pub fn for_waking(settings: &VoiceSettings, env: &Env) -> Result<Self, Error> {
        let own = settings.asr.iter().find_map(|engine| Self::of(engine, env).transpose());
        own.unwrap_or_else(|| Ok(Self::default_whisper()))
    }

    pub fn path(&self, env: &Env) -> PathBuf {
        env.models_dir().join(match self {
            Self::Whisper(size) => {
                format!("whisper/{size}-{}.bin", Precision::for_size(size).in_ggml().0).into()
            }
            Self::Piper(voice) => format!("piper/{voice}.onnx").into(),
            Self::Silero => "silero_vad.onnx".into(),
            Self::File(path) => path.clone(),
        })
    }
}
