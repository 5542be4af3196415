//! The registry as the admin API and `maestro skills list` show it. No value of a secret is here.

use super::{CatalogSkill, Operation, Registry, SecretSource};
use crate::vault::VaultError;
use maestro_config::{SecretKind, SecretSpec};
use serde::Serialize;

#[derive(Serialize)]
pub struct SkillView<'a> {
    pub name: &'a str,
    pub version: &'a str,
    pub description: &'a str,
    pub icon: Option<&'a str>,
    pub concurrency: usize,
    /// Every secret that is not optional is set.
    pub ready: bool,
    pub secrets: Vec<SecretView<'a>>,
    pub operations: Vec<OperationView<'a>>,
}

#[derive(Serialize)]
pub struct SecretView<'a> {
    pub name: &'a str,
    pub kind: SecretKind,
    pub description: &'a str,
    pub optional: bool,
    pub configured: bool,
    pub source: Option<SecretSource>,
    /// It has a provider, and the client's own secrets are set.
    pub can_connect: bool,
}

#[derive(Serialize)]
pub struct OperationView<'a> {
    pub name: String,
    #[serde(flatten)]
    pub operation: &'a Operation,
    pub ready: bool,
}

impl Registry {
    pub async fn describe(&self) -> Result<Vec<SkillView<'_>>, VaultError> {
        let mut views = Vec::new();
        for skill in self.skills.values() {
            views.push(skill.describe().await?);
        }
        Ok(views)
    }
}

impl CatalogSkill {
    pub async fn describe(&self) -> Result<SkillView<'_>, VaultError> {
        let manifest = &*self.secrets.manifest;
        let mut secrets = Vec::new();
        for spec in &manifest.secrets {
            secrets.push(self.describe_secret(spec).await?);
        }
        let ready = secrets.iter().all(|secret| secret.configured || secret.optional);
        let operations = self.operations.values().map(|operation| OperationView {
            name: operation.name(),
            operation,
            ready,
        });
        Ok(SkillView {
            name: &manifest.name,
            version: &manifest.version,
            description: &manifest.description,
            icon: manifest.icon.as_deref(),
            concurrency: manifest.concurrency,
            ready,
            secrets,
            operations: operations.collect(),
        })
    }

    async fn describe_secret<'a>(&self, spec: &'a SecretSpec) -> Result<SecretView<'a>, VaultError> {
        let SecretSpec { name, kind, description, optional, oauth, .. } = spec;
        let mut can_connect = false;
        if let Some(oauth) = oauth {
            let client_secret = oauth.client_secret.as_ref().unwrap_or(&oauth.client_id);
            can_connect = self
                .secrets
                .source(&oauth.client_id)
                .await?
                .and(self.secrets.source(client_secret).await?)
                .is_some();
        }
        let source = self.secrets.source(name).await?;
        Ok(SecretView {
            name,
            kind: *kind,
            description,
            optional: *optional,
            configured: source.is_some(),
            source,
            can_connect,
        })
    }
}
