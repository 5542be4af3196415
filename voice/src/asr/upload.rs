//! A recognizer that takes whole recordings. Such models invent words for silence, so it gets only turns in
//! which the detector found a voice.

use super::{Handover, Recognizer};
use crate::alarm::Alarm;
use crate::audio::{Clip, Format};
use crate::turns::{Cue, Event};
use futures_util::future::BoxFuture;
use maestro_providers::{Failure, Provider, http};
use reqwest::RequestBuilder;
use std::io::Cursor;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

/// Kept from before a sound, so that a faint first syllable is there.
const LEAD_IN: Duration = Duration::from_millis(500);
const LONGEST_TURN: Duration = Duration::from_secs(65);
/// Each upload holds the whole turn, so after this many only a longer pause is worth another.
const EAGER_UPLOADS: u8 = 2;
const LONGER_PAUSE: Duration = Duration::from_millis(400);
const DEADLINE: Duration = Duration::from_secs(6);
const LARGEST_ANSWER: usize = 1 << 20;

/// From a WAV file to the request that has it transcribed.
pub type Request = Arc<dyn Fn(Vec<u8>) -> RequestBuilder + Send + Sync>;

pub struct Upload {
    request: Request,
    provider: Arc<Provider>,
    format: Format,
    patience: Duration,
    audio: Vec<u8>,
    is_in_turn: bool,
    uploads: u8,
    uploaded: usize,
    pause: Alarm,
    answer: Option<BoxFuture<'static, Result<String, Failure>>>,
    handover: Option<Handover>,
}

impl Upload {
    pub fn new(
        request: Request,
        provider: Arc<Provider>,
        format: Format,
        patience: Option<Duration>,
    ) -> Self {
        let (audio, is_in_turn, uploads, uploaded, pause, answer, handover) = Default::default();
        let patience = patience.unwrap_or(DEADLINE);
        Self {
            request,
            provider,
            format,
            patience,
            audio,
            is_in_turn,
            uploads,
            uploaded,
            pause,
            answer,
            handover,
        }
    }

    fn keep_last(&mut self, duration: Duration) {
        self.audio.drain(..self.audio.len().saturating_sub(self.format.bytes_in(duration)));
    }

    fn upload(&mut self) {
        let (clip, permit) = (Clip::decoded(self.format, &self.audio), self.provider.admit());
        self.uploads = self.uploads.saturating_add(1);
        self.uploaded += if permit.is_ok() { self.audio.len() } else { 0 };
        // A longer recording takes longer to read.
        let (deadline, request) = (self.patience + clip.duration() / 20, (self.request)(wav(&clip)));
        self.answer = Some(Box::pin(async move {
            let _permit = permit?;
            let answer = tokio::time::timeout(deadline, transcribe(request)).await;
            answer.map_err(|_| Failure::timed_out("it sent no transcript in time"))?
        }));
    }
}

fn wav(clip: &Clip) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    clip.write_wav_to(&mut file).expect("memory takes any write");
    file.into_inner()
}

async fn transcribe(request: RequestBuilder) -> Result<String, Failure> {
    let response = request.send().await?;
    if !response.status().is_success() {
        return Err(Failure::from_response(response).await);
    }
    let body = http::body(response, LARGEST_ANSWER).await.map_err(Failure::passing)?;
    let answer: serde_json::Value = serde_json::from_slice(&body)?;
    answer["text"]
        .as_str()
        .map(|text| text.trim().into())
        .ok_or_else(|| Failure::in_stream(&answer.to_string()))
}

impl Recognizer for Upload {
    fn hear(&mut self, audio: &[u8], is_quiet: bool) {
        if is_quiet && !self.is_in_turn {
            self.keep_last(LEAD_IN);
        }
        if self.audio.len() < self.format.bytes_in(LONGEST_TURN) {
            self.audio.extend_from_slice(audio);
        }
    }

    fn cue(&mut self, cue: Cue) {
        if let Cue::Expect(_) = cue {
            return;
        }
        (self.answer, self.is_in_turn) = (None, cue != Cue::NextTurn);
        self.pause.clear();
        match cue {
            Cue::Finalize(_) if self.uploads < EAGER_UPLOADS => self.upload(),
            Cue::Finalize(quiet) => self.pause.set(LONGER_PAUSE.saturating_sub(quiet)),
            Cue::NextTurn => {
                self.uploads = 0;
                // The last word ended before this, and the next may have begun.
                self.keep_last(crate::detect::PAUSE);
            }
            Cue::Speech | Cue::Expect(_) => {}
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        if self.pause.rings(cx) {
            self.upload();
        }
        let Some(answer) = &mut self.answer else { return Poll::Pending };
        let answer = ready!(answer.as_mut().poll(cx));
        self.answer = None;
        Poll::Ready(match answer {
            Ok(text) => Event::Transcript { text, is_settled: true },
            Err(failure) => {
                let audio = std::mem::take(&mut self.audio);
                self.handover = Some(Handover { failure, words: String::new(), audio });
                Event::RecognitionFailed { is_lasting: true }
            }
        })
    }

    fn take_handover(&mut self) -> Option<Handover> {
        self.handover.take()
    }

    fn take_uploaded(&mut self) -> Option<usize> {
        Some(std::mem::take(&mut self.uploaded))
    }
}
