//! `.env`, in the dialect of python-dotenv, for which projects write it. Rust's readers follow the shell, and
//! so cut a password short at its `$`. Findings give a line's number and never its text.

use super::files::Files;
use crate::env::split_reference;
use crate::{Env, Location, Setting};
use regex::{Captures, Regex};
use std::path::Path;
use std::sync::LazyLock;

/// A setting, a comment, a blank line, or else a line that is `invalid`. Only quoted values span lines.
static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?mx) ^ [\s--\n]* (?:
        (?: export [\s--\n]+ )? (?<name> [\w.-]+ ) [\s--\n]* = (?:
            [\s--\n]* ' (?<literal> (?: \\' | [^'] )* ) ' [\s--\n]* (?: \# .* )?
          | [\s--\n]* " (?<escaped> (?: \\ (?s:.) | [^"\\] )* ) " [\s--\n]* (?: \# .* )?
          | [\s--\n]+ \# .*
          | [\s--\n]* (?<bare> [^\s'"] .*? )? (?: [\s--\n]+ \# .* )?
        )
      | \# .* | | (?<invalid> .+ )
    ) $"#;
    Regex::new(pattern).expect("the pattern is valid")
});
static ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\\([\\'"nrt])"#).expect("the pattern is valid"));

pub fn read(files: &Files) -> Env {
    let (path, mut env) = (Path::new(".env"), Env::default());
    // Python users often give this name to a virtual environment.
    if !files.has(path) || files.is_folder(path) {
        return env;
    }
    let text = files.text(path).unwrap_or_default();
    let mut at = Location::start_of(path);
    for statement in STATEMENT.captures_iter(&text) {
        if statement.name("invalid").is_some() {
            let fix = "write `NAME=value`, and close any quote that the value opens";
            files.report.error("env.invalid_line", &at, "this line does not set a variable", fix);
        } else if let Some(name) = statement.name("name") {
            match value(&statement, &env, &at) {
                Some(value) => env = env.with(name.as_str(), &value),
                None => {
                    let fix = "set it above this line, or put the value in single quotes to keep the `${`";
                    files.report.error("env.invalid_line", &at, "this value names an unset variable", fix);
                }
            }
        }
        at.line += 1 + statement[0].matches('\n').count();
    }
    env
}

/// `None` if an unset variable would leave a gap in it.
fn value(statement: &Captures, env: &Env, at: &Location) -> Option<String> {
    if let Some(literal) = statement.name("literal") {
        return Some(literal.as_str().replace(r"\'", "'"));
    }
    let text = match statement.name("escaped") {
        Some(escaped) => ESCAPE.replace_all(escaped.as_str(), unescape),
        None => statement.name("bare").map_or("", |bare| bare.as_str()).into(),
    };
    let is_one_variable =
        text.strip_prefix("${").and_then(split_reference).is_some_and(|(.., rest)| rest.is_empty());
    Setting::new(text, at.clone()).resolve(env).ok().or(is_one_variable.then(String::new))
}

fn unescape(escape: &Captures) -> String {
    match &escape[1] {
        "n" => "\n",
        "r" => "\r",
        "t" => "\t",
        itself => itself,
    }
    .into()
}
