//! The orchestrator and, around it, models, tools, references and the store.
//!
//! Channels need only [`Agent`] and [`Conversation`].

mod agent;
pub mod builtin;
mod conversation;
pub mod event;
pub mod model;
pub mod store;
pub mod tools;
mod turn;

pub use agent::*;
pub use conversation::*;
pub use turn::*;
