//! Exports finished turns, a moment after they are stored. A collector that is slow or dead only loses traces.

use super::collector::Client;
use super::spans::{Trace, attributes};
use anyhow::Result;
use maestro_config::Tracing;
use maestro_core::event::Event;
use maestro_core::store::Change;
use maestro_core::{Agent, ConversationId};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{broadcast, mpsc};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

/// A call's timings are stored just after its turn. Waiting for them also makes batches.
const SETTLE: Duration = Duration::from_secs(2);
const MOST_WAITING: usize = 8192;
const TURNS_IN_A_REQUEST: usize = 64;
/// No turn is read meanwhile, so a dead collector costs nothing.
const AFTER_A_FAILURE: Duration = Duration::from_secs(10);

/// A conversation, and the event that ends one of its turns.
type Finished = (ConversationId, u64);

pub struct Exporter {
    agent: Agent,
    tracing: Tracing,
    client: Client,
    model: String,
    shared: Vec<(&'static str, Value)>,
}

impl Exporter {
    pub fn new(agent: &Agent, tracing: &Tracing) -> Result<Self> {
        let (env, llm) = (&agent.project().env, &agent.project().integrations.llm);
        let mut shared = Vec::new();
        for (key, setting) in
            [("langfuse.environment", &tracing.environment), ("langfuse.release", &tracing.release)]
        {
            shared.push((key, setting.as_ref().map(|setting| setting.resolve(env)).transpose()?.into()));
        }
        let model = llm.first().map(|llm| llm.model.resolve(env)).transpose()?.unwrap_or_default();
        Ok(Self {
            agent: agent.clone(),
            tracing: tracing.clone(),
            client: Client::new(tracing, env)?,
            model,
            shared,
        })
    }

    /// Once `over` is cancelled, it sends what is left and returns.
    pub fn run(self, over: CancellationToken) -> impl Future<Output = ()> {
        let (changes, (sender, queue)) = (self.agent.store().own_changes(), mpsc::channel(MOST_WAITING));
        async move {
            tokio::join!(self.gather(changes, sender, &over), self.export(queue, &over));
        }
    }

    async fn gather(
        &self,
        mut changes: broadcast::Receiver<Arc<Change>>,
        queue: mpsc::Sender<Finished>,
        over: &CancellationToken,
    ) {
        loop {
            let change = tokio::select! {
                biased;
                change = changes.recv() => change,
                () = over.cancelled() => return,
            };
            let Some(change) = change.ok().filter(|change| self.is_sampled(&change.id)) else { continue };
            for record in change.records.iter().filter(|record| record.event == Event::TurnEnded) {
                _ = queue.try_send((change.id.clone(), record.seq));
            }
        }
    }

    /// A conversation is traced whole or not at all.
    fn is_sampled(&self, id: &ConversationId) -> bool {
        let digest = Sha256::digest(id.to_string());
        f64::from(u16::from_le_bytes([digest[0], digest[1]])) < self.tracing.sample_rate * 65_536.0
    }

    async fn export(&self, mut queue: mpsc::Receiver<Finished>, over: &CancellationToken) {
        let mut turns = Vec::new();
        while queue.recv_many(&mut turns, MOST_WAITING).await > 0 {
            over.run_until_cancelled(sleep(SETTLE)).await;
            for batch in std::mem::take(&mut turns).chunks(TURNS_IN_A_REQUEST) {
                if let Err(error) = self.send(batch).await {
                    tracing::warn!("traces were dropped, since the collector did not take them: {error:#}");
                    over.run_until_cancelled(sleep(AFTER_A_FAILURE)).await;
                    break;
                }
            }
        }
    }

    async fn send(&self, turns: &[Finished]) -> Result<()> {
        let mut spans = Vec::new();
        for (id, seq) in turns {
            spans.extend(self.spans_of(id, *seq).await?);
            // Calls share these threads.
            tokio::task::yield_now().await;
        }
        let service = [
            ("service.name", self.tracing.service_name.as_str()),
            ("service.version", env!("CARGO_PKG_VERSION")),
        ];
        let resource = Resource {
            attributes: attributes(service.map(|(key, it)| (key, it.into()))),
            ..Resource::default()
        };
        let scope_spans = vec![ScopeSpans { spans, ..ScopeSpans::default() }];
        let resource_spans =
            vec![ResourceSpans { resource: Some(resource), scope_spans, ..ResourceSpans::default() }];
        self.client.send(&ExportTraceServiceRequest { resource_spans }).await
    }

    async fn spans_of(&self, id: &ConversationId, seq: u64) -> Result<Vec<Span>> {
        let log = self.agent.store().session_at(id, seq).await?;
        let Some(turn) = &self.agent.turn_at(&log, seq) else { return Ok(Vec::new()) };
        let prompt = |seq| self.agent.prompt(id, crate::api::medium_of(&id.channel), &log, seq);
        let prompt = self.tracing.capture_content.then_some(&prompt as _);
        Ok(Trace { id, turn, model: &self.model, shared: &self.shared, prompt }.spans())
    }
}
