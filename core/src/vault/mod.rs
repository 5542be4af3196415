//! Secrets, encrypted in the store under a key that is kept outside it.

mod keys;
mod redaction;

pub use keys::KEY_VARIABLE;
pub use redaction::{MIN_HIDDEN_BYTES, hide, hide_token, hide_variables, redact, redact_json, redact_reason};

use crate::store::{Store, StoreError};
use keys::{KeySource, Keys};
use maestro_config::{MAX_SECRET_BYTES, Project, is_catalog_name, trim_secret, variable_of};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OnceCell;

const ROTATION_WAIT: Duration = Duration::from_secs(30);

/// Nothing is cached, so what another process or node sets is seen at once. Names are kept as variables are spelled.
pub struct Vault {
    project: Arc<Project>,
    store: OnceCell<Store>,
    keys: KeySource,
}

#[derive(Debug, thiserror::Error)]
pub enum VaultError {
    #[error("{0}")]
    Key(String),
    #[error("the secret `{0}` is damaged; set it again with `maestro secrets set {0}`")]
    Damaged(String),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("every supported system has a source of randomness");
    bytes
}

impl Vault {
    /// The store is opened on first use, and created only by a write.
    pub fn new(project: &Arc<Project>) -> Self {
        Self { project: project.clone(), store: OnceCell::new(), keys: KeySource::of(project) }
    }

    pub async fn get(&self, name: &str) -> Result<Option<String>, VaultError> {
        let Some(store) = self.existing_store().await? else { return Ok(None) };
        let name = variable_of(name);
        let read = async || match store.sealed_secret(&name).await? {
            Some(sealed) => self.keys.read()?.open(&name, &sealed).inspect(|value| hide(value)).map(Some),
            None => Ok(None),
        };
        match read().await {
            // A rotation may have come between reading the value and reading the key.
            Err(VaultError::Key(_)) => read().await,
            result => result,
        }
    }

    /// Names and values, by name.
    pub async fn all(&self) -> Result<Vec<(String, String)>, VaultError> {
        let Some(store) = self.existing_store().await? else { return Ok(Vec::new()) };
        let read = async || match BTreeMap::from_iter(store.sealed_secrets().await?) {
            sealed if sealed.is_empty() => Ok(Vec::new()),
            sealed => open_all(&self.keys.read()?, &sealed),
        };
        match read().await {
            Err(VaultError::Key(_)) => read().await,
            result => result,
        }
    }

    pub async fn set(&self, name: &str, value: &str) -> Result<(), VaultError> {
        let (name, value) = (Self::check_name(name)?, trim_secret(value).to_owned());
        if value.is_empty() || value.len() > MAX_SECRET_BYTES || value.contains('\0') {
            let limit = MAX_SECRET_BYTES >> 10;
            return Err(VaultError::Invalid(format!(
                "a secret's value must be text, not empty and at most {limit} KiB"
            )));
        }
        hide(&value);
        self.change(move |source, all| {
            let keys = matching_keys(source, all)?;
            all.insert(name.clone(), keys.seal(&name, &value));
            Ok(())
        })
        .await
    }

    /// Whether it was there. With `without_key`, the key need not be the vault's: for when that is lost.
    pub async fn remove(&self, name: &str, without_key: bool) -> Result<bool, VaultError> {
        let name = Self::check_name(name)?;
        if self.existing_store().await?.is_none() {
            return Ok(false);
        }
        self.change(move |source, all| {
            if !without_key && !all.is_empty() {
                matching_keys(source, all)?;
            }
            Ok(all.remove(&name).is_some())
        })
        .await
    }

    /// Seals every secret again: under a new key if the key is the generated one, else under the first that is
    /// given. Returns how many there are.
    pub async fn rotate(&self) -> Result<usize, VaultError> {
        let _lock = self.store().await?.lock("vault rotation", ROTATION_WAIT).await?;
        let reseal = |source: &KeySource, all: &mut BTreeMap<String, Vec<u8>>| {
            let keys = matching_keys(source, all)?;
            let secrets = open_all(&keys, all)?;
            let keys = match (source.is_given(), keys.count()) {
                (false, _) => source.add_new(keys)?,
                (true, 2..) => keys,
                (true, _) => {
                    return Err(VaultError::Key(format!(
                        "the key comes from {KEY_VARIABLE}, so you choose the next: set it to `NEW,OLD` and rotate again"
                    )));
                }
            };
            all.extend(secrets.into_iter().map(|(name, value)| (name.clone(), keys.seal(&name, &value))));
            Ok(all.len())
        };
        let count = self.change(reseal).await?;
        if !self.keys.is_given() {
            self.keys.drop_old()?;
        }
        Ok(count)
    }

    pub fn has_given_key(&self) -> bool {
        self.keys.is_given()
    }

    /// The name as the vault keeps it. An error never quotes it, since it may be a value typed by mistake.
    pub fn check_name(name: &str) -> Result<String, VaultError> {
        let variable = variable_of(name);
        if !is_catalog_name(name) {
            let rule =
                "a secret's name has only ASCII letters, digits, `_` and `-`, and starts with a letter";
            return Err(VaultError::Invalid(rule.into()));
        }
        if [KEY_VARIABLE, "MAESTRO_DATA_DIR", "STATE_DIRECTORY"].contains(&&*variable) {
            return Err(VaultError::Invalid(format!(
                "{variable} is needed to open the vault, so it cannot be in it"
            )));
        }
        Ok(variable)
    }

    pub(crate) async fn store(&self) -> Result<&Store, StoreError> {
        self.store.get_or_try_init(|| Store::for_project(&self.project)).await
    }

    async fn existing_store(&self) -> Result<Option<&Store>, StoreError> {
        match self.store.initialized() || Store::exists(&self.project) {
            true => self.store().await.map(Some),
            false => Ok(None),
        }
    }

    /// The keys are to be read inside the transaction, or a rotation could drop the one that it seals with.
    async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&KeySource, &mut BTreeMap<String, Vec<u8>>) -> Result<T, VaultError> + Send + 'static,
    ) -> Result<T, VaultError> {
        let source = self.keys.clone();
        self.store().await?.change_secrets(move |all| change(&source, all)).await
    }
}

/// Fails unless they are the vault's own, so that it never holds values under two unrelated keys.
fn matching_keys(source: &KeySource, all: &BTreeMap<String, Vec<u8>>) -> Result<Keys, VaultError> {
    let keys = if all.is_empty() { source.read_or_generate() } else { source.read() }?;
    all.iter().try_for_each(|(name, sealed)| keys.find(name, sealed).map(drop))?;
    Ok(keys)
}

fn open_all(keys: &Keys, all: &BTreeMap<String, Vec<u8>>) -> Result<Vec<(String, String)>, VaultError> {
    all.iter()
        .map(|(name, sealed)| Ok((name.clone(), keys.open(name, sealed).inspect(|value| hide(value))?)))
        .collect()
}
