//! Which of Slack's payloads are messages to the agent, and where their replies go.

use super::mrkdwn;
use maestro_config::{Granularity, SlackChannel};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Every other subtype is an edit, a deletion, a bot's post or a notice.
const SPOKEN_SUBTYPES: [&str; 2] = ["file_share", "thread_broadcast"];

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Incoming {
    /// The same for each delivery of one message, also for its `message` and `app_mention` events.
    pub key: String,
    pub user: String,
    pub channel: String,
    /// The thread to reply in.
    pub thread: Option<String>,
    pub text: String,
}

impl Incoming {
    /// `listens_in` is the id of the channel in which every message is answered.
    pub fn of(payload: &Value, settings: &SlackChannel, listens_in: Option<&str>) -> Option<Self> {
        let in_threads = settings.use_threads || settings.granularity == Granularity::Thread;
        match payload["type"].as_str()? {
            "event_callback" => Self::of_message(payload, in_threads, listens_in),
            "block_actions" => Self::of_action(payload),
            _ => None,
        }
    }

    fn of_message(payload: &Value, in_threads: bool, listens_in: Option<&str>) -> Option<Self> {
        let event = &payload["event"];
        let (user, channel, ts) =
            (event["user"].as_str()?, event["channel"].as_str()?, event["ts"].as_str()?);
        let own_id = payload["authorizations"][0]["user_id"].as_str();
        let is_addressed = match event["type"].as_str()? {
            "app_mention" => true,
            "message" => event["channel_type"] == "im" || Some(channel) == listens_in,
            _ => false,
        };
        let is_spoken = event["subtype"].as_str().is_none_or(|subtype| SPOKEN_SUBTYPES.contains(&subtype));
        // A mention that is edited comes again, under the same `ts`.
        let is_human = event["bot_id"].is_null() && Some(user) != own_id && user != "USLACKBOT";
        (is_addressed && is_spoken && is_human && event["edited"].is_null()).then(|| Self {
            key: format!("{channel} {ts}"),
            user: user.into(),
            channel: channel.into(),
            thread: event["thread_ts"].as_str().or(in_threads.then_some(ts)).map(String::from),
            text: mrkdwn::to_plain(event["text"].as_str().unwrap_or_default(), own_id),
        })
    }

    fn of_action(payload: &Value) -> Option<Self> {
        let (action, user) = (&payload["actions"][0], payload["user"]["id"].as_str()?);
        // A link button has neither.
        let value = action["value"].as_str().or(action["selected_option"]["value"].as_str())?;
        let (channel, message) = (payload["channel"]["id"].as_str()?, &payload["message"]);
        Some(Self {
            // Each button counts once for each user, so that a double click cannot answer the next question too.
            key: format!("{channel} {} {user} {value}", message["ts"].as_str()?),
            user: user.into(),
            channel: channel.into(),
            thread: message["thread_ts"].as_str().map(String::from),
            text: value.into(),
        })
    }

    pub fn sender(&self, granularity: Granularity) -> String {
        let Self { user, channel, thread, .. } = self;
        match (granularity, thread) {
            (Granularity::Sender, _) => user.clone(),
            (Granularity::Thread, Some(thread)) => format!("{user}_{channel}_{thread}"),
            _ => format!("{user}_{channel}"),
        }
    }
}
