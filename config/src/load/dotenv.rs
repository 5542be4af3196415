//! `.env`. Its findings give a line's number and never its text.

use super::files::Files;
use crate::{Env, Location};
use std::path::Path;

pub fn read(files: &Files) -> Env {
    let path = Path::new(".env");
    // Python users often give this name to a virtual environment.
    if !files.has(path) || files.is_folder(path) {
        return Env::default();
    }
    let text = files.text(path).unwrap_or_default();
    let at = |index: usize| Location { line: index + 1, ..Location::start_of(path) };
    for (index, _) in text.lines().enumerate().filter(|(_, line)| has_bare_dollar(line)) {
        let fix = "put the value in single quotes to keep the `$`, or write `${NAME}` for a variable";
        files.report.warning(
            "env.bare_dollar",
            &at(index),
            "a `$` here is read as the start of a variable",
            fix,
        );
    }
    // The parser gives no positions, so each result is matched to the next line that holds its text.
    let mut lines = text.lines().enumerate().filter(|(_, line)| !line.trim_start().starts_with('#'));
    let mut locate =
        |part: &str| at(lines.find(|(_, line)| line.contains(part)).map_or(0, |(index, _)| index));
    let variables = dotenvy::from_read_iter(text.as_bytes()).filter_map(|variable| {
        let at = locate(match &variable {
            Ok((name, _)) => name,
            Err(dotenvy::Error::LineParse(culprit, _)) => culprit.lines().next().unwrap_or_default(),
            Err(_) => "",
        });
        if variable.is_err() {
            let fix = "write `NAME=value`, with single quotes around a value that has spaces or backslashes";
            files.report.error("env.invalid_line", &at, "this line does not set a variable", fix);
        }
        variable.ok()
    });
    variables.collect()
}

fn has_bare_dollar(line: &str) -> bool {
    let Some((name, value)) = line.split_once('=') else { return false };
    let value = value.split(" #").next().unwrap_or_default().trim_start();
    !name.contains('#')
        && !value.starts_with('\'')
        && value.replace("\\$", "").split('$').skip(1).any(|after| !after.starts_with('{'))
}
