//! The `maestro` command.

mod admin_token;
mod api;
mod bench;
mod calls;
mod commands;
mod daemon;
mod housekeeping;
mod journal;
mod metrics;
mod models;
mod saves;
mod scenarios;
mod server;
mod startup;
mod systemd;
mod tls;
mod variables;

use clap::Parser;
use commands::Command;
use std::io::IsTerminal;
use std::process::ExitCode;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// `EX_CONFIG`. A supervisor can tell from it that a restart will not help.
const BAD_CONFIGURATION: u8 = 78;

/// A voice and channel gateway for conversational agents
#[derive(Parser)]
#[command(name = "maestro", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// How much to log: off, error, warn, info, debug or trace
    #[arg(long, global = true, env = "MAESTRO_LOG", value_name = "LEVEL")]
    log: Option<LevelFilter>,
}

fn main() -> ExitCode {
    let Arguments { command, log } = Arguments::parse();
    start_logging(log.unwrap_or(command.log_level()));
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
    rustls::crypto::ring::default_provider().install_default().expect("nothing has installed one yet");
    run(command).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        if error.is::<startup::BadConfiguration>() { BAD_CONFIGURATION.into() } else { ExitCode::FAILURE }
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(command.run());
    // Dropping it would wait, without a deadline, for inference or a name lookup.
    runtime.shutdown_background();
    result
}

fn start_logging(level: LevelFilter) {
    // At finer levels, libraries log headers and frames, secrets included.
    let targets = Targets::new()
        .with_default(level.min(LevelFilter::WARN))
        .with_targets([("maestro", level), ("python", level)]);
    let format =
        tracing_subscriber::fmt::layer().with_target(false).with_ansi(std::io::stderr().is_terminal());
    let format = format.with_writer(std::io::stderr);
    let format = if journal::Journal::takes_stderr() { format.event_format(journal::Journal).boxed() } else { format.boxed() };
    tracing_subscriber::registry().with(format).with(targets).init();
}
