//! The orchestrator and, around it, models, tools, references and the store.
//!
//! Channels need only [`Agent`] and [`Conversation`].

mod agent;
pub mod builtin;
mod conversation;
mod embedder;
pub mod event;
pub mod model;
pub mod orchestrator;
mod phrases;
pub mod references;
pub mod state;
pub mod store;
pub mod tools;
pub mod transcript;
mod turn;

pub use agent::*;
pub use conversation::*;
pub use embedder::EMBEDDING_MODEL;
pub use turn::*;
