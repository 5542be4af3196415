//! `maestro store`

use super::ProjectArguments;
use anyhow::{Result, ensure};
use maestro_config::Project;
use maestro_core::store::Place;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    project: ProjectArguments,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Copy the store into a new file, even while it is in use
    Backup { file: PathBuf },
    /// Fill the store from a backup
    Restore {
        file: PathBuf,
        /// Replace what the store holds, after saving that in the data folder
        #[arg(long)]
        replace: bool,
    },
    /// Copy the data folder's SQLite store into the PostgreSQL database of `store.url`
    Move,
}

pub async fn run(Arguments { action, project }: Arguments) -> Result<()> {
    let project = project.locate_store()?;
    tokio::task::spawn_blocking(move || action.carry_out(&project)).await?
}

impl Action {
    fn carry_out(self, project: &Project) -> Result<()> {
        let place = Place::of(project)?;
        match self {
            Self::Backup { file } => {
                let count = place.back_up(&file)?;
                println!("Saved {count} conversations in {}.", file.display());
                println!("Recordings and the vault's key are not in it.");
            }
            Self::Restore { file, replace } => {
                let (count, replaced) = place.restore(&file, replace)?;
                println!("Restored {count} conversations into {place}.");
                replaced.iter().for_each(|file| println!("What it held is in {}.", file.display()));
            }
            Self::Move => {
                ensure!(
                    project.integrations.store.url.is_some(),
                    "first set `store.url` in integrations.yml"
                );
                let file = place.sqlite_file();
                let (count, _) = place.restore(&file, false)?;
                println!("Copied {count} conversations into {place}. {} is as it was.", file.display());
            }
        }
        Ok(())
    }
}
