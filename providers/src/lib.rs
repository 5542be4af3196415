//! What models, recognizers and voices have in common: how they fail, their limits, and who is tried next.
//!
//! A [`Provider`] is shared by every conversation. A [`Route`] is one call's or request's way along a list of them.

mod failure;
pub mod http;
mod limits;
mod provider;
mod route;
#[cfg(test)]
mod tests;
pub mod tls;

pub use failure::{Failure, Kind};
pub use limits::Permit;
pub use provider::{Health, Identity, Provider, Service, health};
pub use route::{Lineup, Route};
