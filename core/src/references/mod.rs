//! Search over a project's reference files: lexical, and by meaning too where there is an embedder.

mod chunks;
mod lexical;

use crate::embedder::{Embedder, centroid, similarity};
use crate::model::Models;
use crate::store::Store;
use lexical::Lexical;
use maestro_config::Project;
use serde::Serialize;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

const HITS: usize = 4;
/// Of each ranking, before the two are merged.
const CANDIDATES: u32 = 20;
/// The usual constant of reciprocal rank fusion.
const RANK_DAMPING: f32 = 60.0;
/// A search goes on with words alone rather than wait longer for a query's embedding.
const EMBED_QUERY_WITHIN: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Passage {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub source: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub heading: String,
    pub text: String,
}

#[derive(Clone)]
pub enum Embeddings {
    Local(Embedder),
    /// `name` tells this model's cached vectors from another's.
    Hosted {
        models: Models,
        name: String,
    },
}

pub struct References {
    passages: Vec<Passage>,
    lexical: Lexical,
    embeddings: Option<Embeddings>,
    /// One for each passage. Until they are there, search is lexical.
    vectors: OnceLock<Vec<Vec<f32>>>,
}

impl References {
    pub fn new(project: &Project, embeddings: Option<Embeddings>) -> rusqlite::Result<Self> {
        let cut =
            project.references.iter().flat_map(|file| chunks::passages(file, &project.agent.references));
        let passages: Vec<_> = cut.collect();
        Ok(Self { lexical: Lexical::new(&passages)?, passages, embeddings, vectors: OnceLock::new() })
    }

    /// Embeds the passages whose content the store has not seen.
    pub async fn embed(&self, store: &Store) -> Result<(), String> {
        let Some(embeddings) = &self.embeddings else { return Ok(()) };
        let texts: Vec<_> =
            self.passages.iter().map(|passage| format!("{}\n{}", passage.heading, passage.text)).collect();
        let key = |text: &String| {
            hex::encode(Sha256::new().chain_update(embeddings.name()).chain_update(text).finalize())
        };
        let keys: Vec<_> = texts.iter().map(key).collect();
        let cached = store.embeddings(keys.clone()).await.map_err(|error| error.to_string())?;
        let missing: Vec<_> = texts
            .into_iter()
            .zip(&cached)
            .filter(|(_, vector)| vector.is_none())
            .map(|(text, _)| text)
            .collect();
        let mut fresh = embeddings.embed(&missing).await?.into_iter();
        let vectors: Vec<_> =
            cached.into_iter().filter_map(|vector| vector.or_else(|| fresh.next())).collect();
        if !missing.is_empty() {
            let cache = keys.into_iter().zip(vectors.iter().cloned()).collect();
            store.keep_embeddings(cache).await.map_err(|error| error.to_string())?;
        }
        self.vectors.get_or_init(|| vectors);
        Ok(())
    }

    pub async fn search(self: Arc<Self>, query: String) -> Result<Vec<Passage>, String> {
        let vector = self.embed_query(&query).await;
        let rank = move || {
            let by_words = self.lexical.search(&query, CANDIDATES).map_err(|error| error.to_string())?;
            let by_meaning = vector.map_or_default(|vector| self.nearest(&vector));
            let mut scores = BTreeMap::<usize, f32>::new();
            let ranked =
                by_words.into_iter().enumerate().chain(by_meaning.into_iter().map(|(at, _)| at).enumerate());
            ranked
                .for_each(|(rank, at)| *scores.entry(at).or_default() += 1.0 / (RANK_DAMPING + rank as f32));
            let best = best_first(scores.into_iter().collect()).into_iter().take(HITS);
            Ok(best.map(|(at, _)| self.passages[at].clone()).collect())
        };
        tokio::task::spawn_blocking(rank).await.map_err(|error| error.to_string())?
    }

    /// The passage closest to a vector of the local model, with its similarity.
    pub fn closest(&self, vector: &[f32]) -> Option<(&Passage, f32)> {
        let nearest = matches!(self.embeddings, Some(Embeddings::Local(_))).then(|| self.nearest(vector))?;
        nearest.first().map(|&(at, score)| (&self.passages[at], score))
    }

    async fn embed_query(&self, query: &str) -> Option<Vec<f32>> {
        let embeddings = self.vectors.get().and(self.embeddings.as_ref())?;
        let vectors = tokio::time::timeout(EMBED_QUERY_WITHIN, embeddings.embed(&[query.into()])).await;
        let vectors = vectors.unwrap_or_else(|_| Err("it took too long".into()));
        vectors
            .inspect_err(|reason| {
                tracing::warn!(reason, "a query was not embedded, so its search is lexical")
            })
            .ok()?
            .pop()
    }

    fn nearest(&self, vector: &[f32]) -> Vec<(usize, f32)> {
        let scores = self.vectors.get().into_iter().flatten().map(|passage| similarity(passage, vector));
        let mut nearest = best_first(scores.enumerate().collect());
        nearest.truncate(CANDIDATES as usize);
        nearest
    }
}

fn best_first(mut scores: Vec<(usize, f32)>) -> Vec<(usize, f32)> {
    scores.sort_by(|a, b| b.1.total_cmp(&a.1));
    scores
}

impl Embeddings {
    fn name(&self) -> &str {
        match self {
            Self::Local(_) => crate::EMBEDDING_MODEL,
            Self::Hosted { name, .. } => name,
        }
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, String> {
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
