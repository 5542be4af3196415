//! Only what was said and heard.

use super::{Privacy, What, timeline};
use crate::event::Record;
use crate::tools::Catalog;
use maestro_config::Project;
use serde::Serialize;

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

pub fn transcript(log: &[Record], project: &Project) -> Vec<Line> {
    let sessions = timeline(log, &Catalog::default(), &Privacy::of(log, project));
    let steps = sessions.into_iter().flat_map(|session| session.turns).flat_map(|turn| turn.steps);
    let lines = steps.filter_map(|step| match step.what {
        What::User { text, .. } => Some(Line { from: Speaker::User, text, at: step.at, interrupted: false }),
        What::Bot { text, heard, .. } => Some(Line {
            from: Speaker::Bot,
            interrupted: heard.is_some(),
            text: heard.unwrap_or(text),
            at: step.at,
        }),
        _ => None,
    });
    lines.filter(|line| !line.text.is_empty()).collect()
}
