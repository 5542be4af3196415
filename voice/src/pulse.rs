//! Whether the loops that hear and speak are alive, for a supervisor's watchdog.

use parking_lot::Mutex;
use std::sync::Arc;
use std::time::{Duration, Instant};

static PULSES: Mutex<Vec<Arc<Promise>>> = Mutex::new(Vec::new());

struct Promise {
    name: &'static str,
    due: Mutex<Option<Instant>>,
}

/// One loop's sign of life. Dropping it is not [`Pulse::retire`], so a loop that panics counts as stalled.
pub struct Pulse(Arc<Promise>);

impl Pulse {
    pub fn new(name: &'static str) -> Self {
        let promise = Arc::new(Promise { name, due: Mutex::default() });
        PULSES.lock().push(promise.clone());
        Self(promise)
    }

    /// The loop has stalled unless it beats or rests within this time.
    pub fn beat(&self, next_within: Duration) {
        *self.0.due.lock() = Some(Instant::now() + next_within);
    }

    pub fn rest(&self) {
        *self.0.due.lock() = None;
    }

    pub fn retire(self) {
        PULSES.lock().retain(|promise| !Arc::ptr_eq(promise, &self.0));
    }
}

/// The name of a loop in this process that has missed its beat.
pub fn stalled_loop() -> Option<&'static str> {
    let is_late = |promise: &&Arc<Promise>| promise.due.lock().is_some_and(|due| due < Instant::now());
    PULSES.lock().iter().find(is_late).map(|promise| promise.name)
}
