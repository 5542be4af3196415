//! Where a turn's time went.

use super::{Turn, What};
use serde::Serialize;

/// Spans overlap, since the model and the voice start before the turn is committed.
#[derive(Debug, Serialize)]
pub struct Span {
    /// `recognition`, `pause`, `model`, `tool` or `synthesis`.
    pub kind: &'static str,
    pub name: String,
    pub at: i64,
    pub duration_ms: i64,
    /// That of its step, if it has one.
    pub seq: Option<u64>,
}

pub fn draw(turn: &mut Turn) {
    let of_steps = turn.steps.iter().filter_map(|step| {
        let (kind, name) = match &step.what {
            What::Model { .. } => ("model", "model".into()),
            What::Tool(run) => ("tool", run.tool.clone()),
            What::SkillOp { run, operation, .. } => ("tool", format!("{}.{operation}", run.tool)),
            _ => return None,
        };
        Some(Span { kind, name, at: step.at, duration_ms: step.duration_ms?, seq: Some(step.seq) })
    });
    let of_voice = turn.voice.into_iter().flat_map(|voice| {
        let stages = [
            ("recognition", "recognition", voice.speech_ended_at, voice.transcribed_at),
            ("pause", "waiting for more speech", voice.speech_ended_at, voice.committed_at),
            ("synthesis", "first audio", voice.text_at, voice.audio_at),
        ];
        stages.map(|(kind, name, at, end)| Span {
            kind,
            name: name.into(),
            at,
            duration_ms: (end - at).max(0),
            seq: None,
        })
    });
    turn.spans = of_voice.chain(of_steps).collect();
    turn.spans.sort_by_key(|span| span.at);
    // A session's first turn may have the greeting before the user's words.
    let asked = turn.steps.iter().position(|step| matches!(step.what, What::User { .. })).unwrap_or(0);
    let first_words = turn.steps[asked..].iter().find(|step| matches!(step.what, What::Bot { .. }));
    let in_text = || Some(first_words?.at - turn.started_at);
    turn.latency_ms = turn.voice.map(|voice| voice.latency_ms()).or_else(in_text);
}
