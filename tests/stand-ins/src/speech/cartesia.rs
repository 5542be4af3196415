//! Cartesia's socket.

use super::SpeechVendors;
use super::session::{self, Checked, Outbox, Request, Session, close, json_of, require, route, text};
use super::voice::{Part, word_timestamps};
use axum::extract::ws::Message;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use base64::prelude::*;
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};
use std::time::Duration;

pub fn routes() -> Router<SpeechVendors> {
    Router::new().route("/tts/websocket", route::<Cartesia>())
}

struct Cartesia {
    vendors: SpeechVendors,
    /// The text of each context that is to be continued.
    open: HashMap<String, String>,
    ended: HashSet<String>,
}

fn error(status: u16, message: &str) -> Value {
    json!({"type": "error", "done": true, "status_code": status, "error_code": "refused", "title": "Refused",
        "message": message, "request_id": "r"})
}

impl Session for Cartesia {
    const CREDENTIAL: (&str, &str) = ("authorization", "Bearer ");
    const IDLE_LIMIT: Duration = Duration::from_secs(300);

    fn begin(vendors: SpeechVendors, request: &Request) -> Checked<Self> {
        if !request.headers.contains_key("cartesia-version") {
            request.required("cartesia_version")?;
        }
        Ok(Self { vendors, open: HashMap::new(), ended: HashSet::new() })
    }

    fn refusal(status: StatusCode, reason: &str) -> Response {
        (status, Json(error(status.as_u16(), reason))).into_response()
    }

    fn error(&self, reason: &str) -> Vec<Message> {
        vec![text(error(400, reason)), close(1000, "")]
    }

    fn idle_close(&self) -> Vec<Message> {
        vec![close(1000, "")]
    }

    fn handle(&mut self, message: Message, outbox: &mut Outbox) -> Checked {
        let request = json_of(&message)?;
        let field = |key: &str| request[key].as_str().ok_or(format!("`{key}` is missing"));
        let id = field("context_id")?;
        // It stops only work that has not begun, and here all work begins at once.
        if request["cancel"] == true {
            return Ok(());
        }
        field("model_id")?;
        require(request["voice"]["id"].is_string() || request["voice"].is_string(), "`voice` is missing")?;
        let output = &request["output_format"];
        require(
            output["container"] == "raw" && !self.ended.contains(id),
            "not raw, or the context has ended",
        )?;
        let (encoding, rate) =
            (output["encoding"].as_str().unwrap_or_default(), output["sample_rate"].to_string());
        let rates = [8000, 16_000, 22_050, 24_000, 44_100, 48_000];
        let format = session::format(encoding, &rate, ["pcm_mulaw", "pcm_s16le"], &rates)?;
        *self.open.entry(id.into()).or_default() += field("transcript")?;
        if request["continue"] == true {
            return Ok(());
        }
        self.ended.insert(id.into());
        self.vendors.speak_into(outbox, (&self.open.remove(id).unwrap_or_default(), format), |part| {
            let mut message = match part {
                Part::Audio(audio, _) => {
                    json!({"type": "chunk", "data": BASE64_STANDARD.encode(audio), "step_time": 1.0})
                }
                Part::Word { text, start, end } if request["add_timestamps"] == true => {
                    json!({"type": "timestamps", "word_timestamps": word_timestamps(&text, start, end)})
                }
                Part::Done => json!({"type": "done", "done": true}),
                Part::NoCredit => error(402, SpeechVendors::NO_CREDIT),
                _ => return Vec::new(),
            };
            for (key, default) in
                [("context_id", json!(id)), ("done", json!(false)), ("status_code", json!(206))]
            {
                message.as_object_mut().unwrap().entry(key).or_insert(default);
            }
            vec![text(message)]
        });
        Ok(())
    }
}
