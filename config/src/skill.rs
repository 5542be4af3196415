//! A skill: its prose, blocks and rules.

use crate::{Condition, Location, MemoryKey};
use indexmap::IndexMap;
use serde_json::Value;
use std::path::PathBuf;

/// Ids of the built-in skills. A `builtin_*` folder or namespace is read as its `default_*` twin.
pub mod built_in {
    pub const SESSION_START: &str = "default_session_start";
    pub const COMPLETED: &str = "default_completed";
    pub const CONTINUE_INTERRUPTED: &str = "default_continue_interrupted";
    pub const CUSTOMER_SATISFACTION: &str = "default_customer_satisfaction";
    pub const UNSUPPORTED_REQUEST: &str = "default_unsupported_request_handler";
    pub const ALL: [&str; 5] =
        [SESSION_START, COMPLETED, CONTINUE_INTERRUPTED, CUSTOMER_SATISFACTION, UNSUPPORTED_REQUEST];

    /// The id that `id` stands for: itself, unless it is a built-in skill's `builtin_*` spelling.
    pub fn canonical(id: &str) -> &str {
        let twin = |name| ALL.into_iter().find(|twin| twin.strip_prefix("default_") == Some(name));
        id.strip_prefix("builtin_").and_then(twin).unwrap_or(id)
    }
}

/// The tools that the engine itself offers to the model.
pub mod framework {
    pub const ACTIVATE: &str = "activate";
    pub const SET_FIELDS: &str = "set_fields";
    pub const CORRECT: &str = "correct";
    pub const COMPLETE_STEP: &str = "complete_step";
    pub const COMPLETE_SKILL: &str = "complete_skill";
    pub const CANCEL_SKILL: &str = "cancel_skill";
    pub const RESOLVE_CONFIRMATION: &str = "resolve_tool_confirmation";
    pub const SEARCH_KNOWLEDGE: &str = "search_knowledge";
    pub const CANNOT_HELP: &str = "cannot_help";
    pub const LISTEN: &str = "listen";
    pub const HANGUP: &str = "hangup";
    pub const ALL: [&str; 11] = [
        ACTIVATE,
        SET_FIELDS,
        CORRECT,
        COMPLETE_STEP,
        COMPLETE_SKILL,
        CANCEL_SKILL,
        RESOLVE_CONFIRMATION,
        SEARCH_KNOWLEDGE,
        CANNOT_HELP,
        LISTEN,
        HANGUP,
    ];

    /// The framework tool that `name` means in either dialect.
    pub fn canonical(name: &str) -> Option<&'static str> {
        match name {
            "set_memory" => Some(SET_FIELDS),
            "complete" => Some(COMPLETE_SKILL),
            _ => ALL.into_iter().find(|tool| *tool == name),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Skill {
    pub id: String,
    pub name: String,
    pub description: String,
    /// Things that a user might say to start it, for `builtin` routing.
    pub examples: Vec<String>,
    /// Shipped with the product and not replaced by the project.
    pub bundled: bool,
    pub availability: Availability,
    pub requires: Option<Condition>,
    /// A key of `AgentSettings::preconditions`.
    pub precondition: Option<String>,
    pub complete_when: Option<Condition>,
    pub completion_criteria: Vec<String>,
    pub triggers: Vec<Trigger>,
    /// By the name of a tool, which may be a framework tool (in its canonical spelling).
    pub constraints: IndexMap<String, ToolConstraint>,
    pub imports: Vec<ToolImport>,
    /// `tools.py`, then `tools/*.py`, relative to the root. A later file wins a name clash.
    pub tool_files: Vec<PathBuf>,
    /// Empty in a skill that has only blocks.
    pub prose: Vec<Paragraph>,
    pub blocks: IndexMap<String, Block>,
    /// What the model may write here: the skill's and the project's `llm_settable` entries and the skill's
    /// `collect` targets, less `access.deny_write`.
    pub settable: Vec<MemoryKey>,
    /// The skills that its prose and step instructions name with `@skill.`.
    pub children: Vec<String>,
    pub deny_read: Vec<MemoryKey>,
    pub deny_write: Vec<MemoryKey>,
    pub at: Location,
}

impl Skill {
    /// The block that starts without the model, in a skill that has no prose.
    pub fn entry_block(&self) -> Option<&Block> {
        self.prose.is_empty().then(|| self.blocks.get("main").or(self.blocks.values().next())).flatten()
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.blocks.values().flat_map(|block| block.steps.values())
    }

    /// Those of its paragraphs, then those of its `instructions` steps.
    pub(crate) fn prose_parts(&self) -> impl Iterator<Item = &ProsePart> {
        let instructions = self.steps().filter_map(|step| match &step.kind {
            StepKind::Instructions { text, .. } => Some(text),
            _ => None,
        });
        self.prose.iter().map(|paragraph| &paragraph.text).chain(instructions).flat_map(|prose| &prose.0)
    }

    /// Whether it needs a model that follows prose or words a question, which `builtin` cannot.
    pub fn needs_generative_model(&self) -> bool {
        !self.prose.is_empty() || self.steps().any(Step::needs_generative_model)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Availability {
    Routable,
    /// Only other skills reach it.
    Hidden,
    EngineManaged,
    Disabled,
}

#[derive(Debug, Clone)]
pub struct Trigger {
    pub response: String,
    /// `None` is `on: activate`.
    pub when: Option<Condition>,
}

#[derive(Debug, Clone, Default)]
pub struct ToolConstraint {
    pub requires: Option<Condition>,
    /// Present only when enabled.
    pub confirmation: Option<Confirmation>,
    pub on_success: Option<String>,
    pub on_failure: Option<String>,
    /// Only an `execute_tool` step may call it.
    pub block_only: bool,
    /// It changes nothing outside memory, so a correction may run it again unasked.
    pub repeatable: bool,
    /// Arguments that the engine supplies from memory.
    pub bind: IndexMap<String, MemoryKey>,
    pub at: Location,
}

/// Names of responses.
#[derive(Debug, Clone, Default)]
pub struct Confirmation {
    pub question: Option<String>,
    pub denial: Option<String>,
}

#[derive(Debug, Clone)]
pub struct ToolImport {
    pub name: String,
    /// Set for `mcp/<server>:<tool>`.
    pub mcp_server: Option<String>,
    pub at: Location,
}

#[derive(Debug, Clone)]
pub struct Paragraph {
    pub condition: Option<Condition>,
    pub text: Prose,
}

/// Instructions for the model. `@tool.<name>` is already the tool's bare name.
#[derive(Debug, Clone, Default)]
pub struct Prose(pub Vec<ProsePart>);

#[derive(Debug, Clone)]
pub enum ProsePart {
    Text(String),
    Memory(MemoryKey),
    Block(String),
    Skill(String),
}

#[derive(Debug, Clone)]
pub struct Block {
    pub id: String,
    pub description: Option<String>,
    /// By id, in order. Never empty.
    pub steps: IndexMap<String, Step>,
}

#[derive(Debug, Clone)]
pub struct Step {
    pub kind: StepKind,
    /// The first that holds wins; with none, the step below follows.
    pub next: Vec<Branch>,
    pub at: Location,
}

impl Step {
    pub(crate) fn needs_generative_model(&self) -> bool {
        matches!(self.kind, StepKind::Instructions { .. } | StepKind::Collect { utterance: None, .. })
    }
}

#[derive(Debug, Clone)]
pub enum StepKind {
    Instructions {
        text: Prose,
        complete_when: Option<Condition>,
    },
    /// `utterance` is the one written, else `utter_ask_<entry>` if that exists.
    Collect {
        key: MemoryKey,
        utterance: Option<String>,
        description: Option<String>,
        ask_before_filling: bool,
        dtmf: Option<Dtmf>,
    },
    /// `action`, naming a response.
    Say(String),
    /// `action: action_listen`
    Listen,
    /// `action: action_hangup`
    Hangup,
    /// A key of `Integrations::transfers`. The next step runs only if the transfer fails.
    Transfer(String),
    ExecuteTool {
        tool: String,
        parameters: IndexMap<String, Parameter>,
    },
    Noop,
    /// Values are already of their entry's type.
    SetMemory(Vec<(MemoryKey, Value)>),
    Call(Target),
    Link(Target),
    /// `id: END`
    End,
}

/// How a caller keys in the answer to a `collect` step. At least one of `length` and `finish_on_key` is set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dtmf {
    pub length: Option<usize>,
    pub finish_on_key: Option<char>,
    /// Whether the answer may also be spoken.
    pub allow_audio_input: bool,
}

#[derive(Debug, Clone)]
pub enum Parameter {
    Literal(Value),
    Memory(MemoryKey),
}

#[derive(Debug, Clone)]
pub struct Target {
    pub skill: String,
    pub block: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Branch {
    pub condition: Option<Condition>,
    /// A step's id; `None` is `END`.
    pub then: Option<String>,
}
