//! A thread that owns one connection, and the locks that are taken through it.

use super::database::{Database, LockKey};
use super::feed::Feed;
use super::log::{self, Append};
use super::postgres::PING_EVERY;
use super::{Result, StoreError};
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

/// Jobs that may wait for the connection, and so also the most appends in one commit.
const QUEUE: usize = 1024;
/// Well over the wait for another process's write, so that only a stuck disk or server reaches it.
const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Lane {
    /// `places` bounds it. Only an unlock needs none.
    jobs: Sender<(Job, Option<OwnedSemaphorePermit>)>,
    places: Arc<Semaphore>,
}

/// Nobody else has it, in any process or on any node. Dropping it frees it.
pub struct Lock {
    pub(super) lane: Lane,
    pub(super) key: LockKey,
}

type Answer<T> = oneshot::Sender<Result<T>>;
type Work = Box<dyn FnOnce(Result<&mut Worker>) + Send>;

enum Job {
    Append(Append, Answer<()>),
    Unlock(LockKey),
    Other(Work),
}

struct Worker {
    database: Database,
    /// A database would give a lock to its own holder again.
    locked: HashSet<LockKey>,
    feed: Arc<Feed>,
}

impl Lane {
    pub async fn start(
        feed: Arc<Feed>,
        open: impl FnOnce() -> Result<Database> + Send + 'static,
    ) -> Result<Self> {
        let ((jobs, queue), (answer, opened)) = (mpsc::channel(), oneshot::channel());
        std::thread::Builder::new().name("store".into()).spawn(move || match open() {
            Ok(database) => {
                _ = answer.send(Ok(()));
                Worker { database, locked: HashSet::new(), feed }.serve(&queue);
            }
            Err(error) => _ = answer.send(Err(error)),
        })?;
        // No deadline: a migration takes as long as its backup.
        opened.await.unwrap_or_else(|_| Err(stopped()))?;
        Ok(Self { jobs, places: Arc::new(Semaphore::new(QUEUE)) })
    }

    pub async fn append(&self, append: Append) -> Result<()> {
        self.submit(|answer| Job::Append(append, answer)).await
    }

    pub async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Database) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.work(|worker| query(&mut worker.database)).await
    }

    /// `then` runs once the lock is taken, which saves a trip to the thread.
    pub async fn try_lock<T: Send + 'static>(
        &self,
        key: LockKey,
        then: impl Fn(&mut Database) -> Result<T> + Send + 'static,
    ) -> Result<Option<(Lock, T)>> {
        let lane = self.clone();
        self.work(move |worker| {
            if worker.locked.contains(&key)
                || !worker.despite_restart(|database, _| database.try_lock(key))?
            {
                return Ok(None);
            }
            worker.locked.insert(key);
            // Made here, so that it is freed if the asker has gone.
            let lock = Lock { lane, key };
            Ok(Some((lock, worker.despite_restart(|database, _| then(database))?)))
        })
        .await
    }

    async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Worker) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit(|answer| Job::Other(Box::new(|worker| _ = answer.send(worker.and_then(work))))).await
    }

    async fn submit<T>(&self, job: impl FnOnce(Answer<T>) -> Job) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        let asked = async {
            let place = self.places.clone().acquire_owned().await.ok();
            self.jobs.send((job(answer), place)).ok()?;
            answered.await.ok()
        };
        match tokio::time::timeout(DEADLINE, asked).await {
            Ok(answer) => answer.unwrap_or_else(|| Err(stopped())),
            Err(_) => Err(StoreError(format!("the store did not answer within {DEADLINE:?}"))),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        _ = self.lane.jobs.send((Job::Unlock(self.key), None));
    }
}

fn stopped() -> StoreError {
    StoreError("the store has stopped".into())
}

impl Worker {
    /// Whatever queued up during one commit shares the next, so a slow disk costs latency and not throughput.
    fn serve(mut self, queue: &Receiver<(Job, Option<OwnedSemaphorePermit>)>) {
        loop {
            let first = match queue.recv_timeout(PING_EVERY) {
                Err(RecvTimeoutError::Disconnected) => return,
                first => first.ok(),
            };
            let connected = match &mut self.database {
                Database::Postgres(postgres) => postgres.stay_connected(),
                Database::Sqlite(_) => Ok(()),
            };
            let (mut appends, mut answers) = (Vec::new(), Vec::new());
            let mut batch = first.into_iter().chain(queue.try_iter()).take(QUEUE);
            // An unlock stays behind the appends that were made under its lock.
            let overtaking = batch.try_for_each(|(job, _place)| {
                match job {
                    Job::Append(append, answer) => {
                        appends.push(append);
                        answers.push(answer);
                    }
                    Job::Unlock(key) if appends.iter().any(|append| append.key == key) => return Err(key),
                    Job::Unlock(key) => self.unlock(key),
                    Job::Other(work) => work(connected.clone().map(|()| &mut self)),
                }
                Ok(())
            });
            if !appends.is_empty() {
                self.commit(connected, appends, answers);
            }
            overtaking.unwrap_or_else(|key| self.unlock(key));
        }
    }

    fn commit(&mut self, connected: Result<()>, appends: Vec<Append>, answers: Vec<Answer<()>>) {
        let feed = self.feed.clone();
        let commit = |database: &mut Database, is_repeat| log::commit(database, &appends, &feed, is_repeat);
        let results = connected.and_then(|()| self.despite_restart(commit));
        let results = results.unwrap_or_else(|error| vec![Err(error); appends.len()]);
        for ((append, answer), result) in appends.into_iter().zip(answers).zip(results) {
            if result.is_ok() {
                feed.publish(append.change);
            }
            _ = answer.send(result);
        }
    }

    fn unlock(&mut self, key: LockKey) {
        self.locked.remove(&key);
        // It fails only with the connection, and then the lock is gone too.
        _ = self.database.unlock(key);
    }

    /// Runs `work` once more, and tells it so, if the connection broke meanwhile.
    fn despite_restart<T>(&mut self, work: impl Fn(&mut Database, bool) -> Result<T>) -> Result<T> {
        let result = work(&mut self.database, false);
        if result.is_err()
            && let Database::Postgres(postgres) = &mut self.database
            && !postgres.answers()
        {
            postgres.stay_connected()?;
            return work(&mut self.database, true);
        }
        result
    }
}
