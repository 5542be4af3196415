//! Search over a project's reference files: lexical, and by meaning too where there is an embedder.

mod chunks;
mod lexical;

use crate::embedder::similarity;
use crate::embeddings::{EmbeddingCache, Embeddings};
use lexical::Lexical;
use maestro_config::Project;
use serde::Serialize;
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

    pub async fn embed(&self, cache: &EmbeddingCache) -> Result<(), String> {
        let Some(embeddings) = &self.embeddings else { return Ok(()) };
        let texts = self.passages.iter().map(|passage| format!("{}\n{}", passage.heading, passage.text));
        let vectors = cache.vectors("references", embeddings, texts.collect()).await?;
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
