//! Declared memory entries and the values that they take.

use crate::built_in;
use crate::condition::equal;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

pub const PROJECT_NAMESPACE: &str = "project";
/// Read-only: `channel`, `is_voice`, `language` and `sender_id`.
pub const SYSTEM_NAMESPACE: &str = "system";
/// More `system` entries, which a carrier fills from what it knows of the call.
pub const CALL_ENTRIES: [&str; 5] = ["call_id", "user_phone", "bot_phone", "direction", "answered_by"];

/// `<namespace>.<entry>`, where the namespace is a skill's id, `project` or `system`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MemoryKey(Arc<str>);

impl MemoryKey {
    pub fn new(namespace: &str, entry: &str) -> Self {
        Self(format!("{namespace}.{entry}").into())
    }

    /// Reads `session.<namespace>.<entry>` or its synonym `memory.<namespace>.<entry>`.
    pub fn from_reference(reference: &str) -> Option<Self> {
        Self::from_qualified(
            reference.strip_prefix("session.").or_else(|| reference.strip_prefix("memory."))?,
        )
    }

    /// Reads `<namespace>.<entry>`.
    pub(crate) fn from_qualified(name: &str) -> Option<Self> {
        let (namespace, entry) = name.split_once('.')?;
        (is_name(namespace) && is_name(entry)).then(|| Self::new(built_in::canonical(namespace), entry))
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

pub(crate) fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_' || character == '-'
}

/// Whether `text` can name a skill, a block or an entry.
pub(crate) fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_name_character)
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
    /// An empty string clears every entry but one of free text. The reason never quotes the value.
    pub fn coerce(&self, value: Value) -> Result<Value, String> {
        let takes_any_string = matches!(self.kind, EntryType::Text | EntryType::Any)
            && self.digits.is_none()
            && self.enum_values.is_empty();
        if value.is_null() || (value == "" && !takes_any_string) {
            return Ok(Value::Null);
        }
        if let Some(count) = self.digits {
            return to_digits(&value, count).ok_or_else(|| format!("expected exactly {count} digits"));
        }
        match self.kind.convert(value)? {
            value if self.enum_values.is_empty() => Ok(value),
            Value::Array(items) if self.kind == EntryType::List => {
                items.iter().map(|item| self.choose(item)).collect()
            }
            value => self.choose(&value),
        }
    }

    fn choose(&self, value: &Value) -> Result<Value, String> {
        let folded = |value: &Value| spelling(value).trim().to_lowercase();
        let choices = || self.enum_values.iter();
        let choice = choices().find(|choice| equal(choice, value));
        choice.or_else(|| choices().find(|choice| folded(choice) == folded(value))).cloned().ok_or_else(
            || format!("expected one of: {}", choices().map(spelling).collect::<Vec<_>>().join(", ")),
        )
    }
}

impl EntryType {
    pub fn convert(self, value: Value) -> Result<Value, String> {
        let (converted, expected) = match (self, value) {
            (Self::Json | Self::Any | Self::Categorical, value)
            | (Self::Text, value @ Value::String(_))
            | (Self::List, value @ Value::Array(_)) => return Ok(value),
            (Self::Text, Value::Array(_) | Value::Object(_)) => (None, "text"),
            (Self::Text, value) => return Ok(spelling(&value).into()),
            (Self::Bool, value) => (parse_bool(&spelling(&value)).map(Value::from), "true or false"),
            (Self::Int, value) => (to_integer(&value), "a whole number"),
            (Self::Float, value) => (to_float(&value), "a number"),
            (Self::List, value) => {
                (serde_json::from_str(&spelling(&value)).ok().filter(Value::is_array), "a list")
            }
        };
        converted.ok_or_else(|| format!("expected {expected}"))
    }
}

/// Up to here a float holds every integer exactly.
const MAX_EXACT_FLOAT: u64 = 1 << f64::MANTISSA_DIGITS;

fn spelling(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed)
}

pub(crate) fn parse_bool(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

fn to_integer(value: &Value) -> Option<Value> {
    let text = spelling(value);
    let whole =
        |float: f64| (float.fract() == 0.0 && float.abs() < MAX_EXACT_FLOAT as f64).then_some(float as i64);
    text.trim().parse::<i64>().ok().or_else(|| whole(text.trim().parse().ok()?)).map(Value::from)
}

fn to_float(value: &Value) -> Option<Value> {
    let text = spelling(value);
    let inexact =
        text.trim().parse::<i128>().is_ok_and(|whole| whole.unsigned_abs() > MAX_EXACT_FLOAT.into());
    text.trim().parse::<f64>().ok().filter(|float| float.is_finite() && !inexact).map(Value::from)
}

fn to_digits(value: &Value, count: usize) -> Option<Value> {
    let digits = match value {
        Value::String(text) => text.replace(|c: char| c.is_whitespace() || c == '-', ""),
        _ => value.as_u64()?.to_string(),
    };
    (digits.len() == count && digits.bytes().all(|byte| byte.is_ascii_digit())).then(|| digits.into())
}
