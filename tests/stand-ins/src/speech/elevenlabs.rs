//! ElevenLabs' multi-context socket.

use super::SpeechVendors;
use super::session::{self, Checked, Outbox, Request, Session, close, json_of, require, route, text};
use super::voice::Part;
use axum::extract::ws::Message;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use base64::prelude::*;
use maestro_voice::audio::Format;
use serde_json::json;
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::Instant;

pub fn routes() -> Router<SpeechVendors> {
    Router::new().route("/v1/text-to-speech/{voice}/multi-stream-input", route::<ElevenLabs>())
}

struct ElevenLabs {
    vendors: SpeechVendors,
    format: Format,
    idle_limit: Duration,
    /// The text of each open context.
    contexts: HashMap<String, String>,
    queued_at_flush: usize,
}

impl Session for ElevenLabs {
    const CREDENTIAL: (&str, &str) = ("xi-api-key", "");
    const IDLE_LIMIT: Duration = Duration::from_secs(20);

    fn begin(vendors: SpeechVendors, request: &Request) -> Checked<Self> {
        let (encoding, rate) = request.required("output_format")?.split_once('_').ok_or("no such format")?;
        let format = session::format(encoding, rate, ["ulaw", "pcm"], &[8000, 16_000, 22_050, 24_000])?;
        let asked = request.parameter("inactivity_timeout").and_then(|seconds| seconds.parse().ok());
        require(asked <= Some(180), "`inactivity_timeout` is over 180")?;
        let idle_limit = asked.map_or(Self::IDLE_LIMIT, Duration::from_secs);
        Ok(Self { vendors, format, idle_limit, contexts: HashMap::new(), queued_at_flush: 0 })
    }

    fn idle_limit(&self) -> Duration {
        self.idle_limit
    }

    fn refusal(status: StatusCode, reason: &str) -> Response {
        (status, Json(json!({"detail": {"status": "refused", "message": reason}}))).into_response()
    }

    fn error(&self, reason: &str) -> Vec<Message> {
        vec![text(json!({"error": "refused", "message": reason, "code": 1008})), close(1008, reason)]
    }

    fn handle(&mut self, message: Message, outbox: &mut Outbox) -> Checked {
        let request = json_of(&message)?;
        let id = request["context_id"].as_str().ok_or("`context_id` is missing")?;
        require(self.contexts.contains_key(id) || request["text"].is_string(), "that context is not open")?;
        *self.contexts.entry(id.into()).or_default() += request["text"].as_str().unwrap_or_default();
        require(self.contexts.len() <= 5, "more than five contexts are open")?;
        if request["close_context"] == true {
            self.contexts.remove(id);
            // The real one loses such a text only now and then.
            require(outbox.len() < self.queued_at_flush, "a context was closed before its first audio")?;
            let due = outbox.back().map_or_else(Instant::now, |(due, _)| *due);
            outbox.push_back((due, text(json!({"isFinal": true, "contextId": id}))));
        }
        if request["flush"] != true {
            return Ok(());
        }
        let said = self.contexts.insert(id.into(), String::new()).unwrap_or_default();
        self.vendors.speak_into(outbox, (&said, self.format), |part| match part {
            Part::Audio(audio, byte) => {
                let length = SpeechVendors::PACE.as_millis();
                let alignment = byte.map(
                    |byte| json!({"chars": [char::from(byte)], "charStartTimesMs": [0], "charDurationsMs": [length]}),
                );
                vec![text(json!({"audio": BASE64_STANDARD.encode(audio), "alignment": alignment, "contextId": id}))]
            }
            Part::NoCredit => self.error(SpeechVendors::NO_CREDIT),
            _ => Vec::new(),
        });
        self.queued_at_flush = outbox.len();
        Ok(())
    }
}
