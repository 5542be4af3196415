//! The version of the project that serves, and replacing it.

use crate::admin_token::AdminToken;
use crate::startup::{self, open_channels};
use crate::{calls, housekeeping, metrics};
use anyhow::{Result, ensure};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use maestro_channels::Channels;
use maestro_core::Agent;
use maestro_core::store::Place;
use serde_json::json;
use std::path::PathBuf;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// Where the project is read from.
pub struct Source {
    pub dir: PathBuf,
    pub integrations: Option<PathBuf>,
}

pub struct Version {
    pub channels: Arc<Channels>,
    token: AdminToken,
    _housekeeping: AbortOnDropHandle<()>,
}

impl Source {
    pub async fn start_agent(&self) -> Result<Agent> {
        startup::start_agent(&self.dir, self.integrations.as_deref(), true).await
    }
}

impl Version {
    pub async fn first(agent: Agent) -> Result<Self> {
        Self::of(agent, Channels::open).await
    }

    /// An error leaves this version serving as it was.
    pub async fn next(&self, source: &Source) -> Result<Self> {
        let (project, tools) = startup::prepare(&source.dir, source.integrations.as_deref(), true).await?;
        let (channels, agent) = (self.channels.clone(), self.channels.agent());
        ensure!(Place::of(&project)? == Place::of(agent.project())?, "moving the store takes a restart");
        Self::of(agent.reloaded(project, tools).await?, move |agent| channels.reopen(agent)).await
    }

    async fn of(agent: Agent, open: impl FnOnce(Agent) -> startup::Opened + Send + 'static) -> Result<Self> {
        let token = AdminToken::load(&agent.project().env, &agent.project().data_dir())?;
        let channels = Arc::new(open_channels(agent.clone(), open).await?);
        let _housekeeping = AbortOnDropHandle::new(tokio::spawn(housekeeping::keep_up(agent)));
        Ok(Self { channels, token, _housekeeping })
    }

    pub fn router(&self, stopping: &CancellationToken) -> Router {
        let Self { channels, token, .. } = self;
        let metrics = metrics::routes(token.clone(), channels.clone());
        let calls = calls::routes(token.clone(), channels.dialler().cloned());
        let api = crate::api::routes(token.clone(), channels.agent());
        // This readies the routes once, and not for each request.
        channels
            .router()
            .merge(probes(stopping.clone()))
            .merge(metrics)
            .merge(calls)
            .merge(api)
            .with_state(())
    }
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
