//! A call that a webhook admitted. It outlives its stream while a transfer is tried.

use super::RING_SECONDS;
use crate::call::{Carrier, Handover, Inbound, Outbound, Transfer};
use crate::carriers::Admitted;
use crate::carriers::stream::{Codec, Stream};
use crate::tickets::{Arrival, CARRIER_DEADLINE, News, Stage, Ticket};
use maestro_voice::Abilities;
use maestro_voice::audio::Format;
use std::io;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// A slow voice's time for a byte of the summary, and for its start.
const WHISPER_PACE: Duration = Duration::from_millis(80);
const WHISPER_START: Duration = Duration::from_secs(3);

struct Relay<C> {
    stream: Stream<C>,
    token: String,
    ticket: Ticket<Stream<C>>,
    hanging_up: CancellationToken,
}

/// Keeps the call's slot until its stream comes, here or to another node.
pub async fn attend<C: Codec>(admitted: Admitted, mut ticket: Ticket<Stream<C>>) {
    match admitted.channel.hub.hanging_up.run_until_cancelled(ticket.news(CARRIER_DEADLINE)).await.flatten() {
        Some(News::Stream(arrival)) => run(admitted, ticket, arrival).await,
        Some(News::Moved | News::Reached(_)) => {}
        None => tracing::warn!(
            call_id = admitted.call_id,
            "a call's stream never came; check that the carrier can reach `server_url`"
        ),
    }
}

pub async fn run<C: Codec>(admitted: Admitted, ticket: Ticket<Stream<C>>, arrival: Arrival<Stream<C>>) {
    let hanging_up = admitted.channel.hub.hanging_up.clone();
    admitted.run(Relay { stream: *arrival.stream, token: arrival.token, ticket, hanging_up }).await;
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
        if let Err(error) = self.ticket.begin_transfer(&self.token, transfer.clone()).await {
            tracing::error!("a transfer cannot be stored, so it is not tried: {error}");
            return Handover::Failed;
        }
        self.stream.finish().await;
        let (mut patience, mut if_silent) = (CARRIER_DEADLINE, Handover::CallerLeft);
        let handover = loop {
            let news = self.hanging_up.run_until_cancelled(self.ticket.news(patience)).await.flatten();
            (patience, if_silent) = match news {
                None => break if_silent,
                Some(News::Reached(Stage::Connected)) => break Handover::Connected,
                Some(News::Reached(Stage::CallerLeft)) => break Handover::CallerLeft,
                Some(News::Reached(Stage::Ringing(_))) => {
                    (Duration::from_secs(RING_SECONDS) + CARRIER_DEADLINE, Handover::CallerLeft)
                }
                Some(News::Reached(Stage::PickedUp)) => {
                    (WHISPER_START + WHISPER_PACE * transfer.summary.len() as u32, Handover::Connected)
                }
                Some(News::Reached(_)) => (CARRIER_DEADLINE, Handover::CallerLeft),
                Some(News::Moved) => return Handover::Moved,
                Some(News::Stream(Arrival { stream, token })) => {
                    (self.stream, self.token) = (*stream, token);
                    return Handover::Failed;
                }
            };
        };
        self.ticket.void().await;
        handover
    }

    async fn close(self) {
        self.stream.close().await;
    }
}
