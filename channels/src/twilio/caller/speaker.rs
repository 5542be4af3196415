//! The caller's earpiece: it plays the bot's audio in order, and keeps what was played.

use maestro_voice::audio::Format;
use std::collections::VecDeque;
use std::time::Duration;
use tokio::time::Instant;

const FORMAT: Format = Format::TELEPHONE;
/// About -40 dBFS.
const AUDIBLE: u16 = 300;
/// Kept after the last audible sample, where a soft consonant may lie.
const TAIL: Duration = Duration::from_millis(200);
/// Ten minutes. Past it, audio that is queued or that nobody listens to is dropped.
const MAX_BYTES: usize = 600 * 8000;

#[derive(Default)]
pub struct Speaker {
    queue: VecDeque<u8>,
    played: usize,
    /// Each with the value of `played` at which it is reached.
    marks: VecDeque<(usize, String)>,
}

/// What has been played since the first audible frame that the caller has not listened to.
#[derive(Default)]
pub struct Recording {
    pub began_at: Option<Instant>,
    pub was_cut: bool,
    audio: Vec<u8>,
    quiet_bytes: usize,
}

impl Speaker {
    pub fn queue(&mut self, audio: &[u8]) {
        self.queue.extend(audio.iter().take(MAX_BYTES - self.queue.len()));
    }

    pub fn mark(&mut self, name: String) {
        self.marks.push_back((self.played + self.queue.len(), name));
    }

    /// Like Twilio, drops the queued audio and gives its marks back at once. Returns whether there was any.
    pub fn clear(&mut self) -> bool {
        let dropped = std::mem::take(&mut self.queue).len();
        self.played += dropped;
        dropped > 0
    }

    /// The next `length` bytes, with silence where the queue runs out.
    pub fn play(&mut self, length: usize) -> Vec<u8> {
        let mut frame: Vec<_> = self.queue.drain(..length.min(self.queue.len())).collect();
        self.played += frame.len();
        frame.resize(length, FORMAT.silence());
        frame
    }

    pub fn reached_mark(&mut self) -> Option<String> {
        self.marks.pop_front_if(|(at, _)| *at <= self.played).map(|(_, name)| name)
    }
}

impl Recording {
    /// `at` is when the frame begins to play.
    pub fn add(&mut self, frame: &[u8], at: Instant) {
        let mut samples = Vec::with_capacity(frame.len());
        FORMAT.decode(frame, &mut samples);
        if let Some(first) = samples.iter().position(|sample| sample.unsigned_abs() > AUDIBLE) {
            self.began_at.get_or_insert(at + FORMAT.duration_of(first));
            self.quiet_bytes = 0;
        } else {
            self.quiet_bytes += frame.len();
        }
        if self.began_at.is_none() {
            // A soft onset lies in the frame before the first audible one.
            self.audio.clear();
        }
        self.audio.extend(frame.iter().take(MAX_BYTES - self.audio.len()));
    }

    pub fn quiet_for(&self) -> Duration {
        FORMAT.duration_of(self.quiet_bytes)
    }

    /// Without the silence that followed it.
    pub fn speech(&self) -> &[u8] {
        &self.audio[..self.audio.len().saturating_sub(self.quiet_bytes.saturating_sub(FORMAT.bytes_in(TAIL)))]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_comes_back_when_it_is_reached_or_cleared() {
        let mut speaker = Speaker::default();
        for name in ["first", "second"] {
            speaker.queue(&[0x80; 200]);
            speaker.mark(name.into());
        }
        speaker.play(160);
        assert_eq!(speaker.reached_mark(), None);
        speaker.play(160);
        assert_eq!([speaker.reached_mark(), speaker.reached_mark()], [Some("first".into()), None]);
        assert!(speaker.clear());
        assert_eq!(speaker.reached_mark().as_deref(), Some("second"));
        assert_eq!(speaker.play(160), [0xff; 160]);
    }
}
