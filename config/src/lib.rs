//! Project files to one validated, immutable [`Project`].

mod agent;
mod catalog;
mod chat_channels;
mod condition;
mod diagnostic;
mod env;
#[doc(hidden)]
pub mod fuzz;
mod integrations;
mod load;
mod memory;
mod project;
mod response;
mod skill;
mod suite;
#[cfg(test)]
mod tests;
mod tracing;
mod voice_channel;

pub use agent::*;
pub use catalog::*;
pub use chat_channels::*;
pub use condition::*;
pub use diagnostic::*;
pub use env::*;
pub use integrations::*;
pub use memory::*;
pub use project::*;
pub use response::*;
pub use skill::*;
pub use suite::*;
pub use tracing::*;
pub use voice_channel::*;
