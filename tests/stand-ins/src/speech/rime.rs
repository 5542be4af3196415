//! Rime's JSON socket.

use super::SpeechVendors;
use super::session::{self, Checked, Outbox, Request, Session, close, json_of, require, route, text};
use super::voice::{Part, word_timestamps};
use axum::Router;
use axum::extract::ws::Message;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use base64::prelude::*;
use maestro_voice::audio::Format;
use serde_json::{Value, json};
use std::time::Duration;

pub fn routes() -> Router<SpeechVendors> {
    Router::new().route("/ws3", route::<Rime>())
}

struct Rime {
    vendors: SpeechVendors,
    format: Format,
    unflushed: String,
    context: Value,
}

impl Session for Rime {
    const CREDENTIAL: (&str, &str) = ("authorization", "Bearer ");
    /// Rime states none.
    const IDLE_LIMIT: Duration = Duration::from_secs(30);

    fn begin(vendors: SpeechVendors, request: &Request) -> Checked<Self> {
        request.required("speaker").and(request.required("modelId"))?;
        require(request.required("lang")?.len() == 3, "a language has three letters")?;
        let (encoding, rate) = (request.required("audioFormat")?, request.required("samplingRate")?);
        let format = session::format(encoding, rate, ["mulaw", "pcm"], &[8000, 16_000, 22_050, 24_000])?;
        Ok(Self { vendors, format, unflushed: String::new(), context: Value::Null })
    }

    fn refusal(status: StatusCode, reason: &str) -> Response {
        (status, reason.to_owned()).into_response()
    }

    fn error(&self, reason: &str) -> Vec<Message> {
        vec![text(json!({"type": "error", "message": reason})), close(1011, "")]
    }

    fn handle(&mut self, message: Message, outbox: &mut Outbox) -> Checked {
        let request = json_of(&message)?;
        match (request["text"].as_str(), request["operation"].as_str()) {
            (Some(more), None) => {
                self.unflushed += more;
                self.context = request["contextId"].clone();
            }
            (None, Some("clear")) => self.unflushed.clear(),
            (None, Some("flush")) => {
                let (said, id) = (std::mem::take(&mut self.unflushed), &self.context);
                self.vendors.speak_into(outbox, (&said, self.format), |part| match part {
                    Part::Audio(audio, _) => {
                        vec![text(
                            json!({"type": "chunk", "data": BASE64_STANDARD.encode(audio), "contextId": id}),
                        )]
                    }
                    Part::Word { text: word, start, end } => {
                        let timestamps = word_timestamps(&word, start, end);
                        vec![text(
                            json!({"type": "timestamps", "word_timestamps": timestamps, "contextId": id}),
                        )]
                    }
                    Part::Done => vec![text(json!({"type": "done", "contextId": id}))],
                    _ => self.error(SpeechVendors::NO_CREDIT),
                });
            }
            _ => return Err("a message is either text or an operation".into()),
        }
        Ok(())
    }
}
