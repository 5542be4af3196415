//! Findings as a person reads them in a terminal.

use super::{Diagnostic, Diagnostics, Severity};
use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use std::path::Path;

/// A longer line is data, and of no help in a terminal.
const MAX_QUOTED_BYTES: usize = 1_000;

impl Diagnostics {
    /// Every finding, by file and line, each followed by a blank line. Lines are quoted from the files under
    /// `root`, except those of `.env` and of integrations, and any that may hold a secret.
    pub fn render(&self, root: &Path) -> String {
        let mut rendered = String::new();
        for findings in self.sorted().chunk_by(|a, b| a.at.file == b.at.file) {
            let text = quotable_text(root, &findings[0].at.file).unwrap_or_default();
            let lines: Vec<_> = text.lines().collect();
            for finding in findings {
                let line = lines.get(finding.at.line.wrapping_sub(1)).copied();
                rendered += &render_one(finding, line.filter(|line| is_quotable(line)));
                rendered += "\n\n";
            }
        }
        rendered
    }
}

fn render_one(finding: &Diagnostic, line: Option<&str>) -> String {
    let Diagnostic { severity, code, at, message, fix } = finding;
    let level = if *severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    let title = level.primary_title(message).id(*code);
    let path = at.file.to_string_lossy();
    let marked = line.and_then(|line| Some((line, line.char_indices().nth(at.column.saturating_sub(1))?.0)));
    let group = match marked {
        Some((line, start)) => {
            let word = line[start..].split([' ', ':', ',', '}']).next().unwrap_or_default();
            let mark = AnnotationKind::Primary.span(start..start + word.len());
            title.element(Snippet::source(line).line_start(at.line).path(path).annotation(mark))
        }
        None => title.element(Origin::path(path).line(at.line).char_column(at.column)),
    };
    Renderer::plain().render(&[group.element(Level::HELP.message(fix))])
}

/// The files are listed because the integrations file, which is full of secrets, may have any name.
fn quotable_text(root: &Path, file: &Path) -> Option<String> {
    let is_listed =
        ["agent.yml", "memory.yml", "responses.yml", "skill.md"].iter().any(|name| file.ends_with(name))
            || file.extension().is_some_and(|extension| extension == "py");
    is_listed.then(|| crate::load::peek(&root.join(file))).flatten()
}

fn is_quotable(line: &str) -> bool {
    let gives_a_secret = |name: &str| {
        let name = name.trim_end_matches([' ', '"', '\'']).to_lowercase();
        ["key", "token", "secret", "password"].iter().any(|word| name.ends_with(word))
    };
    line.len() <= MAX_QUOTED_BYTES && !line.rsplit([':', '=']).skip(1).any(gives_a_secret)
}
