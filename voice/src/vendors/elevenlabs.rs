//! ElevenLabs' voices. Each text has a context, whose end is reported only if it is closed.

use super::settings::Settings;
use super::{audio_in, by_encoding, items, json_in, json_message, reason_in, seconds, wire_format};
use crate::Error;
use crate::tts::{self, Cancel, Packet, Timing};
use maestro_providers::Failure;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;
use url::form_urlencoded::byte_serialize;

pub fn voice(settings: Settings) -> Result<tts::Engine, Error> {
    let voice: String = byte_serialize(settings.voice("")?.as_bytes()).collect();
    let path = format!("/v1/text-to-speech/{voice}/multi-stream-input");
    let model = settings.model("eleven_flash_v2_5")?;
    // The other models refuse to be told the language.
    let language = model.ends_with("v2_5").then(|| settings.primary_language());
    let query = json!({"model_id": model, "language_code": language, "auto_mode": true,
        "sync_alignment": true, "inactivity_timeout": 180});
    let target =
        settings.target(settings.url("ws", "api.elevenlabs.io", &path)?, query, ("xi-api-key", ""))?;
    Ok(tts::Engine::socket(move |call| {
        let wire = wire_format(call, &[8000, 16_000, 24_000]);
        let format = format!("{}_{}", by_encoding(wire, "ulaw", "pcm"), wire.rate);
        (target.with_query(&[("output_format", &format)]), wire, ElevenLabs)
    }))
}

struct ElevenLabs;

impl tts::Dialect for ElevenLabs {
    fn say(&self, id: &str, text: &str) -> Vec<Message> {
        let messages = [
            json!({"context_id": id, "text": " "}),
            json!({"context_id": id, "text": format!("{text} ")}),
            json!({"context_id": id, "flush": true}),
        ];
        messages.map(json_message).into()
    }

    /// Under load, a close that comes sooner can overtake the text, which is then never spoken.
    fn after_first_audio(&self, id: &str) -> Option<Message> {
        Some(json_message(json!({"context_id": id, "close_context": true})))
    }

    /// A closed context cannot be stopped, and counts against the five until its audio is out.
    fn cancel(&self, _id: &str) -> Cancel {
        Cancel::Reconnect
    }

    fn decode(&self, message: Message) -> Result<Packet, Failure> {
        let message = json_in(&message);
        let either = |camel, snake| message.get(camel).unwrap_or(&message[snake]);
        Ok(Packet {
            audio: audio_in(&message["audio"])?,
            timings: timings(&message["alignment"]),
            are_timings_relative: true,
            is_last: either("isFinal", "is_final") == true,
            failure: (!message["error"].is_null())
                .then(|| Failure::declined(reason_in(&message, &["error", "message"]))),
            ..Packet::about(either("contextId", "context_id"))
        })
    }
}

fn timings(alignment: &Value) -> Vec<Timing> {
    let [characters, starts, lengths] =
        ["chars", "charStartTimesMs", "charDurationsMs"].map(|key| items(&alignment[key]));
    let timing = |((character, start), length): ((&Value, &Value), &Value)| {
        Some(Timing::new(character.as_str()?, seconds((start.as_f64()? + length.as_f64()?) / 1000.0)))
    };
    characters.iter().zip(starts).zip(lengths).filter_map(timing).collect()
}
