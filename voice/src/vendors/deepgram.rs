//! Deepgram's three protocols: Nova and Flux for recognition, Aura for synthesis.

use super::settings::{Credential, Settings};
use super::{by_encoding, json_in, json_message, reason_in, seconds, wire_format};
use crate::Error;
use crate::asr::{self, Certainty, Notice, Pacing, Report};
use crate::audio::Format;
use crate::link::Target;
use crate::tts::{self, Cancel, Packet};
use maestro_providers::Failure;
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::Duration;
use tokio_tungstenite::tungstenite::Message;

const HOST: &str = "api.deepgram.com";
const TOKEN: Credential = ("authorization", "Token ");
const FLUX_MULTILINGUAL: &str = "flux-general-multi";
/// These know key terms only as `keywords`, which later models refuse.
const OLDER_MODELS: [&str; 5] = ["nova-2", "nova-general", "nova-phonecall", "enhanced", "base"];

pub fn recognizer(settings: Settings) -> Result<asr::Engine, Error> {
    let language = settings.primary_language();
    let model = settings.model(match (settings.engine.name.as_str(), language.as_str()) {
        ("deepgram_flux", "en") => "flux-general-en",
        ("deepgram_flux", _) => FLUX_MULTILINGUAL,
        _ => "nova-3",
    })?;
    if model.starts_with("flux") {
        let hint = (model.starts_with(FLUX_MULTILINGUAL) && language != "multi").then_some(language);
        let query = json!({"model": model, "language_hint": hint, "eager_eot_threshold": 0.5,
            "eot_threshold": null, "eot_timeout_ms": null, "keyterm": null, "mip_opt_out": null});
        let target = settings.target(settings.url("ws", HOST, "/v2/listen")?, query, TOKEN)?;
        return Ok(asr::Engine::socket(move |format| (in_format(&target, format), Flux)));
    }
    let mut query = json!({"model": model, "language": settings.engine.language, "interim_results": true,
        "endpointing": 400, "utterance_end_ms": null, "smart_format": true, "mip_opt_out": null});
    let is_older = model == "nova" || OLDER_MODELS.iter().any(|name| model.starts_with(name));
    query[if is_older { "keywords" } else { "keyterm" }] = settings.key_terms().into();
    let target = settings.target(settings.url("ws", HOST, "/v1/listen")?, query, TOKEN)?;
    Ok(asr::Engine::socket(move |format| (in_format(&target, format), Nova)))
}

pub fn voice(settings: Settings) -> Result<tts::Engine, Error> {
    let model = settings.model(&settings.voice("aura-2-thalia-en")?)?;
    let query = json!({"model": model, "speed": null, "mip_opt_out": null});
    let target = settings.target(settings.url("ws", HOST, "/v1/speak")?, query, TOKEN)?;
    Ok(tts::Engine::socket(move |call| {
        let wire = wire_format(call, &[8000, 16_000, 24_000, 32_000, 48_000]);
        (in_format(&target, wire), wire, Aura)
    }))
}

fn in_format(target: &Target, format: Format) -> Target {
    let encoding = by_encoding(format, "mulaw", "linear16");
    target.with_query(&[("encoding", encoding), ("sample_rate", &format.rate.to_string())])
}

/// Deepgram has two shapes for an error.
fn check(message: &Value) -> Result<(), Failure> {
    if message["type"] == "Error" || message.get("err_code").is_some() {
        let keys = ["code", "description", "message", "err_code", "err_msg"];
        return Err(Failure::declined(reason_in(message, &keys)));
    }
    Ok(())
}

fn unless_error(message: &str) -> Result<Option<Notice>, Failure> {
    check(&serde_json::from_str(message).unwrap_or_default()).map(|()| None)
}

#[derive(Deserialize)]
struct NovaResults {
    channel: NovaChannel,
    #[serde(default)]
    start: f64,
    #[serde(default)]
    duration: f64,
    #[serde(default)]
    is_final: bool,
    #[serde(default)]
    speech_final: bool,
    #[serde(default)]
    from_finalize: bool,
}

#[derive(Deserialize)]
struct NovaChannel {
    alternatives: Vec<NovaAlternative>,
}

#[derive(Deserialize)]
struct NovaAlternative {
    transcript: String,
}

struct Nova;

impl asr::Dialect for Nova {
    fn pacing(&self) -> Pacing {
        Pacing::ON_REQUEST
    }

    fn finalize(&self) -> Message {
        Message::text(r#"{"type":"Finalize"}"#)
    }

    fn decode(&self, message: &str) -> Result<Option<Notice>, Failure> {
        let Ok(results) = serde_json::from_str::<NovaResults>(message) else { return unless_error(message) };
        let best = results.channel.alternatives.into_iter().next();
        Ok(Some(Notice::Report(Report {
            text: best.map(|best| best.transcript).unwrap_or_default(),
            until: seconds(results.start + results.duration),
            certainty: match (results.is_final, results.from_finalize, results.speech_final) {
                (false, ..) => Certainty::Partial,
                (true, true, _) => Certainty::Forced,
                (true, false, true) => Certainty::Ended,
                (true, false, false) => Certainty::Final,
            },
        })))
    }
}

#[derive(Deserialize)]
struct FluxTurn {
    event: String,
    transcript: String,
    #[serde(default)]
    audio_window_end: f64,
    trigger: Option<String>,
}

struct Flux;

impl asr::Dialect for Flux {
    /// Flux judges the end of a turn itself, and is forced only after a second of silence.
    fn pacing(&self) -> Pacing {
        Pacing {
            finalize_after: Duration::from_secs(1),
            slack: Duration::from_millis(200),
            ..Pacing::ON_REQUEST
        }
    }

    fn finalize(&self) -> Message {
        Message::text(r#"{"type":"ForceEndTurn"}"#)
    }

    fn decode(&self, message: &str) -> Result<Option<Notice>, Failure> {
        let Ok(turn) = serde_json::from_str::<FluxTurn>(message) else { return unless_error(message) };
        let certainty = match (turn.event.as_str(), turn.trigger.as_deref()) {
            ("EndOfTurn", Some("manual")) => Certainty::Forced,
            ("EndOfTurn", _) => Certainty::Ended,
            ("EagerEndOfTurn", _) => Certainty::Likely,
            _ => Certainty::Partial,
        };
        let until = seconds(turn.audio_window_end);
        Ok(Some(Notice::Report(Report { text: turn.transcript, until, certainty })))
    }
}

struct Aura;

impl tts::Dialect for Aura {
    /// A flush beyond these draws only a warning, and no audio.
    fn allowance(&self) -> Option<tts::Allowance> {
        Some(tts::Allowance::a_minute(20, 2400))
    }

    fn say(&self, _id: &str, text: &str) -> Vec<Message> {
        vec![json_message(json!({"type": "Speak", "text": text})), Message::text(r#"{"type":"Flush"}"#)]
    }

    fn cancel(&self, _id: &str) -> Cancel {
        Cancel::Acknowledged(Message::text(r#"{"type":"Clear"}"#))
    }

    fn decode(&self, message: Message) -> Result<Packet, Failure> {
        if let Message::Binary(audio) = message {
            return Ok(Packet { audio, ..Packet::default() });
        }
        let message = json_in(&message);
        check(&message)?;
        let kind = &message["type"];
        Ok(Packet { is_last: kind == "Flushed", acknowledges_cancel: kind == "Cleared", ..Packet::default() })
    }
}
