//! Problems found in a project, each with its place and its fix.

use serde::Serialize;
use std::path::PathBuf;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Location {
    /// Relative to the project's root.
    pub file: PathBuf,
    /// Counted from 1.
    pub line: usize,
    pub column: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    /// Stable and dotted, such as `tools.unresolved_tool`.
    pub code: &'static str,
    #[serde(flatten)]
    pub at: Location,
    pub message: String,
    pub fix: String,
}

#[derive(Debug, Default)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub fn error(
        &mut self,
        code: &'static str,
        at: &Location,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) {
        let (at, message, fix) = (at.clone(), message.into(), fix.into());
        self.0.push(Diagnostic { severity: Severity::Error, code, at, message, fix });
    }

    pub fn warning(
        &mut self,
        code: &'static str,
        at: &Location,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) {
        let (at, message, fix) = (at.clone(), message.into(), fix.into());
        self.0.push(Diagnostic { severity: Severity::Warning, code, at, message, fix });
    }

    pub fn has_errors(&self) -> bool {
        self.0.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.0.iter()
    }
}

/// The candidate that `name` is most likely a misspelling of.
pub fn did_you_mean<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = candidates.into_iter().map(|candidate| (strsim::jaro_winkler(name, candidate), candidate));
    scored
        .filter(|(score, _)| *score > 0.85)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}
