//! Audio, speech engines and turn taking. Nothing here knows of skills or of a carrier's protocol.
//!
//! [`Engines`] are loaded once for a channel. Each call opens a [`Line`], which takes the caller's audio and
//! [`Event`]s, and gives [`Action`]s for the carrier and the conversation.

mod alarm;
mod asr;
pub mod audio;
mod capacity;
mod chain;
mod detect;
pub mod device;
mod engines;
mod error;
mod line;
mod link;
mod local_model;
mod pulse;
#[cfg(test)]
mod testing;
mod text;
mod tts;
mod turns;
mod vendors;
mod workers;

pub use asr::{Precision, WHISPER_SOURCES, Whisper, convert_whisper};
pub use capacity::Seat;
pub use engines::{Counters, Engines};
pub use error::Error;
pub use line::{Line, Used};
pub use local_model::LocalModel;
pub use pulse::{Pulse, stalled_loop};
pub use tts::Piper;
pub use turns::{Abilities, Action, Answer, Event, Expected, Input, Message, Timing};
