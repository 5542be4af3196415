//! `maestro python`

use anyhow::{Context, Result};
use maestro_config::Project;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Arguments {
    /// Passed to Python, such as `script.py` or `-m pytest`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// A project with errors is no obstacle: the script may be the one that reports them.
pub fn run(Arguments { arguments }: Arguments) -> Result<()> {
    let mut python = maestro_core::tools::python_command(&Project::load(Path::new("."), None).project);
    Err(python.args(arguments).exec())
        .with_context(|| format!("cannot run {}", python.get_program().display()))
}
