//! Instructions for the model: `if:` paragraphs and `@` tokens.

use super::Context;
use super::markdown::RawParagraph;
use crate::load::yaml::Field;
use crate::memory::is_name_character;
use crate::{Location, MemoryKey, Paragraph, Prose, ProsePart, SYSTEM_NAMESPACE, built_in, framework};

pub fn read_paragraphs(paragraphs: &[RawParagraph], context: &Context) -> Vec<Paragraph> {
    let report = context.scope.names.report;
    let mut read = Vec::new();
    for (index, RawParagraph { text, at }) in paragraphs.iter().enumerate() {
        let Some(scoped) = text.strip_prefix("if:") else {
            read.push(Paragraph { condition: None, text: read_text(text, at, true, context) });
            continue;
        };
        let (condition, text) = scoped.split_once('\n').unwrap_or((scoped, ""));
        let column = "if:".len() + condition.chars().take_while(|c| c.is_whitespace()).count() + 1;
        let condition = Some(context.scope.parse_condition(condition, &Location { column, ..at.clone() }));
        let fix = "remove the blank line: an `if:` governs only the lines up to the next blank one";
        if text.is_empty() {
            report.warning("prose.empty_if", at, "this `if:` governs no text", fix);
        } else if let Some(next) = paragraphs.get(index + 1)
            && is_list_item(&next.text)
        {
            let message = "this list is always shown, whatever the `if:` above it says";
            report.warning("prose.list_outside_if", &next.at, message, fix);
        }
        let below = Location { line: at.line + 1, ..at.clone() };
        read.push(Paragraph { condition, text: read_text(text, &below, true, context) });
    }
    read
}

pub fn read_instructions(field: Field, context: &Context) -> Prose {
    let text = field.required("say what the model should do in this step").text().unwrap_or_default();
    read_text(&text, &field.at(), field.is_literal_block(), context)
}

/// `as_in_file`: the text has the lines that it has in the file, so a finding can point at its own.
fn read_text(text: &str, start: &Location, as_in_file: bool, context: &Context) -> Prose {
    let mut parts = Vec::new();
    for (index, line) in text.split_inclusive('\n').enumerate() {
        let at = |column: usize| match as_in_file {
            true => {
                Location { file: start.file.clone(), line: start.line + index, column: start.column + column }
            }
            false => start.clone(),
        };
        lint_line(line, &at(0), context);
        read_line(line, &at, context, &mut parts);
    }
    Prose(parts)
}

fn read_line(line: &str, at: &dyn Fn(usize) -> Location, context: &Context, parts: &mut Vec<ProsePart>) {
    let mut push = |part| match (parts.last_mut(), part) {
        (_, ProsePart::Text(text)) if text.is_empty() => {}
        (Some(ProsePart::Text(earlier)), ProsePart::Text(text)) => earlier.push_str(&text),
        (_, part) => parts.push(part),
    };
    let mut literal_from = 0;
    for (column, (offset, _)) in
        line.char_indices().enumerate().filter(|(_, (_, character))| *character == '@')
    {
        // After a letter or a digit it is an e-mail address.
        if !line[..offset].ends_with(char::is_alphanumeric)
            && let Some((part, length)) = read_token(&line[offset + 1..], &at(column), context)
        {
            push(ProsePart::Text(line[literal_from..offset].into()));
            push(part);
            literal_from = offset + 1 + length;
        }
    }
    push(ProsePart::Text(line[literal_from..].into()));
}

/// The token that `text` starts with, and its length. A faulty one is reported and stays text.
fn read_token(text: &str, at: &Location, context: &Context) -> Option<(ProsePart, usize)> {
    let kind = leading_name(text)?;
    let name = leading_name(text[kind.len()..].strip_prefix('.')?)?;
    let length = kind.len() + 1 + name.len();
    let names = context.scope.names;
    let part = match kind {
        "tool" => ProsePart::Text(framework::canonical(name).unwrap_or(name).into()),
        "skill" => ProsePart::Skill(names.skill(name, at)?),
        "block" => {
            let blocks = names.skills[context.id].as_ref()?;
            if !blocks.iter().any(|block| block == name) {
                let otherwise = format!("add `:::ordered_block id={name}` to this skill");
                let fix = names.report.suggest(name, blocks.iter().map(String::as_str), otherwise);
                names.report.error(
                    "block.unknown_block",
                    at,
                    format!("this skill has no block `{name}`"),
                    fix,
                );
                return None;
            }
            ProsePart::Block(name.into())
        }
        "memory" | "session" => {
            let entry = text[length..].strip_prefix('.').and_then(leading_name);
            let (message, fix) = match entry {
                Some(entry) if name != SYSTEM_NAMESPACE => {
                    let length = length + 1 + entry.len();
                    return Some((ProsePart::Memory(context.scope.readable(&text[..length], at)?), length));
                }
                Some(_) => ("prose cannot quote `system` entries", "test the entry in an `if:` paragraph"),
                None => ("this token names no entry", "write `@memory.<skill or project>.<entry>`"),
            };
            names.report.error("prose.invalid_memory_token", at, message, fix);
            return None;
        }
        _ => return None,
    };
    Some((part, length))
}

fn leading_name(text: &str) -> Option<&str> {
    let name = &text[..text.find(|c| !is_name_character(c)).unwrap_or(text.len())];
    // Two hyphens, or a last one, are punctuation.
    Some(name.split("--").next()?.trim_end_matches('-')).filter(|name| !name.is_empty())
}

fn is_list_item(text: &str) -> bool {
    let text = text.trim_start();
    let after_number = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let markers: &[&str] = if after_number.len() < text.len() { &[". ", ") "] } else { &["- ", "* ", "+ "] };
    markers.iter().any(|marker| after_number.starts_with(marker))
}

fn lint_line(line: &str, at: &Location, context: &Context) {
    let names = context.scope.names;
    let report = names.report;
    let is_marker = line.trim_start().get(..3).is_some_and(|start| start.eq_ignore_ascii_case("if:"));
    if line.starts_with("else:") || line.starts_with("elif:") {
        let fix = "start a new paragraph with `if:` and the opposite condition";
        report.error("prose.else", at, "prose has no `else:` or `elif:`", fix);
        return;
    } else if is_marker {
        let fix = "write `if:` in lower case, unindented, after a blank line, outside any block";
        report.warning(
            "prose.misplaced_if",
            at,
            "this `if:` is plain text, so what follows is always shown",
            fix,
        );
        return;
    }

    let in_word = |c: char| is_name_character(c) || c == '.' || c == '@';
    let words = line.split(|c| !in_word(c)).map(|word| word.trim_end_matches('.'));
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    for (index, &word) in words.iter().enumerate() {
        let neighbour = |index: usize| words.get(index).copied().unwrap_or_default().to_lowercase();
        if let Some(key) = MemoryKey::from_reference(word) {
            let message = format!("the model sees `{word}` as written, not its value");
            report.warning("prose.bare_reference", at, message, format!("write `@memory.{key}`"));
        } else if word.contains('_')
            && word != context.id
            && names.skills.contains_key(built_in::canonical(word))
            // Tools often share a skill's name, so the sentence must speak of a skill.
            && (neighbour(index + 1) == "skill" || ["skill", "activate"].contains(&&*neighbour(index.wrapping_sub(1))))
        {
            let message = format!(
                "`{word}` is named without `@skill.`, so it would interrupt this skill, not serve it"
            );
            report.warning("prose.unmarked_skill", at, message, format!("write `@skill.{word}`"));
        }
    }
}
