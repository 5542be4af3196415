//! Problems found in a project, each with its place and its fix.

mod render;

use serde::{Serialize, Serializer};
use std::path::PathBuf;

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Location {
    /// Relative to the project's root.
    pub file: PathBuf,
    /// Counted from 1.
    pub line: usize,
    pub column: usize,
}

impl Location {
    /// For a finding about a whole file.
    pub fn start_of(file: impl Into<PathBuf>) -> Self {
        Self { file: file.into(), line: 1, column: 1 }
    }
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

/// Serialized as a list, by file and line.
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

    /// By place, and without the repeats that come from reading one value twice, as an alias does.
    fn sorted(&self) -> Vec<&Diagnostic> {
        let mut sorted: Vec<_> = self.0.iter().collect();
        sorted.sort_by_key(|&diagnostic| (&diagnostic.at, &diagnostic.message));
        sorted.dedup();
        sorted
    }

    pub(crate) fn tidied(&self) -> Self {
        Self(self.sorted().into_iter().cloned().collect())
    }
}

impl Serialize for Diagnostics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.sorted())
    }
}

/// The candidate that `name` is most likely a misspelling of.
pub fn did_you_mean<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The distance takes quadratic time, and nobody mistypes a name this long.
    let name = Some(name.to_lowercase()).filter(|name| name.len() <= 100)?;
    let close = candidates.into_iter().filter_map(|candidate| {
        let allowed = name.len().max(candidate.len()).div_ceil(4);
        let comparable = name.len().abs_diff(candidate.len()) <= allowed;
        let distance = comparable.then(|| strsim::osa_distance(&name, &candidate.to_lowercase()))?;
        (distance <= allowed && distance < name.len()).then_some((distance, candidate))
    });
    close.min_by_key(|(distance, _)| *distance).map(|(_, candidate)| candidate)
}
