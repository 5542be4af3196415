//! The secrets that one skill has declared, from the environment, systemd's credentials or the vault.

use super::oauth::{Bundle, Refreshes};
use crate::vault::{Vault, VaultError, hide};
use maestro_config::{Manifest, Project, SecretKind, SecretSpec, trim_secret, variable_of};
use serde::Serialize;
use std::sync::Arc;

#[derive(Clone)]
pub struct SkillSecrets {
    pub manifest: Arc<Manifest>,
    project: Arc<Project>,
    pub(super) vault: Arc<Vault>,
    pub(super) refreshes: Arc<Refreshes>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SecretSource {
    Environment,
    Credential,
    Vault,
}

impl SkillSecrets {
    pub fn new(project: &Arc<Project>, manifest: &Manifest, vault: &Arc<Vault>) -> Self {
        let (manifest, project, vault) = (Arc::new(manifest.clone()), project.clone(), vault.clone());
        Self { manifest, project, vault, refreshes: Arc::default() }
    }

    /// Before Python starts, which can read the environment without asking.
    pub fn hide_given(project: &Project) {
        for secret in project.catalog.values().flat_map(|manifest| &manifest.secrets) {
            given(project, &secret.name).inspect(|(value, _)| hide(value));
        }
    }

    pub fn spec(&self, name: &str) -> Result<&SecretSpec, String> {
        let declared = self.manifest.secrets.iter().find(|secret| secret.name == name);
        declared.ok_or_else(|| {
            let folder = self.manifest.folder.display();
            format!("`{name}` is not declared under [[secrets]] in {folder}/skill.toml")
        })
    }

    pub async fn get(&self, name: &str) -> Result<Option<String>, String> {
        match self.given(&self.spec(name)?.name) {
            Some(value) => Ok(Some(value)),
            None => self.vault.get(name).await.map_err(|error| error.to_string()),
        }
    }

    pub async fn require(&self, name: &str) -> Result<String, String> {
        self.get(name).await?.ok_or_else(|| self.missing(name))
    }

    /// Where it comes from, if it is set.
    pub async fn source(&self, name: &str) -> Result<Option<SecretSource>, VaultError> {
        match given(&self.project, name) {
            Some((_, source)) => Ok(Some(source)),
            None => Ok(self.vault.get(name).await?.map(|_| SecretSource::Vault)),
        }
    }

    pub async fn set(&self, name: &str, value: &str) -> Result<(), VaultError> {
        if self.spec(name).map_err(VaultError::Invalid)?.kind == SecretKind::Oauth2 {
            Bundle::parse(name, value).map_err(VaultError::Invalid)?;
        }
        self.vault.set(name, value).await
    }

    pub async fn remove(&self, name: &str) -> Result<bool, VaultError> {
        self.vault.remove(&self.spec(name).map_err(VaultError::Invalid)?.name, false).await
    }

    /// Says how to set it.
    pub fn missing(&self, name: &str) -> String {
        let how = match self.spec(name).is_ok_and(|secret| secret.oauth.is_some()) {
            true => format!(
                "connect the account with POST /api/catalog/{}/secrets/{name}/connect",
                self.manifest.name
            ),
            false => format!("run `maestro secrets set {name}`, or export {}", variable_of(name)),
        };
        format!("the secret `{name}` is not set; {how}")
    }

    /// From outside the vault.
    pub(super) fn given(&self, name: &str) -> Option<String> {
        given(&self.project, name).map(|(value, _)| value).inspect(|value| hide(value))
    }
}

fn given(project: &Project, name: &str) -> Option<(String, SecretSource)> {
    let variable = project.env.variable(&variable_of(name)).map(|value| trim_secret(&value).to_owned());
    let variable = variable.filter(|value| !value.is_empty()).zip(Some(SecretSource::Environment));
    variable.or_else(|| project.env.credential(name).zip(Some(SecretSource::Credential)))
}
