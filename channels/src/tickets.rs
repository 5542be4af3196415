//! Joins a carrier's webhook to the stream and the callbacks that follow it, by a token that opens one stream.

use crate::call::Transfer;
use crate::carriers::lock;
use crate::secret;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use tokio::sync::mpsc;

/// More than a call has between two streams.
const WAITING_NEWS: usize = 8;

/// By call id. Each entry stands for a slot, so the cap on calls bounds them. `S` is a stream.
pub struct Tickets<S>(Arc<Mutex<HashMap<String, Entry<S>>>>);

struct Entry<S> {
    token: String,
    stage: Stage,
    news: mpsc::Sender<News<S>>,
}

enum Stage {
    Expected,
    Streaming,
    /// The stream is being closed, so that the carrier asks what comes next.
    Leaving(Transfer),
    Ringing(Transfer),
    PickedUp,
    /// A transfer failed, and the caller's next stream is expected.
    Returning,
}

/// For the task that runs the call.
pub enum News<S> {
    Stream(Box<S>),
    Ringing,
    PickedUp,
    Returning,
    Connected,
    CallerLeft,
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

/// Dropping it voids the call's token.
pub struct Ticket<S> {
    tickets: Tickets<S>,
    call_id: String,
    pub news: mpsc::Receiver<News<S>>,
}

impl<S> Default for Tickets<S> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<S> Tickets<S> {
    /// Also returns the token.
    pub fn issue(&self, call_id: &str) -> (Ticket<S>, String) {
        let ((sender, news), token) = (mpsc::channel(WAITING_NEWS), secret::random_token());
        let entry = Entry { token: token.clone(), stage: Stage::Expected, news: sender };
        lock(&self.0).insert(call_id.into(), entry);
        (Ticket { tickets: Self(self.0.clone()), call_id: call_id.into(), news }, token)
    }

    /// For a webhook that is sent again before its stream came. It voids the earlier token.
    pub fn reissue(&self, call_id: &str) -> Option<String> {
        let mut calls = lock(&self.0);
        let entry = calls.get_mut(call_id).filter(|entry| matches!(entry.stage, Stage::Expected))?;
        entry.token = secret::random_token();
        Some(entry.token.clone())
    }

    /// Hands a stream to its call, or gives it back.
    pub fn redeem(&self, call_id: &str, token: &str, stream: Box<S>) -> Result<(), Box<S>> {
        let mut calls = lock(&self.0);
        let entry = calls.get_mut(call_id).filter(|entry| secret::matches(&entry.token, token));
        match entry.filter(|entry| matches!(entry.stage, Stage::Expected | Stage::Returning)) {
            Some(entry) => {
                entry.stage = Stage::Streaming;
                _ = entry.news.try_send(News::Stream(stream));
                Ok(())
            }
            None => Err(stream),
        }
    }

    /// Each report counts once, and only at its own stage of the call.
    pub fn report(&self, call_id: &str, token: &str, report: Report) -> Result<Order, StaleToken> {
        let mut calls = lock(&self.0);
        // Callbacks come after a call's end too.
        let Some(entry) = calls.get_mut(call_id) else { return Ok(Order::Nothing) };
        if !secret::matches(&entry.token, token) {
            return Err(StaleToken);
        }
        let (stage, news, order) = match (&entry.stage, report) {
            (Stage::Leaving(transfer), Report::StreamEnded) => {
                (Stage::Ringing(transfer.clone()), News::Ringing, Order::Dial(transfer.to.clone()))
            }
            (Stage::Ringing(transfer), Report::PickedUp) => {
                (Stage::PickedUp, News::PickedUp, Order::Whisper(transfer.summary.clone()))
            }
            (Stage::Ringing(_) | Stage::PickedUp, Report::NotConnected) => {
                entry.token = secret::random_token();
                (Stage::Returning, News::Returning, Order::Stream(entry.token.clone()))
            }
            (Stage::Ringing(_) | Stage::PickedUp, Report::Connected) => {
                (Stage::Streaming, News::Connected, Order::Nothing)
            }
            (Stage::Leaving(_) | Stage::Ringing(_) | Stage::PickedUp, Report::CallerLeft) => {
                (Stage::Streaming, News::CallerLeft, Order::Nothing)
            }
            _ => return Ok(Order::Nothing),
        };
        entry.stage = stage;
        _ = entry.news.try_send(news);
        Ok(order)
    }
}

impl<S> Ticket<S> {
    pub fn begin_transfer(&self, transfer: Transfer) {
        if let Some(entry) = lock(&self.tickets.0).get_mut(&self.call_id) {
            entry.stage = Stage::Leaving(transfer);
        }
    }
}

impl<S> Drop for Ticket<S> {
    fn drop(&mut self) {
        lock(&self.tickets.0).remove(&self.call_id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_opens_one_stream_of_its_own_call_and_a_callback_counts_once() {
        let tickets = Tickets::default();
        let opens = |token: &str| tickets.redeem("a", token, Box::new(())).is_ok();
        let ((ticket, voided), (_other, others)) = (tickets.issue("a"), tickets.issue("b"));
        let token = tickets.reissue("a").unwrap();
        assert_eq!([&voided, &others, &token, &token].map(|token| opens(token)), [false, false, true, false]);
        assert_eq!(tickets.reissue("a"), None);

        let report = |report| tickets.report("a", &token, report);
        assert_eq!(report(Report::NotConnected), Ok(Order::Nothing));
        let [destination, to, summary] = ["desk", "100", "A card."].map(String::from);
        ticket.begin_transfer(Transfer { destination, to: to.clone(), summary: summary.clone() });
        assert_eq!([Report::StreamEnded; 2].map(report), [Ok(Order::Dial(to)), Ok(Order::Nothing)]);
        assert_eq!([Report::PickedUp; 2].map(report), [Ok(Order::Whisper(summary)), Ok(Order::Nothing)]);
        let Ok(Order::Stream(next)) = report(Report::NotConnected) else { panic!("no way back") };
        assert_eq!(report(Report::NotConnected), Err(StaleToken));
        assert!(tickets.reissue("a").is_none() && !opens(&token));
        drop(ticket);
        assert!(!opens(&next));
    }
}
