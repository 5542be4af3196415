//! Times a spoken turn, from the caller's last sound to the reply's first.

use maestro_core::event::VoiceTiming;
use std::time::Duration;

#[derive(Default)]
pub struct Stopwatch {
    transcribed_at: Option<i64>,
    text_at: Option<i64>,
    /// When the speech ended, and when the turn was committed.
    committed: Option<(i64, i64)>,
}

impl Stopwatch {
    pub fn begin(&mut self, is_speech: bool) {
        *self = Self { transcribed_at: is_speech.then(now), ..Self::default() };
    }

    pub fn commit(&mut self, quiet_for: Duration) {
        let now = now();
        self.committed = Some((now - quiet_for.as_millis() as i64, now));
    }

    pub fn note_text(&mut self) {
        self.text_at.get_or_insert_with(now);
    }

    /// Gives the timing once, at a spoken turn's first audio.
    pub fn note_audio(&mut self) -> Option<VoiceTiming> {
        let (text_at, (speech_ended_at, committed_at)) = self.text_at.zip(self.committed)?;
        let transcribed_at = self.transcribed_at.take()?;
        Some(VoiceTiming { speech_ended_at, transcribed_at, committed_at, text_at, audio_at: now() })
    }
}

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
