//! Threads for inference, so that none runs on a thread that serves sockets.

use crate::Error;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use tokio::sync::oneshot;

type Job<State> = Box<dyn FnOnce(&mut State) + Send>;

/// The result of a job. Dropping it withdraws a job that has not begun.
pub(crate) type Pending<T> = Pin<Box<dyn Future<Output = Result<T, Error>> + Send>>;

/// One thread for each state, behind one bounded queue. The threads end when this is dropped.
pub(crate) struct Workers<State> {
    name: &'static str,
    queue: SyncSender<Job<State>>,
}

impl<State: Send + 'static> Workers<State> {
    pub fn start(name: &'static str, states: Vec<State>, queue_length: usize) -> Result<Self, Error> {
        let (queue, jobs) = sync_channel::<Job<State>>(queue_length);
        let jobs = Arc::new(Mutex::new(jobs));
        for mut state in states {
            let jobs = jobs.clone();
            let work = move || {
                while let Some(job) = jobs.lock().ok().and_then(|jobs| jobs.recv().ok()) {
                    // A panic fails its own job, whose sender it drops, and no other.
                    let _ = catch_unwind(AssertUnwindSafe(|| job(&mut state)));
                }
            };
            std::thread::Builder::new().name(name.into()).spawn(work).map_err(|e| Error::engine(name, e))?;
        }
        Ok(Self { name, queue })
    }

    pub fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut State) -> Result<T, Error> + Send + 'static,
    ) -> Pending<T> {
        let (sender, result) = oneshot::channel();
        let queued = self.queue.try_send(Box::new(move |state| {
            if !sender.is_closed() {
                let _ = sender.send(job(state));
            }
        }));
        let (name, cause) =
            (self.name, if queued.is_ok() { "inference failed" } else { "too much is waiting" });
        Box::pin(async move { result.await.map_err(|_| Error::engine(name, cause))? })
    }
}

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
