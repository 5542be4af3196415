//! `/metrics`, in Prometheus's text format.

use crate::admin_token::AdminToken;
use axum::Router;
use axum::http::{HeaderMap, header};
use axum::routing::get;
use maestro_channels::Channels;
use maestro_voice::Counters;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn routes(token: AdminToken, channels: Arc<Channels>) -> Router {
    let serve = async move |headers: HeaderMap| {
        token.admit(&headers).map(|()| ([(header::CONTENT_TYPE, CONTENT_TYPE)], render(&channels)))
    };
    Router::new().route("/metrics", get(serve))
}

fn render(channels: &Channels) -> String {
    let (agent, engines) = (channels.agent(), channels.engines());
    let mut counters = vec![(
        "abandoned_model_requests",
        "Model requests that were made early and dropped because the caller went on.",
        agent.abandoned_model_requests(),
    )];
    if !engines.is_empty() {
        let sum = |count: fn(&Counters) -> &AtomicU64| -> u64 {
            engines.iter().map(|engines| count(engines.counters()).load(Relaxed)).sum()
        };
        counters.extend([
            (
                "abandoned_proposals",
                "Turns that were begun early and dropped.",
                sum(|of| &of.abandoned_proposals),
            ),
            (
                "false_interruptions",
                "Stops for a noise, an echo or a murmur.",
                sum(|of| &of.false_interruptions),
            ),
            (
                "recognition_failures",
                "Times that a caller's words were lost.",
                sum(|of| &of.recognition_failures),
            ),
            ("synthesis_failures", "Times that the voice failed to speak.", sum(|of| &of.synthesis_failures)),
        ]);
    }
    let lines = |(name, help, count)| {
        let name = format!("maestro_{name}_total");
        format!("# HELP {name} {help}\n# TYPE {name} counter\n{name} {count}\n")
    };
    let gauges = [
        ("calls", "Calls that hold a slot.", channels.calls_in_hand()),
        ("tasks", "Tasks of the runtime.", tokio::runtime::Handle::current().metrics().num_alive_tasks()),
    ];
    let gauge = |(name, help, value)| {
        format!("# HELP maestro_{name} {help}\n# TYPE maestro_{name} gauge\nmaestro_{name} {value}\n")
    };
    counters.into_iter().map(lines).chain(gauges.map(gauge)).collect()
}
