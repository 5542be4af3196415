//! Bounds on what any channel reads and writes.

use crate::refusal::{Code, Refusal};
use axum::body::{Body, Bytes};
use axum::extract::WebSocketUpgrade;
use axum::extract::ws::{CloseFrame, Message, WebSocket};
use serde::Deserialize;
use serde_json::error::Category;
use std::time::Duration;
use tokio::time::timeout;
use tower_http::cors::{AllowHeaders, CorsLayer};

/// Of a request's body or a socket's message. The longest user message fits even with every byte escaped.
pub const MAX_BYTES: usize = 128 * 1024;
const BODY_DEADLINE: Duration = Duration::from_secs(10);
const CLOSE_DEADLINE: Duration = Duration::from_secs(2);
/// The default, 128 KiB, is allocated for each socket and zeroed before each read.
pub const READ_BUFFER_BYTES: usize = 4096;

pub async fn read_body(body: Body) -> Result<Bytes, Refusal> {
    read_body_within(body, MAX_BYTES).await
}

pub async fn read_body_within(body: Body, limit: usize) -> Result<Bytes, Refusal> {
    let late = |_| Refusal::new(Code::Timeout, format!("the body did not arrive within {BODY_DEADLINE:?}"));
    let read = timeout(BODY_DEADLINE, axum::body::to_bytes(body, limit)).await.map_err(late)?;
    read.map_err(|_| Refusal::new(Code::TooLarge, format!("the body is over {limit} bytes, or was cut off")))
}

/// `shape` is an example of what is wanted. Serde's own message could quote the user's words.
pub fn parse_json<'a, T: Deserialize<'a>>(bytes: &'a [u8], shape: &str) -> Result<T, Refusal> {
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)).map_err(|error| {
        let problem = match error.classify() {
            Category::Data => "the JSON has the wrong shape".into(),
            _ => format!("this is not valid JSON ({error})"),
        };
        Refusal::new(Code::BadRequest, format!("{problem}; send {shape}"))
    })
}

/// No channel goes by cookies, so any page may ask. Whether it is served is for the channel's gate to say.
pub fn any_origin() -> CorsLayer {
    // A wildcard would not cover `Authorization`.
    CorsLayer::permissive().allow_headers(AllowHeaders::mirror_request()).max_age(Duration::from_secs(3600))
}

pub fn bounded(upgrade: WebSocketUpgrade) -> WebSocketUpgrade {
    upgrade.read_buffer_size(READ_BUFFER_BYTES).max_frame_size(MAX_BYTES).max_message_size(MAX_BYTES)
}

/// Reads on to the other side's close, since dropping a socket with unread data discards what we sent last.
pub async fn close(mut socket: WebSocket, code: u16) {
    let handshake = async {
        _ = socket.send(Message::Close(Some(CloseFrame { code, reason: Default::default() }))).await;
        while let Some(Ok(_)) = socket.recv().await {}
    };
    _ = timeout(CLOSE_DEADLINE, handshake).await;
}
