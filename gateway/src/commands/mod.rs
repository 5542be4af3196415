//! One file for each command.

mod bench;
mod call;
mod chat;
mod check;
mod init;
mod python;
mod run;
mod test;

pub use run::READY;

use maestro_config::Env;
use std::process::ExitCode;
use tracing::level_filters::LevelFilter;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a working project that needs no key
    Init(init::Arguments),
    /// Report every problem in a project
    Check(check::Arguments),
    /// Serve a project's channels
    Run(run::Arguments),
    /// Chat with a project in the terminal
    Chat(chat::Arguments),
    /// Run a project's scripted tests and scenarios
    Test(test::Arguments),
    /// Phone a running daemon, as Twilio would
    Call(call::Arguments),
    /// Measure how many calls this machine carries, with stand-in providers
    Bench(bench::Arguments),
    /// Run Python for the project in this folder, with the modules that its tools import
    Python(python::Arguments),
    /// Manage the models that run on this machine
    #[command(subcommand)]
    Models(Models),
}

#[derive(clap::Subcommand)]
pub enum Models {
    /// Fetch the default models ahead of time
    Pull,
}

impl Command {
    pub fn log_level(&self) -> LevelFilter {
        if matches!(self, Self::Run(_)) { LevelFilter::INFO } else { LevelFilter::WARN }
    }

    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Init(arguments) => init::run(arguments)?,
            Self::Check(arguments) => return check::run(arguments).await,
            Self::Run(arguments) => run::run(arguments).await?,
            Self::Chat(arguments) => chat::run(arguments).await?,
            Self::Test(arguments) => return test::run(arguments).await,
            Self::Call(arguments) => call::run(arguments).await?,
            Self::Bench(arguments) => bench::run(arguments).await?,
            Self::Python(arguments) => python::run(arguments)?,
            Self::Models(Models::Pull) => {
                let env = Env::default();
                crate::models::pull(&env).await?;
                println!("The models are in {}", env.models_dir().display());
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
