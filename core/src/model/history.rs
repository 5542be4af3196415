//! Arranges messages in the order that the strictest providers accept.

use super::{Message, Messages, ModelRequest, ToolCall};
use maestro_config::Provider;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use std::borrow::Cow;
use std::sync::LazyLock;

/// Stands in where a provider needs a message and nothing was said.
pub const NOTHING_SAID: &str = "...";
const NO_RESULT: &str = r#"{"error":"no result was recorded"}"#;

pub enum Turn<'a> {
    User(Cow<'a, str>),
    /// Has text, calls or both.
    Assistant {
        text: Cow<'a, str>,
        calls: Vec<Exchange<'a>>,
    },
}

pub struct Exchange<'a> {
    pub call: &'a ToolCall,
    result: Option<&'a str>,
}

impl<'a> Exchange<'a> {
    /// The call's id, or a stand-in if it came from a provider with other rules than this one's.
    pub fn id(&self, provider: Provider) -> Cow<'a, str> {
        let id = &self.call.id;
        let fits = match provider {
            Provider::Mistral => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
            _ => {
                id.len() <= 40 && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
            }
        };
        if fits { id.into() } else { hex::encode(Sha256::digest(id))[..9].to_owned().into() }
    }

    /// Always an object: a server that parses the history refuses what a model once got wrong.
    pub fn arguments(&self) -> &'a Map<String, Value> {
        static NONE: LazyLock<Map<String, Value>> = LazyLock::new(Map::new);
        self.call.arguments.as_object().unwrap_or(&NONE)
    }

    pub fn result(&self) -> &'a str {
        self.result.map_or(NO_RESULT, or_nothing_said)
    }
}

/// Starts with the user and ends with the user or a result. Nothing is blank, and the assistant speaks twice
/// running only across results. Hooks may rewrite messages, so none of this is taken on trust.
pub fn turns(messages: &Messages, join_user_messages: bool) -> Vec<Turn<'_>> {
    let mut turns = Vec::new();
    for message in messages.iter() {
        match (message, turns.last_mut()) {
            (Message::User(more), Some(Turn::User(text))) if join_user_messages => join(text, more),
            (Message::User(text), _) => turns.push(Turn::User(or_nothing_said(text).into())),
            (Message::Assistant { text, calls }, last) => {
                let more = text.trim();
                let exchanges = calls.iter().map(|call| Exchange { call, result: None });
                match last {
                    Some(Turn::Assistant { text, calls }) if !all_answered(calls) => {
                        join(text, more);
                        calls.extend(exchanges);
                    }
                    _ if more.is_empty() && calls.is_empty() => {}
                    _ => turns.push(Turn::Assistant { text: more.into(), calls: exchanges.collect() }),
                }
            }
            (Message::ToolResult { call_id, content }, _) => {
                let asked = turns.iter_mut().rev().find_map(|turn| match turn {
                    Turn::Assistant { calls, .. } => calls.iter_mut().find(|asked| asked.call.id == *call_id),
                    Turn::User(_) => None,
                });
                if let Some(asked) = asked {
                    asked.result = Some(content);
                }
            }
        }
    }
    if !matches!(turns.first(), Some(Turn::User(_))) {
        turns.insert(0, Turn::User(NOTHING_SAID.into()));
    }
    if matches!(turns.last(), Some(Turn::Assistant { calls, .. }) if calls.is_empty()) {
        turns.push(Turn::User(NOTHING_SAID.into()));
    }
    turns
}

impl ModelRequest {
    /// Both parts as one text.
    pub fn system_prompt(&self) -> Cow<'_, str> {
        let mut prompt = Cow::from(&self.stable_prompt);
        join(&mut prompt, &self.live_prompt);
        prompt
    }
}

fn all_answered(calls: &[Exchange]) -> bool {
    !calls.is_empty() && calls.iter().all(|asked| asked.result.is_some())
}

fn or_nothing_said(text: &str) -> &str {
    if text.trim().is_empty() { NOTHING_SAID } else { text }
}

fn join<'a>(text: &mut Cow<'a, str>, more: &'a str) {
    if text.is_empty() {
        *text = more.into();
    } else if !more.is_empty() {
        text.to_mut().extend(["\n\n", more]);
    }
}
