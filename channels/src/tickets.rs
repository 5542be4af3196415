//! Joins a carrier's webhook to the stream and the callbacks that follow it, by a token that opens one stream.
//! Tickets are in the store, since each of those requests may reach another node.

use crate::call::Transfer;
use crate::secret;
use maestro_core::store::{Store, StoreError};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

/// A carrier opens its stream, or asks what comes next, within a second or two.
pub const CARRIER_DEADLINE: Duration = Duration::from_secs(15);
/// Longer than any one stage of a transfer. It matters only if the call's node has died.
const STAGE_LIFETIME: Duration = Duration::from_secs(180);
const LOOK_EVERY: Duration = Duration::from_millis(200);

/// One channel's. `S` is a stream.
pub struct Tickets<S> {
    store: Store,
    channel: &'static str,
    here: Arc<Here<S>>,
}

/// The calls of this process, by id. Each stands for a slot, so the cap on calls bounds them.
pub struct Here<S> {
    node: String,
    calls: Mutex<HashMap<String, mpsc::Sender<Arrival<S>>>>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    /// Whoever can read the store still cannot open the stream.
    fingerprint: String,
    stage: Stage,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// With the call's metadata.
    Expected(Map<String, Value>),
    /// On this node.
    Streaming(String),
    /// The stream is being closed, so that the carrier asks what comes next.
    Leaving(Transfer),
    Ringing(Transfer),
    PickedUp,
    /// A transfer failed, and the caller's next stream is expected.
    Returning,
    Connected,
    CallerLeft,
}

/// A stream, with the token that opened it.
pub struct Arrival<S> {
    pub stream: Box<S>,
    pub token: String,
}

/// For the task that runs the call.
pub enum News<S> {
    Stream(Arrival<S>),
    /// The stream has reached another node, which runs the call from here on.
    Moved,
    Reached(Stage),
}

/// What a callback says.
#[derive(Clone, Copy)]
pub enum Report {
    StreamEnded,
    PickedUp,
    Connected,
    NotConnected,
    CallerLeft,
}

/// What the carrier is to do about it.
#[derive(Debug, PartialEq)]
pub enum Order {
    Dial(String),
    Whisper(String),
    /// With this token.
    Stream(String),
    Nothing,
}

#[derive(Debug, PartialEq)]
pub struct StaleToken;

/// While it exists, the call's streams that reach this process come to it.
pub struct Ticket<S> {
    tickets: Arc<Tickets<S>>,
    call_id: String,
    streams: mpsc::Receiver<Arrival<S>>,
    /// The stage that was last reported, or that the holder knows of.
    seen: Option<Stage>,
}

impl<S> Default for Here<S> {
    fn default() -> Self {
        Self { node: secret::random_token(), calls: Mutex::default() }
    }
}

impl Entry {
    fn new(token: &str, stage: Stage) -> Self {
        Self { fingerprint: secret::fingerprint(token), stage }
    }

    fn is_for(&self, token: &str) -> bool {
        secret::matches(&self.fingerprint, &secret::fingerprint(token))
    }

    /// Each report counts once, and only at its own stage of the call.
    fn take(&mut self, report: Report) -> Order {
        let order;
        (self.stage, order) = match (&self.stage, report) {
            (Stage::Leaving(transfer), Report::StreamEnded) => {
                (Stage::Ringing(transfer.clone()), Order::Dial(transfer.to.clone()))
            }
            (Stage::Ringing(transfer), Report::PickedUp) => {
                (Stage::PickedUp, Order::Whisper(transfer.summary.clone()))
            }
            (Stage::Ringing(_) | Stage::PickedUp, Report::NotConnected) => {
                let token = secret::random_token();
                self.fingerprint = secret::fingerprint(&token);
                (Stage::Returning, Order::Stream(token))
            }
            (Stage::Ringing(_) | Stage::PickedUp, Report::Connected) => (Stage::Connected, Order::Nothing),
            (Stage::Leaving(_) | Stage::Ringing(_) | Stage::PickedUp, Report::CallerLeft) => {
                (Stage::CallerLeft, Order::Nothing)
            }
            _ => return Order::Nothing,
        };
        order
    }
}

impl<S> Tickets<S> {
    pub fn new(store: Store, channel: &'static str, here: Arc<Here<S>>) -> Arc<Self> {
        Arc::new(Self { store, channel, here })
    }

    /// Gives the token. It voids any earlier one.
    pub async fn issue(&self, call_id: &str, metadata: Map<String, Value>) -> Result<String, StoreError> {
        let token = secret::random_token();
        let issued = Entry::new(&token, Stage::Expected(metadata));
        self.change(call_id, CARRIER_DEADLINE, |entry| *entry = Some(issued)).await.map(|()| token)
    }

    /// For a webhook that is sent again before its stream came. It voids the earlier token.
    pub async fn reissue(&self, call_id: &str) -> Result<Option<String>, StoreError> {
        let renew = |entry: &mut Option<Entry>| {
            let entry = entry.as_mut().filter(|entry| matches!(entry.stage, Stage::Expected(_)))?;
            let token = secret::random_token();
            entry.fingerprint = secret::fingerprint(&token);
            Some(token)
        };
        self.change(call_id, CARRIER_DEADLINE, renew).await
    }

    /// Uses the token up, and gives the stage at which it was good: `Expected` or `Returning`.
    pub async fn redeem(&self, call_id: &str, token: &str) -> Result<Option<Stage>, StoreError> {
        let (token, streaming) = (token.to_owned(), Stage::Streaming(self.here.node.clone()));
        let redeem = move |entry: &mut Option<Entry>| {
            let awaits = |entry: &&mut Entry| matches!(entry.stage, Stage::Expected(_) | Stage::Returning);
            let entry = entry.as_mut().filter(awaits).filter(|entry| entry.is_for(&token))?;
            Some(std::mem::replace(&mut entry.stage, streaming))
        };
        self.change(call_id, STAGE_LIFETIME, redeem).await
    }

    /// Gives the stream back if no call of this process waits for it.
    pub fn hand_over(&self, call_id: &str, arrival: Arrival<S>) -> Result<(), Arrival<S>> {
        match self.here.calls.lock().get(call_id) {
            Some(call) => call.try_send(arrival).map_err(|refused| refused.into_inner()),
            None => Err(arrival),
        }
    }

    pub async fn report(
        &self,
        call_id: &str,
        token: &str,
        report: Report,
    ) -> Result<Result<Order, StaleToken>, StoreError> {
        let token = token.to_owned();
        let take = move |entry: &mut Option<Entry>| match entry {
            // Callbacks come after a call's end too.
            None => Ok(Order::Nothing),
            Some(entry) => entry.is_for(&token).then(|| entry.take(report)).ok_or(StaleToken),
        };
        self.change(call_id, STAGE_LIFETIME, take).await
    }

    pub fn hold(self: &Arc<Self>, call_id: &str) -> Ticket<S> {
        let (sender, streams) = mpsc::channel(1);
        self.here.calls.lock().insert(call_id.into(), sender);
        Ticket { tickets: self.clone(), call_id: call_id.into(), streams, seen: None }
    }

    async fn change<T: Send + 'static>(
        &self,
        call_id: &str,
        lifetime: Duration,
        change: impl FnOnce(&mut Option<Entry>) -> T + Send + 'static,
    ) -> Result<T, StoreError> {
        let change = |note: &mut Option<String>| {
            let mut entry = parse(note.take());
            let result = change(&mut entry);
            *note = entry.map(|entry| serde_json::json!(entry).to_string());
            result
        };
        self.store.change_note(&self.key(call_id), lifetime, change).await
    }

    fn key(&self, call_id: &str) -> String {
        format!("ticket {} {call_id}", self.channel)
    }
}

fn parse(note: Option<String>) -> Option<Entry> {
    serde_json::from_str(&note?).ok()
}

impl<S> Ticket<S> {
    /// `token` is that of the stream which is about to be closed.
    pub async fn begin_transfer(&mut self, token: &str, transfer: Transfer) -> Result<(), StoreError> {
        let leaving = Entry::new(token, Stage::Leaving(transfer));
        self.seen = Some(leaving.stage.clone());
        self.tickets.change(&self.call_id, STAGE_LIFETIME, |entry| *entry = Some(leaving)).await
    }

    /// After this, no callback starts anything.
    pub async fn void(&self) {
        // It expires anyway.
        _ = self.tickets.change(&self.call_id, Duration::ZERO, |entry| *entry = None).await;
    }

    /// `None` if nothing happens within `patience`.
    pub async fn news(&mut self, patience: Duration) -> Option<News<S>> {
        let Self { tickets, call_id, streams, seen } = self;
        let key = tickets.key(call_id);
        let in_store = async {
            loop {
                sleep(LOOK_EVERY).await;
                match parse(tickets.store.note(&key).await.unwrap_or_default()).map(|entry| entry.stage) {
                    Some(Stage::Streaming(node)) if node != tickets.here.node => return News::Moved,
                    None | Some(Stage::Expected(_) | Stage::Streaming(_)) => {}
                    Some(stage) if seen.as_ref() == Some(&stage) => {}
                    Some(stage) => return News::Reached(seen.insert(stage).clone()),
                }
            }
        };
        let first = async {
            tokio::select! {
                Some(arrival) = streams.recv() => News::Stream(arrival),
                news = in_store => news,
            }
        };
        timeout(patience, first).await.ok()
    }
}

impl<S> Drop for Ticket<S> {
    fn drop(&mut self) {
        self.streams.close();
        let mut calls = self.tickets.here.calls.lock();
        if calls.get(&self.call_id).is_some_and(mpsc::Sender::is_closed) {
            calls.remove(&self.call_id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_token_opens_one_stream_of_its_own_call_and_a_callback_counts_once() {
        let tickets = Tickets::<()>::new(Store::in_memory().await.unwrap(), "test", Arc::default());
        let opens = async |token: &str| tickets.redeem("a", token).await.unwrap().is_some();
        let issue = async |call_id| tickets.issue(call_id, Map::new()).await.unwrap();
        let (voided, others) = (issue("a").await, issue("b").await);
        let token = tickets.reissue("a").await.unwrap().unwrap();
        for (token, expected) in [(&voided, false), (&others, false), (&token, true), (&token, false)] {
            assert_eq!(opens(token).await, expected);
        }
        assert_eq!(tickets.reissue("a").await.unwrap(), None);

        let report = async |report| tickets.report("a", &token, report).await.unwrap();
        assert_eq!(report(Report::NotConnected).await, Ok(Order::Nothing));
        let [destination, to, summary] = ["desk", "100", "A card."].map(String::from);
        let mut ticket = tickets.hold("a");
        let transfer = Transfer { destination, to: to.clone(), summary: summary.clone() };
        ticket.begin_transfer(&token, transfer).await.unwrap();
        for (told, order) in
            [(Report::StreamEnded, Order::Dial(to)), (Report::PickedUp, Order::Whisper(summary))]
        {
            assert_eq!([report(told).await, report(told).await], [Ok(order), Ok(Order::Nothing)]);
        }
        let Ok(Order::Stream(next)) = report(Report::NotConnected).await else { panic!("no way back") };
        assert_eq!(report(Report::NotConnected).await, Err(StaleToken));
        assert!(tickets.reissue("a").await.unwrap().is_none() && !opens(&token).await);
        ticket.void().await;
        assert!(!opens(&next).await);
    }
}
