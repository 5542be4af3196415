//! Responses: wording that is sent as written.

use crate::{Condition, Location, MemoryKey};
use indexmap::IndexMap;

#[derive(Debug, Clone)]
pub struct Response {
    /// Those with a condition, in order, then exactly one without.
    pub variants: Vec<Variant>,
    /// By skill: the variants of each that gives this name a wording of its own.
    pub of_skills: IndexMap<String, Vec<Variant>>,
    /// Shipped with the product and not replaced by the project.
    pub built_in: bool,
    pub at: Location,
}

impl Response {
    pub fn variants_in(&self, skill: &str) -> &[Variant] {
        self.of_skills.get(skill).unwrap_or(&self.variants)
    }

    pub fn all_variants(&self) -> impl Iterator<Item = &Variant> {
        self.variants.iter().chain(self.of_skills.values().flatten())
    }
}

#[derive(Debug, Clone)]
pub struct Variant {
    pub text: Template,
    pub condition: Option<Condition>,
    pub rephrase: bool,
    /// `allow_interruptions`
    pub interruptible: bool,
    pub buttons: Vec<ButtonSpec>,
}

#[derive(Debug, Clone)]
pub enum ButtonSpec {
    Fixed {
        title: Template,
        payload: Template,
    },
    /// The named tool's latest result lists the buttons.
    FromTool(String),
}

/// Text with placeholders, trimmed at both ends.
#[derive(Debug, Clone)]
pub struct Template(pub Vec<TemplatePart>);

#[derive(Debug, Clone)]
pub enum TemplatePart {
    Text(String),
    /// `{session.<namespace>.<entry>}`
    Entry(MemoryKey),
    /// `{entry}`, looked up at delivery. It stays literal if it names no entry.
    Bare(String),
}

/// The entry and the written value of a `set:session.<namespace>.<entry>=<value>` payload.
pub fn parse_set_payload(payload: &str) -> Option<(MemoryKey, &str)> {
    let (reference, value) = payload.trim().strip_prefix("set:")?.split_once('=')?;
    Some((MemoryKey::from_reference(reference.trim())?, value.trim()))
}
