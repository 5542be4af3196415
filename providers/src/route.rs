//! Who is tried next, and when.

use crate::{Failure, Kind, Provider};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

/// The pause before each retry. The first is short because its usual cause is a connection closed while idle.
const PAUSES: [Duration; 3] = [Duration::from_millis(20), Duration::from_millis(300), Duration::from_secs(1)];
/// Somebody is waiting, so a longer `Retry-After` counts as a refusal.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// In order of preference, and never empty.
pub type Lineup = Arc<[Arc<Provider>]>;

/// It stays with a provider for as long as that works, so a call's voice does not change back and forth.
#[derive(Clone)]
pub struct Route {
    lineup: Lineup,
    current: usize,
    /// Those not tried since the last success.
    untried: VecDeque<usize>,
    retries: usize,
}

impl Route {
    pub fn new(lineup: Lineup) -> Self {
        let mut route = Self { untried: (0..lineup.len()).collect(), lineup, current: 0, retries: 0 };
        route.advance();
        route
    }

    /// The present provider's place in the lineup.
    pub fn position(&self) -> usize {
        self.current
    }

    pub fn provider(&self) -> &Arc<Provider> {
        &self.lineup[self.current]
    }

    /// Whether another could take over, which makes waiting for this one less worthwhile.
    pub fn has_spare(&self) -> bool {
        self.untried.iter().any(|&at| self.is_last(at) || self.lineup[at].is_up())
    }

    /// Moves to the next provider that is not skipped. Returns whether there is one.
    pub fn advance(&mut self) -> bool {
        while let Some(next) = self.untried.pop_front() {
            if self.is_last(next) || self.lineup[next].may_try() {
                (self.current, self.retries) = (next, 0);
                return true;
            }
        }
        false
    }

    /// Goes back to an earlier provider that has answered after all.
    pub fn return_to(&mut self, position: usize) {
        (self.current, self.retries) = (position, 1);
        self.untried = (position + 1..self.lineup.len()).collect();
    }

    pub fn succeeded(&mut self) {
        self.provider().succeeded();
        self.forgive();
    }

    /// Earlier failures are over, so the next one may lead to any other provider.
    pub fn forgive(&mut self) {
        self.retries = 0;
        self.untried.clear();
        self.untried.extend((0..self.lineup.len()).filter(|&at| at != self.current));
    }

    /// Gives the pause before the next try, which is at [`Route::position`]. `None`: nothing is left.
    pub fn failed(&mut self, failure: &Failure) -> Option<Duration> {
        self.provider().failed(failure);
        let has_spare = self.has_spare();
        let pause = match failure.kind {
            Kind::Passing(Duration::ZERO) if has_spare => (self.retries == 0).then_some(PAUSES[0]),
            _ if has_spare => None,
            Kind::Passing(asked) | Kind::Declined(asked) => PAUSES.get(self.retries).map(|it| asked.max(*it)),
            Kind::TimedOut => (self.retries == 0).then_some(Duration::ZERO),
            Kind::Lasting => None,
        };
        self.retries += 1;
        pause.filter(|pause| *pause <= LONGEST_PAUSE).or_else(|| self.advance().then_some(Duration::ZERO))
    }

    fn is_last(&self, at: usize) -> bool {
        at + 1 == self.lineup.len()
    }
}
