//! A project's own tests: `tests/e2e/` and `eval/scenarios/`.

use crate::{Location, MemoryKey, ModelSettings};
use regex::Regex;
use serde_json::{Map, Value};

#[derive(Debug, Default)]
pub struct Suite {
    pub cases: Vec<Case>,
    /// Plays the user in a scenario. Empty: the project's own model does.
    pub simulator: Vec<ModelSettings>,
    /// Judges criteria. Empty: the project's own model does.
    pub judge: Vec<ModelSettings>,
}

#[derive(Debug)]
pub struct Case {
    pub name: String,
    pub at: Location,
    /// What these entries start with, in place of their `initial_value`.
    pub initial_values: Vec<(MemoryKey, Value)>,
    pub exchanges: Vec<Exchange>,
}

/// Something that the user does, and what must happen meanwhile.
#[derive(Debug)]
pub struct Exchange {
    pub user: UserPart,
    pub metadata: Map<String, Value>,
    pub assertions: Vec<Assertion>,
}

#[derive(Debug)]
pub enum UserPart {
    Message(String),
    /// A whole conversation, held by a model with these instructions.
    Simulated(String),
}

#[derive(Debug)]
pub struct Assertion {
    pub expects: Expectation,
    pub at: Location,
}

#[derive(Debug)]
pub enum Expectation {
    /// In this order, with anything between.
    Sequence(Vec<Occurrence>),
    Never(Occurrence),
    /// A sentence that a model judges.
    Criterion(String),
}

#[derive(Debug)]
pub enum Occurrence {
    Skill {
        skill: String,
        block: Option<String>,
        stage: Stage,
    },
    /// A tool ran, or a response of this name was sent.
    Action(String),
    /// Any of `keys`, since a bare name may be declared in several skills.
    MemorySet {
        keys: Vec<MemoryKey>,
        value: Option<Value>,
    },
    Said {
        response: Option<String>,
        pattern: Option<Regex>,
        buttons: Vec<String>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Started,
    Completed,
    Cancelled,
}
