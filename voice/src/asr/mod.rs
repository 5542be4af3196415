//! Speech recognition. Whatever the engine, a call gets the words of the present turn as one text.

mod dialect;
mod ggml;
mod local;
mod relay;
mod streaming;
#[cfg(test)]
mod tests;
mod upload;
mod whisper;
mod words;

use crate::audio::Format;
use crate::link::Target;
use crate::turns::{Cue, Event};
pub(crate) use dialect::{Certainty, Dialect, Notice, Pacing, Report};
pub use ggml::{Precision, WHISPER_SOURCES, convert_whisper};
pub(crate) use local::Local;
use maestro_providers::Failure;
pub(crate) use relay::Relay;
use std::task::{Context, Poll};
use streaming::Streaming;
use upload::Upload;
pub use whisper::Whisper;

type Connect = Box<dyn Fn(Format) -> (Target, Box<dyn Dialect>) + Send + Sync>;

pub(crate) enum Engine {
    Whisper(Whisper),
    Socket(Connect),
    Upload(upload::Request),
}

impl Engine {
    pub fn socket<D: Dialect + 'static>(
        connect: impl Fn(Format) -> (Target, D) + Send + Sync + 'static,
    ) -> Self {
        Self::Socket(Box::new(move |format| {
            let (target, dialect) = connect(format);
            (target, Box::new(dialect))
        }))
    }
}

/// What a recognizer that has failed leaves to the next.
pub(crate) struct Handover {
    failure: Failure,
    /// Of the present turn, up to where `audio` begins.
    words: String,
    audio: Vec<u8>,
}

/// One call's use of an engine.
pub(crate) trait Recognizer: Send {
    /// Takes all of the call's audio, in the call's format. `is_quiet`: the detector has no sound in hand.
    fn hear(&mut self, audio: &[u8], is_quiet: bool);

    fn cue(&mut self, cue: Cue);

    /// Yields transcripts and failures, and does the engine's I/O.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Event>;

    /// After a failure, unless it can go on by itself.
    fn take_handover(&mut self) -> Option<Handover> {
        None
    }

    /// The bytes that it has sent since it was last asked, unless it takes all audio once.
    fn take_uploaded(&mut self) -> Option<usize> {
        None
    }
}

fn join(before: &str, after: &str) -> String {
    format!("{before} {after}").trim().to_owned()
}
