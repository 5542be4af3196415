//! Short-lived values that any node may need, such as tokens that are good for one use.

use super::{Result, Store, now};
use std::time::Duration;

const SELECT: &str = "SELECT value FROM notes WHERE key = ?1 AND expires_at > ?2";

impl Store {
    pub async fn note(&self, key: &str) -> Result<Option<String>> {
        let key = key.to_owned();
        self.query(move |database| database.value(SELECT, &[&key, &now()])).await
    }

    pub async fn put_note(&self, key: &str, value: String, lifetime: Duration) -> Result<()> {
        self.change_note(key, lifetime, |note| *note = Some(value)).await
    }

    pub async fn take_note(&self, key: &str) -> Result<Option<String>> {
        self.change_note(key, Duration::ZERO, Option::take).await
    }

    /// Nothing else changes the note meanwhile. A new value lasts for `lifetime`.
    pub async fn change_note<T: Send + 'static>(
        &self,
        key: &str,
        lifetime: Duration,
        change: impl FnOnce(&mut Option<String>) -> T + Send + 'static,
    ) -> Result<T> {
        let key = key.to_owned();
        self.query(move |database| {
            database.exclusively(&format!("note {key}"), |database| {
                let before = database.value(SELECT, &[&key, &now()])?;
                let mut after = before.clone();
                let result = change(&mut after);
                if after != before {
                    database.execute("DELETE FROM notes WHERE key = ?1", &[&key])?;
                    if let Some(value) = after {
                        let expires_at = now() + lifetime.as_millis() as i64;
                        database.insert("notes (key, value, expires_at)", 3, &[&key, &value, &expires_at])?;
                    }
                }
                Ok(result)
            })
        })
        .await
    }
}
