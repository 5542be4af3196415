//! What every channel shares.

use crate::limits::Limiter;
use maestro_core::Agent;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub struct Hub {
    pub agent: Agent,
    pub limiter: Limiter,
    /// Open sockets and calls, which outlive the requests that began them.
    pub sockets: TaskTracker,
    /// From then on, no new work is taken.
    pub stopping: CancellationToken,
    /// From then on, calls are ended.
    pub hanging_up: CancellationToken,
}
