//! What passes between a channel and a conversation.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The longest user message, in bytes. Channels refuse longer ones.
pub const MAX_MESSAGE_BYTES: usize = 16 * 1024;

/// A conversation's identity. The channel supplies its own name, so none can reach another's.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ConversationId {
    pub channel: String,
    pub sender: String,
}

/// `channel:sender`, as in logs, traces and the admin API.
impl std::fmt::Display for ConversationId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.channel, self.sender)
    }
}

/// How replies reach the user.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Medium {
    /// Whole messages only.
    Text,
    /// Text that is shown while it is generated.
    StreamedText,
    Voice,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Turn {
    pub input: UserInput,
    /// Seeds project memory if this turn opens a session.
    pub metadata: Map<String, Value>,
}

impl From<UserInput> for Turn {
    fn from(input: UserInput) -> Self {
        Self { input, metadata: Map::new() }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum UserInput {
    /// Opens a new session and greets.
    SessionStart,
    SessionEnd,
    /// Typed text or a button's payload, which may be a command such as `/session_start`.
    Text(String),
    /// A transcript. Never a command.
    Speech(String),
    /// Digits from a telephone keypad.
    Keypad(String),
    /// The caller has said nothing for the channel's `silence_timeout`.
    Silence,
    /// How the transfer that the last turn asked for went. One that connected ends the session.
    TransferEnded {
        connected: bool,
    },
    /// The call can no longer hear or speak, and the caller has been told. It leads to the transfer that has
    /// `on_outage`, without a word.
    Outage,
    /// An operator's words, which the agent says as they are. Nothing is said outside a session.
    Announcement(String),
    /// The call has to end, and the caller is told why.
    Dismissed(Dismissal),
    /// Finishes a turn that a crash cut short after its message was stored.
    Resume,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dismissal {
    ServiceStops,
    CallTooLong,
}

/// Unique and rising within a conversation, except that an abandoned turn's ids are used again.
pub type MessageId = u64;

#[derive(Debug, Clone, PartialEq)]
pub enum Reply {
    /// The next piece of a generated message. The pieces add up to a prefix of the `Message` with the same
    /// id, which always follows unless the turn is interrupted or abandoned.
    Delta {
        id: MessageId,
        text: String,
    },
    Message(BotMessage),
    /// The turn is over and durable. Always the last reply.
    Done(Outcome),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BotMessage {
    pub id: MessageId,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub buttons: Vec<Button>,
    /// The response that it came from. Generated text has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub response: Option<String>,
    pub interruptible: bool,
    /// The text holds nothing from memory or a model, so its audio may be shared between calls.
    #[serde(default)]
    pub fixed: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Button {
    pub title: String,
    pub payload: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Awaiting {
        answer: Awaited,
        /// It may be the value of a `pii` entry.
        is_private: bool,
    },
    /// Once the last message has been heard, the call goes to this key of the project's `transfers`. The next
    /// turn is `TransferEnded`, or `SessionEnd` if the caller left first.
    Transfer { destination: String, summary: String },
    /// The session is over: a call ends once its last message has been heard.
    Closed,
}

/// The kind of answer that the conversation waits for.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Awaited {
    #[default]
    Anything,
    /// A yes here runs a tool.
    Confirmation,
    YesOrNo,
    Choice(Vec<String>),
    Number,
    Digits(usize),
    /// A `collect` step with `dtmf:`.
    Keypad {
        length: Option<usize>,
        finish_on_key: Option<char>,
        allow_speech: bool,
    },
}
