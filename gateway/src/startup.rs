//! From a project's folder to a running agent.

use crate::models::{self, Model};
use crate::variables;
use anyhow::Result;
use maestro_config::{Channels, Loaded, Project};
use maestro_core::Agent;
use maestro_core::store::Store;
use maestro_core::tools::Tools;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The project or its variables must change before a start can succeed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadConfiguration(pub String);

pub async fn start_agent(dir: &Path, integrations: Option<&Path>, serves_channels: bool) -> Result<Agent> {
    let (project, tools) = prepare(dir, integrations, serves_channels).await?;
    let store = Store::open(&data_dir(&project)).await?;
    Ok(Agent::start(project, tools, store).await?)
}

/// Reports the project's problems, starts its tools and fetches its models. Without `serves_channels`, their
/// keys and speech models are not needed.
pub async fn prepare(
    dir: &Path,
    integrations: Option<&Path>,
    serves_channels: bool,
) -> Result<(Arc<Project>, Tools)> {
    let Loaded { project, mut diagnostics } = Project::load(dir, integrations);
    let project = Arc::new(project);
    let channels = if serves_channels { &project.integrations.channels } else { &Channels::default() };
    let missing = variables::missing(&project, serves_channels);
    let tools = if missing.is_empty() && !diagnostics.has_errors() {
        Some(Tools::start(&project, &mut diagnostics).await)
    } else {
        Tools::check(&project, &mut diagnostics).await;
        None
    };
    eprint!("{}", diagnostics.render(&project.root));
    missing.iter().for_each(|variable| eprintln!("error: {variable}"));
    let Some(tools) = tools.filter(|_| !diagnostics.has_errors()) else {
        return Err(BadConfiguration("cannot start until the errors above are put right".into()).into());
    };

    let mut needs = Vec::from_iter(Agent::needs_embedding_model(&project).then_some(Model::Embeddings));
    for channel in &channels.voice {
        needs.extend(Model::for_voice(&channel.voice, &project.env)?);
    }
    models::ensure(&needs, &project.env).await?;
    Ok((project, tools))
}

pub fn data_dir(project: &Project) -> PathBuf {
    // systemd separates several state directories with colons.
    let of_systemd = || std::env::split_paths(&project.env.get("STATE_DIRECTORY")?).next();
    let chosen = project.env.get("MAESTRO_DATA_DIR").map(PathBuf::from).or_else(of_systemd);
    chosen.unwrap_or_else(|| project.root.join(".maestro"))
}
