//! A session as it may leave the daemon: what was said and heard, without `pii`.

use crate::event::{Event, Record};
use crate::state::State;
use maestro_config::Project;
use serde::Serialize;

const MASKED: &str = "[private]";

#[derive(Debug, PartialEq, Serialize)]
pub struct Line {
    pub from: Speaker,
    pub text: String,
    /// Milliseconds since the Unix epoch.
    pub at: i64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Speaker {
    User,
    Bot,
}

/// A user's message is masked whole if a `pii` entry was awaited or was set in its turn, since a spoken
/// value has many spellings. Elsewhere the values themselves are masked.
pub fn transcript(log: &[Record], project: &Project) -> Vec<Line> {
    let (mut state, mut lines, mut secrets) =
        (State::default(), Vec::<(Option<u64>, Line)>::new(), Vec::new());
    let mut user_line = None;
    for record in log {
        let line = |from, text: &str| Line { from, text: text.into(), at: record.at, interrupted: false };
        match &record.event {
            Event::User { text } => {
                user_line = Some(lines.len());
                lines
                    .push((None, line(Speaker::User, if state.awaits_pii(project) { MASKED } else { text })));
            }
            Event::Bot { message, .. } => lines.push((Some(message.id), line(Speaker::Bot, &message.text))),
            Event::Cut { message, heard } => {
                if let Some((_, line)) = lines.iter_mut().rfind(|(id, _)| *id == Some(*message)) {
                    // Cut short, a value could no longer be found and masked.
                    let holds_secret = secrets.iter().any(|secret: &String| line.text.contains(secret));
                    line.interrupted = *heard < line.text.len();
                    line.text.truncate(if holds_secret && *heard > 0 {
                        usize::MAX
                    } else {
                        line.text.floor_char_boundary(*heard)
                    });
                }
            }
            Event::MemorySet { key, value }
                if !value.is_null() && project.memory.get(key).is_some_and(|entry| entry.pii) =>
            {
                secrets.extend(
                    Some(crate::orchestrator::plain(value).into_owned())
                        .filter(|text| text.len() > 2 && !value.is_boolean()),
                );
                if let Some(at) = user_line.filter(|_| state.running.is_none()) {
                    lines[at].1.text = MASKED.into();
                }
            }
            Event::TurnEnded => user_line = None,
            _ => {}
        }
        state.apply(record, project);
    }
    let masked = |(_, line): (_, Line)| Line { text: mask(line.text, &mut secrets), ..line };
    lines.into_iter().map(masked).filter(|line| !line.text.is_empty()).collect()
}

/// The longest goes first, since masking a part of it would leave the rest to be read.
fn mask(text: String, secrets: &mut [String]) -> String {
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets.iter().fold(text, |text, secret| text.replace(secret, MASKED))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_that_holds_another_is_masked_whole() {
        let mut secrets = ["4821", "4000123456784821"].map(String::from);
        let masked = super::mask("Card 4000123456784821 ends in 4821.".into(), &mut secrets);
        assert_eq!(masked, "Card [private] ends in [private].");
    }
}
