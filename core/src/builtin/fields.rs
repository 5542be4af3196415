//! Finds the values of several entries in one sentence.

use super::Field;
use crate::Awaited;
use serde_json::{Map, Value};
use std::ops::Range;

/// Words that tell two entries of one kind apart, as in `from_account` and `to_account`.
const ROLES: [&str; 2] = ["from", "to"];
const LEAD_INS: [&str; 7] =
    ["my name is ", "the name is ", "it's ", "it is ", "this is ", "that's ", "that is "];

/// The values that `said`, the words of `text`, plainly gives. One that could belong to two entries goes to
/// `asked` if that is one of them, and else to neither.
pub fn mentioned(text: &str, said: &[String], fields: &[Field], asked: Option<&Field>) -> Map<String, Value> {
    let role_of =
        |field: &Field| ROLES.into_iter().find(|role| field.name.split('_').any(|part| part == *role));
    let after_role = |field: &Field| {
        let role = role_of(field)?;
        let starts = said.iter().enumerate().filter(|(_, word)| *word == role).map(|(at, _)| at + 1);
        starts.rev().find_map(|start| {
            let length =
                said[start..].iter().take(3).take_while(|word| !ROLES.contains(&word.as_str())).count();
            let (value, at) = field.kind.mention(text, &said[start..start + length])?;
            (!super::answers::is_negated(said)).then_some((value, start + at.start))
        })
    };
    let by_role: Vec<_> = fields.iter().map(after_role).collect();
    let anywhere = |field: &Field| {
        let is_asked = Some(field) == asked;
        let (value, at) =
            field.kind.mention(text, said).or_else(|| split_choice(field, said).filter(|_| is_asked))?;
        let is_stray = match field.kind {
            // "The other one", or a PIN that nobody asked for.
            Awaited::Number => !is_asked && said[at.clone()] == ["one"],
            Awaited::Digits(_) | Awaited::Keypad { .. } => !is_asked,
            _ => false,
        };
        let is_taken = by_role.iter().flatten().any(|(_, start)| *start == at.start);
        let is_opposed =
            role_of(field).zip(role_before(&said[..at.start])).is_some_and(|(own, its)| own != its);
        (!is_stray && !is_taken && !is_opposed).then_some((value, at.start))
    };
    let found: Vec<_> = fields
        .iter()
        .zip(&by_role)
        .filter_map(|(field, by_role)| Some((field, by_role.clone().or_else(|| anywhere(field))?)))
        .collect();
    let is_contested =
        |field: &Field, start: usize| found.iter().any(|(other, (_, its))| *other != field && *its == start);
    let clear =
        found.iter().filter(|(field, (_, start))| Some(*field) == asked || !is_contested(field, *start));
    clear.map(|(field, (value, _))| (field.name.clone(), value.clone())).collect()
}

/// A recognizer may write a choice as two words and swallow its last letter: "check in" for "checking".
fn split_choice(field: &Field, said: &[String]) -> Option<(Value, Range<usize>)> {
    let Awaited::Choice(choices) = &field.kind else { return None };
    let mut found = said.windows(2).map(<[_]>::concat).enumerate().flat_map(|(at, joined)| {
        let is_it = move |choice: &&String| {
            joined.len() > 5
                && choice.to_lowercase().strip_prefix(&joined).is_some_and(|rest| rest.len() <= 1)
        };
        choices.iter().filter(is_it).map(move |choice| (choice.as_str().into(), at..at + 2))
    });
    let names_another = choices.iter().any(|choice| said.contains(&choice.to_lowercase()));
    found.next().filter(|_| found.next().is_none() && !names_another && !super::answers::is_negated(said))
}

/// The role that the last of `words` give to the value after them: "out of my", "into the".
fn role_before(words: &[String]) -> Option<&'static str> {
    match words.iter().map(String::as_str).rfind(|word| !["my", "our", "the", "of"].contains(word))? {
        "from" | "out" => Some("from"),
        "to" | "into" => Some("to"),
        _ => None,
    }
}

/// An answer to an open question, without its lead-in and the recognizer's full stop.
pub fn free_text(text: &str) -> &str {
    let text = text.trim();
    let lead_in = LEAD_INS
        .iter()
        .find(|lead| text.get(..lead.len()).is_some_and(|start| start.eq_ignore_ascii_case(lead)));
    let text = &text[lead_in.map_or(0, |lead| lead.len())..];
    text.strip_suffix('.').filter(|rest| !rest.contains(". ")).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::phrases::words;
    use serde_json::json;

    #[test]
    fn values_go_to_the_entries_that_they_plainly_belong_to() {
        let accounts = Awaited::Choice(vec!["checking".into(), "savings".into()]);
        let fields =
            [("from_account", accounts.clone()), ("to_account", accounts), ("amount", Awaited::Number)];
        let fields = fields.map(|(name, kind)| Field { name: name.into(), kind, value: None });
        let cases = [
            (
                "I want to move $20 to my savings from checking",
                None,
                json!({"from_account": "checking", "to_account": "savings", "amount": 20.0}),
            ),
            ("put money to savings", None, json!({"to_account": "savings"})),
            ("use my savings account", None, json!({})),
            ("use my savings account", Some(&fields[0]), json!({"from_account": "savings"})),
            ("don't take it from savings", Some(&fields[0]), json!({})),
            ("My check in account.", Some(&fields[0]), json!({"from_account": "checking"})),
            ("I want to check in", None, json!({})),
            ("make one transfer", None, json!({})),
            ("take it out of my savings", None, json!({"from_account": "savings"})),
            ("put it into checking", None, json!({"to_account": "checking"})),
        ];
        for (text, asked, expected) in cases {
            assert_eq!(Value::from(mentioned(text, &words(text), &fields, asked)), expected, "{text}");
        }
        let text = "move $50 from savings";
        assert_eq!(Value::from(mentioned(text, &words(text), &fields[1..], None)), json!({"amount": 50.0}));
    }
}
