//! Which conversations have a turn under way, so that a client that resumes one misses no reply.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio_util::sync::CancellationToken;

/// By sender, the end of the latest turn. Turns run in order, so it is the end of them all.
#[derive(Clone, Default)]
pub struct TurnsInHand(Arc<Mutex<HashMap<String, CancellationToken>>>);

/// The turn is in hand until this is dropped.
pub struct InHand {
    turns: TurnsInHand,
    sender: String,
    over: CancellationToken,
}

impl TurnsInHand {
    pub fn add(&self, sender: String) -> InHand {
        let over = CancellationToken::new();
        self.lock().insert(sender.clone(), over.clone());
        InHand { turns: self.clone(), sender, over }
    }

    /// A turn's own deadlines bound this wait.
    pub async fn finished(&self, sender: &str) {
        let latest = self.lock().get(sender).cloned();
        if let Some(over) = latest {
            over.cancelled().await;
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, CancellationToken>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for InHand {
    fn drop(&mut self) {
        self.over.cancel();
        let mut turns = self.turns.lock();
        if turns.get(&self.sender).is_some_and(CancellationToken::is_cancelled) {
            turns.remove(&self.sender);
        }
    }
}
