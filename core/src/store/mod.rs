//! Where conversations are kept.

use crate::ConversationId;
use crate::event::Record;
use std::path::Path;

#[derive(Clone)]
pub struct Store {}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(String);

impl Store {
    /// Opens, creates or migrates the database in `data_dir`.
    pub async fn open(_data_dir: &Path) -> Result<Self, StoreError> {
        todo!()
    }

    /// For conversations that need not outlive the process.
    pub async fn in_memory() -> Result<Self, StoreError> {
        todo!()
    }

    /// Durable once it returns, and all or nothing. Fails unless `records` continue the stored log.
    pub async fn append(&self, _id: &ConversationId, _records: Vec<Record>) -> Result<(), StoreError> {
        todo!()
    }

    /// The log from its latest `SessionStarted` on.
    pub async fn session(&self, _id: &ConversationId) -> Result<Vec<Record>, StoreError> {
        todo!()
    }

    /// The vector last cached under each key, where there is one.
    pub async fn embeddings(&self, _keys: Vec<String>) -> Result<Vec<Option<Vec<f32>>>, StoreError> {
        todo!()
    }

    /// Replaces the whole cache of embeddings.
    pub async fn keep_embeddings(&self, _vectors: Vec<(String, Vec<f32>)>) -> Result<(), StoreError> {
        todo!()
    }
}
