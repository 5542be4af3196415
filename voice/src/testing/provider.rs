//! A stand-in for a provider, whose every message a test writes itself.

use crate::Engines;
use crate::asr::Relay;
use crate::audio::Format;
use crate::tts::Voices;
use crate::turns::Event;
use futures_util::{SinkExt, StreamExt};
use maestro_config::{Location, Setting, SpeechEngine, VoiceSettings};
use serde_json::Value;
use std::task::{Context, Poll};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{Callback, ErrorResponse, Request, Response};

pub const KEY: &str = "key-of-the-test";

pub struct Provider(TcpListener);

pub struct Connection {
    socket: WebSocketStream<TcpStream>,
    pub path_and_query: String,
    pub audio: Vec<u8>,
}

struct Handshake<'a> {
    path_and_query: &'a mut String,
    refusal: Option<u16>,
}

impl Callback for Handshake<'_> {
    fn on_request(self, request: &Request, response: Response) -> Result<Response, ErrorResponse> {
        assert_eq!(request.headers()["authorization"], format!("Token {KEY}"));
        *self.path_and_query = request.uri().to_string();
        let refuse =
            |status| Response::builder().status(status).header("dg-error", "No credit").body(None).unwrap();
        self.refusal.map_or(Ok(response), |status| Err(refuse(status)))
    }
}

impl Provider {
    /// With settings that lead to it.
    pub async fn start(name: &str) -> (Self, SpeechEngine) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut engine = engine(name);
        engine.endpoint =
            Some(Setting::new(format!("ws://{}", listener.local_addr().unwrap()), engine.at.clone()));
        engine.api_key = Some(Setting::new(KEY, engine.at.clone()));
        (Self(listener), engine)
    }

    pub async fn accept(&self) -> Connection {
        self.answer(None).await.unwrap()
    }

    pub async fn refuse(&self, status: u16) {
        assert!(self.answer(Some(status)).await.is_none());
    }

    async fn answer(&self, refusal: Option<u16>) -> Option<Connection> {
        let (stream, mut path_and_query) = (self.0.accept().await.unwrap().0, String::new());
        let handshake = Handshake { path_and_query: &mut path_and_query, refusal };
        let socket = tokio_tungstenite::accept_hdr_async(stream, handshake).await.ok()?;
        Some(Connection { socket, path_and_query, audio: Vec::new() })
    }
}

impl Connection {
    /// The next message must be of this type. Audio before it is collected.
    pub async fn expect(&mut self, kind: &str) -> Value {
        loop {
            match self.socket.next().await.unwrap().unwrap() {
                Message::Binary(audio) => self.audio.extend(audio),
                message => {
                    let message: Value = serde_json::from_str(message.to_text().unwrap()).unwrap();
                    assert_eq!(message["type"], kind);
                    return message;
                }
            }
        }
    }

    pub async fn send(&mut self, message: Value) {
        self.socket.send(Message::text(message.to_string())).await.unwrap();
    }

    pub async fn send_audio(&mut self, audio: &[u8]) {
        self.socket.send(Message::binary(audio.to_vec())).await.unwrap();
    }
}

pub fn engine(name: &str) -> SpeechEngine {
    let (model, voice, endpoint, api_key, options, limits) = Default::default();
    let at = Location::start_of("integrations.yml");
    SpeechEngine {
        name: name.into(),
        language: "en".into(),
        model,
        voice,
        endpoint,
        api_key,
        options,
        limits,
        at,
    }
}

/// A call's recognizers and voices. Those that a test does not use are never polled, so they reach nobody.
pub fn open(asr: Vec<SpeechEngine>, tts: Vec<SpeechEngine>) -> (Relay, Voices) {
    let silence_timeout = std::time::Duration::MAX;
    let settings = VoiceSettings { asr, tts, interruptions: true, min_words: None, silence_timeout };
    Engines::load(&settings, &Default::default()).unwrap().open(Format::TELEPHONE)
}

/// Plays the provider's part while the engine is polled, which must yield nothing meanwhile.
pub async fn quietly<T>(
    poll: impl FnMut(&mut Context<'_>) -> Poll<Event>,
    part: impl Future<Output = T>,
) -> T {
    tokio::select! {
        biased;
        done = part => done,
        event = std::future::poll_fn(poll) => panic!("unexpected {event:?}"),
    }
}
