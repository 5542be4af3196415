//! The orchestrator and, around it, models, tools, references and the store.
//!
//! Channels need only [`Agent`] and [`Conversation`].

mod agent;
pub mod builtin;
pub mod catalog;
mod conversation;
mod embedder;
mod embeddings;
pub mod event;
pub mod inspect;
pub mod model;
pub mod orchestrator;
mod phrases;
pub mod references;
pub mod state;
pub mod store;
pub mod tools;
mod transport;
mod turn;
pub mod vault;
mod warming;

pub use agent::*;
pub use conversation::*;
pub use embedder::{EMBEDDING_MODEL, check_embedding_model};
pub use embeddings::EmbeddingCache;
pub use maestro_providers::{Health, Service, health};
pub use turn::*;
