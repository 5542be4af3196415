//! Speech synthesis.

mod cache;
mod local;
mod piper;
mod streaming;
#[cfg(test)]
mod tests;

use crate::turns::Event;
pub(crate) use cache::{Cache, Cached};
pub(crate) use local::Local;
pub use piper::Piper;
use std::task::{Context, Poll};
pub(crate) use streaming::{Dialect, Notice, Streaming};

/// One call's use of an engine, which works on one text at a time.
pub(crate) trait Synthesizer: Send {
    /// Leads to audio in the call's format, and then to either an end or a failure.
    fn say(&mut self, text: &str);

    /// Nothing more comes of the present text.
    fn cancel(&mut self);

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Event>;
}
