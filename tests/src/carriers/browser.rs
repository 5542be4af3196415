//! A web page with a microphone. It has no keypad, so it types its digits, ending with `#`.

use super::Call;
use super::handset::{Cue, Handset, Link, Wire, decoded, encoded, json, linear, text};
use maestro_voice::audio::Format;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

pub(super) async fn run(call: &Call, handset: &mut Handset) -> Result<(), u16> {
    let url = format!("{}?token={}", call.socket_url(), call.secret);
    let mut link =
        Link::open(call, &url, &[("x-sender", &call.id), ("origin", "https://shop.example")]).await?;
    let handshake = link.next_json().await;
    assert_eq!(handshake["type"], "handshake");
    handset
        .talk(&mut link, &mut Page { format: linear(&handshake["sample_rate"]), typed: String::new() })
        .await;
    link.close().await;
    Ok(())
}

struct Page {
    format: Format,
    typed: String,
}

impl Wire for Page {
    fn format(&self) -> Format {
        self.format
    }

    fn audio(&mut self, audio: Vec<u8>) -> Message {
        text(json!({"audio": encoded(audio)}))
    }

    /// Until then it sends empty texts, which must be ignored.
    fn key(&mut self, key: char) -> Message {
        self.typed.extend(key.is_ascii_digit().then_some(key));
        text(json!({"text": if key == '#' { std::mem::take(&mut self.typed) } else { String::new() }}))
    }

    fn read(&mut self, frame: Message) -> Cue {
        match json(&frame) {
            frame if frame["audio"].is_string() => Cue::Play(decoded(&frame["audio"])),
            frame if frame["marker"].is_string() => Cue::Mark(frame),
            frame if frame["interruptPlayback"] == true => Cue::Clear,
            frame => panic!("a page does not expect {frame}"),
        }
    }

    fn reached(&mut self, marker: Value, was_cleared: bool) -> Option<Message> {
        (!was_cleared).then(|| text(marker))
    }
}
