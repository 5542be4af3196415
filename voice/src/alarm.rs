use std::pin::Pin;
use std::task::Context;
use std::time::Duration;
use tokio::time::{Sleep, sleep};

/// A timer that may be unset.
#[derive(Default)]
pub(crate) struct Alarm(Option<Pin<Box<Sleep>>>);

impl Alarm {
    pub fn set(&mut self, after: Duration) {
        self.0 = Some(Box::pin(sleep(after)));
    }

    pub fn clear(&mut self) {
        self.0 = None;
    }

    /// True once, when the time has come.
    pub fn rings(&mut self, cx: &mut Context<'_>) -> bool {
        self.0.take_if(|sleep| sleep.as_mut().poll(cx).is_ready()).is_some()
    }
}
