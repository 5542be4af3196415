//! Speech for callers to say, and ears for what they hear.

use maestro_config::Env;
use maestro_voice::audio::Clip;
use maestro_voice::{LocalModel, Piper, Whisper};
use std::path::Path;
use std::sync::LazyLock;
use tokio::process::Command;
use tokio::sync::{Mutex, MutexGuard};

#[derive(Debug, Clone, Copy)]
pub enum Voice {
    Piper,
    /// With the name of one of its voices.
    Espeak(&'static str),
    Flite(&'static str),
}

impl Voice {
    /// Writes a WAV file, at the synthesizer's own rate.
    pub async fn record(self, text: &str, file: &Path) {
        static PIPER: LazyLock<Piper> =
            LazyLock::new(|| Piper::load(&LocalModel::default_piper().path(&Env::default())).unwrap());
        let (program, arguments) = match self {
            Self::Piper => return PIPER.speak(text).await.unwrap().write_wav(file).unwrap(),
            Self::Espeak(voice) => ("espeak-ng", ["-v", voice, text, "-w"].to_vec()),
            Self::Flite(voice) => ("flite", ["-voice", voice, "-t", text, "-o"].to_vec()),
        };
        let status = Command::new(program).args(arguments).arg(file).status().await;
        assert!(status.unwrap_or_else(|error| panic!("{program}: {error}")).success());
    }
}

/// By the local Whisper, in lower case.
pub async fn transcribe(clip: Clip) -> String {
    static WHISPER: LazyLock<Whisper> =
        LazyLock::new(|| Whisper::load(&LocalModel::default_whisper().path(&Env::default()), "en").unwrap());
    WHISPER.transcribe(clip, "").await.unwrap().to_lowercase()
}

/// Held by a test that talks to the local models, which keep up with one call at a time on two cores.
pub async fn real_time() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::const_new(());
    TURN.lock().await
}
