//! The append-only log that is a conversation. Its serialized form is a stored format.

use crate::model::{ToolCall, Usage};
use crate::{BotMessage, MessageId};
use maestro_config::MemoryKey;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// From 0, without gaps, across all of a conversation's sessions.
    pub seq: u64,
    /// Milliseconds since the Unix epoch.
    pub at: i64,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// No state carries over from before it.
    SessionStarted {
        #[serde(default, skip_serializing_if = "Map::is_empty")]
        metadata: Map<String, Value>,
    },
    /// The `before_end` skills run next.
    Closing,
    /// The user hung up or ended the session.
    UserLeft,
    SessionEnded,
    TransferStarted {
        destination: String,
    },
    TransferEnded {
        connected: bool,
    },
    User {
        text: String,
    },
    Silence,
    Bot {
        message: BotMessage,
        purpose: Purpose,
    },
    /// Only the first `heard` bytes of a message reached the user.
    Cut {
        message: MessageId,
        heard: usize,
    },
    MemorySet {
        key: MemoryKey,
        value: Value,
    },
    SkillStarted {
        skill: String,
        role: Role,
        /// The skill is this block alone, without its prose.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        block: Option<String>,
        /// The request whose precondition this skill resolves.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        resolves: Option<Box<SkillRequest>>,
    },
    SkillResumed {
        skill: String,
    },
    SkillEnded {
        skill: String,
        cancelled: bool,
    },
    TriggerFired {
        response: String,
    },
    BlockEntered {
        block: String,
    },
    StepReached {
        step: String,
    },
    /// The current `call` step has started its target.
    StepCalled,
    BlockEnded {
        skill: String,
        block: String,
    },
    ModelCalled {
        usage: Usage,
    },
    /// Speech, and the tokens of rewordings and abandoned turns. It may follow the end of its session.
    Used(Consumption),
    /// The engine answered a call itself: a framework tool, a refusal, or a pause for confirmation.
    CallAnswered {
        call: ToolCall,
        result: Value,
    },
    /// It lapses if one of the `watched` entries changes.
    ConfirmationRequested {
        call: ToolCall,
        origin: Origin,
        watched: Vec<MemoryKey>,
    },
    ConfirmationResolved {
        confirmed: bool,
    },
    ToolStarted {
        skill: String,
        call: ToolCall,
        origin: Origin,
    },
    ToolFinished {
        call_id: String,
        tool: String,
        outcome: ToolOutcome,
    },
    TurnEnded,
}

/// What providers were asked to do, and so what they charge for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Consumption {
    /// Given to recognizers.
    pub audio_seconds: f64,
    /// Given to voices.
    pub characters: u64,
    pub prompt_tokens: u64,
    pub completion_tokens: u64,
}

impl Consumption {
    pub fn of(log: &[Record]) -> Self {
        let parts = log.iter().filter_map(|record| match record.event {
            Event::ModelCalled { usage } => Some(usage.into()),
            Event::Used(part) => Some(part),
            _ => None,
        });
        parts.fold(Self::default(), |sum, part: Self| Self {
            audio_seconds: sum.audio_seconds + part.audio_seconds,
            characters: sum.characters + part.characters,
            prompt_tokens: sum.prompt_tokens + part.prompt_tokens,
            completion_tokens: sum.completion_tokens + part.completion_tokens,
        })
    }
}

impl From<Usage> for Consumption {
    fn from(Usage { prompt_tokens, completion_tokens }: Usage) -> Self {
        Self { prompt_tokens, completion_tokens, ..Self::default() }
    }
}

/// Why a message was sent, which decides what follows if it is cut off.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Reply,
    Filler,
    /// An `utter:` trigger. It is said again unless it was heard whole.
    Notice,
    /// An `action` step. It is said again if none of it was heard.
    Statement,
    /// The wording for a tool's result. It is said again if none of it was heard.
    Outcome,
    /// Asks for the pending confirmation, or else for the current `collect` step's entry.
    Question,
    /// Asks whether to start this skill.
    Suggestion(SkillRequest),
    CheckIn,
}

/// How a skill came onto the stack.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The user asked for it. What was running is parked.
    Task,
    /// The skill below asked for it, and goes on when it ends.
    Child,
    Engine,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SkillRequest {
    pub skill: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block: Option<String>,
    /// Values that the user gave along with the request.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub fields: Map<String, Value>,
}

/// Who wanted a tool to run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Model,
    Step,
    /// A post-write check. Unless it succeeds, `key` goes back to `previous`.
    Check {
        key: MemoryKey,
        previous: Value,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolOutcome {
    Succeeded(Value),
    /// It returned this error payload.
    Failed(Value),
    /// It raised, returned rubbish or could not be started, for this reason.
    Crashed(String),
    /// It started and never answered, for this reason. Its effects may or may not have happened.
    Unknown(String),
}
