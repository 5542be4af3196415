//! Synthesis of a tone, at five times the speed of playback.

use super::SpeechVendors;
use super::session::{Outbox, close};
use axum::body::Body;
use axum::extract::ws::Message;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use maestro_voice::audio::{Clip, Encoding, Format};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// It takes the text, stays connected and sends nothing.
    Mute,
    /// The vendor's own error.
    NoCredit,
    /// An error's body, where the audio belongs.
    ErrorAsAudio,
    /// The connection ends after two thirds of the audio.
    Dies,
    /// A WAV file with a trailer, at a rate that nobody asked for, in pieces that split its samples.
    Wrapped,
}

pub enum Part {
    /// With the byte of text that it stands for, if it does.
    Audio(Vec<u8>, Option<u8>),
    /// It comes before its audio.
    Word {
        text: String,
        start: Duration,
        end: Duration,
    },
    Done,
    NoCredit,
    Dies,
}

/// A square wave is audible in every sample, so any hole in it is an underrun.
fn tone(format: Format) -> Vec<u8> {
    let (length, half) =
        (format.bytes_in(SpeechVendors::PACE) / format.sample_bytes(), format.rate as usize / 800);
    let wave = (0..length).map(|at| [4000, -4000][at / half % 2]);
    Clip { rate: format.rate, samples: wave.collect() }.encoded(format)
}

/// With the lengths that a server writes before it knows them.
fn streamed_wav_header(rate: u32) -> Vec<u8> {
    let before = &b"RIFF\xff\xff\xff\xffWAVEfmt \x10\0\0\0\x01\0\x01\0"[..];
    [before, &rate.to_le_bytes(), &(2 * rate).to_le_bytes(), b"\x02\0\x10\0data\xff\xff\xff\xff"].concat()
}

fn parts(text: &str, format: Format) -> Vec<Part> {
    let (tone, mut parts, mut at) = (tone(format), Vec::new(), 0);
    for word in text.split_inclusive(' ') {
        let [start, end] = [at, at + word.trim_end().len()].map(|at| SpeechVendors::PACE * at as u32);
        parts.push(Part::Word { text: word.trim_end().into(), start, end });
        parts.extend(word.bytes().map(|byte| Part::Audio(tone.clone(), Some(byte))));
        at += word.len();
    }
    parts
}

impl SpeechVendors {
    pub(super) fn due(&self) -> Instant {
        Instant::now() + self.delay
    }

    pub(super) fn speak(&self, text: &str, format: Format) -> Vec<(Instant, Part)> {
        let (text, fault) = (text.trim(), self.state().faults.pop_front());
        self.spoken.send_modify(|spoken| spoken.push(text.into()));
        let mut parts = parts(text, format);
        match fault {
            None => parts.push(Part::Done),
            Some(Fault::Mute) => parts.clear(),
            Some(Fault::NoCredit) => parts = vec![Part::NoCredit],
            Some(Fault::ErrorAsAudio) => {
                parts =
                    vec![Part::Audio(json!({"error": Self::NO_CREDIT}).to_string().into(), None), Part::Done];
            }
            Some(Fault::Dies) => drop(parts.splice(parts.len() * 2 / 3.., [Part::Dies])),
            Some(Fault::Wrapped) => {
                let audio = tone(Format { encoding: Encoding::Linear16, rate: 32_000 }).repeat(text.len());
                let file =
                    [&streamed_wav_header(32_000), &audio, &b"LIST\x0e\0\0\0INFOISFT\x02\0\0\0x\0"[..]]
                        .concat();
                parts = file
                    .chunks(3841)
                    .map(|piece| Part::Audio(piece.into(), None))
                    .chain([Part::Done])
                    .collect();
            }
        }
        let mut due = self.due();
        let timed = |part| {
            let next = due + if matches!(part, Part::Audio(..)) { Self::PACE / 5 } else { Duration::ZERO };
            (std::mem::replace(&mut due, next), part)
        };
        parts.into_iter().map(timed).collect()
    }

    /// `frames` gives the vendor's messages for each part.
    pub(super) fn speak_into(
        &self,
        outbox: &mut Outbox,
        (text, format): (&str, Format),
        frames: impl Fn(Part) -> Vec<Message>,
    ) {
        for (due, part) in self.speak(text, format) {
            let messages =
                if let Part::Dies = part { vec![close(1011, "Internal error")] } else { frames(part) };
            outbox.extend(messages.into_iter().map(|message| (due, message)));
        }
    }

    /// As a streamed body, in a WAV file if `is_wav`.
    pub(super) async fn speak_by_http(
        &self,
        (text, format): (&str, Format),
        is_wav: bool,
        no_credit: impl IntoResponse,
    ) -> Response {
        let parts = self.speak(text, format);
        let header = match parts.first() {
            None => return std::future::pending().await,
            Some((_, Part::NoCredit)) => return no_credit.into_response(),
            Some((_, Part::Word { .. })) if is_wav => Some(Ok(streamed_wav_header(format.rate))),
            Some(_) => None,
        };
        let pieces = stream::iter(parts).filter_map(async |(due, part)| {
            sleep_until(due).await;
            match part {
                Part::Audio(audio, _) => Some(Ok(audio)),
                Part::Dies => Some(Err("it died")),
                _ => None,
            }
        });
        Body::from_stream(stream::iter(header).chain(pieces)).into_response()
    }
}

/// In the shape that Cartesia and Rime share.
pub fn word_timestamps(text: &str, start: Duration, end: Duration) -> Value {
    json!({"words": [text], "start": [start.as_secs_f64()], "end": [end.as_secs_f64()]})
}
