//! Piper in a call.

use super::{Piper, Synthesizer};
use crate::Error;
use crate::audio::Format;
use crate::turns::Event;
use crate::workers::Pending;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

const DEADLINE: Duration = Duration::from_secs(30);
/// About what a clause takes.
const RENDERING: Duration = Duration::from_millis(400);

pub struct Local {
    piper: Piper,
    format: Format,
    rendering: Option<Pending<Vec<u8>>>,
    owes_end: bool,
    /// Until then the caller has audio to listen to, so the next clause can wait for other calls' first ones.
    plays_until: Instant,
}

impl Local {
    pub fn new(piper: Piper, format: Format) -> Self {
        Self { piper, format, rendering: None, owes_end: false, plays_until: Instant::now() }
    }
}

impl Synthesizer for Local {
    fn say(&mut self, text: &str) {
        let due = (self.plays_until - RENDERING).max(Instant::now());
        let (speaking, format) = (self.piper.speak_by(due, text), self.format);
        self.rendering = Some(Box::pin(async move {
            let spoken = tokio::time::timeout(DEADLINE, speaking).await;
            let clip = spoken.map_err(|late| Error::engine("piper", late))??;
            let encoded = tokio::task::spawn_blocking(move || clip.encoded(format)).await;
            encoded.map_err(|error| Error::engine("piper", error))
        }));
    }

    fn cancel(&mut self) {
        (self.rendering, self.owes_end, self.plays_until) = (None, false, Instant::now());
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        if std::mem::take(&mut self.owes_end) {
            return Poll::Ready(Event::SynthesisDone);
        }
        let Some(rendering) = &mut self.rendering else { return Poll::Pending };
        let rendered = ready!(rendering.as_mut().poll(cx));
        (self.rendering, self.owes_end) = (None, rendered.is_ok());
        Poll::Ready(match rendered {
            Ok(audio) => {
                self.plays_until =
                    self.plays_until.max(Instant::now()) + self.format.duration_of(audio.len());
                Event::Synthesized(audio.into())
            }
            Err(error) => {
                tracing::warn!("synthesis failed: {error}");
                Event::SynthesisFailed
            }
        })
    }
}
