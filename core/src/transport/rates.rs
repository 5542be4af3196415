//! Limits on how often each host is called, shared by every skill and worker, and kept across a reload.

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use serde::Deserialize;
use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;
use tokio::time::{Instant, sleep};
use url::Url;

/// A host counts arrivals, and a request that had to open a connection arrives later than one that did not.
const MARGIN: Duration = Duration::from_millis(100);
const MAX_WINDOW: Duration = Duration::from_hours(31 * 24);
/// Past this many, hosts whose windows have run out are forgotten.
const MAX_HOSTS: usize = 1024;

static HOSTS: LazyLock<Mutex<HashMap<Key, Host>>> = LazyLock::new(Mutex::default);

type Key = (String, Option<u16>);

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
pub struct Rate {
    pub count: NonZeroU32,
    /// In seconds.
    pub per: f64,
}

/// Those of one version of the project. A rate ends with the last version that declared it.
#[derive(Default)]
pub struct Rates(Arc<()>);

struct Host {
    /// The longest first, so that the shorter are passed just before sending. Each has its latest declarer.
    windows: Vec<(Arc<Window>, Weak<()>)>,
    used_at: Instant,
}

/// One bucket of `count` would let nearly twice that through in its first window. So there are `count` lanes,
/// taken in turn, and each lets one request through in a window.
struct Window {
    rate: Rate,
    length: Duration,
    lanes: DefaultKeyedRateLimiter<u32>,
    /// Its lock is fair, which makes it the queue.
    next_lane: tokio::sync::Mutex<u32>,
}

impl Rates {
    pub fn declare(&self, url: &Url, rate: Rate) -> Result<(), String> {
        let length =
            Duration::try_from_secs_f64(rate.per).ok().filter(|per| !per.is_zero() && *per <= MAX_WINDOW);
        let length = length.ok_or("a rate's `per` must be above zero and at most a month")? + MARGIN;
        let mut hosts = HOSTS.lock();
        if hosts.len() > MAX_HOSTS && !hosts.contains_key(&key(url)) {
            hosts.retain(|_, host| {
                host.windows.iter().any(|(window, _)| {
                    Arc::strong_count(window) > 1 || host.used_at.elapsed() < window.length
                })
            });
        }
        let host =
            hosts.entry(key(url)).or_insert_with(|| Host { windows: Vec::new(), used_at: Instant::now() });
        if let Some((_, declarer)) = host.windows.iter_mut().find(|(window, _)| window.rate == rate) {
            *declarer = Arc::downgrade(&self.0);
        } else {
            let lanes = RateLimiter::keyed(Quota::with_period(length).expect("it has a margin"));
            let window = Window { rate, length, lanes, next_lane: 0.into() };
            host.windows.push((Arc::new(window), Arc::downgrade(&self.0)));
            host.windows.sort_by_key(|(window, _)| std::cmp::Reverse(window.length));
        }
        Ok(())
    }

    /// Returns once a request may go to the host. It has no deadline of its own.
    pub async fn wait(&self, url: &Url) {
        let windows = self.touch(url);
        for window in &windows {
            let mut lane = window.next_lane.lock().await;
            while let Err(refusal) = window.lanes.check_key(&lane) {
                sleep(refusal.wait_time_from(window.lanes.clock().now())).await;
            }
            *lane = (*lane + 1) % window.rate.count;
        }
        self.touch(url);
    }

    fn touch(&self, url: &Url) -> Vec<Arc<Window>> {
        let mut hosts = HOSTS.lock();
        let Some(host) = hosts.get_mut(&key(url)) else { return Vec::new() };
        host.used_at = Instant::now();
        host.windows.retain(|(_, declarer)| declarer.strong_count() > 0);
        host.windows.iter().map(|(window, _)| window.clone()).collect()
    }
}

fn key(url: &Url) -> Key {
    (url.host_str().unwrap_or_default().trim_end_matches('.').into(), url.port())
}
