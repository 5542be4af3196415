//! A project with its models, tools and store, ready to hold conversations.

use crate::event::Record;
use crate::store::{Store, StoreError};
use crate::tools::Tools;
use crate::{Conversation, ConversationId, Medium};
use maestro_config::Project;
use std::sync::Arc;

#[derive(Clone)]
pub struct Agent {}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    MissingVariable(#[from] maestro_config::MissingVariable),
}

impl Agent {
    /// Whether [`Agent::start`] needs the sentence embedding model in the models folder.
    pub fn needs_embedding_model(_project: &Project) -> bool {
        todo!()
    }

    /// Succeeds even while providers are unreachable.
    pub async fn start(_project: Arc<Project>, _tools: Tools, _store: Store) -> Result<Self, StartError> {
        todo!()
    }

    pub fn project(&self) -> &Arc<Project> {
        todo!()
    }

    /// Wakes the conversation, or begins it.
    pub fn conversation(&self, _id: ConversationId, _medium: Medium) -> Conversation {
        todo!()
    }

    /// The stored log of the conversation's latest session; empty if there is none.
    pub async fn session_log(&self, _id: &ConversationId) -> Result<Vec<Record>, StoreError> {
        todo!()
    }

    /// Waits for the turns in hand, then stops the workers.
    pub async fn shutdown(&self) {
        todo!()
    }
}
