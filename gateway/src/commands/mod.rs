//! One file for each command.

mod bench;
mod call;
mod chat;
mod check;
mod doctor;
mod init;
mod manual;
mod python;
mod run;
mod secrets;
mod skills;
mod store;
mod talk;
mod test;

pub use run::READY;

use crate::startup::{BadConfiguration, Source};
use maestro_config::{Loaded, MISSING_VARIABLE, Project, Severity};
use std::path::PathBuf;
use std::process::ExitCode;
use tracing::level_filters::LevelFilter;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a working project that needs no key
    Init(init::Arguments),
    /// Report every problem in a project
    Check(check::Arguments),
    /// Try a project's keys, models, devices, Python and providers on this machine
    Doctor(check::Arguments),
    /// Serve a project's channels
    Run(run::Arguments),
    /// Chat with a project in the terminal
    Chat(chat::Arguments),
    /// Talk to a project through the microphone and speaker
    Talk(talk::Arguments),
    /// Run a project's scripted tests and scenarios
    Test(test::Arguments),
    /// Phone a running daemon, as Twilio would
    Call(call::Arguments),
    /// Measure how many calls this machine carries, with stand-in providers
    Bench(bench::Arguments),
    /// Run Python for the project in this folder, with the modules that its tools import
    Python(python::Arguments),
    /// List, add, create and call catalog skills
    Skills(skills::Arguments),
    /// Manage a project's vault
    Secrets(secrets::Arguments),
    /// Back up, restore or move the stored conversations
    Store(store::Arguments),
    /// Manage the models that run on this machine
    #[command(subcommand)]
    Models(Models),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man { folder: PathBuf },
}

#[derive(clap::Subcommand)]
pub enum Models {
    /// Fetch models ahead of time
    Pull {
        /// A project whose models to fetch, in place of the default ones
        dir: Option<PathBuf>,
    },
}

/// For commands whose own arguments leave no place for the project's folder.
#[derive(clap::Args)]
struct ProjectArguments {
    /// The project's folder
    #[arg(long, global = true, default_value = ".")]
    dir: PathBuf,
    /// A file to use in place of integrations.yml
    #[arg(long, global = true, value_name = "FILE")]
    integrations: Option<PathBuf>,
}

impl ProjectArguments {
    fn source(&self) -> Source {
        Source { dir: self.dir.clone(), integrations: self.integrations.clone() }
    }

    /// Only an error in the files that say where the store is stands in the way. A missing variable does not, since
    /// it may be in the vault, which is in the store.
    fn locate_store(&self) -> Result<Project, BadConfiguration> {
        let Loaded { project, diagnostics } = self.source().read();
        let settings = self.integrations.as_ref().and_then(|file| file.file_name());
        let settings = settings.unwrap_or("integrations.yml".as_ref());
        let blocking = diagnostics.iter().find(|found| {
            let file = &found.at.file;
            let matters = file.ends_with(settings) || file.ends_with(".env") || found.code == "file.missing";
            found.severity == Severity::Error && found.code != MISSING_VARIABLE && matters
        });
        blocking.map_or(Ok(project), |found| {
            let (file, line) = (found.at.file.display(), found.at.line);
            Err(BadConfiguration(format!("{file}:{line}: {}; {}", found.message, found.fix)))
        })
    }
}

impl Command {
    pub fn log_level(&self) -> LevelFilter {
        if matches!(self, Self::Run(_)) { LevelFilter::INFO } else { LevelFilter::WARN }
    }

    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Init(arguments) => init::run(arguments)?,
            Self::Check(arguments) => return check::run(arguments).await,
            Self::Doctor(arguments) => return doctor::run(arguments).await,
            Self::Run(arguments) => run::run(arguments).await?,
            Self::Chat(arguments) => chat::run(arguments).await?,
            Self::Talk(arguments) => talk::run(arguments).await?,
            Self::Test(arguments) => return test::run(arguments).await,
            Self::Call(arguments) => call::run(arguments).await?,
            Self::Bench(arguments) => bench::run(arguments).await?,
            Self::Skills(arguments) => skills::run(arguments).await?,
            Self::Secrets(arguments) => secrets::run(arguments).await?,
            Self::Python(arguments) => python::run(arguments)?,
            Self::Store(arguments) => store::run(arguments).await?,
            Self::Models(Models::Pull { dir }) => {
                println!("The models are in {}", crate::models::pull(dir.as_deref()).await?.display());
            }
            Self::Completions { shell } => manual::completions(shell)?,
            Self::Man { folder } => manual::man(&folder)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
