//! A cache of vectors, in groups such as the references' and the skills'.

use super::{Result, Store};

impl Store {
    /// The vector last cached under each key, where there is one.
    pub async fn embeddings(&self, group: &str, keys: Vec<String>) -> Result<Vec<Option<Vec<f32>>>> {
        let keys: Vec<_> = keys.iter().map(|key| format!("{group} {key}")).collect();
        let floats = |bytes: Vec<u8>| bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        self.browse(move |database| {
            let mut find = |key| database.value("SELECT vector FROM embeddings WHERE key = ?1", &[key]);
            keys.iter().map(|key| Ok(find(key)?.map(floats))).collect()
        })
        .await
    }

    /// Replaces the whole group.
    pub async fn keep_embeddings(&self, group: &str, vectors: Vec<(String, Vec<f32>)>) -> Result<()> {
        let group = group.to_owned();
        self.query(move |database| {
            database.exclusively("embeddings", |database| {
                database.execute("DELETE FROM embeddings WHERE key LIKE ?1", &[&format!("{group} %")])?;
                for (key, vector) in &vectors {
                    let bytes: Vec<u8> = vector.iter().flat_map(|value| value.to_le_bytes()).collect();
                    let sql = "INSERT INTO embeddings VALUES (?1, ?2) ON CONFLICT DO NOTHING";
                    database.execute(sql, &[&format!("{group} {key}"), &bytes])?;
                }
                Ok(())
            })
        })
        .await
    }
}
