//! `agent.yml`: identity and tuning.

use crate::Condition;
use indexmap::IndexMap;
use std::time::Duration;

#[derive(Debug, Clone)]
pub struct AgentSettings {
    pub id: String,
    pub name: Option<String>,
    pub language: String,
    pub persona: String,
    pub rules: Vec<String>,
    pub prompts: Prompts,
    pub references: ReferenceSettings,
    /// Skills that run, in order, before the conversation closes.
    pub before_end: Vec<String>,
    /// `None`: sessions never expire.
    pub session_expiry: Option<Duration>,
    /// Whether the opener runs again in a session that follows an expired one.
    pub start_session_after_expiry: bool,
    pub tool_timeout: Duration,
    pub preconditions: IndexMap<String, Precondition>,
}

/// Replacements for parts of the prompt, from either dialect.
#[derive(Debug, Clone, Default)]
pub struct Prompts {
    pub text_rules: Option<String>,
    pub voice_rules: Option<String>,
    pub routing_no_active_skill: Option<String>,
    /// Unset means on for voice and off for text.
    pub fillers_enabled: Option<bool>,
    pub filler_rule: Option<String>,
    pub filler_reminder: Option<String>,
    /// Ready to be shown to the model.
    pub filler_examples: Option<String>,
}

#[derive(Debug, Clone)]
pub struct ReferenceSettings {
    pub instructions: Option<String>,
    /// In characters.
    pub chunk_size: usize,
    pub chunk_overlap: usize,
}

#[derive(Debug, Clone)]
pub struct Precondition {
    pub satisfied_when: Condition,
    /// A skill's id.
    pub resolve_with: String,
}
