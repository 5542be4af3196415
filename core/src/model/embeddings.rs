//! The OpenAI-shaped embeddings request.

use super::Failure;
use super::endpoint::{Api, Endpoint};
use super::http;
use maestro_config::Provider;
use serde::Deserialize;
use serde_json::json;
use std::sync::Arc;

/// Texts in one request: under Gemini's limit of 100, the lowest among the providers.
pub const BATCH: usize = 64;
const MAX_ANSWER_BYTES: usize = 32 << 20;

#[derive(Deserialize)]
struct Answer {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    /// Gemini leaves out a zero.
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

pub async fn request(endpoint: Arc<Endpoint>, texts: &[String]) -> Result<Vec<Vec<f32>>, Failure> {
    if endpoint.provider == Provider::Anthropic {
        return Err(Failure::lasting("Anthropic has no embeddings; use another provider for references"));
    }
    // Providers refuse an empty text.
    let input: Vec<&str> = texts.iter().map(|text| if text.is_empty() { " " } else { text }).collect();
    let mut body = json!({"model": endpoint.model, "input": input, "encoding_format": "float"});
    if let Some(dimensions) = endpoint.parameters.get("dimensions") {
        body["dimensions"] = dimensions.clone();
    }
    let response = endpoint.post(Api::Embeddings, serde_json::to_vec(&body)?).await?;
    let answer = http::body(response, MAX_ANSWER_BYTES).await.map_err(Failure::passing)?;
    let Answer { mut data } = serde_json::from_slice(&answer)?;
    let size = data.first().map_or(0, |first| first.embedding.len());
    if data.len() != texts.len() || size == 0 || data.iter().any(|item| item.embedding.len() != size) {
        return Err(Failure::lasting(format!("the answer is not {} vectors of one size", texts.len())));
    }
    data.sort_by_key(|item| item.index);
    Ok(data.into_iter().map(|item| item.embedding).collect())
}
