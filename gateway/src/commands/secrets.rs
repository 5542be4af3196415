//! `maestro secrets`

use super::ProjectArguments;
use anyhow::{Context, Result, ensure};
use maestro_config::{MAX_SECRET_BYTES, trim_secret};
use maestro_core::vault::{KEY_VARIABLE, MIN_HIDDEN_BYTES, Vault};
use std::io::{IsTerminal, Read, Write};
use std::sync::Arc;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    project: ProjectArguments,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Keep a secret, whose value is read from standard input
    Set { name: String },
    /// Print the names of the secrets
    List,
    /// Remove a secret
    Remove {
        name: String,
        /// Remove it even if the vault's key is lost
        #[arg(long)]
        force: bool,
    },
    /// Encrypt every secret again, under a new key
    Rotate,
}

pub async fn run(Arguments { action, project }: Arguments) -> Result<()> {
    let project = Arc::new(project.locate_store()?);
    let vault = Vault::new(&project);
    match action {
        Action::Set { name } => {
            let variable = Vault::check_name(&name)?;
            let value = read_value(&name)?;
            vault.set(&name, &value).await?;
            println!("Set {name}.");
            if project.env.get(&variable).is_some() {
                eprintln!(
                    "warning: {variable} is also in the environment, .env or systemd's credentials, which win"
                );
            }
            if trim_secret(&value).len() < MIN_HIDDEN_BYTES {
                eprintln!(
                    "warning: a value of under {MIN_HIDDEN_BYTES} characters cannot be hidden in output"
                );
            }
        }
        Action::List => {
            for (name, _) in vault.all().await? {
                writeln!(std::io::stdout(), "{name}")?;
            }
        }
        Action::Remove { name, force } => {
            ensure!(vault.remove(&name, force).await?, "the vault has no secret named `{name}`");
            println!("Removed {name}.");
        }
        Action::Rotate => {
            println!("Secrets encrypted under the new key: {}.", vault.rotate().await?);
            if vault.has_given_key() {
                println!("Only the first key in {KEY_VARIABLE} is needed from now on.");
            }
        }
    }
    Ok(())
}

fn read_value(name: &str) -> Result<String> {
    if std::io::stdin().is_terminal() {
        eprint!("Value of {name} (not shown): ");
        return Ok(console::Term::stderr().read_secure_line()?);
    }
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_SECRET_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_SECRET_BYTES, "the value is over the limit of {} KiB", MAX_SECRET_BYTES >> 10);
    String::from_utf8(bytes).ok().context("the value is not UTF-8 text")
}
