//! Cartesia's voices. Each text has a context of its own, since a context expires a second after its audio.

use super::settings::{BEARER, Settings};
use super::{audio_in, by_encoding, json_in, json_message, reason_in, wire_format, word_timings};
use crate::Error;
use crate::tts::{self, Cancel, Packet};
use maestro_providers::Failure;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

const PATH: &str = "/tts/websocket";
const VERSION: &str = "2026-03-01";
/// "Katie"
const VOICE: &str = "f786b574-daa5-4673-aa0c-cbe3e8534c02";

pub fn voice(settings: Settings) -> Result<tts::Engine, Error> {
    let mut url = settings.url("ws", "api.cartesia.ai", PATH)?;
    // Older projects name the HTTP form.
    url.set_path(&url.path().replace("/tts/sse", PATH));
    let version = settings.option("version").as_str().unwrap_or(VERSION);
    let target = settings.target(url, json!({"cartesia_version": version}), BEARER)?;
    let request = json!({"model_id": settings.model("sonic-3.6")?, "language": settings.primary_language(),
        "voice": {"mode": "id", "id": settings.voice(VOICE)?}, "continue": false, "add_timestamps": true,
        "max_buffer_delay_ms": 0});
    Ok(tts::Engine::socket(move |call| {
        let (wire, mut request) = (wire_format(call, &[8000, 16_000, 24_000, 48_000]), request.clone());
        let encoding = by_encoding(wire, "pcm_mulaw", "pcm_s16le");
        request["output_format"] =
            json!({"container": "raw", "encoding": encoding, "sample_rate": wire.rate});
        (target.clone(), wire, Cartesia(request))
    }))
}

/// With what every request repeats.
struct Cartesia(Value);

impl tts::Dialect for Cartesia {
    fn say(&self, id: &str, text: &str) -> Vec<Message> {
        let mut request = self.0.clone();
        (request["context_id"], request["transcript"]) = (id.into(), text.into());
        vec![json_message(request)]
    }

    fn cancel(&self, id: &str) -> Cancel {
        Cancel::ById(json_message(json!({"context_id": id, "cancel": true})))
    }

    fn decode(&self, message: Message) -> Result<Packet, Failure> {
        let message = json_in(&message);
        let mut packet = Packet::about(&message["context_id"]);
        match message["type"].as_str() {
            Some("chunk") => packet.audio = audio_in(&message["data"])?,
            Some("timestamps") => packet.timings = word_timings(&message["word_timestamps"]),
            Some("done") => packet.is_last = true,
            Some("error") => {
                let status = message["status_code"].as_u64().and_then(|status| status.try_into().ok());
                let reason = reason_in(&message, &["error_code", "title", "message", "error"]);
                packet.failure = Some(Failure::of_status(status.unwrap_or(500), &reason));
            }
            _ => {}
        }
        Ok(packet)
    }
}
