//! `maestro run`

use crate::admin_token::AdminToken;
use crate::server::Bound;
use crate::startup::{BadConfiguration, data_dir, start_agent};
use crate::{calls, metrics};
use anyhow::{Result, bail};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use maestro_channels::{Channels, OpenError};
use maestro_core::Agent;
use serde_json::json;
use std::path::PathBuf;
use std::time::Duration;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// In the log, the address follows it.
pub const READY: &str = "ready, listening on http://";
/// After a signal, calls have this long to end by themselves.
const CALL_GRACE: Duration = Duration::from_secs(10);
/// Under the 30 s that Kubernetes allows by default.
const STOP_DEADLINE: Duration = Duration::from_secs(25);

#[derive(clap::Args)]
pub struct Arguments {
    /// The project's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// 0 takes any free port
    #[arg(long, default_value_t = 5005)]
    port: u16,
    /// A file to use in place of integrations.yml
    #[arg(long, value_name = "FILE")]
    integrations: Option<PathBuf>,
}

pub async fn run(Arguments { dir, host, port, integrations }: Arguments) -> Result<()> {
    // A call takes up to three descriptors, and the usual soft limit is 1024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
    let agent = start_agent(&dir, integrations.as_deref(), true).await?;
    let bound = Bound::to(&host, port).await?;
    let channels = open_channels(agent.clone()).await?;
    let mut signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let stopping = CancellationToken::new();
    let token = AdminToken::load(&agent.project().env, &data_dir(agent.project()))?;
    let metrics = metrics::routes(token.clone(), agent.clone(), channels.engines().to_vec());
    let calls = calls::routes(token, channels.dialler().cloned());
    let server =
        bound.serve(channels.router().merge(probes(stopping.clone())).merge(metrics).merge(calls))?;
    channels.announce(server.address);
    tracing::info!("{READY}{}", server.address);

    next_signal(&mut signals).await;
    stopping.cancel();
    let stop = async {
        tracing::info!("stopping once the turns in hand are finished; a second signal stops at once");
        channels.drain(CALL_GRACE).await;
        server.close().await;
        agent.shutdown().await;
    };
    tokio::select! {
        () = stop => tracing::info!("stopped"),
        () = tokio::time::sleep(STOP_DEADLINE) => bail!("stopped with work still in hand after {STOP_DEADLINE:?}"),
        () = next_signal(&mut signals) => bail!("stopped with work still in hand"),
    }
    Ok(())
}

async fn open_channels(agent: Agent) -> Result<Channels> {
    let data_dir = data_dir(agent.project());
    tokio::task::spawn_blocking(move || Channels::open(agent, &data_dir)).await?.map_err(
        |error| match error {
            OpenError::Listen { .. } => error.into(),
            OpenError::Voice(maestro_voice::Error::Model { .. } | maestro_voice::Error::Engine { .. }) => {
                error.into()
            }
            setting => BadConfiguration(setting.to_string()).into(),
        },
    )
}

/// They ignore remote providers: a restart would not bring one back.
fn probes(stopping: CancellationToken) -> Router {
    let ready = async move || match stopping.is_cancelled() {
        false => (StatusCode::OK, Json(json!({"status": "ok"}))),
        true => (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"status": "stopping"}))),
    };
    Router::new().route("/healthz", get(async || Json(json!({"status": "ok"})))).route("/readyz", get(ready))
}

async fn next_signal([terminate, interrupt]: &mut [Signal; 2]) {
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
}
