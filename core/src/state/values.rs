//! The values in a conversation's memory.

use crate::orchestrator::plain;
use maestro_config::{Memory, MemoryKey, Project, SYSTEM_NAMESPACE};
use serde_json::Value;
use std::collections::HashMap;

/// Stands in for the value of a `pii` entry.
pub const MASK: &str = "[set]";

/// Holds what was written, null included. An entry that was not has its initial value.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Values(HashMap<MemoryKey, Value>);

impl Values {
    pub fn with_system(entries: impl IntoIterator<Item = (&'static str, Value)>) -> Self {
        Self(
            entries
                .into_iter()
                .map(|(name, value)| (MemoryKey::new(SYSTEM_NAMESPACE, name), value))
                .collect(),
        )
    }

    pub fn get<'a>(&'a self, project: &'a Project, key: &MemoryKey) -> Option<&'a Value> {
        let initial = || project.memory.get(key)?.initial_value.as_ref();
        self.0.get(key).or_else(initial).filter(|value| !value.is_null())
    }

    /// An initial value is not a write.
    pub fn was_written(&self, key: &MemoryKey) -> bool {
        self.0.get(key).is_some_and(|value| !value.is_null())
    }

    /// For conditions.
    pub fn view<'a>(&'a self, project: &'a Project) -> impl Memory + 'a {
        View(self, project)
    }

    /// Whether a `pii` entry holds `value`, even as another type: "42" is 42 to a tool that takes a number.
    pub(super) fn is_pii(&self, project: &Project, value: &Value) -> bool {
        self.0.iter().any(|(key, held)| {
            project.memory.get(key).is_some_and(|entry| entry.pii)
                && !held.is_null()
                && plain(held) == plain(value)
        })
    }

    pub(super) fn set(&mut self, key: &MemoryKey, value: &Value) {
        self.0.insert(key.clone(), value.clone());
    }

    pub(super) fn reset(&mut self, namespace: &str) {
        self.0.retain(|key, _| key.namespace() != namespace);
    }

    /// What a new session starts with.
    pub(super) fn cleared(&self) -> Self {
        let system = self.0.iter().filter(|(key, _)| key.namespace() == SYSTEM_NAMESPACE);
        Self(system.map(|(key, value)| (key.clone(), value.clone())).collect())
    }
}

struct View<'a>(&'a Values, &'a Project);

impl Memory for View<'_> {
    fn value(&self, key: &MemoryKey) -> Option<&Value> {
        self.0.get(self.1, key)
    }
}
