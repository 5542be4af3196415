//! The task that keeps a simulated call's clock and socket.

use super::speaker::{Recording, Speaker};
use crate::twilio::frames::{Frame, Kind};
use base64::prelude::*;
use futures_util::{SinkExt, StreamExt};
use maestro_voice::audio::Format;
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, interval, timeout};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

const FRAME: Duration = Duration::from_millis(20);
const FRAME_BYTES: usize = 160;
const SOCKET_DEADLINE: Duration = Duration::from_secs(10);

pub type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

/// Each is answered with the time at which it was over.
pub enum Command {
    Say(Vec<u8>, oneshot::Sender<Instant>),
    Press(String, oneshot::Sender<Instant>),
}

pub struct Line {
    socket: Socket,
    stream_sid: String,
    heard: watch::Sender<Recording>,
    speaker: Speaker,
    to_say: VecDeque<u8>,
    when_said: Option<oneshot::Sender<Instant>>,
    sequence: u64,
    chunks: u64,
}

/// In each method, `None` means that the call is over.
impl Line {
    pub fn new(socket: Socket, stream_sid: String, heard: watch::Sender<Recording>) -> Self {
        let (speaker, to_say, when_said) = Default::default();
        Self { socket, stream_sid, heard, speaker, to_say, when_said, sequence: 0, chunks: 0 }
    }

    /// Runs until either side hangs up.
    pub async fn run(mut self, start: Value, mut commands: mpsc::Receiver<Command>) {
        let stop = json!({"accountSid": start["accountSid"], "callSid": start["callSid"]});
        self.talk(start, &mut commands).await;
        self.send("stop", stop).await;
        let close = async {
            _ = self.socket.close(None).await;
            while let Some(Ok(_)) = self.socket.next().await {}
        };
        _ = timeout(SOCKET_DEADLINE, close).await;
    }

    async fn talk(&mut self, start: Value, commands: &mut mpsc::Receiver<Command>) -> Option<()> {
        self.write(json!({"event": "connected", "protocol": "Call", "version": "1.0.0"}).to_string()).await?;
        self.send("start", start).await?;
        let mut frames = interval(FRAME);
        loop {
            tokio::select! {
                due = frames.tick() => self.tick(due).await?,
                message = self.socket.next() => self.receive(message?.ok()?)?,
                command = commands.recv() => self.obey(command?).await?,
            }
            while let Some(name) = self.speaker.reached_mark() {
                self.send("mark", json!({"name": name})).await?;
            }
        }
    }

    async fn obey(&mut self, command: Command) -> Option<()> {
        match command {
            Command::Say(audio, done) => (self.to_say, self.when_said) = (audio.into(), Some(done)),
            Command::Press(keys, done) => {
                for key in keys.chars() {
                    self.send("dtmf", json!({"track": "inbound_track", "digit": key})).await?;
                }
                _ = done.send(Instant::now());
            }
        }
        Some(())
    }

    /// Sends the 20 ms that were spoken up to `due`, and plays the 20 ms that follow it.
    async fn tick(&mut self, due: Instant) -> Option<()> {
        let played = self.speaker.play(FRAME_BYTES);
        self.heard.send_modify(|heard| heard.add(&played, due));
        let mut spoken: Vec<_> = self.to_say.drain(..FRAME_BYTES.min(self.to_say.len())).collect();
        spoken.resize(FRAME_BYTES, Format::TELEPHONE.silence());
        if let Some(done) = self.when_said.take_if(|_| self.to_say.is_empty()) {
            _ = done.send(due);
        }
        let (timestamp, payload) = (self.chunks * 20, BASE64_STANDARD.encode(spoken));
        self.chunks += 1;
        let chunk = self.chunks;
        let media = format!(
            r#"{{"track":"inbound","chunk":"{chunk}","timestamp":"{timestamp}","payload":"{payload}"}}"#
        );
        self.send("media", media).await
    }

    fn receive(&mut self, message: Message) -> Option<()> {
        let Message::Text(text) = message else { return (!message.is_close()).then_some(()) };
        let frame: Frame = serde_json::from_str(&text).ok()?;
        match frame.event {
            Kind::Media => {
                let mut audio = Vec::new();
                frame.media?.decode(&mut audio)?;
                self.speaker.queue(&audio);
            }
            Kind::Mark => self.speaker.mark(frame.mark?.name),
            Kind::Clear if self.speaker.clear() => self.heard.send_modify(|heard| heard.was_cut = true),
            _ => {}
        }
        Some(())
    }

    /// `body` is JSON.
    async fn send(&mut self, event: &str, body: impl std::fmt::Display) -> Option<()> {
        self.sequence += 1;
        let Self { sequence, stream_sid, .. } = self;
        let frame = format!(
            r#"{{"event":"{event}","sequenceNumber":"{sequence}","{event}":{body},"streamSid":"{stream_sid}"}}"#
        );
        self.write(frame).await
    }

    async fn write(&mut self, frame: String) -> Option<()> {
        timeout(SOCKET_DEADLINE, self.socket.send(Message::text(frame))).await.ok()?.ok()
    }
}
