//! AudioHook's frames.

use crate::call::{Handover, Inbound, Outbound, Transfer};
use crate::carriers::stream::{self, Codec, Decoded, Malformed, Outbox, Stream, json_frame};
use axum::extract::ws::Message;
use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use maestro_voice::Abilities;
use maestro_voice::audio::Format;
use serde::Deserialize;
use serde_json::{Value, json};
use std::num::NonZeroU32;
use std::time::Duration;
use tokio::time::Instant;

/// Genesys ends a call that averages more.
const FRAMES_A_SECOND: NonZeroU32 = NonZeroU32::new(5).unwrap();
/// It allows 25, and the network may bunch frames that left apart.
const BURST: NonZeroU32 = NonZeroU32::new(15).unwrap();
/// For Genesys to answer a `disconnect` that hands a call over.
const CLOSE_DEADLINE: Duration = Duration::from_secs(10);
const MAX_FRAME_BYTES: usize = 64_000;
/// An end of playback that is reported earlier than this before our own clock's is that of earlier audio.
const CLOCK_ERROR: Duration = Duration::from_millis(100);

pub struct Session {
    /// The parameters of the carrier's `open`.
    pub open: Option<Value>,
    /// Those of our `disconnect`.
    pub disconnect: Value,
    id: String,
    seq: u64,
    client_seq: u64,
    allowance: DefaultDirectRateLimiter,
    /// Audio that waits for the allowance, until `send_at`.
    held: Vec<u8>,
    send_at: Option<Instant>,
    playing_until: Instant,
    /// The mark behind all the audio so far.
    last_mark: Option<u64>,
}

#[derive(Deserialize)]
struct Frame {
    id: String,
    #[serde(rename = "type")]
    kind: String,
    seq: u64,
    #[serde(default)]
    parameters: Value,
}

impl Session {
    pub fn new() -> Self {
        Self {
            open: None,
            disconnect: json!({"reason": "completed", "outputVariables": {}}),
            id: String::new(),
            seq: 0,
            client_seq: 0,
            allowance: RateLimiter::direct(Quota::per_second(FRAMES_A_SECOND).allow_burst(BURST)),
            held: Vec::new(),
            send_at: None,
            playing_until: Instant::now(),
            last_mark: None,
        }
    }

    /// It is numbered, so it must be the next to be sent.
    pub fn frame(&mut self, kind: &str, parameters: Value) -> Message {
        self.seq += 1;
        json_frame(json!({"version": "2", "id": self.id, "type": kind, "seq": self.seq,
            "clientseq": self.client_seq, "parameters": parameters}))
    }
}

impl Codec for Session {
    const ABILITIES: Abilities = Abilities { clear: true, mark: true };

    fn format(&self) -> Format {
        Format::TELEPHONE
    }

    fn read_text(&mut self, text: &str, _: &mut Vec<u8>, out: &mut Outbox) -> Decoded {
        let Frame { id, kind, seq, parameters } = stream::parse(text)?;
        (self.id, self.client_seq) = (id, seq);
        match kind.as_str() {
            "open" => self.open = Some(parameters),
            "ping" => out.push_back(self.frame("pong", json!({}))),
            "dtmf" => {
                let key = parameters["digit"].as_str().and_then(|digit| digit.chars().next());
                return Ok(Some(Inbound::Key(key.ok_or(Malformed)?)));
            }
            "playback_completed"
                if self.held.is_empty() && self.playing_until <= Instant::now() + CLOCK_ERROR =>
            {
                return Ok(self.last_mark.take().map(Inbound::Mark));
            }
            "error" => tracing::warn!(code = parameters["code"].as_u64(), "Genesys reported an error"),
            "close" => {
                out.push_back(self.frame("closed", json!({})));
                return Ok(Some(Inbound::Stop));
            }
            _ => {}
        }
        Ok(None)
    }

    fn read_binary(&mut self, bytes: &[u8], audio: &mut Vec<u8>) -> Decoded {
        audio.extend_from_slice(bytes);
        Ok(Some(Inbound::Audio))
    }

    fn write(&mut self, message: Outbound<'_>, out: &mut Outbox) {
        self.last_mark = None;
        match message {
            Outbound::Audio(audio) => {
                self.held.extend_from_slice(audio);
                self.wake(out);
            }
            Outbound::Mark(mark) => self.last_mark = Some(mark),
            Outbound::Clear => {
                (self.held, self.send_at, self.playing_until) = (Vec::new(), None, Instant::now());
                out.push_back(self.frame("event", json!({"entities": [{"type": "barge_in", "data": {}}]})));
            }
        }
    }

    fn wake_at(&self) -> Option<Instant> {
        self.send_at
    }

    fn wake(&mut self, out: &mut Outbox) {
        self.send_at = None;
        while !self.held.is_empty() {
            if let Err(until) = self.allowance.check() {
                self.send_at = Some(Instant::now() + until.wait_time_from(self.allowance.clock().now()));
                return;
            }
            let frame: Vec<_> = self.held.drain(..self.held.len().min(MAX_FRAME_BYTES)).collect();
            self.playing_until =
                self.playing_until.max(Instant::now()) + self.format().duration_of(frame.len());
            out.push_back(Message::binary(frame));
        }
    }

    fn farewell(&mut self) -> Option<Message> {
        (self.held, self.send_at) = (Vec::new(), None);
        let parameters = self.disconnect.take();
        (!parameters.is_null()).then(|| self.frame("disconnect", parameters))
    }

    /// The flow routes on the variables, and does not say how that went.
    async fn transfer(
        stream: &mut Stream<Self>,
        Transfer { destination, to, summary }: &Transfer,
    ) -> Handover {
        stream.codec.disconnect["outputVariables"] =
            json!({"transfer_destination": destination, "transfer_to": to, "transfer_summary": summary});
        stream.outbox.extend(stream.codec.farewell());
        _ = stream.until(CLOSE_DEADLINE, |_| None::<()>).await;
        if stream.has_stopped { Handover::Connected } else { Handover::CallerLeft }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_pieces_of_audio_are_joined_once_the_burst_is_spent_and_none_is_lost() {
        let (mut session, mut out, began) = (Session::new(), Outbox::new(), Instant::now());
        (0..100).for_each(|_| session.write(Outbound::Audio(&[0x80; 160]), &mut out));
        assert!(out.len() as u64 <= 15 + 5 * (began.elapsed().as_secs() + 1), "{} frames", out.len());
        let sent: usize = out.into_iter().map(|frame| frame.into_data().len()).sum();
        assert_eq!((sent + session.held.len(), session.wake_at().is_some()), (16_000, sent < 16_000));
    }
}
