//! Azure's voices: over a socket, which gives word timings, or by REST if `endpoint` is an HTTP URL.

use super::{Frame, SUBSCRIPTION, configuration, end_of, json_frame, locale, text_frame, url};
use crate::Error;
use crate::audio::Format;
use crate::tts::{self, Cancel, Packet, Timing};
use crate::vendors::settings::Settings;
use crate::vendors::{by_encoding, items, wire_format};
use maestro_providers::Failure;
use quick_xml::escape::escape;
use serde_json::{Value, json};
use std::sync::Arc;
use tokio_tungstenite::tungstenite::Message;

const SSML: &str = "application/ssml+xml";
const RATES: [u32; 4] = [8000, 16_000, 24_000, 48_000];

pub fn voice(settings: Settings) -> Result<tts::Engine, Error> {
    let speaker = Speaker { language: locale(settings), name: settings.voice("en-US-JennyNeural")? };
    if settings.resolve(&settings.engine.endpoint, "")?.starts_with("http") {
        let poster = settings.poster(url(settings, "http", "tts", "/cognitiveservices/v1")?, SUBSCRIPTION)?;
        return Ok(tts::Engine::Http(Arc::new(move |text, call| {
            let wire = wire_format(call, &RATES);
            let request = poster.post().header("x-microsoft-outputformat", format_name(wire));
            (request.header("content-type", SSML).body(speaker.ssml(text)), wire)
        })));
    }
    let url = url(settings, "ws", "tts", "/tts/cognitiveservices/websocket/v1")?;
    let target = settings.target(url, Value::Null, SUBSCRIPTION)?.with_id_in("x-connectionid");
    Ok(tts::Engine::socket(move |call| {
        let wire = wire_format(call, &RATES);
        (target.clone(), wire, Azure(speaker.clone(), wire))
    }))
}

fn format_name(wire: Format) -> String {
    format!("raw-{}khz-{}", wire.rate / 1000, by_encoding(wire, "8bit-mono-mulaw", "16bit-mono-pcm"))
}

#[derive(Clone)]
struct Speaker {
    language: String,
    name: String,
}

impl Speaker {
    fn ssml(&self, text: &str) -> String {
        // XML has no way to write these.
        let text = text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ");
        let [language, name, text] = [&self.language, &self.name, &text].map(escape);
        format!(
            "<speak version=\"1.0\" xmlns=\"http://www.w3.org/2001/10/synthesis\" xml:lang=\"{language}\">\
             <voice name=\"{name}\">{text}</voice></speak>"
        )
    }
}

struct Azure(Speaker, Format);

impl tts::Dialect for Azure {
    fn greeting(&self) -> Option<Message> {
        Some(configuration(json!({})))
    }

    fn say(&self, id: &str, text: &str) -> Vec<Message> {
        let audio =
            json!({"outputFormat": format_name(self.1), "metadataOptions": {"wordBoundaryEnabled": "true"}});
        let context = json!({"synthesis": {"audio": audio, "language": {"autoDetection": false}}});
        vec![json_frame("synthesis.context", id, &context), text_frame("ssml", id, SSML, &self.0.ssml(text))]
    }

    /// A socket takes one request at a time, and the next could not wait for this one's end.
    fn cancel(&self, _id: &str) -> Cancel {
        Cancel::Reconnect
    }

    fn decode(&self, message: Message) -> Result<Packet, Failure> {
        let frame = match &message {
            Message::Text(text) => Frame::of_text(text),
            Message::Binary(bytes) => Frame::of_binary(bytes),
            _ => return Ok(Packet::default()),
        };
        let frame = frame.ok_or_else(|| Failure::declined("it sent a frame without headers"))?;
        let mut packet = Packet { id: frame.header("x-requestid"), ..Packet::default() };
        match frame.header("path").unwrap_or_default().as_str() {
            "audio" if message.is_binary() => packet.audio = frame.body.to_vec().into(),
            "audio.metadata" => {
                packet.timings = items(&frame.json()["Metadata"]).iter().filter_map(word).collect()
            }
            "turn.end" => packet.is_last = true,
            _ => {}
        }
        Ok(packet)
    }
}

fn word(entry: &Value) -> Option<Timing> {
    let text = entry["Data"]["text"]["Text"].as_str().filter(|_| entry["Type"] == "WordBoundary")?;
    Some(Timing::new(text, end_of(&entry["Data"])))
}
