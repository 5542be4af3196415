//! Keeps workers running, and decides which one gets a call.

use super::process::{Launcher, Process};
use super::protocol::{Ending, Job, Question};
use super::worker::{Offer, Progress, Worker};
use crate::ConversationId;
use crate::catalog::Need;
use crate::tools::{ContextRequest, events};
use crate::vault::{redact, redact_json, redact_reason};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

/// A worker that has not started a call after this long is blocked, and new conversations go elsewhere.
const PATIENCE: Duration = Duration::from_millis(50);
/// A conversation that has a worker waits longer, because moving leaves its module globals behind.
const SETTLED_PATIENCE: Duration = Duration::from_secs(2);
/// Keeps a worker that always dies at once from taking a whole core.
const MIN_LIFE: Duration = Duration::from_millis(500);
const RESTART_PAUSE: Duration = Duration::from_secs(2);
/// Conversations remembered in each of two generations.
const HOMES: usize = 50_000;
/// Requests of one operation that are served at once.
const NEEDS_AT_ONCE: usize = 64;

pub struct Pool {
    shared: Arc<Mutex<State>>,
    supervisors: TaskTracker,
    stop: CancellationToken,
    _stop_on_drop: DropGuard,
}

struct State {
    slots: Vec<Slot>,
    /// Rotates, to spread conversations over idle workers.
    next_slot: usize,
    homes: HashMap<ConversationId, Home>,
    older_homes: HashMap<ConversationId, Home>,
}

struct Home {
    worker: Weak<Worker>,
    /// The worker has run something for the conversation.
    settled: bool,
}

#[derive(Clone)]
enum Slot {
    Starting,
    Running(Arc<Worker>),
    Failed(String),
}

#[derive(Serialize)]
struct Addressed<'a> {
    sender_id: &'a str,
    channel: &'a str,
    #[serde(flatten)]
    job: Job<'a>,
}

/// A job on its way to a worker. Dropping it cancels the job.
pub struct Call {
    pool: Arc<Mutex<State>>,
    conversation: ConversationId,
    job: String,
    offer: Option<Offer>,
}

impl Pool {
    /// `first` has imported the project alone, so that what an import sets up is not set up twice at once.
    pub async fn start(launcher: Launcher, first: Process, size: usize) -> Self {
        let slots = vec![Slot::Starting; size];
        let state = State { slots, next_slot: 0, homes: HashMap::new(), older_homes: HashMap::new() };
        let (shared, launcher) = (Arc::new(Mutex::new(state)), Arc::new(launcher));
        let (supervisors, stop) = (TaskTracker::new(), CancellationToken::new());
        let (starting, mut started) = mpsc::channel(1);
        let mut first = Some(first);
        for slot in 0..size {
            let supervisor =
                Supervisor { pool: shared.clone(), slot, launcher: launcher.clone(), stop: stop.clone() };
            supervisors.spawn(supervisor.run(first.take(), starting.clone()));
        }
        supervisors.close();
        let pool = Self { shared, supervisors, _stop_on_drop: stop.clone().drop_guard(), stop };
        drop(starting);
        started.recv().await;
        pool
    }

    /// Offers the job at once, so that a conversation's jobs start in the order given.
    pub fn submit(&self, conversation: &ConversationId, job: Job) -> Call {
        let job = Addressed { sender_id: &conversation.sender, channel: &conversation.channel, job };
        let job = serde_json::to_string(&job).expect("its paths came from JSON, and the rest is JSON");
        let mut call =
            Call { pool: self.shared.clone(), conversation: conversation.clone(), job, offer: None };
        call.offer = call.offer_to_best();
        call
    }

    pub fn release(&self, conversation: &ConversationId) {
        let mut state = self.shared.lock();
        state.homes.remove(conversation);
        state.older_homes.remove(conversation);
    }

    pub async fn shutdown(&self) {
        self.stop.cancel();
        self.supervisors.wait().await;
    }
}

impl State {
    fn home(&self, conversation: &ConversationId) -> Option<(Arc<Worker>, bool)> {
        let home = self.homes.get(conversation).or_else(|| self.older_homes.get(conversation))?;
        Some((home.worker.upgrade().filter(|worker| worker.is_alive())?, home.settled))
    }

    fn set_home(&mut self, conversation: &ConversationId, worker: &Arc<Worker>, settled: bool) {
        if self.homes.len() >= HOMES {
            self.older_homes = std::mem::take(&mut self.homes);
        }
        self.homes.insert(conversation.clone(), Home { worker: Arc::downgrade(worker), settled });
    }

    /// The living worker with the least to do; a blocked one only if all are.
    fn least_busy(&mut self) -> Option<Arc<Worker>> {
        self.next_slot = (self.next_slot + 1) % self.slots.len();
        let rotated = self.slots.iter().cycle().skip(self.next_slot).take(self.slots.len());
        let alive = rotated.filter_map(|slot| match slot {
            Slot::Running(worker) if worker.is_alive() => Some(worker),
            _ => None,
        });
        alive.min_by_key(|worker| worker.load().unwrap_or(usize::MAX)).cloned()
    }

    /// Why no worker is running or about to, if that is so.
    fn failure(&self) -> Option<String> {
        let reasons = self.slots.iter().map(|slot| match slot {
            Slot::Failed(reason) => Some(reason.clone()),
            _ => None,
        });
        reasons.collect::<Option<Vec<_>>>()?.pop()
    }
}

impl Call {
    /// Has no deadline of its own. A hook has no `context`.
    pub async fn finish(mut self, context: Option<&mpsc::Sender<ContextRequest>>) -> Ending {
        let mut offer = match self.start().await {
            Ok(offer) => offer,
            Err(reason) => return Ending::NotStarted(reason),
        };
        while let Some(progress) = offer.progress.recv().await {
            match (progress, context) {
                (Progress::Ended(ending), _) => return ending,
                (Progress::Asked(question, answer), Some(context)) => {
                    if let Some(result) = relay(question, context).await {
                        answer.give(result);
                    }
                }
                _ => {}
            }
        }
        Ending::Lost
    }

    /// As `finish`, for a catalog skill's operation, which may make several requests at once.
    pub async fn finish_operation<F: Future<Output = Result<Value, String>>>(
        mut self,
        place: OwnedSemaphorePermit,
        provide: impl Fn(Need) -> F,
    ) -> Ending {
        let mut offer = match self.start().await {
            Ok(offer) => offer,
            Err(reason) => return Ending::NotStarted(reason),
        };
        offer.place = Some(place);
        let mut providing = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(()) = providing.next() => {}
                progress = offer.progress.recv(), if providing.len() < NEEDS_AT_ONCE => match progress {
                    Some(Progress::Asked(Question::Catalog(need), answer)) => {
                        let provided = provide(need);
                        providing.push(async move { answer.give(provided.await) });
                    }
                    Some(Progress::Ended(ending)) => return ending,
                    Some(_) => {}
                    None => return Ending::Lost,
                },
            }
        }
    }

    /// A conversation has a home from its first offer on, so that jobs sent together stay together.
    fn offer_to_best(&self) -> Option<Offer> {
        let mut pool = self.pool.lock();
        let (worker, settled) =
            pool.home(&self.conversation).or_else(|| Some((pool.least_busy()?, false)))?;
        pool.set_home(&self.conversation, &worker, settled);
        Some(worker.offer(&self.job))
    }

    async fn start(&mut self) -> Result<Offer, String> {
        let since = Instant::now();
        loop {
            let Some(mut offer) = self.offer.take().or_else(|| self.offer_to_best()) else {
                self.pool.lock().failure().map_or(Ok(()), Err)?;
                sleep(PATIENCE).await;
                continue;
            };
            match timeout(PATIENCE, offer.progress.recv()).await {
                Ok(Some(_started)) => {
                    self.pool.lock().set_home(&self.conversation, &offer.worker, true);
                    return Ok(offer);
                }
                // The worker died without starting it.
                Ok(None) => {}
                Err(_) => self.offer = Some(self.move_if_due(offer, since)),
            }
        }
    }

    fn move_if_due(&self, offer: Offer, since: Instant) -> Offer {
        offer.report_waiting();
        let mut pool = self.pool.lock();
        let (home, settled) = pool.home(&self.conversation).unzip();
        let settled =
            settled == Some(true) && home.as_ref().is_some_and(|home| Arc::ptr_eq(home, &offer.worker));
        if settled && since.elapsed() < SETTLED_PATIENCE {
            return offer;
        }
        // Another of the conversation's calls may have moved already.
        let is_free = |worker: &Arc<Worker>| worker.load().is_some();
        match home.filter(is_free).or_else(|| pool.least_busy().filter(is_free)) {
            Some(free) if offer.withdraw() => {
                if settled {
                    tracing::warn!(
                        "a tool is blocking its Python worker, so a conversation moves to another"
                    );
                }
                pool.set_home(&self.conversation, &free, false);
                free.offer(&self.job)
            }
            _ => offer,
        }
    }
}

/// `None` if the conversation no longer listens.
async fn relay(question: Question, context: &mpsc::Sender<ContextRequest>) -> Option<Result<Value, String>> {
    async fn ask<T>(
        context: &mpsc::Sender<ContextRequest>,
        request: impl FnOnce(oneshot::Sender<T>) -> ContextRequest,
    ) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        context.send(request(answer)).await.ok()?;
        answered.await.ok()
    }
    let is_cancelled = || ask(context, |answer| ContextRequest::IsCancelled { answer });
    Some(Ok(match question {
        Question::Get { name } => ask(context, |answer| ContextRequest::Get { name, answer }).await?,
        Question::Set { name, mut value } => {
            redact_json(&mut value);
            let written = ask(context, |answer| ContextRequest::Set { name, value, answer }).await?;
            return Some(written.map(|()| Value::Null));
        }
        Question::Send { text } => {
            context.send(ContextRequest::Send { text: redact(&text).into() }).await.ok()?;
            // The text may need a hook on this worker. Until the conversation is past that, the tool must not
            // go on to block the event loop with another request.
            is_cancelled().await?;
            Value::Null
        }
        Question::Transfer { destination } => {
            let accepted = ask(context, |answer| ContextRequest::Transfer { destination, answer }).await?;
            return Some(accepted.map(|()| Value::Null));
        }
        Question::IsCancelled => is_cancelled().await?.into(),
        Question::Events => {
            events::for_python(&ask(context, |answer| ContextRequest::Events { answer }).await?)
        }
        Question::Start | Question::Catalog(_) => return None,
    }))
}

struct Supervisor {
    pool: Arc<Mutex<State>>,
    slot: usize,
    launcher: Arc<Launcher>,
    stop: CancellationToken,
}

impl Supervisor {
    /// Drops `starting` once the first attempt to start a worker is over.
    async fn run(self, mut ready: Option<Process>, starting: mpsc::Sender<()>) {
        let mut starting = Some(starting);
        while let Some(launched) = self.stop.run_until_cancelled(self.process(ready.take())).await {
            match launched {
                Ok(process) => {
                    let (worker, serving) = Worker::new(process, self.stop.child_token());
                    self.publish(Slot::Running(worker));
                    drop(starting.take());
                    let earliest_restart = sleep(MIN_LIFE);
                    serving.await;
                    self.publish(Slot::Starting);
                    self.stop.run_until_cancelled(earliest_restart).await;
                    if !self.stop.is_cancelled() {
                        tracing::warn!("a Python worker ended; starting another");
                    }
                }
                Err(reason) => {
                    tracing::error!("{reason}");
                    self.publish(Slot::Failed(reason));
                    drop(starting.take());
                    self.stop.run_until_cancelled(sleep(RESTART_PAUSE)).await;
                }
            }
        }
        self.publish(Slot::Failed("the Python workers have been stopped".into()));
    }

    /// A worker that lacks a file is refused: it might lack a hook that carries a safety rule.
    async fn process(&self, ready: Option<Process>) -> Result<Process, String> {
        if let Some(process) = ready {
            return Ok(process);
        }
        let failed = |reason: &str| format!("a Python worker could not start: {}", redact_reason(reason));
        let (process, inventory) = self.launcher.launch().await.map_err(|failure| failed(&failure.reason))?;
        match inventory.files.values().find_map(|file| file.error.as_ref()) {
            Some(error) => {
                Err(failed(&format!("{}:{}: {}", error.at.file.display(), error.at.line, error.message)))
            }
            None => Ok(process),
        }
    }

    fn publish(&self, slot: Slot) {
        self.pool.lock().slots[self.slot] = slot;
    }
}
