//! Declared memory entries and the values that they take.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fmt;
use std::sync::Arc;

pub const PROJECT_NAMESPACE: &str = "project";
/// Read-only: `channel`, `is_voice`, `language` and `sender_id`.
pub const SYSTEM_NAMESPACE: &str = "system";

/// `<namespace>.<entry>`, where the namespace is a skill's id, `project` or `system`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MemoryKey(Arc<str>);

impl MemoryKey {
    pub fn new(namespace: &str, entry: &str) -> Self {
        Self(format!("{namespace}.{entry}").into())
    }

    pub fn namespace(&self) -> &str {
        self.0.rsplit_once('.').map_or("", |(namespace, _)| namespace)
    }

    pub fn entry(&self) -> &str {
        self.0.rsplit_once('.').map_or(&self.0, |(_, entry)| entry)
    }
}

impl fmt::Display for MemoryKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryType {
    Text,
    Bool,
    Int,
    Float,
    List,
    Json,
    Categorical,
    Any,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub kind: EntryType,
    /// Empty: any value of the type.
    pub enum_values: Vec<Value>,
    /// For text that is exactly this many digits, such as a PIN.
    pub digits: Option<usize>,
    pub description: Option<String>,
    /// As declared. A `collect` step also makes its entry settable: see `Skill::settable`.
    pub llm_settable: bool,
    pub initial_value: Option<Value>,
    pub private: bool,
    pub pii: bool,
    pub seed: bool,
    pub write_once: bool,
}

impl Entry {
    /// Converts `value` to this entry's type where nothing is lost, or says why not. Null always passes.
    pub fn coerce(&self, _value: Value) -> Result<Value, String> {
        todo!()
    }
}
