//! Deepgram's three protocols: Nova and Flux for recognition, Aura for synthesis.

use crate::Error;
use crate::asr::{self, Certainty, Report};
use crate::audio::{Encoding, Format};
use crate::link::Target;
use crate::tts::{self, Notice};
use maestro_config::{Env, Setting, SpeechEngine};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::time::Duration;
use url::Url;

static NOVA: asr::Dialect = asr::Dialect {
    finalize: r#"{"type":"Finalize"}"#,
    finalize_after: Duration::ZERO,
    slack: Duration::from_millis(20),
    decode: decode_nova,
};

/// Flux judges the end of a turn itself, and is forced only after a second of silence.
static FLUX: asr::Dialect = asr::Dialect {
    finalize: r#"{"type":"ForceEndTurn"}"#,
    finalize_after: Duration::from_secs(1),
    slack: Duration::from_millis(200),
    decode: decode_flux,
};

static AURA: tts::Dialect = tts::Dialect {
    say: |text| vec![json!({"type": "Speak", "text": text}).to_string(), r#"{"type":"Flush"}"#.into()],
    cancel: r#"{"type":"Clear"}"#,
    requests_a_minute: 20,
    decode: decode_aura,
};

/// Both what to connect to and how to talk to it.
pub fn recognizer(engine: &SpeechEngine, env: &Env) -> Result<(Target, &'static asr::Dialect), Error> {
    let default = if engine.name == "deepgram_flux" { "flux-general-en" } else { "nova-3" };
    let model = resolve(engine.model.as_ref(), default, env)?;
    if model.starts_with("flux") {
        let query = json!({"model": model, "eager_eot_threshold": 0.5, "eot_threshold": null,
            "eot_timeout_ms": null, "keyterm": null});
        return Ok((target(engine, "/v2/listen", query, env)?, &FLUX));
    }
    let query = json!({"model": model, "language": engine.language, "interim_results": true,
        "endpointing": 400, "utterance_end_ms": null, "smart_format": true, "keyterm": null});
    Ok((target(engine, "/v1/listen", query, env)?, &NOVA))
}

pub fn synthesizer(engine: &SpeechEngine, env: &Env) -> Result<(Target, &'static tts::Dialect), Error> {
    let model = resolve(engine.model.as_ref().or(engine.voice.as_ref()), "aura-2-thalia-en", env)?;
    Ok((target(engine, "/v1/speak", json!({"model": model, "speed": null}), env)?, &AURA))
}

pub fn in_format(target: &Target, format: Format) -> Target {
    let encoding = match format.encoding {
        Encoding::Mulaw => "mulaw",
        Encoding::Linear16 => "linear16",
    };
    let mut target = target.clone();
    target
        .url
        .query_pairs_mut()
        .extend_pairs([("encoding", encoding), ("sample_rate", &format.rate.to_string())]);
    target
}

fn resolve(setting: Option<&Setting>, default: &str, env: &Env) -> Result<String, Error> {
    Ok(setting.map_or_else(|| Ok(default.into()), |setting| setting.resolve(env))?)
}

/// `query` holds the parameters that this protocol takes, with their defaults. The engine's options win.
fn target(engine: &SpeechEngine, path: &str, query: Value, env: &Env) -> Result<Target, Error> {
    let wrong = |what| Error::Setting(format!("{}:{}: {what}", engine.at.file.display(), engine.at.line));
    let endpoint = resolve(engine.endpoint.as_ref(), "api.deepgram.com", env)?;
    let endpoint = match endpoint.split_once("://") {
        Some(("http" | "ws", rest)) => format!("ws://{rest}"),
        Some(("https" | "wss", rest)) => format!("wss://{rest}"),
        Some(_) => return Err(wrong("`endpoint` must begin with wss:// or ws://")),
        None => format!("wss://{endpoint}"),
    };
    let mut url = Url::parse(&endpoint).map_err(|_| wrong("`endpoint` is neither a host nor a URL"))?;
    if url.path() == "/" {
        url.set_path(path);
    }
    for (name, default) in query.as_object().into_iter().flatten() {
        let given = engine.options.get(name).unwrap_or(default);
        for value in given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice) {
            match value {
                Value::Null => {}
                Value::String(text) => drop(url.query_pairs_mut().append_pair(name, text)),
                other => drop(url.query_pairs_mut().append_pair(name, &other.to_string())),
            }
        }
    }
    let key = engine.api_key.as_ref().ok_or_else(|| wrong("Deepgram needs `api_key`"))?;
    Target::new(url, "Token", &key.resolve(env)?)
}

fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.min(1e6)).unwrap_or_default()
}

/// The reason, if the message is an error. Deepgram has two shapes for one.
fn error_in(message: &str) -> Option<String> {
    let message: Map<String, Value> = serde_json::from_str(message).ok()?;
    let is_error =
        message.get("type").is_some_and(|kind| kind == "Error") || message.contains_key("err_code");
    let parts =
        ["code", "description", "message", "err_code", "err_msg"].map(|key| message.get(key)?.as_str());
    is_error.then(|| parts.into_iter().flatten().collect::<Vec<_>>().join(": "))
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

fn decode_nova(message: &str) -> Result<Option<Report>, String> {
    let Ok(results) = serde_json::from_str::<NovaResults>(message) else {
        return error_in(message).map_or(Ok(None), Err);
    };
    Ok(Some(Report {
        text: results.channel.alternatives.into_iter().next().map(|best| best.transcript).unwrap_or_default(),
        until: seconds(results.start + results.duration),
        certainty: match (results.is_final, results.from_finalize, results.speech_final) {
            (false, ..) => Certainty::Partial,
            (true, true, _) => Certainty::Forced,
            (true, false, true) => Certainty::Ended,
            (true, false, false) => Certainty::Final,
        },
    }))
}

#[derive(Deserialize)]
struct FluxTurn {
    event: String,
    transcript: String,
    #[serde(default)]
    audio_window_end: f64,
    trigger: Option<String>,
}

fn decode_flux(message: &str) -> Result<Option<Report>, String> {
    let Ok(turn) = serde_json::from_str::<FluxTurn>(message) else {
        return error_in(message).map_or(Ok(None), Err);
    };
    let certainty = match (turn.event.as_str(), turn.trigger.as_deref()) {
        ("EndOfTurn", Some("manual")) => Certainty::Forced,
        ("EndOfTurn", _) => Certainty::Ended,
        ("EagerEndOfTurn", _) => Certainty::Likely,
        _ => Certainty::Partial,
    };
    Ok(Some(Report { text: turn.transcript, until: seconds(turn.audio_window_end), certainty }))
}

fn decode_aura(message: &str) -> Result<Option<Notice>, String> {
    let parsed: Value = serde_json::from_str(message).unwrap_or_default();
    match parsed["type"].as_str() {
        Some("Flushed") => Ok(Some(Notice::Done)),
        Some("Cleared") => Ok(Some(Notice::Cancelled)),
        _ => error_in(message).map_or(Ok(None), Err),
    }
}
