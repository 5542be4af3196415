//! A web socket that speaks JSON.

use crate::in_time;
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::ClientRequestBuilder;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

pub struct Socket(WebSocketStream<MaybeTlsStream<TcpStream>>);

/// The texts of the `message` frames, one a line.
pub fn texts(frames: &[Value]) -> String {
    let messages = frames.iter().filter(|frame| frame["type"] == "message");
    messages.map(|frame| frame["text"].as_str().unwrap()).collect::<Vec<_>>().join("\n")
}

impl Socket {
    pub(crate) async fn open(url: &str, headers: &[(&str, &str)]) -> Result<Self, u16> {
        let request = ClientRequestBuilder::new(url.parse().unwrap());
        let request =
            headers.iter().fold(request, |request, (name, value)| request.with_header(*name, *value));
        // The default buffer, 128 KiB, is too much for a benchmark's thousands of sockets.
        let config =
            tokio_tungstenite::tungstenite::protocol::WebSocketConfig::default().read_buffer_size(4096);
        match in_time(
            "a socket to open",
            tokio_tungstenite::connect_async_with_config(request, Some(config), true),
        )
        .await
        {
            Ok((socket, _)) => Ok(Self(socket)),
            Err(Error::Http(response)) => Err(response.status().as_u16()),
            Err(error) => panic!("{error}"),
        }
    }

    pub async fn send(&mut self, frame: Value) {
        self.0.send(Message::text(frame.to_string())).await.unwrap();
    }

    /// The daemon may close the socket before it has taken all of a bad frame.
    pub async fn send_bad(&mut self, frame: impl Into<Message>) {
        _ = self.0.send(frame.into()).await;
    }

    /// `None` once the socket is closed.
    pub async fn next(&mut self) -> Option<Value> {
        let text = async {
            loop {
                if let Message::Text(text) = self.0.next().await?.ok()? {
                    return Some(serde_json::from_str(&text).unwrap());
                }
            }
        };
        in_time("a frame", text).await
    }

    /// The frames that come until the daemon closes the socket.
    pub async fn rest(mut self) -> Vec<Value> {
        let mut frames = Vec::new();
        while let Some(frame) = self.next().await {
            frames.push(frame);
        }
        frames
    }

    /// A chat's frames up to a `done` or an `error`, which is the last.
    pub async fn turn(&mut self) -> Vec<Value> {
        let mut frames: Vec<Value> = Vec::new();
        while !frames.last().is_some_and(|frame| frame["type"] == "done" || frame["type"] == "error") {
            let frame = self.next().await;
            frames.push(frame.unwrap_or_else(|| panic!("the socket closed after {frames:?}")));
        }
        frames
    }

    pub async fn say(&mut self, text: &str) -> Vec<Value> {
        self.send(json!({"type": "message", "text": text})).await;
        self.turn().await
    }

    /// Begins a chat, and returns its token.
    pub async fn start(&mut self) -> String {
        self.send(json!({"type": "start"})).await;
        self.turn().await[0]["token"].as_str().unwrap().into()
    }

    /// Returns the first frame of the answer.
    pub async fn resume(&mut self, token: &str) -> Value {
        self.send(json!({"type": "resume", "token": token})).await;
        self.next().await.unwrap()
    }
}
