//! One running worker and the calls that it has been given.

use super::process::Process;
use super::protocol::{Ending, FromWorker, Question};
use futures_util::StreamExt;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// Lines waiting to be written. A worker that falls this far behind has stopped reading.
const OUTBOX: usize = 8192;
/// Questions that one call may have open, from its threads and tasks.
const OPEN_QUESTIONS: usize = 256;
/// How long a cancelled call may keep the event loop from answering.
const GRACE: Duration = Duration::from_secs(2);

pub struct Worker {
    outbox: mpsc::Sender<String>,
    state: Mutex<State>,
    stop: CancellationToken,
}

#[derive(Default)]
struct State {
    next_id: u64,
    calls: HashMap<u64, Entry>,
    /// Started, no longer wanted, and not yet ended.
    cancelled: HashMap<u64, Option<OwnedSemaphorePermit>>,
    /// Its event loop has kept a call waiting, and shown no life since.
    blocked: bool,
    /// When the ping that is still unanswered was sent.
    pinged_at: Option<Instant>,
    dead: bool,
}

struct Entry {
    started: bool,
    progress: mpsc::Sender<Progress>,
}

pub enum Progress {
    Started,
    Asked(Question, Answer),
    Ended(Ending),
}

/// Python is waiting for this, so dropping it answers too.
pub struct Answer {
    worker: Arc<Worker>,
    ask: u64,
    result: Result<Value, String>,
}

/// A call that a worker has been offered. Dropping it withdraws or cancels the call.
pub struct Offer {
    pub worker: Arc<Worker>,
    id: u64,
    /// Closes early if the worker dies.
    pub progress: mpsc::Receiver<Progress>,
    /// Its place under a catalog skill's cap, which a cancelled call keeps until it has really ended.
    pub place: Option<OwnedSemaphorePermit>,
}

impl Worker {
    /// The future serves the worker until it dies or `stop` is cancelled, and leaves no process behind.
    pub fn new(process: Process, stop: CancellationToken) -> (Arc<Self>, impl Future<Output = ()>) {
        let (outbox, lines) = mpsc::channel(OUTBOX);
        let worker = Arc::new(Self { outbox, state: Mutex::default(), stop });
        (worker.clone(), worker.serve(process, lines))
    }

    /// The number of calls in hand; `None` if it is blocked or dead.
    pub fn load(&self) -> Option<usize> {
        let state = self.state();
        (!state.blocked && !state.dead).then(|| state.calls.len() + state.cancelled.len())
    }

    pub fn is_alive(&self) -> bool {
        !self.state().dead
    }

    /// `job` is JSON.
    pub fn offer(self: &Arc<Self>, job: &str) -> Offer {
        let (sender, progress) = mpsc::channel(OPEN_QUESTIONS);
        let mut state = self.state();
        state.next_id += 1;
        let id = state.next_id;
        if !state.dead {
            state.calls.insert(id, Entry { started: false, progress: sender });
            self.send(format_args!(r#"{{"op":"call","call":{id},"job":{job}}}"#));
        }
        Offer { worker: self.clone(), id, progress, place: None }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    fn send(&self, message: impl std::fmt::Display) {
        if self.outbox.try_send(format!("{message}\n")).is_err() {
            self.stop.cancel();
        }
    }

    async fn serve(self: Arc<Self>, mut process: Process, mut lines: mpsc::Receiver<String>) {
        let Process { messages, input, child, .. } = &mut process;
        let read = async {
            while let Some(Ok(line)) = messages.next().await {
                match serde_json::from_str(&line) {
                    Ok(message) => self.handle(message),
                    Err(error) => {
                        return tracing::error!("a Python worker sent a malformed message: {error}");
                    }
                }
            }
        };
        let write = async {
            while let Some(line) = lines.recv().await
                && input.write_all(line.as_bytes()).await.is_ok()
            {}
        };
        tokio::select! {
            biased;
            () = self.stop.cancelled() => {}
            () = read => {}
            () = write => {}
            // A process that a tool forked may hold the socket open.
            _ = child.wait() => {}
        }
        // Killed first, so that no call reported as lost is still running.
        _ = tokio::time::timeout(GRACE, child.kill()).await;
        *self.state() = State { dead: true, ..State::default() };
    }

    fn handle(self: &Arc<Self>, message: FromWorker) {
        let mut state = self.state();
        match message {
            FromWorker::Ask { call, ask, question } => {
                let over = Err("this tool call is over, so its context can no longer be used".into());
                let answer = Answer { worker: self.clone(), ask, result: over };
                if matches!(question, Question::Start) {
                    state.blocked = false;
                    let entry = state.calls.get_mut(&call);
                    answer.give(Ok(entry.is_some().into()));
                    if let Some(entry) = entry {
                        entry.started = true;
                        _ = entry.progress.try_send(Progress::Started);
                    }
                } else if let Some(entry) = state.calls.get(&call) {
                    // The last place is kept for the ending.
                    match entry.progress.capacity() {
                        ..=1 => answer.give(Err("too many requests to the context at once".into())),
                        _ => _ = entry.progress.try_send(Progress::Asked(question, answer)),
                    }
                }
            }
            FromWorker::Done { call, ending } => {
                state.cancelled.remove(&call);
                if let Some(entry) = state.calls.remove(&call) {
                    _ = entry.progress.try_send(Progress::Ended(ending));
                }
            }
            FromWorker::Pong => (state.blocked, state.pinged_at) = (false, None),
            FromWorker::Importing { .. } | FromWorker::Ready(_) => {}
        }
    }

    /// Kills the worker if a cancelled call leaves it blocked. Calls that are still wanted get their own time
    /// first, since one of them may be what blocks it.
    async fn watch_cancelled(self: Arc<Self>, call: u64) {
        loop {
            self.state().pinged_at.get_or_insert_with(|| {
                self.send(json!({"op": "ping"}));
                Instant::now()
            });
            tokio::time::sleep(GRACE).await;
            let mut state = self.state();
            if !state.cancelled.contains_key(&call) {
                return;
            }
            let silent = state.pinged_at.is_some_and(|at| at.elapsed() >= GRACE);
            state.blocked |= silent;
            if silent && !state.calls.values().any(|entry| entry.started) {
                tracing::warn!("a Python worker is still blocked after its call was cancelled; killing it");
                return self.stop.cancel();
            }
        }
    }
}

impl Answer {
    pub fn give(mut self, result: Result<Value, String>) {
        self.result = result;
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        self.worker.send(match &self.result {
            Ok(value) => json!({"op": "answer", "ask": self.ask, "value": value}),
            Err(error) => json!({"op": "answer", "ask": self.ask, "error": error}),
        });
    }
}

impl Offer {
    /// Notes that the worker is blocked, unless it has started the call after all.
    pub fn report_waiting(&self) {
        let mut state = self.worker.state();
        state.blocked |= state.calls.get(&self.id).is_some_and(|entry| !entry.started);
    }

    /// Whether the call was taken back before it started. It can then never start on this worker.
    pub fn withdraw(&self) -> bool {
        let mut state = self.worker.state();
        state.calls.get(&self.id).is_some_and(|entry| !entry.started)
            && state.calls.remove(&self.id).is_some()
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        let mut state = self.worker.state();
        if state.calls.remove(&self.id).is_some_and(|entry| entry.started) {
            state.cancelled.insert(self.id, self.place.take());
            self.worker.send(json!({"op": "cancel", "call": self.id}));
            if let Ok(runtime) = tokio::runtime::Handle::try_current() {
                runtime.spawn(self.worker.clone().watch_cancelled(self.id));
            }
        }
    }
}
