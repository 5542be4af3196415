//! Vectors for a project's own texts, each made once.

use crate::embedder::{EMBEDDING_MODEL, Embedder, centroid};
use crate::model::Models;
use crate::store::Store;
use maestro_config::Env;
use sha2::{Digest, Sha256};
use std::sync::Arc;
use tokio::sync::OnceCell;

#[derive(Clone)]
pub enum Embeddings {
    Local(Embedder),
    /// `name` tells this model's cached vectors from another's.
    Hosted {
        models: Models,
        name: String,
    },
}

/// What one agent leaves to the next, over a reload or between tests: the local model, and the vectors so far.
#[derive(Clone)]
pub struct EmbeddingCache {
    store: Store,
    local_model: Arc<OnceCell<Embedder>>,
}

impl EmbeddingCache {
    pub fn new(store: Store) -> Self {
        Self { store, local_model: Arc::default() }
    }

    pub(crate) async fn local_model(&self, env: &Env) -> Result<Embedder, String> {
        self.local_model.get_or_try_init(|| Embedder::load(env)).await.cloned()
    }

    /// Embeds only the texts that `group` did not have last time.
    pub(crate) async fn vectors(
        &self,
        group: &str,
        model: &Embeddings,
        texts: Vec<String>,
    ) -> Result<Vec<Vec<f32>>, String> {
        let key = |text| hex::encode(Sha256::new().chain_update(model.name()).chain_update(text).finalize());
        let keys: Vec<_> = texts.iter().map(key).collect();
        let cached = self.store.embeddings(group, keys.clone()).await.map_err(|error| error.to_string())?;
        let missing: Vec<_> = texts
            .into_iter()
            .zip(&cached)
            .filter_map(|(text, vector)| vector.is_none().then_some(text))
            .collect();
        let mut fresh = model.embed(&missing).await?.into_iter();
        let vectors: Vec<_> =
            cached.into_iter().filter_map(|vector| vector.or_else(|| fresh.next())).collect();
        if !missing.is_empty() {
            let all = keys.into_iter().zip(vectors.iter().cloned()).collect();
            self.store.keep_embeddings(group, all).await.map_err(|error| error.to_string())?;
        }
        Ok(vectors)
    }
}

impl Embeddings {
    fn name(&self) -> &str {
        match self {
            Self::Local(_) => EMBEDDING_MODEL,
            Self::Hosted { name, .. } => name,
        }
    }

    pub(crate) async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, String> {
        let mut vectors = Vec::new();
        match self {
            Self::Local(embedder) => {
                for text in texts {
                    vectors.push(embedder.embed(text).await?);
                }
            }
            Self::Hosted { models, .. } if !texts.is_empty() => {
                let raw = models.embed(texts).await.map_err(|error| error.0)?;
                vectors.extend(raw.iter().map(|vector| centroid([vector.as_slice()])));
            }
            Self::Hosted { .. } => {}
        }
        Ok(vectors)
    }
}
