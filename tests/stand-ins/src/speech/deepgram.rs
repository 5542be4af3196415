//! Deepgram's Nova, Flux and Aura.

use super::SpeechVendors;
use super::ears::{Ears, Kind, Report};
use super::session::{self, Checked, Outbox, Request, Session, close, json_of, require, route, text};
use super::voice::Part;
use axum::extract::ws::Message;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use maestro_voice::audio::Format;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::Instant;

const TOKEN: (&str, &str) = ("authorization", "Token ");
const NOVA_ONLY: [&str; 4] = ["language", "endpointing", "smart_format", "interim_results"];

pub fn routes() -> Router<SpeechVendors> {
    Router::new()
        .route("/v1/listen", route::<Listener<false>>())
        .route("/v2/listen", route::<Listener<true>>())
        .route("/v1/speak", route::<Aura>())
}

fn format(request: &Request) -> Checked<Format> {
    let (encoding, rate) = (request.required("encoding")?, request.required("sample_rate")?);
    session::format(encoding, rate, ["mulaw", "linear16"], &[8000, 16_000, 24_000, 32_000, 48_000])
}

fn refusal(status: StatusCode, reason: &str) -> Response {
    (status, [("dg-error", reason)], Json(json!({"err_code": "REFUSED", "err_msg": reason}))).into_response()
}

struct Listener<const IS_FLUX: bool>(SpeechVendors, Ears);

impl<const IS_FLUX: bool> Listener<IS_FLUX> {
    fn message(Report { kind, words, start, end, .. }: Report) -> Option<Value> {
        let [start, end] = [start, end].map(|ms| ms as f64 / 1000.0);
        let (event, trigger) = match kind {
            Kind::Update => ("Update", None),
            Kind::Eager if !IS_FLUX => return None,
            Kind::Eager => ("EagerEndOfTurn", None),
            Kind::Ended => ("EndOfTurn", Some("model")),
            Kind::Forced => ("EndOfTurn", Some("manual")),
        };
        Some(if IS_FLUX {
            json!({"type": "TurnInfo", "request_id": "r", "sequence_id": 0, "turn_index": 0, "event": event,
                "trigger": trigger, "transcript": words, "words": [], "end_of_turn_confidence": 0.8,
                "audio_window_start": start, "audio_window_end": end})
        } else {
            json!({"type": "Results", "channel_index": [0, 1], "start": start, "duration": end - start,
                "is_final": trigger.is_some(), "speech_final": kind == Kind::Ended, "from_finalize": kind == Kind::Forced,
                "channel": {"alternatives": [{"transcript": words, "confidence": 0.9, "words": []}]},
                "metadata": {"request_id": "r", "model_uuid": "m",
                    "model_info": {"name": "stand-in", "version": "1", "arch": "none"}}})
        })
    }

    fn send(&self, reports: Vec<Report>, outbox: &mut Outbox) {
        outbox.extend(reports.into_iter().filter_map(Self::message).map(|it| (self.0.due(), text(it))));
    }
}

impl<const IS_FLUX: bool> Session for Listener<IS_FLUX> {
    const CREDENTIAL: (&str, &str) = TOKEN;
    const IDLE_LIMIT: Duration = Duration::from_secs(10);

    fn begin(vendors: SpeechVendors, request: &Request) -> Checked<Self> {
        require(
            request.required("model")?.starts_with("flux") == IS_FLUX,
            "that model is at the other path",
        )?;
        let has_nova_option = NOVA_ONLY.iter().any(|option| request.parameter(option).is_some());
        require(!(IS_FLUX && has_nova_option), "Flux was given an option of Nova's")?;
        let hint = request.parameter("language_hint");
        require(hint.is_none() || request.required("model")? == "flux-general-multi", "it takes no hint")?;
        vendors.state().language = hint.or(request.parameter("language")).map(String::from);
        let parameter = if request.required("model")?.starts_with("nova-2") { "keywords" } else { "keyterm" };
        let terms = request.query.iter().filter(|(key, _)| key == parameter);
        vendors.state().key_terms = terms.map(|(_, term)| term.clone()).collect();
        let ears = Ears::new(vendors.clone(), format(request)?, if IS_FLUX { 240 } else { 1000 });
        Ok(Self(vendors, ears))
    }

    fn refusal(status: StatusCode, reason: &str) -> Response {
        refusal(status, reason)
    }

    fn error(&self, reason: &str) -> Vec<Message> {
        let error = text(json!({"type": "Error", "code": "INVALID", "description": reason}));
        IS_FLUX.then_some(error).into_iter().chain([close(1011, reason)]).collect()
    }

    fn handle(&mut self, message: Message, outbox: &mut Outbox) -> Checked {
        let reports = match &message {
            Message::Binary(audio) => {
                require(!audio.is_empty(), "an empty frame closes the stream")?;
                self.1.hear(audio)
            }
            _ => match (IS_FLUX, json_of(&message)?["type"].as_str().unwrap_or_default()) {
                // Flux ignores it between turns.
                (true, "ForceEndTurn") if self.1.words.is_empty() => Vec::new(),
                (false, "Finalize") | (true, "ForceEndTurn") => vec![self.1.report(Kind::Forced)],
                (false, "KeepAlive") | (_, "CloseStream") => Vec::new(),
                (_, other) => return Err(format!("there is no message `{other}`")),
            },
        };
        self.send(reports, outbox);
        Ok(())
    }

    fn handle_unprompted(&mut self, words: &str, outbox: &mut Outbox) {
        self.1.add(words);
        let report = self.1.report(Kind::Ended);
        self.send(vec![report], outbox);
    }
}

struct Aura {
    vendors: SpeechVendors,
    format: Format,
    unflushed: String,
    /// Each with its number of characters.
    flushes: Vec<(Instant, usize)>,
}

impl Session for Aura {
    const CREDENTIAL: (&str, &str) = TOKEN;
    const IDLE_LIMIT: Duration = Duration::from_secs(3600);

    fn begin(vendors: SpeechVendors, request: &Request) -> Checked<Self> {
        require(request.required("model")?.starts_with("aura"), "there is no such voice")?;
        Ok(Self { vendors, format: format(request)?, unflushed: String::new(), flushes: Vec::new() })
    }

    fn refusal(status: StatusCode, reason: &str) -> Response {
        refusal(status, reason)
    }

    fn error(&self, reason: &str) -> Vec<Message> {
        vec![close(1008, reason)]
    }

    fn handle(&mut self, message: Message, outbox: &mut Outbox) -> Checked {
        let control = json_of(&message)?;
        let notice = |kind| text(json!({"type": kind, "sequence_id": 0}));
        match control["type"].as_str().unwrap_or_default() {
            "Speak" => self.unflushed += control["text"].as_str().ok_or("`text` is missing")?,
            "Flush" => {
                let said = std::mem::take(&mut self.unflushed);
                self.flushes.retain(|(at, _)| at.elapsed() < Duration::from_secs(60));
                self.flushes.push((Instant::now(), said.chars().count()));
                require(self.flushes.len() <= 20, "more than 20 flushes in a minute")?;
                let characters: usize = self.flushes.iter().map(|(_, characters)| characters).sum();
                require(characters <= 2400 && said.len() <= 2000, "too many characters")?;
                self.vendors.speak_into(outbox, (&said, self.format), |part| match part {
                    Part::Audio(audio, _) => vec![Message::binary(audio)],
                    Part::Done => vec![notice("Flushed")],
                    Part::NoCredit => {
                        vec![text(json!({"err_code": "PAYMENT", "err_msg": SpeechVendors::NO_CREDIT}))]
                    }
                    _ => Vec::new(),
                });
            }
            "Clear" => {
                // Some audio is already on its way.
                outbox.truncate(1);
                outbox.iter_mut().for_each(|(due, _)| *due = Instant::now());
                outbox.push_back((Instant::now(), notice("Cleared")));
            }
            "Close" => outbox.push_back((Instant::now(), close(1000, ""))),
            other => return Err(format!("there is no message `{other}`")),
        }
        Ok(())
    }
}
