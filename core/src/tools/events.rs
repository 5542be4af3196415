//! The log as a tool sees it in `context.events`.

use crate::event::{Event, Record};
use serde_json::{Value, json};

/// Each item has the name and the fields of a class in `maestro_runtime.events`.
pub fn for_python(log: &[Record]) -> Value {
    let cuts: Vec<_> = log
        .iter()
        .filter_map(|record| match &record.event {
            Event::Cut { message, heard, .. } => Some((message, *heard)),
            _ => None,
        })
        .collect();
    let events = log.iter().filter_map(|record| {
        let mut event = match &record.event {
            Event::SessionStarted { metadata, .. } => json!({"class": "SessionStarted", "metadata": metadata}),
            Event::User { text, .. } => json!({"class": "UserUttered", "text": text}),
            Event::Bot { message, .. } => {
                // Tools read this to learn whether a question was asked, so it holds what was heard.
                let heard = cuts.iter().filter(|(id, _)| **id == message.id).map(|(_, heard)| *heard).min();
                let text = &message.text[..message.text.floor_char_boundary(heard.unwrap_or(usize::MAX))];
                (!text.is_empty()).then(|| json!({"class": "BotUttered", "text": text}))?
            }
            Event::MemorySet { key, value, .. } => json!({"class": "MemorySet", "key": key, "value": value}),
            Event::SkillStarted { skill, .. } => json!({"class": "SkillActivated", "skill_id": skill}),
            Event::SkillEnded { skill, cancelled, .. } => {
                json!({"class": if *cancelled { "SkillCancelled" } else { "SkillCompleted" }, "skill_id": skill})
            }
            Event::BlockEnded { skill, block, .. } => {
                json!({"class": "OrderedBlockCompleted", "skill_id": skill, "block_id": block})
            }
            _ => return None,
        };
        event["timestamp"] = (record.at as f64 / 1000.0).into();
        Some(event)
    });
    events.collect()
}
