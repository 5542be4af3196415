//! What is private in a log: `pii` entries, keyed digits, and the utterances that carried them.

use super::masking::{MASK, Values, remember};
use crate::event::{Event, Record};
use crate::orchestrator::plain;
use crate::state::State;
use maestro_config::{MemoryKey, Project, SYSTEM_NAMESPACE};
use serde_json::Value;
use std::collections::{BTreeMap, HashSet};

/// Card numbers and secrets are masked even by the default one.
#[derive(Default)]
pub struct Privacy {
    values: Values,
    /// The bare names of private entries. An argument or a field of such a name is masked.
    names: HashSet<String>,
    /// By the event's number. They are masked whole, since a spoken value has many spellings.
    utterances: BTreeMap<u64, String>,
}

impl Privacy {
    pub fn of(log: &[Record], project: &Project) -> Self {
        let mut privacy = Self { names: pii_names(project), ..Self::default() };
        let (mut state, mut is_keyed, mut utterance) = (State::default(), false, None);
        for record in log {
            let carries = match &record.event {
                Event::User { text } => {
                    utterance = Some((record.seq, text));
                    if is_at_lost_step(&state, project) {
                        privacy.values.add_digits_of(text);
                    }
                    std::mem::take(&mut is_keyed) || state.awaits_pii(project)
                }
                Event::MemorySet { key, value } if is_private(key, project) => {
                    privacy.names.insert(key.entry().into());
                    each_part(value, &mut |part| privacy.values.add(part));
                    !value.is_null() && state.running.is_none()
                }
                // A model may pass the value straight to a tool, or a write may be refused or held.
                Event::CallAnswered { call, .. }
                | Event::ConfirmationRequested { call, .. }
                | Event::ToolStarted { call, .. } => {
                    each_named(&call.arguments, &privacy.names, &mut |part| privacy.values.add(part))
                        && !matches!(record.event, Event::ToolStarted { .. })
                }
                Event::Keyed | Event::TurnEnded => {
                    (is_keyed, utterance) = (record.event == Event::Keyed, None);
                    false
                }
                _ => false,
            };
            if let Some((seq, text)) = utterance.filter(|_| carries) {
                privacy.values.add_digits_of(text);
                privacy.utterances.insert(seq, text.clone());
            }
            state.apply(record, project);
        }
        privacy
    }

    /// From now on, log lines do not show what these records set, or put in a call by a private name.
    pub(crate) fn keep_out_of_logs<'a>(records: impl IntoIterator<Item = &'a Record>, project: &Project) {
        for record in records {
            match &record.event {
                Event::MemorySet { key, value } if is_private(key, project) => {
                    each_part(value, &mut remember)
                }
                Event::ToolStarted { call, .. } | Event::ConfirmationRequested { call, .. } => {
                    _ = each_named(&call.arguments, &pii_names(project), &mut remember)
                }
                _ => {}
            }
        }
    }

    pub fn text(&self, text: &str) -> String {
        self.values.mask(text, text.len())
    }

    /// The first `length` bytes.
    pub fn start_of(&self, text: &str, length: usize) -> String {
        self.values.mask(text, length)
    }

    pub fn utterance(&self, seq: u64, text: &str) -> String {
        if self.utterances.contains_key(&seq) { MASK.into() } else { self.text(text) }
    }

    /// For users' words whose events are not known, as in a prompt.
    pub fn words(&self, text: &str) -> String {
        let is_private =
            self.utterances.values().any(|said| !said.is_empty() && text.starts_with(said.trim()));
        if is_private { MASK.into() } else { self.text(text) }
    }

    pub fn field(&self, name: &str, value: &Value) -> Value {
        if is_named(name, &self.names) && !value.is_null() { MASK.into() } else { self.json(value) }
    }

    pub fn json(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.text(text).into(),
            Value::Number(number) => Some(self.text(&number.to_string()))
                .filter(|text| *text != number.to_string())
                .map_or(value.clone(), Value::from),
            Value::Array(items) => items.iter().map(|item| self.json(item)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(name, it)| (self.text(name), self.field(name, it))).collect()
            }
            Value::Null | Value::Bool(_) => value.clone(),
        }
    }
}

fn pii_names(project: &Project) -> HashSet<String> {
    project.memory.iter().filter(|(_, entry)| entry.pii).map(|(key, _)| key.entry().into()).collect()
}

/// The name may have its namespace.
fn is_named(name: &str, names: &HashSet<String>) -> bool {
    name.rsplit('.').next().is_some_and(|bare| names.contains(bare))
}

/// Takes the parts of each field, at any depth, that has one of these names. Gives whether there was one.
fn each_named(value: &Value, names: &HashSet<String>, take: &mut impl FnMut(&str)) -> bool {
    let mut has_any = false;
    for item in value.as_array().into_iter().flatten() {
        has_any |= each_named(item, names, take);
    }
    for (name, field) in value.as_object().into_iter().flatten() {
        if is_named(name, names) {
            each_part(field, take);
            has_any = true;
        }
        has_any |= each_named(field, names, take);
    }
    has_any
}

/// A skill or step that the project no longer has may have asked for a `pii` entry.
fn is_at_lost_step(state: &State, project: &Project) -> bool {
    state.stack.top().is_some_and(|frame| {
        !project.skills.contains_key(&frame.skill)
            || frame.position().is_some() && frame.step(project).is_none()
    })
}

/// An entry that the project no longer has may have been `pii`.
fn is_private(key: &MemoryKey, project: &Project) -> bool {
    project.memory.get(key).map_or(key.namespace() != SYSTEM_NAMESPACE, |entry| entry.pii)
}

fn each_part(value: &Value, take: &mut impl FnMut(&str)) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| each_part(item, take)),
        Value::Object(fields) => fields.values().for_each(|field| each_part(field, take)),
        Value::String(_) | Value::Number(_) => take(&plain(value)),
        Value::Null | Value::Bool(_) => {}
    }
}
