//! Keeps keys out of what tools print and raise.

use maestro_config::Env;
use std::sync::Arc;

const TELLTALE_NAMES: [&str; 4] = ["KEY", "TOKEN", "SECRET", "PASSWORD"];
/// Shorter values, such as `true`, would be found everywhere.
const MIN_BYTES: usize = 8;

#[derive(Clone)]
pub struct Secrets(Arc<[String]>);

impl Secrets {
    /// The values of the variables whose names suggest a secret.
    pub fn of(env: &Env) -> Self {
        let exported = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let names = exported.chain(env.additions().map(|(name, _)| name.to_owned()));
        let names = names.filter(|name| TELLTALE_NAMES.iter().any(|word| name.to_uppercase().contains(word)));
        Self(names.filter_map(|name| env.get(&name)).filter(|value| value.len() >= MIN_BYTES).collect())
    }

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"))
    }
}
