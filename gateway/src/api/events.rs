//! What is stored from now on, as server-sent events.

use super::{Admin, Query};
use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use maestro_core::store::Change;
use maestro_core::{Agent, event};
use serde::Deserialize;
use serde_json::json;
use std::convert::Infallible;
use tokio::sync::broadcast::error::RecvError;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wanted {
    conversation: Option<String>,
    /// Masking a turn takes its whole session, so it is done only on request.
    #[serde(default)]
    turns: bool,
}

/// It ends with the version of the project, and a client then connects again.
pub async fn stream(State(admin): State<Admin>, Query(wanted): Query<Wanted>) -> impl IntoResponse {
    let retired = admin.channels.retired();
    let state = (admin.agent.store().changes(), admin.agent, wanted);
    let events = stream::unfold(state, async |(mut changes, agent, wanted)| {
        let events = match changes.recv().await {
            Ok(change) if wanted.conversation.as_ref().is_some_and(|id| *id != change.id.to_string()) => {
                Vec::new()
            }
            Ok(change) => describe(&agent, &change, wanted.turns).await,
            Err(RecvError::Lagged(count)) => {
                vec![Event::default().event("missed").data(json!({"changes": count}).to_string())]
            }
            Err(RecvError::Closed) => return None,
        };
        Some((stream::iter(events), (changes, agent, wanted)))
    });
    let opening = Event::default().event("open").data("{}").retry(std::time::Duration::from_secs(1));
    let events = stream::iter([opening]).chain(events.flatten()).take_until(retired.cancelled_owned());
    (
        [("x-accel-buffering", "no")],
        Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()),
    )
}

async fn describe(agent: &Agent, Change { id, records, .. }: &Change, with_turns: bool) -> Vec<Event> {
    let Some(last) = records.last() else { return Vec::new() };
    let turn_end =
        records.iter().rfind(|record| record.event == event::Event::TurnEnded).map(|record| record.seq);
    let notice = json!({"conversation": id.to_string(), "seq": last.seq, "at": last.at, "ends_turn": turn_end.is_some()});
    let mut events = vec![Event::default().event("change").data(notice.to_string())];
    if let Some(seq) = turn_end.filter(|_| with_turns)
        && let Ok(log) = agent.store().session_at(id, seq).await
    {
        let turn = json!({"conversation": id.to_string(), "turn": agent.turn_at(&log, seq)});
        events.push(Event::default().event("turn").data(turn.to_string()));
    }
    events
}
