//! Synthesis of a tone, at five times the speed of playback.

use super::{Deepgram, Input, Outbox, Session, text};
use axum::extract::ws::Message;
use maestro_voice::audio::{Clip, Format};
use serde_json::json;
use tokio::time::Instant;

pub struct Voice {
    deepgram: Deepgram,
    unflushed: String,
    /// The audio for one byte of text.
    chunk: Message,
}

impl Voice {
    pub fn new(deepgram: Deepgram, format: Format) -> Self {
        // A square wave is audible in every sample, so any hole in it is an underrun.
        let (length, half) =
            (format.bytes_in(Deepgram::PACE) / format.sample_bytes(), format.rate as usize / 800);
        let wave = (0..length).map(|at| [4000, -4000][at / half % 2]);
        let tone = Clip { rate: format.rate, samples: wave.collect() };
        Self { deepgram, unflushed: String::new(), chunk: Message::binary(tone.encoded(format)) }
    }
}

impl Session for Voice {
    fn handle(&mut self, input: Input<'_>, due: Instant, outbox: &mut Outbox) {
        let Input::Control(control) = input else { return };
        match control["type"].as_str() {
            Some("Speak") => self.unflushed += control["text"].as_str().unwrap_or_default(),
            Some("Flush") => {
                let said = std::mem::take(&mut self.unflushed);
                let times = (0..said.len() as u32).map(|index| due + Deepgram::PACE / 5 * index);
                outbox.extend(times.map(|at| (at, self.chunk.clone())));
                outbox.push_back((due, text(&json!({"type": "Flushed"}))));
                self.deepgram.spoken.send_modify(|spoken| spoken.push(said));
            }
            Some("Clear") => *outbox = [(Instant::now(), text(&json!({"type": "Cleared"})))].into(),
            _ => {}
        }
    }
}
