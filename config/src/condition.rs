//! Conditions over memory.

use crate::MemoryKey;
use serde_json::Value;
use std::fmt;

/// Where a condition finds values. `None` is an unset entry.
pub trait Memory {
    fn value(&self, key: &MemoryKey) -> Option<&Value>;
}

#[derive(Debug, Clone)]
pub struct Condition {
    source: String,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct EvaluationError(String);

impl Condition {
    pub fn evaluate(&self, _memory: &dyn Memory) -> Result<bool, EvaluationError> {
        todo!()
    }

    /// For prose only. `None` means undecided: the outcome hangs on whether an unset entry, which the model
    /// may still fill (`settable`), equals a string.
    pub fn decide(
        &self,
        _memory: &dyn Memory,
        _settable: &dyn Fn(&MemoryKey) -> bool,
    ) -> Result<Option<bool>, EvaluationError> {
        todo!()
    }

    /// The entries that it reads.
    pub fn keys(&self) -> Vec<&MemoryKey> {
        todo!()
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}
