//! The append-only log that is a conversation. Its serialized form is a stored format.

use crate::model::{ToolCall, Usage};
use crate::{BotMessage, MessageId};
use maestro_config::MemoryKey;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::ops::{AddAssign, Not};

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
    /// The next `User` event came from a keypad.
    Keyed,
    User {
        text: String,
    },
    Silence,
    /// The next `Bot` event is an operator's.
    Announced,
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
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ask: Option<Box<Ask>>,
    },
    /// A model failed, or its reply was given up.
    ModelStopped {
        reason: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ask: Option<Box<Ask>>,
    },
    /// A caller has begun to hear the reply to the last turn.
    Answered(VoiceTiming),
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

impl Record {
    pub fn starts_session(&self) -> bool {
        matches!(self.event, Event::SessionStarted { .. })
    }
}

impl Event {
    /// Whether it is news of a turn that may be over, and so begins none.
    pub fn follows_its_turn(&self) -> bool {
        matches!(self, Self::Cut { .. } | Self::Used(_) | Self::Answered(_))
    }
}

/// A request to the model. With the log before `seq`, it is enough to make the prompt again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    pub seq: u64,
    pub at: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_text_at: Option<i64>,
    /// It tells whether today's project gives the same prompt.
    pub fingerprint: u32,
    pub iteration: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub feedback: Option<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub must_ask: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub finishing: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub searched: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub filler_used: bool,
}

/// A spoken turn's moments, in milliseconds since the Unix epoch.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct VoiceTiming {
    pub speech_ended_at: i64,
    pub transcribed_at: i64,
    pub committed_at: i64,
    /// The reply's first words, and its first audio to the carrier.
    pub text_at: i64,
    pub audio_at: i64,
}

impl VoiceTiming {
    pub fn latency_ms(&self) -> i64 {
        self.audio_at - self.speech_ended_at
    }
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
        let mut sum = Self::default();
        for record in log {
            match record.event {
                Event::ModelCalled { usage, .. } => sum += usage.into(),
                Event::Used(part) => sum += part,
                _ => {}
            }
        }
        sum
    }
}

impl AddAssign for Consumption {
    fn add_assign(&mut self, part: Self) {
        self.audio_seconds += part.audio_seconds;
        self.characters += part.characters;
        self.prompt_tokens += part.prompt_tokens;
        self.completion_tokens += part.completion_tokens;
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

impl ToolOutcome {
    pub fn status(&self) -> &'static str {
        match self {
            Self::Succeeded(_) => "succeeded",
            Self::Failed(_) => "failed",
            Self::Crashed(_) => "crashed",
            Self::Unknown(_) => "unknown",
        }
    }
}
