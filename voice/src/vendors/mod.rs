//! The hosted engines' protocols. Each only translates: deadlines, retries and fail-over are in `asr` and `tts`.

mod azure;
mod cartesia;
mod deepgram;
mod elevenlabs;
mod openai;
mod rime;
mod settings;

use crate::audio::{Encoding, Format};
use crate::{Error, asr, tts};
use base64::prelude::*;
use bytes::Bytes;
use maestro_config::{Env, SpeechEngine};
use maestro_providers::Failure;
use serde_json::Value;
use settings::Settings;
use std::time::Duration;
use tokio_tungstenite::tungstenite::Message;

pub fn recognizer(engine: &SpeechEngine, env: &Env) -> Result<asr::Engine, Error> {
    let settings = Settings { engine, env };
    match engine.name.as_str() {
        "deepgram" | "deepgram_flux" => deepgram::recognizer(settings),
        "azure" => azure::recognizer(settings),
        "openai" | "self-hosted" => openai::recognizer(settings),
        _ => Err(settings.wrong("there is no such recognizer")),
    }
}

pub fn voice(engine: &SpeechEngine, env: &Env) -> Result<tts::Engine, Error> {
    let settings = Settings { engine, env };
    match engine.name.as_str() {
        "deepgram" => deepgram::voice(settings),
        "azure" => azure::voice(settings),
        "cartesia" => cartesia::voice(settings),
        "elevenlabs" => elevenlabs::voice(settings),
        "rime" => rime::voice(settings),
        "openai" | "self-hosted" => openai::voice(settings),
        _ => Err(settings.wrong("there is no such voice")),
    }
}

/// What to ask a voice for: the call's own format if it has that, else audio that is converted here.
fn wire_format(call: Format, linear_rates: &[u32]) -> Format {
    let is_offered =
        call == Format::TELEPHONE || call.encoding == Encoding::Linear16 && linear_rates.contains(&call.rate);
    if is_offered { call } else { Format { encoding: Encoding::Linear16, rate: 24_000 } }
}

fn by_encoding<T>(format: Format, mulaw: T, linear: T) -> T {
    if format.encoding == Encoding::Mulaw { mulaw } else { linear }
}

fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.min(1e6)).unwrap_or_default()
}

fn json_message(message: Value) -> Message {
    Message::text(message.to_string())
}

/// `Null` for anything but JSON text.
fn json_in(message: &Message) -> Value {
    let Message::Text(text) = message else { return Value::Null };
    serde_json::from_str(text).unwrap_or_default()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn audio_in(field: &Value) -> Result<Bytes, Failure> {
    let audio = BASE64_STANDARD.decode(field.as_str().unwrap_or_default());
    audio.map(Bytes::from).map_err(|_| Failure::declined("its audio is not Base64"))
}

/// Those of a message's `keys` that hold text.
fn reason_in(message: &Value, keys: &[&str]) -> String {
    keys.iter().filter_map(|key| message[key].as_str()).collect::<Vec<_>>().join(": ")
}

/// From `{"words": [..], "end": [..]}`, in seconds.
fn word_timings(timestamps: &Value) -> Vec<tts::Timing> {
    let words = items(&timestamps["words"]).iter().zip(items(&timestamps["end"]));
    words.filter_map(|(word, end)| Some(tts::Timing::new(word.as_str()?, seconds(end.as_f64()?)))).collect()
}
