//! How busy the threads are that move the calls' audio.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

const SAMPLE_EVERY: Duration = Duration::from_millis(250);
/// Of the newest sample, so that about a second counts and one burst does not.
const WEIGHT: f64 = 0.3;
/// Beyond it, queues and so delays grow quickly. Time spent waiting for a core counts as busy.
const MOST_BUSY: f64 = 0.8;

#[derive(Clone, Default)]
pub struct Load(Arc<AtomicBool>);

impl Load {
    /// Measures for as long as a clone exists.
    pub fn measured() -> Self {
        let load = Self::default();
        tokio::spawn(measure(Arc::downgrade(&load.0)));
        load
    }

    pub fn is_high(&self) -> bool {
        self.0.load(Relaxed)
    }
}

async fn measure(is_high: Weak<AtomicBool>) {
    let runtime = Handle::current().metrics();
    let workers = runtime.num_workers();
    let busy = || (0..workers).map(|worker| runtime.worker_total_busy_duration(worker)).sum::<Duration>();
    let mut share = 0.0;
    while let Some(is_high) = is_high.upgrade() {
        is_high.store(share > MOST_BUSY, Relaxed);
        let (began, before) = (Instant::now(), busy());
        sleep(SAMPLE_EVERY).await;
        let latest = (busy() - before).div_duration_f64(began.elapsed()) / workers as f64;
        share += WEIGHT * (latest.min(1.0) - share);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::time::timeout;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn it_is_high_while_the_threads_are_busy_and_no_longer() {
        let load = Load::measured();
        let becomes = async |is_high| {
            while load.is_high() != is_high {
                sleep(SAMPLE_EVERY).await;
            }
        };
        assert!(!load.is_high());
        let work = tokio::spawn(async {
            loop {
                std::thread::sleep(Duration::from_millis(2));
                tokio::task::yield_now().await;
            }
        });
        timeout(Duration::from_secs(60), becomes(true)).await.expect("a busy thread is noticed");
        work.abort();
        timeout(Duration::from_secs(60), becomes(false)).await.expect("an idle thread is noticed");
    }
}
