//! Listing and reading conversations, and speaking into one.

use super::{Admin, Answer, ApiError, Named, Query, medium_of, read_object};
use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use maestro_core::event::Record;
use maestro_core::inspect::Privacy;
use maestro_core::store::{Filter, Listed};
use maestro_core::{ConversationId, MAX_MESSAGE_BYTES, Medium, Outcome, Reply, Turn, UserInput};
use serde::Deserialize;
use serde_json::{Value, json};

const PAGE: usize = 50;
const LARGEST_PAGE: usize = 200;
/// A timeline's page has whole sessions, of about this many events in all.
const EVENTS_IN_A_PAGE: u64 = 1000;
/// The channel of the console's own chats.
pub const CONSOLE: &str = "console";
const TAKE_MESSAGES: [&str; 4] = ["rest", "websocket", "socketio", CONSOLE];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Search {
    #[serde(default, alias = "q")]
    query: String,
    channel: Option<String>,
    cursor: Option<String>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
pub struct Earlier {
    before: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message {
    text: String,
    #[serde(default)]
    from: Speaker,
    #[serde(default)]
    metadata: serde_json::Map<String, Value>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Speaker {
    #[default]
    User,
    Agent,
}

pub async fn list(State(admin): State<Admin>, Query(search): Query<Search>) -> Answer {
    let place =
        |cursor: &str| cursor.split_once('.').and_then(|(at, row)| at.parse().ok().zip(row.parse().ok()));
    let unfit = || ApiError::bad_request("`cursor` must be the `next` of an earlier page");
    let before = search.cursor.map(|cursor| place(&cursor).ok_or_else(unfit)).transpose()?;
    let limit = search.limit.unwrap_or(PAGE).clamp(1, LARGEST_PAGE);
    let channel = search.channel.filter(|it| !it.is_empty()).map(|it| super::one_line(it, "`channel`"));
    let filter = Filter { channel: channel.transpose()?, before, limit, ..Filter::default() };
    let page = admin.agent.conversations(filter, &search.query).await?;
    let next = page.get(limit - 1).map(Listed::place).map(|(at, row)| format!("{at}.{row}"));
    let item = |Listed { id, started_at, updated_at, summary, .. }| {
        let mut item = heading(&id);
        (item["started_at"], item["updated_at"]) = (json!(started_at), json!(updated_at));
        summary
            .iter()
            .filter_map(Value::as_object)
            .flatten()
            .for_each(|(key, value)| item[key] = value.clone());
        item
    };
    let (items, channels) =
        (Value::from_iter(page.into_iter().map(item)), admin.agent.store().channels().await?);
    Ok(Json(json!({"conversations": items, "channels": channels, "next": next})))
}

pub fn heading(id: &ConversationId) -> Value {
    let is_voice = medium_of(&id.channel) == Medium::Voice;
    json!({"id": id.to_string(), "channel": id.channel, "sender_id": id.sender, "is_voice": is_voice})
}

pub fn found(log: Vec<Record>) -> Result<Vec<Record>, ApiError> {
    if log.is_empty() { Err(ApiError::not_found("there is no such conversation")) } else { Ok(log) }
}

pub async fn show(
    State(admin): State<Admin>,
    Named(id): Named,
    Query(Earlier { before }): Query<Earlier>,
) -> Answer {
    let (agent, mut shown) = (&admin.agent, heading(&id));
    let log = found(agent.store().sessions_before(&id, before.unwrap_or(u64::MAX), EVENTS_IN_A_PAGE).await?)?;
    let has_earlier = log[0].seq > 0 && !agent.store().sessions_before(&id, log[0].seq, 1).await?.is_empty();
    shown["earlier"] = json!(has_earlier.then_some(log[0].seq));
    shown["takes_messages"] = json!(TAKE_MESSAGES.contains(&id.channel.as_str()));
    shown["recordings"] = json!(super::recordings::names(&admin, &id).await?);
    // A long one takes a while, and calls share these threads.
    shown["sessions"] = tokio::task::block_in_place(|| json!(agent.timeline(&log)));
    Ok(Json(shown))
}

pub async fn standing(State(admin): State<Admin>, Named(id): Named) -> Answer {
    let log = found(admin.agent.store().sessions_before(&id, u64::MAX, 1).await?)?;
    Ok(Json(admin.agent.standing(&id, medium_of(&id.channel), &log)))
}

pub async fn prompt(
    State(admin): State<Admin>,
    Named(id): Named,
    Path((_, seq)): Path<(String, String)>,
) -> Answer {
    let none = || ApiError::not_found("that event is no call of a model");
    let seq = seq.parse().map_err(|_| none())?;
    let log = found(admin.agent.store().session_at(&id, seq).await?)?;
    admin.agent.prompt(&id, medium_of(&id.channel), &log, seq).map(Json).ok_or_else(none)
}

/// Sockets that have the conversation open get the replies too, on any node.
pub async fn speak(State(admin): State<Admin>, Named(id): Named, body: Body) -> Answer {
    let shape =
        |_| ApiError::bad_request(r#"send {"text": "...", "from": "user" or "agent"}, with any `metadata`"#);
    let Message { text, from, metadata } =
        serde_json::from_value(read_object(body).await?.into()).map_err(shape)?;
    if text.trim().is_empty() || text.len() > MAX_MESSAGE_BYTES {
        return Err(ApiError::bad_request(format!("`text` must be 1 to {MAX_MESSAGE_BYTES} bytes")));
    }
    if !TAKE_MESSAGES.contains(&id.channel.as_str()) {
        return Err(ApiError::conflict(format!(
            "messages can be sent only into {}",
            TAKE_MESSAGES.join(", ")
        )));
    }
    if admin.stopping.is_cancelled() {
        return Err(ApiError::unavailable("the service is stopping"));
    }
    let input = if from == Speaker::User { UserInput::Text(text) } else { UserInput::Announcement(text) };
    if id.channel != CONSOLE || from == Speaker::Agent {
        found(admin.agent.session_log(&id).await?)?;
    }
    let conversation = admin.agent.conversation(id.clone(), Medium::Text);
    let mut replies = conversation.submit(Turn { input, metadata }).map_err(ApiError::unavailable)?;
    let mut said = Vec::new();
    let outcome = loop {
        match replies.next().await.ok_or_else(|| ApiError::unavailable("the turn could not be stored"))? {
            Reply::Message(message) => said.push(message),
            Reply::Delta { .. } => {}
            Reply::Done(outcome) => break outcome,
        }
    };
    if from == Speaker::Agent && said.is_empty() {
        return Err(ApiError::conflict("the conversation's session is over"));
    }
    let privacy = Privacy::of(&admin.agent.session_log(&id).await?, admin.agent.project());
    let said = said.into_iter().map(|it| json!({"id": it.id, "text": privacy.text(&it.text), "buttons": privacy.json(&json!(it.buttons))}));
    Ok(Json(json!({"messages": Value::from_iter(said), "ended": outcome == Outcome::Closed})))
}
