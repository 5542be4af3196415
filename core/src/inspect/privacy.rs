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
        let entries = project.memory.iter().filter(|(_, entry)| entry.pii);
        let mut privacy =
            Self { names: entries.map(|(key, _)| key.entry().into()).collect(), ..Self::default() };
        let (mut state, mut is_keyed, mut utterance) = (State::default(), false, None);
        for record in log {
            let carries = match &record.event {
                Event::User { text } => {
                    utterance = Some((record.seq, text));
                    std::mem::take(&mut is_keyed) || state.awaits_pii(project)
                }
                Event::MemorySet { key, value } if is_private(key, project) => {
                    privacy.names.insert(key.entry().into());
                    each_part(value, &mut |part| privacy.values.add(part));
                    !value.is_null() && state.running.is_none()
                }
                // A model may pass the value straight to a tool, or a write may be refused.
                Event::CallAnswered { call, .. } | Event::ToolStarted { call, .. } => {
                    privacy.add_named(&call.arguments) && matches!(record.event, Event::CallAnswered { .. })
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

    /// From now on, log lines do not show what these records set.
    pub(crate) fn keep_out_of_logs<'a>(records: impl IntoIterator<Item = &'a Record>, project: &Project) {
        for record in records {
            if let Event::MemorySet { key, value } = &record.event
                && is_private(key, project)
            {
                each_part(value, &mut remember);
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
        if self.is_named(name) && !value.is_null() { MASK.into() } else { self.json(value) }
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

    /// The name may have its namespace.
    fn is_named(&self, name: &str) -> bool {
        name.rsplit('.').next().is_some_and(|bare| self.names.contains(bare))
    }

    /// Whether any field, at any depth, has a private entry's name.
    fn add_named(&mut self, value: &Value) -> bool {
        let mut has_any = false;
        for (name, field) in value.as_object().into_iter().flatten() {
            if self.is_named(name) {
                each_part(field, &mut |part| self.values.add(part));
                has_any = true;
            }
            has_any |= self.add_named(field);
        }
        has_any
    }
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
