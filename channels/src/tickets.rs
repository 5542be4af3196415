//! Joins a carrier's webhook to the stream that follows it, by a token that works once.

use crate::limits::CallSlot;
use crate::refusal::Refusal;
use crate::secret;
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// A carrier opens its stream within a second or two of the webhook's answer.
const LIFETIME: Duration = Duration::from_secs(15);

/// By call id. Each entry stands for a slot, so the cap on calls bounds them.
#[derive(Clone, Default)]
pub struct Tickets(Arc<Mutex<HashMap<String, Call>>>);

enum Call {
    Expected { token: String, metadata: Map<String, Value>, slot: CallSlot },
    Live,
}

/// A call whose stream has come. Dropping it frees the call's slot.
pub struct Live {
    tickets: Tickets,
    pub call_id: String,
    _slot: CallSlot,
}

impl Tickets {
    /// Returns the token. A webhook that is sent again keeps its call's slot, and voids the earlier token.
    pub fn issue(
        &self,
        call_id: &str,
        metadata: Map<String, Value>,
        reserve: impl FnOnce() -> Result<CallSlot, Refusal>,
    ) -> Result<String, Refusal> {
        let mut calls = self.lock();
        if matches!(calls.get(call_id), Some(Call::Live)) {
            return Err(Refusal::rate_limited("this call is connected already", Duration::ZERO));
        }
        let slot = match calls.remove(call_id) {
            Some(Call::Expected { slot, .. }) => slot,
            _ => reserve()?,
        };
        let token = secret::random_token();
        calls.insert(call_id.into(), Call::Expected { token: token.clone(), metadata, slot });
        tokio::spawn(self.clone().expire(call_id.into(), token.clone()));
        Ok(token)
    }

    /// Also gives what the webhook said of the call.
    pub fn redeem(&self, call_id: &str, given: &str) -> Option<(Live, Map<String, Value>)> {
        let mut calls = self.lock();
        let expects =
            |call: &&mut Call| matches!(call, Call::Expected { token, .. } if secret::matches(token, given));
        match std::mem::replace(calls.get_mut(call_id).filter(expects)?, Call::Live) {
            Call::Expected { metadata, slot, .. } => {
                Some((Live { tickets: self.clone(), call_id: call_id.into(), _slot: slot }, metadata))
            }
            Call::Live => None,
        }
    }

    async fn expire(self, call_id: String, token: String) {
        tokio::time::sleep(LIFETIME).await;
        if self.redeem(&call_id, &token).is_some() {
            tracing::warn!(
                call_id,
                "a call's stream never came; check that the carrier can reach `server_url`"
            );
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Call>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.tickets.lock().remove(&self.call_id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::sync::Semaphore;

    #[tokio::test(start_paused = true)]
    async fn a_slot_is_held_from_the_webhook_until_the_call_ends_or_its_stream_fails_to_come() {
        let (tickets, slots) = (Tickets::default(), Arc::new(Semaphore::new(2)));
        let issue = |call| tickets.issue(call, Map::new(), || Ok(slots.clone().try_acquire_owned().unwrap()));
        let [voided, used, late] = ["a", "a", "b"].map(|call| issue(call).unwrap());
        assert!(tickets.redeem("a", &voided).is_none() && tickets.redeem("a", &late).is_none());
        let live = tickets.redeem("a", &used).unwrap();
        assert!(tickets.redeem("a", &used).is_none() && issue("a").is_err());
        assert_eq!(slots.available_permits(), 0);

        tokio::time::sleep(LIFETIME * 2).await;
        assert!(tickets.redeem("b", &late).is_none());
        assert_eq!(slots.available_permits(), 1);
        drop(live);
        assert_eq!((slots.available_permits(), tickets.lock().len()), (2, 0));
    }
}
