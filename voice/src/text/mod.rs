//! Text on its way to a voice, and words that came from one.

mod splitter;
mod spoken;
mod words;

pub(crate) use splitter::{Clause, Splitter};
pub(crate) use spoken::for_speech;
pub(crate) use words::*;
