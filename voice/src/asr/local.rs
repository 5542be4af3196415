//! Whisper in a call. It sees only audio in which the detector found a voice, and at each pause it reads the
//! turn from its start, since it does badly on fragments.

use super::{Recognizer, Whisper, join};
use crate::alarm::Alarm;
use crate::audio::{Clip, Format};
use crate::detect::PAUSE;
use crate::turns::{Cue, Event};
use crate::workers::Pending;
use std::task::{Context, Poll, ready};
use std::time::Duration;

/// Kept from before a sound, so that a faint first syllable is there.
const LEAD_IN: Duration = Duration::from_millis(500);
/// A run is dear and cannot be stopped, so gaps between words are let pass.
const PATIENCE: Duration = Duration::from_millis(80);
/// Once a turn is this long, what has been read is not read again.
const LONGEST_REREAD: Duration = Duration::from_secs(8);
const LONGEST_UTTERANCE: Duration = Duration::from_secs(60);

pub struct Local {
    whisper: Whisper,
    format: Format,
    hint: String,
    audio: Vec<u8>,
    has_speech: bool,
    /// The words of audio that is no longer held.
    earlier: String,
    patience: Alarm,
    /// With the length of the audio being read.
    reading: Option<(Pending<String>, usize)>,
}

impl Local {
    pub fn new(whisper: Whisper, format: Format) -> Self {
        let (hint, audio, earlier) = Default::default();
        Self {
            whisper,
            format,
            hint,
            audio,
            has_speech: false,
            earlier,
            patience: Alarm::default(),
            reading: None,
        }
    }

    fn keep_last(&mut self, duration: Duration) {
        self.audio.drain(..self.audio.len().saturating_sub(self.format.bytes_in(duration)));
    }
}

impl Recognizer for Local {
    fn hear(&mut self, audio: &[u8], is_quiet: bool) {
        if is_quiet && !self.has_speech {
            self.keep_last(LEAD_IN);
        }
        if self.audio.len() < self.format.bytes_in(LONGEST_UTTERANCE) {
            self.audio.extend_from_slice(audio);
        }
    }

    fn cue(&mut self, cue: Cue) {
        if let Cue::Expect(hint) = cue {
            self.hint = hint;
            return;
        }
        self.reading = None;
        self.patience.clear();
        self.has_speech = cue != Cue::NextTurn;
        match cue {
            Cue::Finalize(quiet) => self.patience.set((PAUSE + PATIENCE).saturating_sub(quiet)),
            Cue::NextTurn => {
                self.earlier.clear();
                // The last word ended before this, and the next may have begun.
                self.keep_last(PAUSE + PATIENCE);
            }
            Cue::Speech | Cue::Expect(_) => {}
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        if self.patience.rings(cx) {
            let clip = Clip::decoded(self.format, &self.audio);
            self.reading = Some((self.whisper.transcribe(clip, &self.hint), self.audio.len()));
        }
        let Some((reading, length)) = &mut self.reading else { return Poll::Pending };
        let (read, length) = (ready!(reading.as_mut().poll(cx)), *length);
        self.reading = None;
        Poll::Ready(match read {
            Ok(text) => {
                // A hint is a question, and Whisper copies its mark onto a one-word answer.
                let is_one_word = !self.hint.is_empty() && !text.contains(' ');
                let text = join(&self.earlier, if is_one_word { text.trim_end_matches('?') } else { &text });
                if self.format.duration_of(length) > LONGEST_REREAD {
                    self.audio.drain(..length);
                    self.earlier.clone_from(&text);
                }
                Event::Transcript { text, is_settled: true }
            }
            Err(error) => {
                tracing::warn!("recognition failed: {error}");
                Event::RecognitionFailed { is_lasting: false }
            }
        })
    }
}
