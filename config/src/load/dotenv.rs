//! `.env`, in the dialect of python-dotenv, for which projects write it. Rust's readers follow the shell, and
//! so cut a password short at its `$`. Findings give a line's number and never its text.

use super::files::Files;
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
            let (value, has_gap) = value(&statement, &env, &at);
            if has_gap && !value.is_empty() {
                let fix = "set it above this line, or put the value in single quotes to keep the `${`";
                files.report.warning(
                    "env.unset_variable",
                    &at,
                    "an unset variable leaves a gap in this value",
                    fix,
                );
            }
            env = env.with(name.as_str(), &value);
        }
        at.line += 1 + statement[0].matches('\n').count();
    }
    env
}

/// With whether an unset variable was left out of it, as `PYTHONPATH=.:${PYTHONPATH}` expects.
fn value(statement: &Captures, env: &Env, at: &Location) -> (String, bool) {
    if let Some(literal) = statement.name("literal") {
        return (literal.as_str().replace(r"\'", "'"), false);
    }
    let text = match statement.name("escaped") {
        Some(escaped) => ESCAPE.replace_all(escaped.as_str(), unescape),
        None => statement.name("bare").map_or("", |bare| bare.as_str()).into(),
    };
    let (mut setting, mut has_gap) = (Setting::new(text, at.clone()), false);
    loop {
        match setting.resolve(env) {
            Ok(value) => return (value, has_gap),
            Err(unset) => setting.raw = setting.raw.replace(&format!("${{{}}}", unset.name), ""),
        }
        has_gap = true;
    }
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
