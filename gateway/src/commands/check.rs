//! `maestro check`

use crate::startup::Source;
use anyhow::Result;
use maestro_config::{Loaded, MISSING_VARIABLE, Severity};
use maestro_core::tools::Tools;
use serde_json::json;
use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    pub source: Source,
    #[arg(long, value_enum, default_value = "text")]
    pub format: Format,
}

#[derive(Clone, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub async fn run(Arguments { source, format }: Arguments) -> Result<ExitCode> {
    let mut loaded = source.read();
    // Keys are not needed for a check, so the vault is opened only for a variable that is.
    if loaded.diagnostics.iter().any(|finding| finding.code == MISSING_VARIABLE) {
        match source.load().await {
            Ok(with_vault) => loaded = with_vault,
            Err(error) => tracing::warn!("the vault was not read: {error:#}"),
        }
    }
    let Loaded { project, mut diagnostics } = loaded;
    let project = Arc::new(project);
    Tools::check(&project, &mut diagnostics).await;
    let count = |severity| diagnostics.iter().filter(|finding| finding.severity == severity).count();
    let (errors, warnings) = (count(Severity::Error), count(Severity::Warning));
    let report = match format {
        Format::Json => {
            format!("{:#}", json!({"errors": errors, "warnings": warnings, "diagnostics": diagnostics}))
        }
        Format::Text => {
            let (errors, warnings) = (counted(errors, "error"), counted(warnings, "warning"));
            format!("{}{errors}, {warnings}", diagnostics.render(&project.root))
        }
    };
    writeln!(std::io::stdout(), "{report}")?;
    Ok(if errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
