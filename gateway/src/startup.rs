//! From a project's folder to a running agent.

use crate::models::{self, Model};
use crate::variables;
use anyhow::Result;
use maestro_channels::OpenError;
use maestro_config::{Channels, Loaded, Project};
use maestro_core::store::Store;
use maestro_core::tools::Tools;
use maestro_core::vault::{Vault, VaultError, hide_variables};
use maestro_core::{Agent, EmbeddingCache};
use std::path::PathBuf;
use std::sync::Arc;

/// The project or its variables must change before a start can succeed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadConfiguration(pub String);

/// Where the project is read from.
#[derive(clap::Args)]
pub struct Source {
    /// The project's folder
    #[arg(default_value = ".")]
    pub dir: PathBuf,
    /// A file to use in place of integrations.yml
    #[arg(long, value_name = "FILE")]
    pub integrations: Option<PathBuf>,
}

impl Source {
    /// Without its vault.
    pub fn read(&self) -> Loaded {
        Project::load(&self.dir, self.integrations.as_deref())
    }

    /// With the variables that its vault holds. Only the project can say where that is, so it is read twice.
    pub async fn load(&self) -> Result<Loaded> {
        let Loaded { project, diagnostics } = self.read();
        hide_variables(&project.env);
        // Reported with the project's other missing variables.
        let is_placed =
            project.integrations.store.url.as_ref().is_none_or(|url| url.resolve(&project.env).is_ok());
        let project = Arc::new(project);
        let secrets = if is_placed { Vault::new(&project).all().await } else { Ok(Vec::new()) };
        match (secrets, Arc::into_inner(project)) {
            (Ok(secrets), Some(project)) if secrets.is_empty() => Ok(Loaded { project, diagnostics }),
            (Ok(secrets), _) => {
                Ok(Project::load_with_vault(&self.dir, self.integrations.as_deref(), secrets))
            }
            (Err(error @ VaultError::Store(_)), _) => Err(error.into()),
            (Err(error), _) => Err(BadConfiguration(error.to_string()).into()),
        }
    }
}

pub async fn start_agent(loaded: Loaded, serves_channels: bool) -> Result<Agent> {
    let (project, tools) = prepare(loaded, serves_channels).await?;
    let store = Store::for_project(&project).await?;
    Ok(Agent::start(project, tools, store.clone(), EmbeddingCache::new(store)).await?)
}

/// Reports the project's problems, starts its tools and fetches its models. Without `serves_channels`, their
/// keys and speech models are not needed.
pub async fn prepare(loaded: Loaded, serves_channels: bool) -> Result<(Arc<Project>, Tools)> {
    let Loaded { project, mut diagnostics } = loaded;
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

    models::ensure(&Model::for_project(&project, channels)?, &project.env).await?;
    Ok((project, tools))
}

pub type Opened = Result<maestro_channels::Channels, OpenError>;

pub async fn open_channels(
    agent: Agent,
    open: impl FnOnce(Agent) -> Opened + Send + 'static,
) -> Result<maestro_channels::Channels> {
    tokio::task::spawn_blocking(move || open(agent)).await?.map_err(|error| match error {
        OpenError::Listen { .. } => error.into(),
        OpenError::Voice(maestro_voice::Error::Model { .. } | maestro_voice::Error::Engine { .. }) => {
            error.into()
        }
        setting => BadConfiguration(setting.to_string()).into(),
    })
}
