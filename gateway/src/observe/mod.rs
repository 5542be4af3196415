//! Metrics, the overview and traces. All are read from the stored events, so no turn waits for them.

mod collector;
mod metrics;
mod overview;
mod spans;
mod traces;

pub use traces::Exporter;

use maestro_channels::Channels;
use maestro_core::ConversationId;
use maestro_core::event::{Consumption, Event, Record};
use maestro_core::store::{Change, Store};
use metrics::Metrics;
use overview::Overview;
use parking_lot::{Mutex, MutexGuard};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::broadcast::error::RecvError;

const SAMPLE_EVERY: Duration = Duration::from_secs(1);
/// Turns that a failure cuts short never end, so what is kept of them is dropped at this count.
const MOST_TURNS: usize = 100_000;

/// This node's figures since its start. It outlasts reloads.
#[derive(Clone)]
pub struct Observer(Arc<Figures>);

struct Figures {
    metrics: Metrics,
    overview: Mutex<Overview>,
}

/// What an event means for the figures. Times are in milliseconds.
#[derive(Clone, Copy)]
enum Fact<'a> {
    Session,
    UserTurn,
    /// To a turn's first message.
    TextLatency(i64),
    /// From a caller's last sound to the reply's first.
    VoiceLatency(i64),
    Model(i64),
    Tool {
        name: &'a str,
        status: &'static str,
        took: i64,
    },
    Transfer {
        connected: bool,
    },
    Used(Consumption),
}

/// A turn that is under way.
struct Running {
    /// `None` once it has been answered.
    waiting_since: Option<i64>,
    tool_began_at: i64,
}

impl Observer {
    pub fn start(store: &Store) -> Self {
        let observer = Self(Arc::new(Figures { metrics: Metrics::default(), overview: Mutex::default() }));
        let (mut changes, figures, mut running) = (store.own_changes(), observer.0.clone(), HashMap::new());
        tokio::spawn(async move {
            loop {
                match changes.recv().await {
                    Ok(change) => figures.take(&change, &mut running),
                    Err(RecvError::Lagged(_)) => running.clear(),
                    Err(RecvError::Closed) => return,
                }
            }
        });
        observer
    }

    /// For the figures that no event carries.
    pub async fn keep_sampling(self, channels: Arc<Channels>) {
        loop {
            let refusals = maestro_channels::refusals().iter().map(|(_, count)| count).sum();
            self.0.overview().sample(channels.calls_in_hand(), refusals);
            tokio::time::sleep(SAMPLE_EVERY).await;
        }
    }

    pub fn metrics(&self, channels: &Channels) -> String {
        self.0.metrics.render(channels)
    }

    pub fn overview(&self, minutes: u32) -> serde_json::Value {
        self.0.overview().of_last(minutes)
    }
}

impl Figures {
    fn take(&self, Change { id, records, .. }: &Change, running: &mut HashMap<ConversationId, Running>) {
        let (mut turn, mut overview) = (running.remove(id), self.overview());
        let is_text = crate::api::medium_of(&id.channel) != maestro_core::Medium::Voice;
        for record in records {
            facts(record, &mut turn, |fact| {
                if is_text || !matches!(fact, Fact::TextLatency(_)) {
                    self.metrics.take(&id.channel, fact);
                    overview.take(fact);
                }
            });
        }
        if running.len() >= MOST_TURNS {
            running.clear();
        }
        running.extend(turn.map(|turn| (id.clone(), turn)));
    }

    fn overview(&self) -> MutexGuard<'_, Overview> {
        self.overview.lock()
    }
}

fn facts<'a>(
    Record { at, event, .. }: &'a Record,
    turn: &mut Option<Running>,
    mut take: impl FnMut(Fact<'a>),
) {
    match event {
        Event::SessionStarted { .. } => take(Fact::Session),
        Event::User { .. } => {
            *turn = Some(Running { waiting_since: Some(*at), tool_began_at: *at });
            take(Fact::UserTurn);
        }
        Event::Bot { .. } => {
            let since = turn.as_mut().and_then(|turn| turn.waiting_since.take());
            since.into_iter().for_each(|since| take(Fact::TextLatency(at - since)));
        }
        Event::ToolStarted { .. } => {
            turn.get_or_insert(Running { waiting_since: None, tool_began_at: 0 }).tool_began_at = *at
        }
        Event::ToolFinished { tool, outcome, .. } => {
            let took = turn.as_ref().map_or(0, |turn| at - turn.tool_began_at);
            take(Fact::Tool { name: tool, status: outcome.status(), took });
        }
        Event::ModelCalled { usage, ask } => {
            take(Fact::Used((*usage).into()));
            ask.iter().for_each(|ask| take(Fact::Model(at - ask.at)));
        }
        Event::Used(consumption) => take(Fact::Used(*consumption)),
        Event::Answered(timing) => take(Fact::VoiceLatency(timing.latency_ms())),
        Event::TransferEnded { connected } => take(Fact::Transfer { connected: *connected }),
        Event::TurnEnded => *turn = None,
        _ => {}
    }
}
