//! Where the loader's parts put their findings.

use crate::{Diagnostics, Location, did_you_mean};
use std::cell::{Cell, RefCell};

/// Each suggestion scans every candidate, so a project with thousands of faults gets only this many.
const MAX_SUGGESTIONS: usize = 200;

#[derive(Default)]
pub struct Report {
    diagnostics: RefCell<Diagnostics>,
    suggestions: Cell<usize>,
    is_lenient: Cell<bool>,
}

impl Report {
    pub fn error(
        &self,
        code: &'static str,
        at: &Location,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) {
        match self.is_lenient.get() {
            true => self.warning(code, at, message, fix),
            false => self.diagnostics.borrow_mut().error(code, at, message, fix),
        }
    }

    /// The errors that `read` finds are only warnings.
    pub fn leniently<T>(&self, read: impl FnOnce() -> T) -> T {
        let was_lenient = self.is_lenient.replace(true);
        let value = read();
        self.is_lenient.set(was_lenient);
        value
    }

    pub fn warning(
        &self,
        code: &'static str,
        at: &Location,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) {
        self.diagnostics.borrow_mut().warning(code, at, message, fix);
    }

    /// The fix for an unknown name: its likely spelling, or else `otherwise`.
    pub fn suggest<'a>(
        &self,
        name: &str,
        candidates: impl IntoIterator<Item = &'a str>,
        otherwise: impl Into<String>,
    ) -> String {
        self.suggestions.update(|count| count + 1);
        let likely = (self.suggestions.get() <= MAX_SUGGESTIONS).then(|| did_you_mean(name, candidates));
        likely.flatten().map_or_else(|| otherwise.into(), |likely| format!("did you mean `{likely}`?"))
    }

    pub fn finish(&self) -> Diagnostics {
        self.diagnostics.take().tidied()
    }
}
