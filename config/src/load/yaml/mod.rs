//! A typed reader of YAML that reports what is wrong and carries on, so one run finds every problem.

mod field;
mod fields;
mod tree;

pub use field::{Field, time_unit};
pub use fields::Fields;
pub use tree::NO_BREAK_SPACE;

use super::report::Report;
use crate::{Env, Location};
use saphyr_parser::Marker;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub struct Document<'a> {
    file: PathBuf,
    /// The line of the file on which the YAML starts.
    first_line: usize,
    /// `None` if it could not be read, which has been reported.
    root: Option<Rc<tree::Node>>,
    /// For errors that have no code of their own.
    code: &'static str,
    /// Set where `${VAR}` is expanded.
    env: Option<&'a Env>,
    report: &'a Report,
}

impl<'a> Document<'a> {
    /// `text` is `None` for a file whose failure has been reported already.
    pub fn parse(
        text: Option<&str>,
        file: &Path,
        first_line: usize,
        code: &'static str,
        report: &'a Report,
    ) -> Self {
        let (root, problems) = text.map(tree::parse).unwrap_or_default();
        let document = Self { file: file.into(), first_line, root, code, env: None, report };
        for problem in problems {
            report.error(problem.code, &document.locate(problem.at), problem.message, problem.fix);
        }
        document
    }

    pub fn with_variables(self, env: &'a Env) -> Self {
        Self { env: Some(env), ..self }
    }

    fn locate(&self, at: Marker) -> Location {
        Location {
            file: self.file.clone(),
            line: self.first_line + at.line().max(1) - 1,
            column: at.col() + 1,
        }
    }
}

/// A key as messages quote it. With a space missing after its colon, a key runs on into a value, maybe a secret.
fn shown_key(key: &str) -> String {
    let kept: String =
        key.chars().take_while(|c| !matches!(c, ':' | '=' | ' ') && !c.is_control()).take(64).collect();
    if kept.len() < key.len() { kept + "…" } else { kept }
}
