//! A project with its models, tools and store, ready to hold conversations.

use crate::builtin::Router;
use crate::conversation::{Driver, Inbox};
use crate::embeddings::{EmbeddingCache, Embeddings};
use crate::event::Record;
use crate::model::Models;
use crate::references::References;
use crate::store::{Origin, Store, StoreError};
use crate::tools::Tools;
use crate::{Conversation, ConversationId, Medium};
use maestro_config::{MissingVariable, ModelSettings, Project, Provider};
use parking_lot::{Mutex, MutexGuard};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

/// A start waits this long for a hosted embedder. After that, the index is finished in the background.
const INDEX_WITHIN: Duration = Duration::from_secs(3);
const INDEX_AGAIN_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Agent(Arc<Parts>);

pub(crate) struct Parts {
    project: Arc<Project>,
    pub tools: Tools,
    pub store: Store,
    pub models: Models,
    pub rephraser: Option<Models>,
    pub router: Option<Router>,
    pub references: Arc<References>,
    pub abandoned_model_requests: Arc<AtomicU64>,
    embedding_cache: EmbeddingCache,
    conversations: Arc<Conversations>,
    _stops_indexing: DropGuard,
}

/// They outlast a reload, so that each still has one queue of turns.
#[derive(Default)]
struct Conversations {
    awake: Mutex<HashMap<ConversationId, Inbox>>,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    MissingVariable(#[from] MissingVariable),
    #[error("{0}")]
    Embeddings(String),
    #[error("the references could not be indexed: {0}")]
    Index(#[from] rusqlite::Error),
}

fn is_builtin(model: &ModelSettings) -> bool {
    model.provider == Provider::Builtin
}

impl Agent {
    /// Whether [`Agent::start`] needs the sentence embedding model in the models folder.
    pub fn needs_embedding_model(project: &Project) -> bool {
        let embeds = project.integrations.embeddings.first().filter(|_| !project.references.is_empty());
        project.integrations.llm.iter().chain(embeds).any(is_builtin)
    }

    /// Succeeds even while providers are unreachable.
    pub async fn start(
        project: Arc<Project>,
        tools: Tools,
        store: Store,
        embedding_cache: EmbeddingCache,
    ) -> Result<Self, StartError> {
        Self::build(project, tools, store, embedding_cache, Arc::default(), Arc::default()).await
    }

    /// The same agent, by another version of its project. Each turn runs by the version whose handle it came
    /// through, and a version's workers end with its last handle.
    pub async fn reloaded(&self, project: Arc<Project>, tools: Tools) -> Result<Self, StartError> {
        let Parts { store, embedding_cache, conversations, abandoned_model_requests, .. } = self.parts();
        Self::build(
            project,
            tools,
            store.clone(),
            embedding_cache.clone(),
            conversations.clone(),
            abandoned_model_requests.clone(),
        )
        .await
    }

    async fn build(
        project: Arc<Project>,
        tools: Tools,
        store: Store,
        embedding_cache: EmbeddingCache,
        conversations: Arc<Conversations>,
        abandoned_model_requests: Arc<AtomicU64>,
    ) -> Result<Self, StartError> {
        let settings = &project.integrations;
        let remote = |group: &[ModelSettings]| Models::new(group, &project.env);
        let models = remote(&settings.llm)?;
        let rephrases = project
            .responses
            .values()
            .flat_map(|response| response.all_variants())
            .any(|variant| variant.rephrase);
        let has_rephraser = rephrases
            && [&settings.llm, &settings.rephraser]
                .iter()
                .all(|group| group.first().is_some_and(|model| !is_builtin(model)));
        let rephraser = has_rephraser.then(|| remote(&settings.rephraser)).transpose()?;
        let embedder = match Self::needs_embedding_model(&project) {
            true => Some(embedding_cache.local_model(&project.env).await.map_err(StartError::Embeddings)?),
            false => None,
        };
        let router = match embedder.clone().filter(|_| settings.llm.iter().any(is_builtin)) {
            Some(embedder) => Some(
                Router::new(&project, embedder, &embedding_cache).await.map_err(StartError::Embeddings)?,
            ),
            None => None,
        };
        // Only the first of a group embeds: vectors of different models cannot be compared.
        let hosted = settings
            .embeddings
            .first()
            .filter(|model| !is_builtin(model) && !settings.llm.first().is_some_and(is_builtin));
        let embeddings = match hosted {
            _ if project.references.is_empty() => None,
            Some(model) => {
                let name = format!("{:?} {}", model.provider, model.model.resolve(&project.env)?);
                Some(Embeddings::Hosted { models: remote(std::slice::from_ref(model))?, name })
            }
            None => embedder.map(Embeddings::Local),
        };
        let references = Arc::new(References::new(&project, embeddings)?);
        let stopping = conversations.stopping.child_token();
        if hosted.is_some() {
            let indexing = stopping
                .clone()
                .run_until_cancelled_owned(keep_indexing(references.clone(), embedding_cache.clone()));
            let _ = tokio::time::timeout(INDEX_WITHIN, tokio::spawn(indexing)).await;
        } else {
            references.embed(&embedding_cache).await.map_err(StartError::Embeddings)?;
        }
        Ok(Self(Arc::new(Parts {
            project,
            tools,
            store,
            models,
            rephraser,
            router,
            references,
            abandoned_model_requests,
            embedding_cache,
            conversations,
            _stops_indexing: stopping.drop_guard(),
        })))
    }

    pub fn project(&self) -> &Arc<Project> {
        &self.0.project
    }

    /// How many requests were made for proposed turns that were never committed.
    pub fn abandoned_model_requests(&self) -> u64 {
        self.0.abandoned_model_requests.load(Relaxed)
    }

    pub fn tools(&self) -> &Tools {
        &self.0.tools
    }

    pub fn store(&self) -> &Store {
        &self.0.store
    }

    /// The conversation wakes, or begins, with its first turn.
    pub fn conversation(&self, id: ConversationId, medium: Medium) -> Conversation {
        Conversation { agent: self.clone(), id, medium, origin: Origin::unique() }
    }

    /// The stored log of the conversation's latest session; empty if there is none.
    pub async fn session_log(&self, id: &ConversationId) -> Result<Vec<Record>, StoreError> {
        self.0.store.session(id).await
    }

    /// How many conversations have a task on this node.
    pub fn awake_conversations(&self) -> usize {
        self.awake().len()
    }

    /// Waits for the turns in hand, then stops the workers.
    pub async fn shutdown(&self) {
        let Conversations { tasks, stopping, .. } = &*self.0.conversations;
        stopping.cancel();
        tasks.close();
        tasks.wait().await;
        self.0.tools.shutdown().await;
    }

    pub(crate) fn parts(&self) -> &Parts {
        &self.0
    }

    pub(crate) async fn stopping(&self) {
        self.0.conversations.stopping.cancelled().await;
    }

    /// `send` runs under the lock that [`Agent::retire`] takes, so no request reaches a task that is ending.
    pub(crate) fn with_inbox<T>(&self, conversation: &Conversation, send: impl FnOnce(&Inbox) -> T) -> T {
        let mut awake = self.awake();
        if let Some(inbox) = awake.get(&conversation.id).filter(|inbox| !inbox.is_closed()) {
            return send(inbox);
        }
        let (inbox, queue) = Inbox::new();
        self.0.conversations.tasks.spawn(
            crate::inspect::CONVERSATION
                .scope(conversation.id.clone(), Driver::serve(conversation.clone(), queue)),
        );
        send(awake.entry(conversation.id.clone()).insert_entry(inbox).get())
    }

    /// Returns whether the conversation's task may end.
    pub(crate) fn retire(&self, id: &ConversationId, is_idle: impl FnOnce() -> bool) -> bool {
        let mut awake = self.awake();
        is_idle() && awake.remove(id).is_some()
    }

    fn awake(&self) -> MutexGuard<'_, HashMap<ConversationId, Inbox>> {
        self.0.conversations.awake.lock()
    }
}

async fn keep_indexing(references: Arc<References>, cache: EmbeddingCache) {
    while let Err(reason) = references.embed(&cache).await {
        tracing::warn!(reason, "the references are not embedded yet, so search is lexical for now");
        tokio::time::sleep(INDEX_AGAIN_AFTER).await;
    }
}
