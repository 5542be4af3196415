//! Dialogues written as text, in which the model may use only what each request shows it.
//!
//! ```text
//! == a title, which starts a conversation
//! user: What do I owe?
//! model: activate billing                        one line for each model call of the turn
//! model: get_bill {"month": "May"}
//! model: You owe 40 euros. | complete_skill      text and calls in one reply
//! then: ran get_bill, done billing, utter_thanks events, in this order
//! says: 40 euros                                 part of what the user is told
//! ```
//!
//! A turn fails if the engine asks the model more or less often than that, refuses a call or drops a text.

use crate::{Answer, Daemon, Model, Project};
use serde_json::{Value, json};

/// A turn as it was played.
pub struct Played {
    pub user: String,
    pub requests: Vec<Value>,
    /// As `then:` spells them.
    pub events: Vec<String>,
}

#[derive(Default)]
struct Turn<'a> {
    title: &'a str,
    user: &'a str,
    answers: Vec<Answer>,
    then: Vec<&'a str>,
    says: Vec<&'a str>,
}

/// Plays every dialogue, each up to its first fault, and then panics if there was any.
pub async fn play(script: &str, project: &Project, daemon: &Daemon, model: &Model) -> Vec<Played> {
    let (mut played, mut faults) = (Vec::new(), Vec::new());
    let log = || project.query("maestro.db", "SELECT record FROM events ORDER BY conversation, seq");
    for dialogue in parse(script).chunk_by(|a, b| a.title == b.title) {
        for turn in dialogue {
            let logged = log().len();
            model.will(turn.answers.clone());
            let said = daemon.say(turn.title, turn.user).await;
            let events = log()[logged..].iter().filter_map(|record| describe(record)).collect();
            let outcome = Played { user: turn.user.into(), requests: model.take_requests(), events };
            if let Err(fault) = turn.check(&outcome, &said) {
                let Turn { title, user, .. } = turn;
                faults.push(format!(
                    "{title}: {user}\n  {fault}\n  events: {:?}\n  said: {said:?}",
                    outcome.events
                ));
                break;
            }
            played.push(outcome);
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    played
}

/// The `model:` lines alone, for a command that holds the conversation itself.
pub fn answers(script: &str) -> Vec<Answer> {
    script.lines().filter_map(|line| line.trim().strip_prefix("model: ")).map(answer).collect()
}

fn parse(script: &str) -> Vec<Turn<'_>> {
    let (mut turns, mut title) = (Vec::new(), "");
    for line in script.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match (line.split_once(' '), turns.last_mut()) {
            (Some(("==", text)), _) => title = text,
            (Some(("user:", user)), _) => turns.push(Turn { title, user, ..Turn::default() }),
            (Some(("model:", reply)), Some(turn)) => turn.answers.push(answer(reply)),
            (Some(("then:", events)), Some(turn)) => turn.then.extend(events.split(", ")),
            (Some(("says:", text)), Some(turn)) => turn.says.push(text),
            _ => panic!("this is no line of a script: {line}"),
        }
    }
    turns
}

/// Text starts with a capital, and a call does not.
fn answer(reply: &str) -> Answer {
    let (texts, calls): (Vec<_>, Vec<_>) =
        reply.split(" | ").partition(|part| part.starts_with(char::is_uppercase));
    let call = |call: &str| {
        let (name, rest) = call.split_once(' ').unwrap_or((call, "{}"));
        let parse =
            |json| serde_json::from_str::<Value>(json).unwrap_or_else(|error| panic!("{call}: {error}"));
        let arguments = match (name, rest.split_once(' ')) {
            ("activate", None) => json!({"target_id": rest}),
            ("activate", Some((target, fields))) => json!({"target_id": target, "fields": parse(fields)}),
            _ => parse(rest),
        };
        (name.to_owned(), arguments)
    };
    Answer::Reply { text: texts.concat(), calls: calls.into_iter().map(call).collect() }
}

fn describe(record: &str) -> Option<String> {
    let record: Value = serde_json::from_str(record).unwrap();
    let text = |pointer| record.pointer(pointer).and_then(Value::as_str);
    Some(match text("/event")? {
        "bot" => text("/message/response")?.into(),
        "skill_started" => format!("started {}", text("/skill")?),
        "skill_ended" if record["cancelled"] == true => format!("cancelled {}", text("/skill")?),
        "skill_ended" => format!("done {}", text("/skill")?),
        "session_ended" => "closed".into(),
        "call_answered" => format!("refused {}: {}", record["call"]["name"], record["result"].get("error")?),
        "tool_finished" => match record["outcome"].as_object()?.iter().next()? {
            (outcome, _) if outcome == "succeeded" => format!("ran {}", text("/tool")?),
            (outcome, _) if outcome == "failed" => format!("failed {}", text("/tool")?),
            (_, reason) => format!("broke {}: {reason}", text("/tool")?),
        },
        _ => return None,
    })
}

impl Turn<'_> {
    fn check(&self, Played { requests, events, .. }: &Played, said: &str) -> Result<(), String> {
        let mut texts = self.says.clone();
        for (answer, request) in self.answers.iter().zip(requests) {
            let Answer::Reply { text, calls } = answer else { continue };
            check_numbers(text, request)?;
            calls.iter().try_for_each(|(name, arguments)| check_call(name, arguments, request))?;
            texts.push(text);
        }
        if requests.len() != self.answers.len() {
            return Err(format!("the model was called {} times, not {}", requests.len(), self.answers.len()));
        }
        if let Some(event) =
            events.iter().find(|event| event.starts_with("refused") || event.starts_with("broke"))
        {
            return Err(event.clone());
        }
        if let Some(text) = texts.iter().find(|text| !said.contains(**text)) {
            return Err(format!("the user was not told: {text}"));
        }
        let mut rest = events.iter();
        match self.then.iter().find(|expected| !rest.any(|event| event == **expected)) {
            Some(missing) => Err(format!("this did not happen in its place: {missing}")),
            None => Ok(()),
        }
    }
}

fn check_call(name: &str, arguments: &Value, request: &Value) -> Result<(), String> {
    let mut tools =
        request["tools"].as_array().into_iter().flatten().map(|tool| tool.get("function").unwrap_or(tool));
    let tool = tools.find(|tool| tool["name"] == name).ok_or(format!("{name} was not offered"))?;
    let schema = tool.get("parameters").unwrap_or(&tool["input_schema"]);
    for (argument, value) in arguments.as_object().unwrap() {
        let property =
            schema["properties"].get(argument).ok_or(format!("{name} did not offer {argument}"))?;
        if property["enum"].as_array().is_some_and(|choices| !choices.contains(value)) {
            return Err(format!("{name} did not offer {value} for {argument}"));
        }
    }
    // The catalogue lists a skill's fields on the lines below it.
    let shown = request.to_string();
    for field in arguments["fields"].as_object().into_iter().flat_map(|fields| fields.keys()) {
        let entry = shown.split_once(&format!("\\n- {}: ", arguments["target_id"].as_str().unwrap()));
        if !entry
            .is_some_and(|(_, rest)| rest.split("\\n- ").next().unwrap().contains(&format!("field {field}")))
        {
            return Err(format!("activate did not offer the field {field}"));
        }
    }
    check_numbers(&arguments.to_string(), request)
}

/// Ids and amounts are what a script could know without having been shown.
fn check_numbers(text: &str, request: &Value) -> Result<(), String> {
    let shown = request.to_string();
    match text.split(|c: char| !c.is_ascii_digit()).find(|digits| !shown.contains(digits)) {
        Some(digits) => Err(format!("the model had not been shown {digits}")),
        None => Ok(()),
    }
}
