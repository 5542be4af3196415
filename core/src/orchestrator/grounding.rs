//! Small models invent arguments. So theirs must come from the user, from memory or from a tool.

use super::Orchestrator;
use super::calls::arguments_of;
use crate::builtin::numbers::{digit_strings, numbers};
use crate::model::{Message, ToolCall};
use crate::phrases::words;
use maestro_config::framework;
use serde_json::{Map, Value};
use std::collections::HashSet;

/// A longer text is the model's own wording, in which only names and numbers are looked up.
const LONGEST_NAME: usize = 4;
/// Arguments that are the model's own wording at any length.
const WORDINGS: [&str; 8] =
    ["query", "question", "summary", "reason", "description", "message", "note", "text"];
/// Letters and digits of a code that may have been said in pieces. A shorter one could match by chance.
const SHORTEST_CODE: usize = 5;
/// From which a model may work out a date or a time.
const TIME_WORDS: &str = "today tonight tomorrow yesterday noon midnight now week month weekend monday tuesday \
    wednesday thursday friday saturday sunday january february march april may june july august september october \
    november december";

/// All that has been said to the model as a fact.
#[derive(Default)]
struct Supplied {
    words: HashSet<String>,
    numbers: Vec<f64>,
    /// Each text without its spaces, and with digits for their names.
    codes: Vec<String>,
}

impl Orchestrator {
    /// Takes invented values out of a call that stores values, since its steps ask for them. Any other call
    /// with one is refused, and `None` is returned.
    pub(super) fn grounded(&mut self, mut call: ToolCall) -> Option<ToolCall> {
        if self.turn.by_rule || !self.project.integrations.llm.iter().any(|model| model.provider.is_local()) {
            return Some(call);
        }
        let supplied = self.supplied();
        let keep_supplied = |values: &mut Map<String, Value>| {
            let invented = values.iter().filter(|(name, value)| !supplied.has(name, value));
            let invented: Vec<_> = invented.map(|(name, _)| name.clone()).collect();
            values.retain(|name, _| !invented.contains(name));
            invented
        };
        let mut arguments = arguments_of(&call);
        let invented = match framework::canonical(&call.name) {
            Some(framework::ACTIVATE) => {
                call.arguments.get_mut("fields").and_then(Value::as_object_mut).map(keep_supplied);
                Vec::new()
            }
            Some(framework::SET_FIELDS) => {
                let invented = keep_supplied(&mut arguments);
                if arguments.is_empty() {
                    invented
                } else {
                    call.arguments = arguments.into();
                    Vec::new()
                }
            }
            Some(framework::CORRECT) => {
                let entry = call.arguments["entry"].as_str().unwrap_or_default();
                keep_supplied(&mut Map::from_iter([(entry.into(), call.arguments["value"].clone())]))
            }
            Some(_) => Vec::new(),
            None => {
                // What is not in the schema never reaches the tool, and a default is the author's value.
                let spec = self.tool_specs().into_iter().find(|tool| tool.name == call.name);
                arguments.retain(|name, value| {
                    spec.as_ref().is_some_and(|spec| match spec.parameters["properties"].get(name) {
                        Some(property) => property.get("default") != Some(value),
                        None => spec.parameters["additionalProperties"] == true,
                    })
                });
                keep_supplied(&mut arguments)
            }
        };
        if invented.is_empty() {
            return Some(call);
        }
        // Left with its tools, a small model makes the same call again.
        self.turn.calls.clear();
        self.turn.must_ask = true;
        self.refuse(call, &format!("The user has not given {}. Ask for it.", invented.join(" or ")));
        None
    }

    fn supplied(&self) -> Supplied {
        let mut supplied = Supplied::default();
        let (earlier, last) = self.state.history.window(usize::MAX);
        for message in earlier.iter().chain(&last) {
            match message {
                Message::User(text) => supplied.add_text(text),
                Message::ToolResult { content, .. } => match serde_json::from_str::<Value>(content) {
                    // An error may quote the very value that was wrong.
                    Ok(result) if result.get("error").is_some() => {}
                    Ok(result) => supplied.add(&result),
                    Err(_) => supplied.add_text(content),
                },
                Message::Assistant { .. } => {}
            }
        }
        self.project.memory.keys().filter_map(|key| self.value(key)).for_each(|value| supplied.add(value));
        supplied
    }
}

impl Supplied {
    fn add(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.add_text(text),
            Value::Number(number) => self.add_text(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.add(item)),
            Value::Object(fields) => fields.iter().for_each(|(name, field)| {
                self.words.extend(words(name));
                self.add(field);
            }),
            Value::Null | Value::Bool(_) => {}
        }
    }

    fn add_text(&mut self, text: &str) {
        let mut said = words(text);
        self.numbers.extend(numbers(&said).into_iter().map(|(number, _)| number.abs()));
        self.words.extend(said.iter().map(|word| stem(word).to_owned()));
        for (digits, at) in digit_strings(&said) {
            self.numbers.extend(digits.parse::<f64>());
            said[at.clone()].fill(String::new());
            said[at.start] = digits.clone();
            self.words.insert(digits);
        }
        self.codes.push(said.concat());
    }

    fn has(&self, name: &str, value: &Value) -> bool {
        match value {
            Value::Null | Value::Bool(_) => true,
            Value::Number(number) => {
                number.as_f64().is_some_and(|number| self.numbers.contains(&number.abs()))
            }
            Value::String(text) => self.has_text(name, text),
            Value::Array(items) => items.iter().all(|item| self.has(name, item)),
            Value::Object(fields) => fields.iter().all(|(name, field)| self.has(name, field)),
        }
    }

    fn has_text(&self, name: &str, text: &str) -> bool {
        let (all, is_number) = (words(text), |word: &str| word.contains(char::is_numeric));
        let code = all.concat();
        if code.len() >= SHORTEST_CODE && self.codes.iter().any(|said| said.contains(&code)) {
            return true;
        }
        if text.parse::<jiff::civil::Date>().is_ok()
            || text.contains(':') && text.parse::<jiff::civil::Time>().is_ok()
        {
            let parts = text.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse::<f64>().ok());
            let mut parts = parts.filter(|part| *part > 0.0).flat_map(|part| [part, part - 12.0]);
            return TIME_WORDS.split(' ').any(|word| self.words.contains(word))
                || parts.any(|part| part > 0.0 && self.numbers.contains(&part));
        }
        if all.len() <= LONGEST_NAME && !name.split('_').any(|part| WORDINGS.contains(&part)) {
            return all.iter().all(|word| self.has_word(word));
        }
        // A capital that opens a sentence says nothing.
        text.split_inclusive(['.', '?', '!'])
            .flat_map(|sentence| sentence.split_whitespace().skip(1))
            .filter(|word| word.starts_with(char::is_uppercase) && *word != "I" && !word.starts_with("I'"))
            .flat_map(words)
            .chain(all.iter().filter(|word| is_number(word)).cloned())
            .all(|word| self.has_word(&word))
    }

    fn has_word(&self, word: &str) -> bool {
        let number = word.replace(',', "").parse::<f64>();
        self.words.contains(stem(word)) || number.is_ok_and(|number| self.numbers.contains(&number))
    }
}

fn stem(word: &str) -> &str {
    word.strip_suffix("'s").or(word.strip_suffix('s').filter(|stem| stem.len() > 3)).unwrap_or(word)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_value_counts_as_supplied_however_it_was_said() {
        for (said, name, value, expected) in [
            ("I want to make a transfer", "amount", json!(100), false),
            ("I want to make a transfer", "account", json!("savings"), false),
            ("send a hundred and five dollars", "amount", json!(105.0), true),
            ("send a hundred and five dollars", "amount", json!("105.00"), true),
            ("send $1,200.50", "amount", json!(1200.5), true),
            ("send $1,200.50", "amount", json!(200), false),
            ("my saving account", "account", json!("savings"), true),
            ("it's for Ann's rent", "payee", json!("Ann"), true),
            ("it's for Joanna", "payee", json!("Ann"), false),
            ("pay Ann", "payees", json!([{"name": "Ann Smith"}]), false),
            ("order A B one two three", "order_id", json!("AB-123"), true),
            ("order 4508", "order_id", json!("50"), false),
            ("oh four two one", "pin", json!("0421"), true),
            ("ann at example dot com", "email", json!("ann@example.com"), true),
            ("a table tomorrow", "date", json!("2027-01-05"), true),
            ("a table at seven", "time", json!("19:00"), true),
            ("book a table", "date", json!("2027-01-05"), false),
            ("when are you open", "query", json!("opening hours"), true),
            ("I was charged twice", "summary", json!("Double charge. The caller wants it back."), true),
            ("I was charged twice", "summary", json!("The caller was charged $40 twice."), false),
            ("I was charged twice", "summary", json!("The caller was charged twice by Acme."), false),
        ] {
            let mut supplied = Supplied::default();
            supplied.add_text(said);
            assert_eq!(supplied.has(name, &value), expected, "{value} after `{said}`");
        }
    }
}
