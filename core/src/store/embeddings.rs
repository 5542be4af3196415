//! A cache of the references' vectors.

use super::{Result, Store};

impl Store {
    /// The vector last cached under each key, where there is one.
    pub async fn embeddings(&self, keys: Vec<String>) -> Result<Vec<Option<Vec<f32>>>> {
        let floats = |bytes: Vec<u8>| bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        self.browse(move |database| {
            let mut find = |key| database.value("SELECT vector FROM embeddings WHERE key = ?1", &[key]);
            keys.iter().map(|key| Ok(find(key)?.map(floats))).collect()
        })
        .await
    }

    /// Replaces the whole cache.
    pub async fn keep_embeddings(&self, vectors: Vec<(String, Vec<f32>)>) -> Result<()> {
        self.query(move |database| {
            database.exclusively("embeddings", |database| {
                database.execute("DELETE FROM embeddings", &[])?;
                for (key, vector) in &vectors {
                    let bytes: Vec<u8> = vector.iter().flat_map(|value| value.to_le_bytes()).collect();
                    let sql = "INSERT INTO embeddings VALUES (?1, ?2) ON CONFLICT DO NOTHING";
                    database.execute(sql, &[key, &bytes])?;
                }
                Ok(())
            })
        })
        .await
    }
}
