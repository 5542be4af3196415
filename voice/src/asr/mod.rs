//! Speech recognition. Whatever the engine, a call gets the words of the present turn as one text.

mod ggml;
mod local;
mod streaming;
#[cfg(test)]
mod tests;
mod whisper;

use crate::turns::{Cue, Event};
pub use ggml::{WHISPER_SOURCES, convert_whisper};
pub(crate) use local::Local;
use std::task::{Context, Poll};
pub(crate) use streaming::{Certainty, Dialect, Report, Streaming};
pub use whisper::Whisper;

/// One call's use of an engine.
pub(crate) trait Recognizer: Send {
    /// Takes all of the call's audio, in the call's format. `is_quiet`: the detector has no sound in hand.
    fn hear(&mut self, audio: &[u8], is_quiet: bool);

    fn cue(&mut self, cue: Cue);

    /// Yields transcripts and failures, and does the engine's I/O.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Event>;
}

fn join(before: &str, after: &str) -> String {
    format!("{before} {after}").trim().to_owned()
}
