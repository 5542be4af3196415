//! Rime's voices.

use super::settings::{BEARER, Settings};
use super::{audio_in, by_encoding, json_in, json_message, reason_in, wire_format, word_timings};
use crate::Error;
use crate::tts::{self, Cancel, Packet};
use maestro_providers::Failure;
use serde_json::json;
use tokio_tungstenite::tungstenite::Message;

const LANGUAGES: [(&str, &str); 5] =
    [("en", "eng"), ("es", "spa"), ("fr", "fra"), ("de", "ger"), ("hi", "hin")];

pub fn voice(settings: Settings) -> Result<tts::Engine, Error> {
    let primary = settings.primary_language();
    let language = LANGUAGES.iter().find(|(short, _)| *short == primary).map_or(&*primary, |(_, long)| long);
    let model = settings.model("mistv2")?;
    let speaker = settings.voice(if model.starts_with("coda") { "lyra" } else { "cove" })?;
    // Unsegmented, one flush gives one `done`.
    let query = json!({"speaker": speaker, "modelId": model,
        "lang": language, "segment": "never", "speedAlpha": settings.option("speed_alpha"),
        "noTextNormalization": settings.option("no_text_normalization")});
    let target = settings.target(settings.url("ws", "users-ws.rime.ai", "/ws3")?, query, BEARER)?;
    Ok(tts::Engine::socket(move |call| {
        let wire = wire_format(call, &[8000, 16_000, 24_000]);
        let query =
            [("audioFormat", by_encoding(wire, "mulaw", "pcm")), ("samplingRate", &wire.rate.to_string())];
        (target.with_query(&query), wire, Rime)
    }))
}

struct Rime;

impl tts::Dialect for Rime {
    fn say(&self, id: &str, text: &str) -> Vec<Message> {
        [json!({"text": text, "contextId": id}), json!({"operation": "flush"})].map(json_message).into()
    }

    /// Its `clear` drops only text that has not been flushed.
    fn cancel(&self, _id: &str) -> Cancel {
        Cancel::Reconnect
    }

    fn decode(&self, message: Message) -> Result<Packet, Failure> {
        let message = json_in(&message);
        let mut packet = Packet::about(&message["contextId"]);
        match message["type"].as_str() {
            Some("chunk") => packet.audio = audio_in(&message["data"])?,
            Some("timestamps") => packet.timings = word_timings(&message["word_timestamps"]),
            Some("done") => packet.is_last = true,
            Some("error") => packet.failure = Some(Failure::declined(reason_in(&message, &["message"]))),
            _ => {}
        }
        Ok(packet)
    }
}
