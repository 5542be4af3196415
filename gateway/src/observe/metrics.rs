//! `/metrics`. Every label's values come from the project or from the code, and none from a user.

use super::Fact;
use maestro_channels::Channels;
use maestro_voice::Counters;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use serde_json::json;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const SECONDS: [f64; 15] = [0.005, 0.025, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1.0, 1.5, 2.0, 4.0, 10.0, 30.0];

type Labels = Vec<(&'static str, String)>;
type Counts = Family<Labels, Counter>;

#[derive(Default)]
pub struct Metrics {
    sessions: Counts,
    turns: Counts,
    transfers: Counts,
    tokens: Counts,
    characters: Counter,
    audio_seconds: Counter<f64, AtomicU64>,
    replies: Times,
    models: Times,
    tools: Times,
}

struct Times(Family<Labels, Histogram>);

impl Default for Times {
    fn default() -> Self {
        Self(Family::new_with_constructor(|| Histogram::new(SECONDS)))
    }
}

impl Times {
    fn observe(&self, labels: &Labels, milliseconds: i64) {
        self.0.get_or_create(labels).observe(milliseconds as f64 / 1000.0);
    }
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    // The encoder writes values as they are.
    pairs.map(|(name, value)| (name, value.replace(['"', '\\', '\n'], "_"))).into()
}

impl Metrics {
    pub fn take(&self, channel: &str, fact: Fact) {
        let channel = || labels([("channel", channel)]);
        match fact {
            Fact::Session => _ = self.sessions.get_or_create(&channel()).inc(),
            Fact::UserTurn => _ = self.turns.get_or_create(&channel()).inc(),
            Fact::TextLatency(took) | Fact::VoiceLatency(took) => self.replies.observe(&channel(), took),
            Fact::Model(took) => self.models.observe(&channel(), took),
            Fact::Tool { name, status, took } => {
                self.tools.observe(&labels([("tool", name), ("status", status)]), took)
            }
            Fact::Transfer { connected } => {
                self.transfers
                    .get_or_create(&labels([("result", if connected { "connected" } else { "failed" })]))
                    .inc();
            }
            Fact::Used(used) => {
                self.tokens.get_or_create(&labels([("kind", "prompt")])).inc_by(used.prompt_tokens);
                self.tokens.get_or_create(&labels([("kind", "completion")])).inc_by(used.completion_tokens);
                self.characters.inc_by(used.characters);
                self.audio_seconds.inc_by(used.audio_seconds);
            }
        }
    }

    pub fn render(&self, channels: &Channels) -> String {
        let mut all = Registry::with_prefix("maestro");
        all.register("sessions", "Sessions begun", self.sessions.clone());
        all.register("turns", "Users' turns", self.turns.clone());
        all.register(
            "reply_seconds",
            "From a user's turn to the reply's first sound or message",
            self.replies.0.clone(),
        );
        all.register("model_seconds", "Whole replies of the model", self.models.0.clone());
        all.register("tool_seconds", "Runs of tools", self.tools.0.clone());
        all.register("transfers", "Transfers of calls", self.transfers.clone());
        all.register("tokens", "Tokens of the model", self.tokens.clone());
        all.register("synthesized_characters", "Characters given to voices", self.characters.clone());
        all.register("recognized_seconds", "Audio given to recognizers", self.audio_seconds.clone());
        add_present(&mut all, channels);
        add_turn_taking(&mut all, channels);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &all).expect("a string takes any text");
        text
    }
}

fn add_present(all: &mut Registry, channels: &Channels) {
    for (name, help, value) in [
        ("calls", "Calls that hold a slot", channels.calls_in_hand()),
        ("awake_conversations", "Conversations that are in memory", channels.agent().awake_conversations()),
        ("tasks", "Tasks of the runtime", tokio::runtime::Handle::current().metrics().num_alive_tasks()),
    ] {
        all.register(name, help, ConstGauge::new(value as i64));
    }
    let (refusals, failures, up) = (Counts::default(), Counts::default(), Family::<Labels, Gauge>::default());
    for ((channel, reason), count) in maestro_channels::refusals() {
        refusals.get_or_create(&labels([("channel", channel), ("reason", &reason)])).inc_by(count);
    }
    for provider in maestro_core::health() {
        let labels =
            labels([("kind", json!(provider.kind).as_str().unwrap_or_default()), ("name", &provider.name)]);
        failures.get_or_create(&labels).inc_by(provider.failures);
        up.get_or_create(&labels).set(provider.is_up.into());
    }
    all.register("refusals", "Requests and calls that were refused", refusals);
    all.register("provider_failures", "Failures of any kind", failures);
    all.register("provider_up", "0 while a provider is skipped", up);
}

fn add_turn_taking(all: &mut Registry, channels: &Channels) {
    let sum = |count: fn(&Counters) -> &AtomicU64| -> u64 {
        channels.engines().iter().map(|engines| count(engines.counters()).load(Relaxed)).sum()
    };
    for (name, help, count) in [
        (
            "abandoned_model_requests",
            "Model requests that were made early and dropped because the caller went on",
            channels.agent().abandoned_model_requests(),
        ),
        ("abandoned_proposals", "Turns that were begun early and dropped", sum(|of| &of.abandoned_proposals)),
        ("false_interruptions", "Stops for a noise, an echo or a murmur", sum(|of| &of.false_interruptions)),
        ("recognition_failures", "Times that a caller's words were lost", sum(|of| &of.recognition_failures)),
        ("synthesis_failures", "Times that the voice failed to speak", sum(|of| &of.synthesis_failures)),
    ] {
        all.register(name, help, ConstCounter::new(count));
    }
}
