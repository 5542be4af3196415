//! Piper in a call.

use super::{Piper, Synthesizer};
use crate::Error;
use crate::alarm::Alarm;
use crate::audio::{Format, Resampler};
use crate::turns::Event;
use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

const DEADLINE: Duration = Duration::from_secs(30);

pub struct Local {
    piper: Piper,
    format: Format,
    stretches: Option<BoxStream<'static, Result<Vec<i16>, Error>>>,
    deadline: Alarm,
    /// Until then the caller has audio to listen to, so the next clause can wait for other calls' first ones.
    plays_until: Instant,
}

impl Local {
    pub fn new(piper: Piper, format: Format) -> Self {
        Self { piper, format, stretches: None, deadline: Alarm::default(), plays_until: Instant::now() }
    }
}

impl Synthesizer for Local {
    fn say(&mut self, text: &str) {
        // What it holds back at the end is part of the breath after the clause.
        let mut resampler = Resampler::new(self.piper.rate(), self.format.rate);
        let stretches = self.piper.stretches(self.plays_until, text).map_ok(move |samples| {
            let mut resampled = Vec::new();
            resampler.push(&samples, &mut resampled);
            resampled
        });
        self.stretches = Some(stretches.boxed());
        self.deadline.set(DEADLINE);
    }

    fn cancel(&mut self) {
        (self.stretches, self.plays_until) = (None, Instant::now());
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        let Some(stretches) = &mut self.stretches else { return Poll::Pending };
        let next = match self.deadline.rings(cx) {
            true => Some(Err(Error::engine("piper", format!("no sound came within {DEADLINE:?}")))),
            false => ready!(stretches.poll_next_unpin(cx)),
        };
        self.stretches.take_if(|_| !matches!(next, Some(Ok(_))));
        Poll::Ready(match next {
            Some(Ok(samples)) => {
                let mut audio = Vec::new();
                self.format.encode(&samples, &mut audio);
                self.plays_until =
                    self.plays_until.max(Instant::now()) + self.format.duration_of(audio.len());
                self.deadline.set(DEADLINE);
                Event::Synthesized(audio.into())
            }
            Some(Err(error)) => {
                tracing::warn!("synthesis failed: {error}");
                Event::SynthesisFailed
            }
            None => Event::SynthesisDone,
        })
    }
}
