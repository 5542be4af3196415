//! A provider's `limits`.

use crate::{Failure, Kind};
use governor::middleware::StateInformationMiddleware;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use maestro_config::ProviderLimits;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Early work may not use the last fifth of a limit.
const RESERVE: u32 = 5;
/// A guess at when a place will be free.
const PLACE_WAIT: Duration = Duration::from_millis(300);

/// Held for as long as a request or a stream lasts.
pub struct Permit {
    _place: Option<OwnedSemaphorePermit>,
}

pub(crate) struct Limits {
    rate: Option<DefaultDirectRateLimiter<StateInformationMiddleware>>,
    /// Until then the rate's reserve has been broken into.
    scarce_until: Mutex<Instant>,
    places: Option<(Arc<Semaphore>, usize)>,
}

impl Limits {
    pub fn new(limits: ProviderLimits) -> Self {
        let quota = limits
            .requests
            .and_then(|rate| Some(Quota::with_period(rate.per / rate.count.get())?.allow_burst(rate.count)));
        Self {
            rate: quota.map(|quota| RateLimiter::direct(quota).with_middleware()),
            scarce_until: Mutex::new(Instant::now()),
            places: limits.concurrent.map(|count| (Arc::new(Semaphore::new(count)), count)),
        }
    }

    pub fn admit(&self) -> Result<Permit, Failure> {
        let over = |limit, wait| Failure {
            reason: format!("it is at its `limits.{limit}`"),
            kind: Kind::Declined(wait),
        };
        let place = self.places.as_ref().map(|(places, _)| places.clone().try_acquire_owned());
        let _place = place.transpose().map_err(|_| over("concurrent", PLACE_WAIT))?;
        if let Some(rate) = &self.rate {
            let left =
                rate.check().map_err(|later| over("requests", later.wait_time_from(Instant::now())))?;
            let reserve = left.quota().burst_size().get().div_ceil(RESERVE);
            let lacking = (reserve + 1).saturating_sub(left.remaining_burst_capacity());
            *self.scarce_until.lock() = Instant::now() + left.quota().replenish_interval() * lacking;
        }
        Ok(Permit { _place })
    }

    pub fn is_near(&self) -> bool {
        let is_crowded = |(places, count): &(Arc<Semaphore>, usize)| {
            places.available_permits() <= count.div_ceil(RESERVE as usize)
        };
        self.places.as_ref().is_some_and(is_crowded)
            || self.rate.is_some() && Instant::now() < *self.scarce_until.lock()
    }
}
