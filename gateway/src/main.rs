//! The `maestro` command.

mod admin_token;
mod api;
mod bench;
mod commands;
mod console;
mod daemon;
mod heap;
mod housekeeping;
mod logs;
mod models;
mod observe;
mod origin;
mod saves;
mod scenarios;
mod server;
mod startup;
mod systemd;
mod tls;
mod variables;

use clap::Parser;
use commands::Command;
use std::process::ExitCode;
use tracing::level_filters::LevelFilter;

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
    /// How to write log lines
    #[arg(long, global = true, env = "MAESTRO_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<logs::Format>,
}

fn main() -> ExitCode {
    let Arguments { command, log, log_format } = Arguments::parse();
    logs::start(log.unwrap_or(command.log_level()), log_format);
    maestro_providers::tls::install();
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
