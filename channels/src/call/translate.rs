//! Between the conversation's terms and those of turn taking, neither of which knows the other.

use maestro_config::{Availability, Project};
use maestro_core::{Awaited, Outcome, Reply, UserInput};
use maestro_voice::{Answer, Event, Expected, Input, Message};

pub fn input(input: Input) -> UserInput {
    match input {
        Input::Start => UserInput::SessionStart,
        Input::Speech(text) => UserInput::Speech(text),
        Input::Keypad(digits) => UserInput::Keypad(digits),
        Input::Typed(text) => UserInput::Text(text),
        Input::Silence => UserInput::Silence,
    }
}

/// `None` is the end of a turn that could not be stored, so the earlier question still stands.
pub fn reply(reply: Option<Reply>) -> Event {
    match reply {
        Some(Reply::Delta { id, text }) => Event::Delta { id, text },
        Some(Reply::Message(message)) => Event::Message(Message {
            id: message.id,
            text: message.text,
            is_interruptible: message.interruptible,
            is_fixed: message.fixed,
        }),
        Some(Reply::Done(Outcome::Awaiting { answer, .. })) => Event::Done(Some(expected(answer))),
        Some(Reply::Done(Outcome::Closed | Outcome::Transfer { .. })) => Event::Closed,
        None => Event::Done(None),
    }
}

/// The choices that the project's entries offer, and then the names of its skills.
pub fn vocabulary(project: &Project) -> String {
    let skills =
        project.skills.values().filter(|it| !it.bundled && it.availability == Availability::Routable);
    let entries = skills.clone().flat_map(|skill| &skill.settable).filter_map(|key| project.memory.get(key));
    let choices = entries
        .map(|entry| Vec::from_iter(entry.enum_values.iter().filter_map(|it| Some(it.as_str()?.into()))));
    let mut hints = Vec::new();
    for group in choices.chain([skills.map(|skill| skill.name.to_lowercase()).collect()]) {
        let hint = Answer::choice_hint(&group);
        if !group.is_empty() && !hints.contains(&hint) {
            hints.push(hint);
        }
    }
    hints.join(" ")
}

fn expected(awaited: Awaited) -> Expected {
    let answer = match awaited.clone() {
        Awaited::Anything => Answer::Anything,
        Awaited::Confirmation => Answer::Confirmation,
        Awaited::YesOrNo => Answer::YesOrNo,
        Awaited::Choice(choices) => Answer::Choice(choices),
        Awaited::Number => Answer::Number,
        Awaited::Digits(length) => {
            Answer::Digits { length: Some(length), finish_key: None, allows_speech: true }
        }
        Awaited::Keypad { length, finish_on_key, allow_speech } => {
            Answer::Digits { length, finish_key: finish_on_key, allows_speech: allow_speech }
        }
    };
    Expected { answer, is_complete: Box::new(move |text| awaited.is_answered_by(text)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vocabulary_has_each_choice_once_and_only_skills_that_a_caller_can_start() {
        let bank = Project::load(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/bank").as_ref(), None);
        assert_eq!(
            vocabulary(&bank.project),
            "debit or credit? checking or savings? block a card or check a balance or transfer money?"
        );
    }
}
