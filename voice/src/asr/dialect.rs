//! What a streaming recognizer's protocol has to supply.

use maestro_providers::Failure;
use std::time::Duration;
use tokio_tungstenite::tungstenite::Message;

/// One connection's translator.
pub trait Dialect: Send {
    fn pacing(&self) -> Pacing;

    /// What goes before a stream of audio.
    fn begin(&mut self) -> Vec<Message> {
        Vec::new()
    }

    fn audio(&self, audio: &[u8]) -> Message {
        Message::binary(audio.to_vec())
    }

    /// Asks for the words so far.
    fn finalize(&self) -> Message;

    fn decode(&self, message: &str) -> Result<Option<Notice>, Failure>;
}

#[derive(Clone, Copy)]
pub struct Pacing {
    /// The silence in which the provider is left to find the pause by itself.
    pub finalize_after: Duration,
    /// By how much the provider may place the end of speech before we do.
    pub slack: Duration,
    /// No audio may follow the request until [`Notice::StreamEnded`].
    pub finalize_ends_stream: bool,
}

impl Pacing {
    pub const ON_REQUEST: Self = Self {
        finalize_after: Duration::ZERO,
        slack: Duration::from_millis(20),
        finalize_ends_stream: false,
    };
}

pub enum Notice {
    Report(Report),
    /// The connection stays open for another stream, whose times start at zero.
    StreamEnded,
}

/// Replaces the reports since the last final one.
pub struct Report {
    pub text: String,
    /// How much of this stream's audio it covers.
    pub until: Duration,
    pub certainty: Certainty,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Partial,
    /// The provider expects no more words, but has not closed these.
    Likely,
    Final,
    /// Final, and the provider found the speaker silent.
    Ended,
    /// Final, because we asked.
    Forced,
}
