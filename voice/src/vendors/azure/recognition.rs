//! Azure's recognizer. The only way to ask it for the words so far is to end the audio, and begin again.

use super::{Frame, SUBSCRIPTION, configuration, end_of, head, json_frame, locale, url};
use crate::Error;
use crate::asr::{self, Certainty, Notice, Pacing, Report};
use crate::audio::Format;
use crate::link::fresh_id;
use crate::vendors::by_encoding;
use crate::vendors::settings::Settings;
use maestro_providers::Failure;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

const PATH: &str = "/speech/recognition/conversation/cognitiveservices/v1";
const SEGMENT_MS: u32 = 400;

pub fn recognizer(settings: Settings) -> Result<asr::Engine, Error> {
    let language = locale(settings);
    let query = json!({"language": language, "format": "simple", "segmentationSilenceTimeoutMs": SEGMENT_MS});
    let target = settings.target(url(settings, "ws", "stt", PATH)?, query, SUBSCRIPTION)?;
    let mut context = json!({"phraseDetection": {"language": language, "mode": "Conversation",
        "conversation": {"segmentation": {"mode": "Custom", "segmentationSilenceTimeoutMs": SEGMENT_MS}}}});
    let terms: Vec<_> = settings.key_terms().iter().map(|term| json!({"text": term})).collect();
    if !terms.is_empty() {
        context["dgi"] = json!({"groups": [{"type": "Generic", "items": terms}]});
    }
    let target = target.with_id_in("x-connectionid");
    Ok(asr::Engine::socket(move |format| {
        (target.clone(), Azure { format, context: context.clone(), request: String::new() })
    }))
}

struct Azure {
    format: Format,
    context: Value,
    /// Of the present stream of audio. Empty before the first.
    request: String,
}

impl Azure {
    fn binary_frame(&self, content_type: Option<&str>, payload: &[u8]) -> Message {
        let head = head("audio", &self.request, content_type);
        Message::binary([&(head.len() as u16).to_be_bytes(), head.as_bytes(), payload].concat())
    }

    /// Its lengths are zero, as for a stream.
    fn wav_header(&self) -> Vec<u8> {
        let (rate, width) = (self.format.rate, self.format.sample_bytes() as u16);
        let [kind, channels, block, bits] =
            [by_encoding(self.format, 7, 1), 1, width, 8 * width].map(u16::to_le_bytes);
        let [rate, bytes_a_second] = [rate, rate * u32::from(width)].map(u32::to_le_bytes);
        let before = &b"RIFF\0\0\0\0WAVEfmt \x10\0\0\0"[..];
        [before, &kind, &channels, &rate, &bytes_a_second, &block, &bits, b"data\0\0\0\0"].concat()
    }
}

impl asr::Dialect for Azure {
    fn pacing(&self) -> Pacing {
        Pacing { finalize_ends_stream: true, ..Pacing::ON_REQUEST }
    }

    fn begin(&mut self) -> Vec<Message> {
        let is_first = std::mem::replace(&mut self.request, fresh_id()).is_empty();
        let greeting = is_first.then(|| configuration(json!({"recognition": "conversation"})));
        let context = json_frame("speech.context", &self.request, &self.context);
        greeting
            .into_iter()
            .chain([context, self.binary_frame(Some("audio/x-wav"), &self.wav_header())])
            .collect()
    }

    fn audio(&self, audio: &[u8]) -> Message {
        self.binary_frame(None, audio)
    }

    fn finalize(&self) -> Message {
        self.binary_frame(None, &[])
    }

    fn decode(&self, message: &str) -> Result<Option<Notice>, Failure> {
        let is_ours = |frame: &Frame| frame.header("x-requestid").is_none_or(|id| id == self.request);
        let Some(frame) = Frame::of_text(message).filter(is_ours) else { return Ok(None) };
        let body = frame.json();
        let report = |key: &str, certainty| {
            let text = body[key].as_str().unwrap_or_default().into();
            Ok(Some(Notice::Report(Report { text, until: end_of(&body), certainty })))
        };
        match (frame.header("path").unwrap_or_default().as_str(), body["RecognitionStatus"].as_str()) {
            ("speech.hypothesis", _) => report("Text", Certainty::Partial),
            ("speech.phrase", Some("Success" | "NoMatch")) => report("DisplayText", Certainty::Ended),
            (_, Some(status @ "Error")) => Err(Failure::passing(status)),
            (_, Some(status @ "TooManyRequests")) => Err(Failure::declined(status)),
            (_, Some(status @ ("BadRequest" | "Forbidden"))) => Err(Failure::lasting(status)),
            ("turn.end", _) => Ok(Some(Notice::StreamEnded)),
            _ => Ok(None),
        }
    }
}
