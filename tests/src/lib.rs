//! A harness that runs the real `maestro` binary, and stand-ins for its providers.
//!
//! Everything here panics where it could return an error, since its callers are tests.

mod daemon;
mod model;
mod project;
mod socket;
mod speech;

pub use daemon::{Daemon, http};
pub use model::{Answer, Model};
pub use project::{Output, Project, test_python};
pub use socket::{Socket, texts};
pub use speech::{Voice, real_time, transcribe};

use std::time::Duration;

/// Only a hang reaches it, even on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(180);

pub async fn in_time<T>(what: &str, work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
