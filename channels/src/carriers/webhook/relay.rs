//! A call that a webhook admitted. It outlives its stream while a transfer is tried.

use super::RING_SECONDS;
use crate::call::{Carrier, Handover, Inbound, Outbound, Transfer};
use crate::carriers::Admitted;
use crate::carriers::stream::{Codec, Stream};
use crate::tickets::{News, Ticket};
use maestro_voice::Abilities;
use maestro_voice::audio::Format;
use std::io;
use std::time::Duration;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// A carrier opens its stream, or asks what comes next, within a second or two.
const CARRIER_DEADLINE: Duration = Duration::from_secs(15);
/// A slow voice's time for a byte of the summary, and for its start.
const WHISPER_PACE: Duration = Duration::from_millis(80);
const WHISPER_START: Duration = Duration::from_secs(3);

struct Relay<C> {
    stream: Stream<C>,
    ticket: Ticket<Stream<C>>,
    hanging_up: CancellationToken,
}

pub async fn attend<C: Codec>(admitted: Admitted, mut ticket: Ticket<Stream<C>>) {
    let hub = admitted.channel.hub.clone();
    match hub.hanging_up.run_until_cancelled(timeout(CARRIER_DEADLINE, ticket.news.recv())).await {
        Some(Ok(Some(News::Stream(stream)))) => {
            admitted.run(Relay { stream: *stream, ticket, hanging_up: hub.hanging_up.clone() }).await;
        }
        _ => tracing::warn!(
            call_id = admitted.call_id,
            "a call's stream never came; check that the carrier can reach `server_url`"
        ),
    }
}

impl<C: Codec> Carrier for Relay<C> {
    fn format(&self) -> Format {
        self.stream.format()
    }

    fn abilities(&self) -> Abilities {
        self.stream.abilities()
    }

    fn receive(&mut self, audio: &mut Vec<u8>) -> impl Future<Output = Inbound> + Send {
        self.stream.receive(audio)
    }

    async fn send(&mut self, message: Outbound<'_>) -> io::Result<()> {
        self.stream.send(message).await
    }

    async fn flush(&mut self) -> io::Result<()> {
        self.stream.flush().await
    }

    /// The carrier reports a dial only when it is over, which may be an hour later. So one that was picked up,
    /// and has outlasted its whisper, counts as connected.
    async fn transfer(&mut self, transfer: &Transfer) -> Handover {
        self.ticket.begin_transfer(transfer.clone());
        self.stream.finish().await;
        let (mut patience, mut if_silent) = (CARRIER_DEADLINE, Handover::CallerLeft);
        loop {
            let news = self.hanging_up.run_until_cancelled(timeout(patience, self.ticket.news.recv())).await;
            let Some(Ok(Some(news))) = news else { return if_silent };
            (patience, if_silent) = match news {
                News::Ringing => (Duration::from_secs(RING_SECONDS) + CARRIER_DEADLINE, Handover::CallerLeft),
                News::PickedUp => {
                    (WHISPER_START + WHISPER_PACE * transfer.summary.len() as u32, Handover::Connected)
                }
                News::Returning => (CARRIER_DEADLINE, Handover::CallerLeft),
                News::Stream(stream) => {
                    self.stream = *stream;
                    return Handover::Failed;
                }
                News::Connected => return Handover::Connected,
                News::CallerLeft => return Handover::CallerLeft,
            };
        }
    }

    async fn close(self) {
        self.stream.close().await;
    }
}
