//! `rest`: one message a request, and its replies in the response.

use crate::refusal::{Code, Refusal};
use crate::text::{self, TextChannel};
use crate::{admission, wire};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use maestro_core::{Button, Reply, Turn, UserInput};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::sync::Arc;

pub const NAME: &str = "rest";
pub const PATH: &str = "/webhooks/rest/webhook";
const MAX_SENDER_BYTES: usize = 256;
const SHAPE: &str = r#"{"sender": "ID", "message": "TEXT"}, with an object as any "metadata""#;

/// `input_channel` is not read: the conversation is always this channel's own.
#[derive(Deserialize)]
struct Posted {
    #[serde(default)]
    sender: Value,
    #[serde(default)]
    message: Value,
    metadata: Option<Map<String, Value>>,
}

#[derive(Serialize)]
struct Item<'a> {
    recipient_id: &'a str,
    text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    buttons: Vec<Button>,
}

pub fn routes(channel: TextChannel) -> Router {
    let webhook = async |State(channel): State<Arc<TextChannel>>, request: Request| {
        answer(&channel, request).await.map_err(|refusal| refusal.logged(NAME))
    };
    let router = Router::new().route(PATH, post(webhook)).with_state(Arc::new(channel));
    router.merge(crate::status_route(NAME))
}

async fn answer(channel: &TextChannel, request: Request) -> Result<Response, Refusal> {
    let (request, body) = request.into_parts();
    channel.admit(&request)?;
    let (sender, turn) = parse(&wire::read_body(body).await?)?;
    // Whoever holds the token is a backend, which relays many users from one address.
    let address = channel.token.is_none().then(|| admission::peer(&request));
    let mut replies = channel.submit(channel.conversation_id(sender.clone()), address, turn)?;
    let mut items = Vec::new();
    loop {
        match replies.next().await.ok_or_else(text::not_stored)? {
            Reply::Delta { .. } => {}
            Reply::Message(said) => {
                items.push(Item { recipient_id: &sender, text: said.text, buttons: said.buttons })
            }
            Reply::Done(_) => return Ok(Json(items).into_response()),
        }
    }
}

fn parse(body: &[u8]) -> Result<(String, Turn), Refusal> {
    let posted: Posted = wire::parse_json(body, SHAPE)?;
    let sender = as_text(posted.sender, "sender")?;
    if sender.is_empty() || sender.len() > MAX_SENDER_BYTES || sender.contains(char::is_control) {
        let message = format!("`sender` must be 1 to {MAX_SENDER_BYTES} bytes, without control characters");
        return Err(Refusal::new(Code::BadRequest, message));
    }
    let input = UserInput::Text(as_text(posted.message, "message")?);
    Ok((sender, Turn { input, metadata: posted.metadata.unwrap_or_default() }))
}

/// A whole number, such as a user's id, has only one reading as text.
fn as_text(value: Value, key: &str) -> Result<String, Refusal> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        _ => Err(Refusal::new(
            Code::BadRequest,
            format!("`{key}` is missing or is not a string; send {SHAPE}"),
        )),
    }
}
