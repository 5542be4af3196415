//! The vault's rows. The store sees them only sealed.

use super::database::Database;
use super::{Result, Store};
use std::collections::BTreeMap;

impl Store {
    /// By name.
    pub async fn sealed_secrets(&self) -> Result<Vec<(String, Vec<u8>)>> {
        Ok(self.query(all).await?.into_iter().collect())
    }

    pub async fn sealed_secret(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let name = name.to_owned();
        self.query(move |database| database.value("SELECT sealed FROM secrets WHERE name = ?1", &[&name]))
            .await
    }

    /// Whether there was one.
    pub async fn remove_secret(&self, name: &str) -> Result<bool> {
        let name = name.to_owned();
        self.change_secrets(move |all| Ok(all.remove(&name).is_some())).await
    }

    /// Nothing else changes a secret meanwhile. What `change` did is kept only if it gives `Ok`.
    pub async fn change_secrets<T: Send + 'static, E: From<super::StoreError> + Send + 'static>(
        &self,
        change: impl FnOnce(&mut BTreeMap<String, Vec<u8>>) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let rewrite = |database: &mut Database| {
            let mut secrets = all(database)?;
            let result = change(&mut secrets);
            if result.is_ok() {
                database.execute("DELETE FROM secrets", &[])?;
                for (name, sealed) in &secrets {
                    database.insert("secrets (name, sealed)", 2, &[name, sealed])?;
                }
            }
            Ok(result)
        };
        self.query(|database| database.exclusively("secrets", rewrite)).await?
    }
}

fn all(database: &mut Database) -> Result<BTreeMap<String, Vec<u8>>> {
    let rows = database.rows("SELECT name, sealed FROM secrets", &[], |row| Ok((row.get(0)?, row.get(1)?)));
    rows.map(BTreeMap::from_iter)
}
