//! What the driver needs of a telephone network, a browser or a sound card.

use maestro_voice::Abilities;
use maestro_voice::audio::Format;
use std::io;

/// One live call's wire protocol. It translates, and holds no policy.
pub trait Carrier: Send {
    /// Of the audio in both directions.
    fn format(&self) -> Format;

    fn abilities(&self) -> Abilities;

    /// Waits for the next event. Must be cancel safe. For [`Inbound::Audio`] it appends whole samples to
    /// `audio`, a buffer that the driver empties and uses again.
    fn receive(&mut self, audio: &mut Vec<u8>) -> impl Future<Output = Inbound> + Send;

    /// Queues one message, which need not leave before [`Carrier::flush`]. The driver sets the deadline.
    fn send(&mut self, message: Outbound<'_>) -> impl Future<Output = io::Result<()>> + Send;

    fn flush(&mut self) -> impl Future<Output = io::Result<()>> + Send;

    /// Hands the call over, once the announcement has been heard. The carrier sets the deadline.
    fn transfer(&mut self, _: &Transfer) -> impl Future<Output = Handover> + Send {
        async { Handover::Unable }
    }

    /// Ends the call, which the other side may have done already.
    fn close(self) -> impl Future<Output = ()> + Send;
}

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Transfer {
    /// Its name under `transfers`.
    pub destination: String,
    /// A number or a SIP address.
    pub to: String,
    /// For whoever picks up.
    pub summary: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Handover {
    Connected,
    /// The caller is back, on this same carrier.
    Failed,
    /// The carrier has no transfers, and the caller is still there.
    Unable,
    CallerLeft,
    /// It failed, and the caller came back to another node, which runs the call from here on.
    Moved,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Inbound {
    Audio,
    Key(char),
    /// A typed turn.
    Text(String),
    /// Playback reached a mark, or a clear discarded it.
    Mark(u64),
    /// The connection was down for a while, so some of the latest audio may not have been played.
    Gap,
    /// The caller hung up, or the connection broke or was misused.
    Stop,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outbound<'a> {
    /// Up to two seconds, to be played after what was sent before.
    Audio(&'a [u8]),
    Mark(u64),
    /// Discards the audio that has not been played yet.
    Clear,
}
