//! Looks for what a test expects in a stretch of the log. Each check gives the failure, if there is one.

use maestro_config::{Occurrence, Stage};
use maestro_core::event::{Event, Origin, Record, ToolOutcome};

pub fn in_order(occurrences: &[Occurrence], log: &[Record]) -> Option<String> {
    let mut positions = 0..log.len();
    let missing =
        occurrences.iter().position(|occurrence| !positions.any(|at| occurs(occurrence, &log[at..])))?;
    let after = missing.checked_sub(1).map(|earlier| format!(" after {}", describe(&occurrences[earlier])));
    Some(format!("expected {}{}", describe(&occurrences[missing]), after.unwrap_or_default()))
}

pub fn never(occurrence: &Occurrence, log: &[Record]) -> Option<String> {
    (0..log.len())
        .any(|at| occurs(occurrence, &log[at..]))
        .then(|| format!("did not expect {}", describe(occurrence)))
}

/// Whether the first record of `log` is the occurrence.
fn occurs(occurrence: &Occurrence, log: &[Record]) -> bool {
    match (occurrence, &log[0].event) {
        (Occurrence::Skill { skill, block: None, stage }, event) => match event {
            Event::SkillStarted { skill: its, .. } => its == skill && *stage == Stage::Started,
            Event::SkillEnded { skill: its, cancelled } => {
                its == skill && *stage == if *cancelled { Stage::Cancelled } else { Stage::Completed }
            }
            _ => false,
        },
        (
            Occurrence::Skill { block: Some(block), stage: Stage::Started, .. },
            Event::BlockEntered { block: its },
        ) => its == block,
        (
            Occurrence::Skill { skill, block, stage: Stage::Completed },
            Event::BlockEnded { skill: its, block: ended },
        ) => its == skill && block.as_ref() == Some(ended),
        (
            Occurrence::Skill { skill, stage: Stage::Cancelled, .. },
            Event::SkillEnded { skill: its, cancelled: true },
        ) => its == skill,
        (Occurrence::Action(name), Event::ToolStarted { call, .. }) => call.name == *name,
        (Occurrence::Action(name), Event::CallAnswered { call, result }) => {
            maestro_config::framework::canonical(name).is_some_and(|tool| tool == call.name)
                && result.get("error").is_none()
        }
        (Occurrence::Action(name), Event::Bot { message, .. }) => message.response.as_ref() == Some(name),
        (Occurrence::MemorySet { keys, value }, Event::MemorySet { key, value: its }) => {
            keys.contains(key)
                && value.as_ref().map_or(!its.is_null(), |value| value == its)
                && !is_undone(log)
        }
        (Occurrence::Said { response, pattern, buttons }, Event::Bot { message, .. }) => {
            (response.is_none() || *response == message.response)
                && pattern.as_ref().is_none_or(|pattern| pattern.is_match(&message.text))
                && buttons.iter().all(|title| message.buttons.iter().any(|button| button.title == *title))
        }
        _ => false,
    }
}

/// Whether the write that `log` opens with failed its post-write check.
fn is_undone(log: &[Record]) -> bool {
    let is_checked = matches!(
        log.get(1).map(|next| &next.event),
        Some(Event::ToolStarted { origin: Origin::Check { .. }, .. })
    );
    let outcome = log.iter().find_map(|record| {
        if let Event::ToolFinished { outcome, .. } = &record.event { Some(outcome) } else { None }
    });
    is_checked && !matches!(outcome, Some(ToolOutcome::Succeeded(_)))
}

fn describe(occurrence: &Occurrence) -> String {
    match occurrence {
        Occurrence::Skill { skill, block, stage } => {
            let block = block.as_ref().map(|block| format!("__{block}")).unwrap_or_default();
            format!("{skill}{block} to be {}", format!("{stage:?}").to_lowercase())
        }
        Occurrence::Action(name) => format!("{name} to run"),
        Occurrence::MemorySet { keys, value } => {
            let keys: Vec<_> = keys.iter().map(ToString::to_string).collect();
            format!(
                "{} to be set{}",
                keys.join(" or "),
                value.as_ref().map(|value| format!(" to {value}")).unwrap_or_default()
            )
        }
        Occurrence::Said { response, pattern, buttons } => {
            let mut text = response.clone().unwrap_or_else(|| "a message".into());
            text.extend(pattern.as_ref().map(|pattern| format!(" matching /{pattern}/")));
            text.extend(buttons.iter().map(|title| format!(" [{title}]")));
            text
        }
    }
}
