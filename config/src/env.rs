//! Variables, and settings that name them.

use crate::{Location, variable_of};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// The code of a finding that the vault may put right.
pub const MISSING_VARIABLE: &str = "env.missing_variable";
pub const MAX_SECRET_BYTES: usize = 64 << 10;

/// Without what editors and `echo` put around a value.
pub fn trim_secret(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

/// The process's environment, then the project's `.env`, then systemd's credentials, then the vault.
#[derive(Clone, Default)]
pub struct Env {
    dotenv: BTreeMap<String, String>,
    /// These two are keyed by [`variable_of`].
    credentials: BTreeMap<String, String>,
    vault: BTreeMap<String, String>,
}

impl Env {
    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<String> {
        let from_vault = || self.vault.get(&variable_of(name)).cloned();
        self.variable(name).or_else(|| self.credential(name)).or_else(from_vault)
    }

    /// From the environment or `.env` alone.
    pub fn variable(&self, name: &str) -> Option<String> {
        let set = |value: &String| !value.is_empty();
        std::env::var(name).ok().filter(set).or_else(|| self.dotenv.get(name).cloned().filter(set))
    }

    /// From systemd's credentials alone.
    pub fn credential(&self, name: &str) -> Option<String> {
        self.credentials.get(&variable_of(name)).cloned()
    }

    pub fn credentials(&self) -> impl Iterator<Item = &str> {
        self.credentials.values().map(String::as_str)
    }

    /// As if `.env` had this line too.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.dotenv.insert(name.into(), value.into());
        self
    }

    pub(crate) fn with_secrets(
        self,
        credentials: Vec<(String, String)>,
        vault: Vec<(String, String)>,
    ) -> Self {
        let [credentials, vault] = [credentials, vault].map(|secrets| {
            let set = secrets.into_iter().filter(|(_, value)| !value.is_empty());
            set.map(|(name, value)| (variable_of(&name), value)).collect()
        });
        Self { credentials, vault, ..self }
    }

    /// What `.env` adds to the environment, for child processes.
    pub fn additions(&self) -> impl Iterator<Item = (&str, &str)> {
        let added = self.dotenv.iter().filter(|(name, _)| std::env::var_os(name).is_none());
        added.map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// `MAESTRO_MODELS_DIR`, else a folder in the user's cache.
    pub fn models_dir(&self) -> PathBuf {
        self.get("MAESTRO_MODELS_DIR").map(PathBuf::from).unwrap_or_else(|| {
            let home = || std::env::home_dir().unwrap_or_default().join(".cache");
            self.get("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("maestro/models")
        })
    }
}

/// As if these were the lines of `.env`.
impl FromIterator<(String, String)> for Env {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(variables: I) -> Self {
        Self { dotenv: variables.into_iter().collect(), ..Self::default() }
    }
}

impl std::fmt::Debug for Env {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.dotenv.keys()).finish()
    }
}

/// A string that may hold `${VAR}` references. They resolve on use, so `check` needs no keys.
#[derive(Clone, PartialEq)]
pub struct Setting {
    pub raw: String,
    pub at: Location,
}

impl Setting {
    /// `raw` as if it were written at `at`.
    pub fn new(raw: impl Into<String>, at: Location) -> Self {
        Self { raw: raw.into(), at }
    }

    /// Replaces each `${VAR}` and `${VAR:-default}`. A variable's value is never scanned again.
    pub fn resolve(&self, env: &Env) -> Result<String, MissingVariable> {
        let mut resolved = String::new();
        let mut rest = self.raw.as_str();
        while let Some((before, after)) = rest.split_once("${") {
            resolved.push_str(before);
            let Some((name, default, after)) = split_reference(after) else {
                resolved.push_str("${");
                rest = after;
                continue;
            };
            let value = env.get(name).or_else(|| default.map(String::from));
            resolved += &value.ok_or_else(|| MissingVariable { name: name.into(), at: self.at.clone() })?;
            rest = after;
        }
        Ok(resolved + rest)
    }
}

/// From the text after a `${`: the variable, its default, and what follows the `}`.
pub(crate) fn split_reference(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let (name, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
    let (default, rest) = match rest.strip_prefix(":-") {
        Some(rest) => rest.split_once('}').map(|(default, rest)| (Some(default), rest))?,
        None => (None, rest.strip_prefix('}')?),
    };
    name.starts_with(|c: char| !c.is_ascii_digit()).then_some((name, default, rest))
}

impl std::fmt::Debug for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // It may be a key written in place.
        write!(f, "Setting({}:{})", self.at.file.display(), self.at.line)
    }
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{}:{}: {name} is not set; {}", at.file.display(), at.line, self.fix())]
pub struct MissingVariable {
    pub name: String,
    pub at: Location,
}

impl MissingVariable {
    pub fn fix(&self) -> String {
        format!("export it or add it to the project's .env, or run `maestro secrets set {}`", self.name)
    }
}
