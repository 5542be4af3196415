//! Speech synthesis.

mod cache;
mod decoder;
mod http;
mod local;
mod piper;
mod remote;
mod rendering;
mod socket;
#[cfg(test)]
mod tests;
mod voices;

use crate::audio::Format;
use crate::link::Target;
use crate::turns::Event;
pub(crate) use crate::turns::Timing;
pub(crate) use cache::Cache;
pub(crate) use local::Local;
use maestro_providers::Failure;
pub use piper::Piper;
pub(crate) use remote::Packet;
pub(crate) use socket::{Allowance, Cancel, Dialect};
use std::task::{Context, Poll};
pub(crate) use voices::Voices;

/// From the call's format to where to connect, the format asked for there, and the translator.
type Connect = Box<dyn Fn(Format) -> (Target, Format, Box<dyn Dialect>) + Send + Sync>;

pub(crate) enum Engine {
    Piper(Piper),
    Socket(Connect),
    Http(http::Request),
}

impl Engine {
    pub fn socket<D: Dialect + 'static>(
        connect: impl Fn(Format) -> (Target, Format, D) + Send + Sync + 'static,
    ) -> Self {
        Self::Socket(Box::new(move |format| {
            let (target, wire, dialect) = connect(format);
            (target, wire, Box::new(dialect))
        }))
    }
}

/// One call's use of an engine, which works on one text at a time.
pub(crate) trait Synthesizer: Send {
    /// Leads to audio in the call's format, and then to either an end or a failure.
    fn say(&mut self, text: &str);

    /// Nothing more comes of the present text.
    fn cancel(&mut self);

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Event>;

    /// The reason for its latest failure, if it keeps one.
    fn take_failure(&mut self) -> Option<Failure> {
        None
    }
}
