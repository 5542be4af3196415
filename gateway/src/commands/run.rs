//! `maestro run`

use crate::daemon::Version;
use crate::saves::Saves;
use crate::server::{Bound, Server, Site};
use crate::startup::{Source, start_agent};
use crate::{console, systemd, tls};
use anyhow::{Result, bail};
use futures_util::future::OptionFuture;
use std::io::IsTerminal;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

/// In the log, the address follows it.
pub const READY: &str = "ready, listening on http://";
/// After the drain: for the last callers' goodbyes, and for the turns in hand.
const STOP_DEADLINE: Duration = Duration::from_secs(25);
/// When a port is handed over, for the requests that reached this daemon just before.
const HANDOVER: Duration = Duration::from_secs(1);
/// A carrier asks what comes next once a stream is over, and plays an error if nobody answers.
const LAST_CALLBACKS: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// 0 takes any free port
    #[arg(long, default_value_t = 5005)]
    port: u16,
    /// Reload the project whenever one of its files is saved
    #[arg(long)]
    watch: bool,
    /// How long calls may go on after SIGTERM
    #[arg(long, env = "MAESTRO_DRAIN", value_name = "SECONDS", default_value_t = 300)]
    drain: u32,
    /// Let the next daemon listen on the same port, and leave the port to it on SIGTERM
    #[arg(long)]
    share_port: bool,
    #[command(flatten)]
    tls: tls::Files,
}

struct Daemon {
    source: Source,
    tls: tls::Files,
    version: Version,
    server: Server,
    stopping: CancellationToken,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let Arguments { source, host, port, watch, drain, share_port, tls } = arguments;
    // A call takes up to three descriptors, and the usual soft limit is 1024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
    // First, since SIGHUP would otherwise end a daemon that is still starting.
    let hangups = signal(SignalKind::hangup())?;
    let (stopping, acceptor) = (CancellationToken::new(), tls.load()?);
    let agent = start_agent(source.load().await?, true).await?;
    let saves = watch.then(|| Saves::watch(&source)).transpose()?;
    let bound = Bound::to(&host, port, share_port).await?;
    let version = Version::first(agent).await?;
    let mut signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let (has_tls, router) = (acceptor.is_some(), version.router(&stopping));
    let server = bound.serve(Site { router, tls: acceptor })?;
    version.channels.announce(server.address, has_tls);
    announce_console(&version, server.address, has_tls);
    tracing::info!(
        "{}{}",
        if has_tls { READY.replace("http", "https") } else { READY.into() },
        server.address
    );
    systemd::watch(version.channels.agent().store().clone());
    systemd::ready();

    let mut daemon = Daemon { source, tls, version, server, stopping };
    tokio::select! {
        () = daemon.keep_reloading(hangups, saves) => {}
        () = next_signal(&mut signals) => {}
    }
    systemd::stopping();
    let drain = Duration::from_secs(drain.into());
    let deadline = drain + STOP_DEADLINE;
    tokio::select! {
        () = daemon.stop(drain, share_port) => tracing::info!("stopped"),
        () = sleep(deadline) => bail!("stopped with work still in hand after {deadline:?}"),
        () = next_signal(&mut signals) => bail!("stopped with work still in hand"),
    }
    Ok(())
}

/// Only a person at a terminal gets the link that signs in, and no log does.
fn announce_console(version: &Version, mut address: SocketAddr, has_tls: bool) {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let url = format!("{}://{address}{}", if has_tls { "https" } else { "http" }, console::PATH);
    tracing::info!("the console is at {url}");
    if std::io::stdout().is_terminal() {
        println!("\n    Open the console: {url}?key={}\n", version.token.link_key());
    }
}

impl Daemon {
    async fn keep_reloading(&mut self, mut hangups: Signal, mut saves: Option<Saves>) {
        loop {
            tokio::select! {
                _ = hangups.recv() => {}
                Some(()) = OptionFuture::from(saves.as_mut().map(Saves::next)) => {}
            }
            systemd::reloading();
            match self.reload().await {
                Ok(()) => tracing::info!("reloaded; calls in hand keep the version that they began with"),
                Err(error) => {
                    tracing::error!("the reload is refused, and the last version goes on: {error:#}")
                }
            }
            systemd::ready();
        }
    }

    async fn reload(&mut self) -> Result<()> {
        let tls = self.tls.load()?;
        let (has_tls, version) = (tls.is_some(), self.version.next(&self.source).await?);
        self.server.replace(Site { router: version.router(&self.stopping), tls });
        version.channels.announce(self.server.address, has_tls);
        self.version = version;
        Ok(())
    }

    async fn stop(&self, drain: Duration, hands_port_over: bool) {
        let channels = &self.version.channels;
        self.stopping.cancel();
        let calls = channels.calls_in_hand();
        tracing::info!(
            calls,
            "stopping once the turns and calls in hand are over; a second signal stops at once"
        );
        if hands_port_over {
            _ = timeout(HANDOVER, self.server.close()).await;
            tracing::info!("left the port to the daemons that share it");
        }
        channels.drain(drain).await;
        if calls > 0 && !hands_port_over {
            sleep(LAST_CALLBACKS).await;
        }
        self.server.close().await;
        self.version.shut_down().await;
    }
}

async fn next_signal([terminate, interrupt]: &mut [Signal; 2]) {
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
}
