//! `rest`: one message a request, and its replies in the response.

use crate::refusal::{Code, Refusal};
use crate::text::{self, TextChannel};
use crate::{admission, wire};
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use futures_util::stream;
use maestro_core::{BotMessage, Button, Replies, Reply, Turn, UserInput};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::sync::Arc;

pub const NAME: &str = "rest";
pub const PATH: &str = "/webhooks/rest/webhook";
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
    let router =
        Router::new().route(PATH, post(webhook).layer(wire::any_origin())).with_state(Arc::new(channel));
    router.merge(crate::status_route(NAME))
}

async fn answer(channel: &TextChannel, request: Request) -> Result<Response, Refusal> {
    let (request, body) = request.into_parts();
    channel.admit(&request)?;
    let (sender, turn) = parse(&wire::read_body(body).await?)?;
    // Whoever holds the token is a backend, which relays many users from one address.
    let address = channel.token.is_none().then(|| admission::peer(&request));
    let mut replies = channel.submit(&channel.party(sender.clone()), address, turn)?;
    let mut query = url::form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
    if query.any(|(name, value)| name == "stream" && value.eq_ignore_ascii_case("true")) {
        return Ok(streamed(sender, replies));
    }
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

/// One message a line, each as soon as it is stored. The content type is the one that Rasa's clients expect.
fn streamed(sender: String, replies: Replies) -> Response {
    let lines = stream::unfold((sender, replies), async |(sender, mut replies)| {
        let line = loop {
            match replies.next().await {
                Some(Reply::Delta { .. }) => {}
                Some(Reply::Message(BotMessage { text, buttons, .. })) => {
                    break Ok(format!("{}\n", json!(Item { recipient_id: &sender, text, buttons })));
                }
                Some(Reply::Done(_)) => return None,
                // The status has gone, so only a broken body can tell the client.
                None => break Err(text::not_stored().message),
            }
        };
        Some((line, (sender, replies)))
    });
    let headers = [("content-type", "text/event-stream"), ("x-accel-buffering", "no")];
    (headers, Body::from_stream(lines)).into_response()
}

fn parse(body: &[u8]) -> Result<(String, Turn), Refusal> {
    let posted: Posted = wire::parse_json(body, SHAPE)?;
    let sender = as_text(posted.sender, "sender")?;
    text::valid_sender(&sender, "sender")?;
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
