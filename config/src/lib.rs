//! Project files to one validated, immutable [`Project`].

mod agent;
mod condition;
mod diagnostic;
mod env;
mod integrations;
mod load;
mod memory;
mod project;
mod response;
mod skill;
mod suite;
#[cfg(test)]
mod tests;

pub use agent::*;
pub use condition::*;
pub use diagnostic::*;
pub use env::*;
pub use integrations::*;
pub use memory::*;
pub use project::*;
pub use response::*;
pub use skill::*;
pub use suite::*;
