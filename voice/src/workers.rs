//! Threads for inference, so that none runs on a thread that serves sockets.

use crate::{Error, Pulse};
use parking_lot::{Condvar, Mutex};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::oneshot;

/// A job that is due later than this leaves a thread free for one that somebody is waiting for.
const SLACK: Duration = Duration::from_millis(1200);
/// Several times what a large model needs for a minute of speech on a small board.
const LONGEST_JOB: Duration = Duration::from_secs(300);

/// It is told how many threads' places it has.
type Run<State> = Box<dyn FnOnce(&mut State, usize) + Send>;

struct Job<State> {
    run: Run<State>,
    may_spread: Option<fn() -> bool>,
}

/// The result of a job. Dropping it withdraws a job that has not begun.
pub(crate) type Pending<T> = Pin<Box<dyn Future<Output = Result<T, Error>> + Send>>;

/// One thread for each state, behind one bounded queue in which the job that is due soonest comes first. The
/// threads end when this is dropped.
pub(crate) struct Workers<State> {
    name: &'static str,
    queue_length: usize,
    shared: Arc<Shared<State>>,
}

struct Shared<State> {
    queue: Mutex<Queue<State>>,
    changed: Condvar,
    threads: usize,
}

struct Queue<State> {
    /// By due time, then by arrival.
    jobs: BTreeMap<(Instant, u64), Job<State>>,
    arrivals: u64,
    /// The threads' places that running jobs have.
    taken: usize,
    is_closed: bool,
}

impl<State: Send + 'static> Workers<State> {
    pub fn start(name: &'static str, states: Vec<State>, queue_length: usize) -> Result<Self, Error> {
        let queue = Mutex::new(Queue { jobs: BTreeMap::new(), arrivals: 0, taken: 0, is_closed: false });
        let shared = Arc::new(Shared { queue, changed: Condvar::new(), threads: states.len() });
        let workers = Self { name, queue_length, shared };
        for state in states {
            let shared = workers.shared.clone();
            let thread = std::thread::Builder::new().name(name.into());
            thread.spawn(move || shared.work(name, state)).map_err(|error| Error::engine(name, error))?;
        }
        Ok(workers)
    }

    /// For a result that is wanted now.
    pub fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut State) -> Result<T, Error> + Send + 'static,
    ) -> Pending<T> {
        self.push(Instant::now(), None, |state, _| job(state))
    }

    /// For a job that starts threads itself. If it is due, has the pool to itself and `may_spread` agrees, it is
    /// given the places of two threads, and no other job takes them meanwhile.
    pub fn run_spread<T: Send + 'static>(
        &self,
        due: Instant,
        may_spread: fn() -> bool,
        job: impl FnOnce(&mut State, usize) -> Result<T, Error> + Send + 'static,
    ) -> Pending<T> {
        self.push(due, Some(may_spread), job)
    }

    fn push<T: Send + 'static>(
        &self,
        due: Instant,
        may_spread: Option<fn() -> bool>,
        job: impl FnOnce(&mut State, usize) -> Result<T, Error> + Send + 'static,
    ) -> Pending<T> {
        let (sender, result) = oneshot::channel();
        let queue = &mut *self.shared.queue.lock();
        let has_room = queue.jobs.len() < self.queue_length;
        if has_room {
            queue.arrivals += 1;
            let run = move |state: &mut State, places| {
                if !sender.is_closed() {
                    let _ = sender.send(job(state, places));
                }
            };
            queue.jobs.insert((due, queue.arrivals), Job { run: Box::new(run), may_spread });
            self.shared.changed.notify_one();
        }
        let (name, cause) = (self.name, if has_room { "inference failed" } else { "too much is waiting" });
        Box::pin(async move { result.await.map_err(|_| Error::engine(name, cause))? })
    }
}

impl<State> Drop for Workers<State> {
    fn drop(&mut self) {
        self.shared.queue.lock().is_closed = true;
        self.shared.changed.notify_all();
    }
}

impl<State> Shared<State> {
    fn work(&self, name: &'static str, mut state: State) {
        let pulse = Pulse::new(name);
        while let Some((job, mut places)) = self.take() {
            if places > 1 && job.may_spread.is_some_and(|may_spread| !may_spread()) {
                self.give_back(places - 1);
                places = 1;
            }
            pulse.beat(LONGEST_JOB);
            // A panic fails its own job, whose sender it drops, and no other.
            let _ = catch_unwind(AssertUnwindSafe(|| (job.run)(&mut state, places)));
            pulse.rest();
            self.give_back(places);
        }
        pulse.retire();
    }

    fn give_back(&self, places: usize) {
        let mut queue = self.queue.lock();
        queue.taken -= places;
        if !queue.jobs.is_empty() || queue.is_closed {
            self.changed.notify_all();
        }
    }

    fn take(&self) -> Option<(Job<State>, usize)> {
        let mut queue = self.queue.lock();
        loop {
            let wait = match queue.jobs.first_key_value() {
                None if queue.is_closed => return None,
                None => Duration::MAX,
                Some(_) if queue.taken == self.threads => Duration::MAX,
                Some(_) if queue.taken == 0 || queue.taken + 1 < self.threads => Duration::ZERO,
                Some(((due, _), _)) => due.saturating_duration_since(Instant::now() + SLACK),
            };
            if wait.is_zero() {
                let ((due, _), job) = queue.jobs.pop_first()?;
                let is_awaited = |((due, _), _): (&(Instant, u64), _)| *due <= Instant::now();
                let is_alone = queue.taken == 0 && !queue.jobs.first_key_value().is_some_and(is_awaited);
                let spreads = job.may_spread.is_some() && is_alone && due <= Instant::now();
                let places = if spreads { self.threads.min(2) } else { 1 };
                queue.taken += places;
                return Some((job, places));
            }
            self.changed.wait_for(&mut queue, wait);
        }
    }
}

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::mpsc::{Sender, channel};

    const LATER: Duration = Duration::from_secs(3600);

    /// Keeps a thread busy until the sender is dropped.
    fn occupy<State: Send + 'static>(workers: &Workers<State>) -> (Sender<()>, Pending<()>) {
        let ((release, released), (begin, begun)) = (channel(), channel());
        let job = workers.run(move |_| {
            begin.send(()).unwrap();
            _ = released.recv();
            Ok(())
        });
        begun.recv().unwrap();
        (release, job)
    }

    fn count(done: &mut u32) -> Result<u32, Error> {
        *done += 1;
        Ok(*done)
    }

    #[tokio::test]
    async fn what_is_due_first_runs_first_and_a_full_queue_refuses() {
        let workers = Workers::start("test", vec![0], 3).unwrap();
        let (release, _busy) = occupy(&workers);
        let later = workers.run_spread(Instant::now() + LATER, || true, |done, _| count(done));
        drop(workers.run(count));
        let now = workers.run(count);
        assert_eq!(workers.run(count).await.unwrap_err().to_string(), "test: too much is waiting");
        drop(release);
        assert_eq!((now.await.unwrap(), later.await.unwrap()), (1, 2));
    }

    #[tokio::test]
    async fn work_that_can_wait_leaves_the_last_thread_free() {
        let workers = Workers::start("test", vec![0, 0], 3).unwrap();
        let (release, _busy) = occupy(&workers);
        let later = workers.run_spread(Instant::now() + LATER, || true, |done, _| count(done));
        for done in 1..=20 {
            assert_eq!(workers.run(count).await.unwrap(), done);
        }
        drop(release);
        later.await.unwrap();
    }

    #[tokio::test]
    async fn a_job_spreads_only_over_idle_threads_and_keeps_them_until_it_ends() {
        let workers = Workers::start("test", vec![0, 0], 3).unwrap();
        let ((release, released), (begin, begun)) = (channel::<()>(), channel());
        let spread = workers.run_spread(
            Instant::now(),
            || true,
            move |_, places| {
                begin.send(places).unwrap();
                _ = released.recv();
                Ok(Instant::now())
            },
        );
        assert_eq!(begun.recv().unwrap(), 2);
        let next = workers.run(|_| Ok(Instant::now()));
        std::thread::yield_now();
        drop(release);
        assert!(spread.await.unwrap() <= next.await.unwrap());
        assert_eq!(workers.run_spread(Instant::now(), || false, |_, places| Ok(places)).await.unwrap(), 1);
        let (_release, _busy) = occupy(&workers);
        assert_eq!(workers.run_spread(Instant::now(), || true, |_, places| Ok(places)).await.unwrap(), 1);
    }
}
