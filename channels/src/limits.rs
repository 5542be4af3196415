//! Rate limits, and the cap on calls.

use crate::load::Load;
use crate::refusal::Refusal;
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use maestro_config::{Limits, Rate};
use maestro_core::ConversationId;
use parking_lot::Mutex;
use std::hash::{BuildHasher, Hash, RandomState};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// For each limit: about 4 MiB.
const MAX_KEYS: usize = 100_000;
const PRUNE_EVERY: usize = 4096;
/// With fewer calls, whatever keeps the threads busy is not the calls, and refusing one would not help.
const FEW_CALLS: usize = 16;

pub struct Limiter {
    limits: Limits,
    senders: Keyed,
    addresses: Keyed,
    callers: Keyed,
    calls: Arc<AtomicUsize>,
    load: Load,
}

/// Held for as long as a call lasts.
pub struct CallSlot {
    calls: Arc<AtomicUsize>,
    pub seat: Option<maestro_voice::Seat>,
}

impl Drop for CallSlot {
    fn drop(&mut self) {
        self.calls.fetch_sub(1, Relaxed);
    }
}

impl Limiter {
    pub fn new(limits: &Limits) -> Self {
        Self::counting(limits, Arc::default(), Load::measured())
    }

    /// For a reloaded project. The calls in hand still count, and so do past requests if no limit has changed.
    pub fn with(self: &Arc<Self>, limits: &Limits) -> Arc<Self> {
        match self.limits == *limits {
            true => self.clone(),
            false => Self::counting(limits, self.calls.clone(), self.load.clone()).into(),
        }
    }

    fn counting(limits: &Limits, calls: Arc<AtomicUsize>, load: Load) -> Self {
        Self {
            limits: limits.clone(),
            senders: Keyed::new("messages_per_sender", limits.messages_per_sender),
            addresses: Keyed::new("requests_per_address", limits.requests_per_address),
            callers: Keyed::new("calls_per_caller", limits.calls_per_caller),
            calls,
            load,
        }
    }

    pub fn calls_in_hand(&self) -> usize {
        self.calls.load(Relaxed)
    }

    /// The sender is checked first, so that one sender's flood costs others at the same address nothing.
    pub fn message(&self, sender: &ConversationId, address: Option<IpAddr>) -> Result<(), Refusal> {
        self.senders.check(sender)?;
        address.map_or(Ok(()), |address| self.request(address))
    }

    pub fn request(&self, address: IpAddr) -> Result<(), Refusal> {
        match address {
            IpAddr::V4(address) => self.addresses.check(address),
            // One subscriber has a whole /64.
            IpAddr::V6(address) => self.addresses.check(&address.segments()[..4]),
        }
    }

    /// A call that finds every line busy does not count against its caller.
    pub fn call(&self, caller: Option<&str>, address: Option<IpAddr>) -> Result<CallSlot, Refusal> {
        if self.load.is_high() && self.calls_in_hand() >= FEW_CALLS {
            return Err(Refusal::rate_limited("the machine is too busy for another call", Duration::ZERO));
        }
        let slot = self.slot()?;
        caller.map_or(Ok(()), |caller| self.callers.check(caller))?;
        address.map_or(Ok(()), |address| self.request(address))?;
        Ok(slot)
    }

    /// For a call that has passed the other checks, here or on another node.
    pub fn slot(&self) -> Result<CallSlot, Refusal> {
        let one_more = |calls| (calls < self.limits.concurrent_calls).then_some(calls + 1);
        let full = |_| Refusal::rate_limited("`limits.concurrent_calls` is reached", Duration::ZERO);
        self.calls
            .try_update(Relaxed, Relaxed, one_more)
            .map(|_| CallSlot { calls: self.calls.clone(), seat: None })
            .map_err(full)
    }
}

/// Keys are kept as seeded hashes, so each has one small size whatever a client sends.
struct Keyed {
    name: &'static str,
    quota: Quota,
    hasher: RandomState,
    table: Mutex<Table>,
}

struct Table {
    limiter: DefaultKeyedRateLimiter<u64>,
    checks: usize,
}

impl Keyed {
    fn new(name: &'static str, Rate { count, per }: Rate) -> Self {
        let period = (per / count.get()).max(Duration::from_nanos(1));
        let quota = Quota::with_period(period).expect("the period is not zero").allow_burst(count);
        let table = Mutex::new(Table { limiter: RateLimiter::keyed(quota), checks: 0 });
        Self { name, quota, hasher: RandomState::new(), table }
    }

    fn check(&self, key: impl Hash) -> Result<(), Refusal> {
        let key = self.hasher.hash_one(key);
        let mut table = self.table.lock();
        table.checks += 1;
        if table.checks.is_multiple_of(PRUNE_EVERY) {
            table.limiter.retain_recent();
            table.limiter.shrink_to_fit();
            if table.limiter.len() > MAX_KEYS - PRUNE_EVERY {
                // Refusing new keys would let whoever filled the table lock everybody else out.
                tracing::warn!(
                    "`limits.{}` is tracking too many keys, and starts counting afresh",
                    self.name
                );
                table.limiter = RateLimiter::keyed(self.quota);
            }
        }
        table.limiter.check_key(&key).map_err(|until| {
            let wait = until.wait_time_from(table.limiter.clock().now());
            Refusal::rate_limited(format!("`limits.{}` is reached", self.name), wait)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(86_400);

    fn rate(count: u32, per: Duration) -> Rate {
        Rate { count: count.try_into().unwrap(), per }
    }

    fn most_keys_held(per: Duration, keys: usize) -> usize {
        let keyed = Keyed::new("test", rate(1, per));
        let held = (0..keys).map(|key| {
            keyed.check(key).unwrap();
            if (key + 2).is_multiple_of(PRUNE_EVERY) { keyed.table.lock().limiter.len() } else { 0 }
        });
        held.max().unwrap()
    }

    #[test]
    fn keys_are_pruned_and_bounded_and_a_new_one_is_always_served() {
        assert!(most_keys_held(Duration::from_nanos(1), 5 * PRUNE_EVERY) < 2 * PRUNE_EVERY);
        assert!((MAX_KEYS / 2..=MAX_KEYS).contains(&most_keys_held(DAY, MAX_KEYS + 2 * PRUNE_EVERY)));
    }

    #[test]
    fn an_ipv6_network_counts_as_one_address() {
        let once = rate(1, DAY);
        let limits = Limits {
            messages_per_sender: once,
            requests_per_address: once,
            calls_per_caller: once,
            concurrent_calls: 1,
            call_length: DAY,
        };
        let limiter = Limiter::counting(&limits, Arc::default(), Load::default());
        let served = ["2001:db8::1", "2001:db8::2", "2001:db8:0:1::1", "192.0.2.1", "192.0.2.2"]
            .map(|address| limiter.request(address.parse().unwrap()).is_ok());
        assert_eq!(served, [true, false, true, true, true]);
    }
}
