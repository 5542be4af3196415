//! `/metrics`, in Prometheus's text format.

use crate::admin_token::AdminToken;
use axum::Router;
use axum::http::{HeaderMap, header};
use axum::routing::get;
use maestro_core::Agent;
use maestro_voice::{Counters, Engines};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn routes(token: AdminToken, agent: Agent, engines: Vec<Engines>) -> Router {
    let serve = async move |headers: HeaderMap| {
        token.admit(&headers).map(|()| ([(header::CONTENT_TYPE, CONTENT_TYPE)], render(&agent, &engines)))
    };
    Router::new().route("/metrics", get(serve))
}

fn render(agent: &Agent, engines: &[Engines]) -> String {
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
    counters.into_iter().map(lines).collect()
}
