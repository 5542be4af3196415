//! A map whose keys the format fixes.

use super::Field;
use super::tree::{NO_BREAK_SPACE, RETYPE_SPACES};
use crate::did_you_mean;
use std::cell::RefCell;

/// Misspelt or misplaced, each of these would leave something open, so that is an error wherever it happens.
const GUARDS: [&str; 17] = [
    "requires",
    "precondition",
    "tool_constraints",
    "requires_confirmation",
    "block_only",
    "complete_when",
    "utter",
    "hidden",
    "disabled",
    "llm_invokable",
    "condition",
    "pii",
    "private",
    "mutable",
    "enum_values",
    "digits",
    "retention",
];

/// When it is dropped it reports every key that nobody asked for, so none can be lost in silence.
pub struct Fields<'a> {
    entries: RefCell<Vec<Field<'a>>>,
    known: RefCell<Vec<&'static str>>,
    map: Field<'a>,
    strict: bool,
}

impl<'a> Field<'a> {
    /// Unknown keys are warnings, but for the [`GUARDS`].
    pub fn fields(self) -> Fields<'a> {
        Fields { entries: self.entries().into(), known: RefCell::default(), map: self, strict: false }
    }

    /// Unknown keys are errors.
    pub fn strict_fields(self) -> Fields<'a> {
        let mut fields = self.fields();
        fields.strict = true;
        fields
    }
}

impl<'a> Fields<'a> {
    pub fn get(&self, key: &'static str) -> Field<'a> {
        self.known.borrow_mut().push(key);
        self.map.child(key)
    }

    pub fn unsupported(&self, keys: &[&'static str]) {
        keys.iter().for_each(|key| self.get(key).unsupported());
    }

    /// Takes the keys that nobody has asked for, which are then the caller's to report.
    pub fn take_rest(&self) -> Vec<Field<'a>> {
        let known = self.known.borrow();
        self.entries.take().into_iter().filter(|field| !known.contains(&field.name)).collect()
    }

    pub fn report_unknown(&self, field: Field) {
        let message = format!("unknown key {}", field.label());
        let known = self.known.borrow();
        let fix = if field.name.contains(NO_BREAK_SPACE) {
            RETYPE_SPACES.into()
        } else if field.name.contains(':') {
            "put a space after the colon".into()
        } else {
            let otherwise =
                format!("remove it or check its indentation; the keys here are: {}", known.join(", "));
            field.report().suggest(field.name, known.iter().copied(), otherwise)
        };
        let meant = did_you_mean(field.name, known.iter().copied()).unwrap_or(field.name);
        if self.strict || GUARDS.contains(&meant) {
            field.key_error(message, fix)
        } else {
            field.warn("config.unknown_key", message, fix)
        }
    }
}

impl Drop for Fields<'_> {
    fn drop(&mut self) {
        self.take_rest().into_iter().for_each(|field| self.report_unknown(field));
    }
}
