//! The version of the project that serves, and replacing it.

use crate::admin_token::AdminToken;
use crate::api::ApiError;
use crate::observe::{Exporter, Observer};
use crate::startup::{self, Source, open_channels};
use crate::{api, heap, housekeeping};
use anyhow::{Result, ensure};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use futures_util::future::join3;
use maestro_channels::Channels;
use maestro_core::Agent;
use maestro_core::store::Place;
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

const LAST_TRACES: Duration = Duration::from_secs(3);

pub struct Version {
    pub channels: Arc<Channels>,
    pub token: AdminToken,
    observer: Observer,
    /// Its work in the background ends when this is cancelled, or dropped.
    over: DropGuard,
    background: TaskTracker,
}

impl Version {
    pub async fn first(agent: Agent) -> Result<Self> {
        Self::of(Observer::start(agent.store()), agent, Channels::open).await
    }

    /// An error leaves this version serving as it was.
    pub async fn next(&self, source: &Source) -> Result<Self> {
        let (project, tools) = startup::prepare(source.load().await?, true).await?;
        let (channels, agent) = (self.channels.clone(), self.channels.agent());
        ensure!(Place::of(&project)? == Place::of(agent.project())?, "moving the store takes a restart");
        Self::of(self.observer.clone(), agent.reloaded(project, tools).await?, move |agent| {
            channels.reopen(agent)
        })
        .await
    }

    async fn of(
        observer: Observer,
        agent: Agent,
        open: impl FnOnce(Agent) -> startup::Opened + Send + 'static,
    ) -> Result<Self> {
        let (project, over, background) = (agent.project(), CancellationToken::new(), TaskTracker::new());
        let token = AdminToken::load(&project.env, &project.data_dir())?;
        let exporters = project.integrations.tracing.iter().map(|tracing| Exporter::new(&agent, tracing));
        let exporters = exporters.collect::<Result<Vec<_>>>()?;
        let channels = Arc::new(open_channels(agent.clone(), open).await?);
        exporters.into_iter().for_each(|exporter| _ = background.spawn(exporter.run(over.clone())));
        let upkeep = join3(
            housekeeping::keep_up(agent),
            observer.clone().keep_sampling(channels.clone()),
            heap::keep_trimming(),
        );
        background.spawn(over.clone().run_until_cancelled_owned(upkeep));
        Ok(Self { channels, token, observer, over: over.drop_guard(), background })
    }

    pub fn router(&self, stopping: &CancellationToken) -> Router {
        let admin = api::routes(&self.token, &self.channels, &self.observer, stopping);
        let routes = self.channels.router().merge(probes(stopping.clone())).merge(admin);
        // This readies the routes once, and not for each request.
        routes.fallback(directions).with_state(())
    }

    /// Waits for the turns in hand, and briefly for their traces.
    pub async fn shut_down(&self) {
        self.channels.agent().shutdown().await;
        self.over.token().cancel();
        self.background.close();
        _ = tokio::time::timeout(LAST_TRACES, self.background.wait()).await;
    }
}

/// A wrong method gets no such help: replacing axum's answer to it would also replace the channels' CORS preflight.
async fn directions() -> ApiError {
    let message = "nothing is served at this path. The console is at /console/. A channel that integrations.yml \
                   enables is under /webhooks/CHANNEL/, as in POST /webhooks/rest/webhook";
    ApiError::not_found(message)
}

/// They ignore remote providers: a restart would not bring one back.
fn probes(stopping: CancellationToken) -> Router {
    let answer = |trouble: Option<&str>| {
        let status = if trouble.is_some() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
        (status, Json(json!({"status": trouble.unwrap_or("ok")})))
    };
    let healthy = async move || answer(maestro_voice::stalled_loop().map(|_| "stalled"));
    let ready = async move || answer(stopping.is_cancelled().then_some("stopping"));
    Router::new().route("/healthz", get(healthy)).route("/readyz", get(ready))
}
