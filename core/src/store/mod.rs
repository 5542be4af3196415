//! Where conversations are kept.

mod inbox;
mod reports;
mod schema;
mod sqlite;
#[cfg(test)]
mod tests;

pub use inbox::{Letter, Receipt};
pub use reports::Due;

use crate::ConversationId;
use crate::event::Record;
use rusqlite::Connection;
use sqlite::Append;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};

/// Jobs that may wait for the database, and so also the most appends in one commit.
const QUEUE: usize = 1024;
/// Well over the wait for another process's lock, so that only a stuck disk reaches it.
const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Store {
    jobs: mpsc::Sender<Job>,
    /// Set while sessions are noted for reports: how long an idle one lasts.
    noted_expiry: Arc<OnceLock<Option<Duration>>>,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(String);

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self(error.to_string())
    }
}

type Answer<T> = oneshot::Sender<Result<T, StoreError>>;

enum Job {
    Append(Append, Answer<()>),
    Other(Box<dyn FnOnce(&mut Connection) + Send>),
}

impl Store {
    /// Opens, creates or migrates the database in `data_dir`.
    pub async fn open(data_dir: &Path) -> Result<Self, StoreError> {
        let folder = data_dir.to_owned();
        let opened = Self::start(move || schema::open(&folder)).await;
        opened
            .map_err(|error| StoreError(format!("cannot open the store in {}: {error}", data_dir.display())))
    }

    /// For conversations that need not outlive the process.
    pub async fn in_memory() -> Result<Self, StoreError> {
        Self::start(schema::open_in_memory).await
    }

    /// Durable once it returns, and all or nothing. Fails unless `records` continue the stored log.
    pub async fn append(&self, id: &ConversationId, records: Vec<Record>) -> Result<(), StoreError> {
        let schedule = self.noted_expiry.get().and_then(|expiry| reports::Schedule::new(&records, *expiry));
        match Append::new(id, &records, schedule)? {
            Some(append) => self.submit(|answer| Job::Append(append, answer)).await,
            None => Ok(()),
        }
    }

    /// The log from its latest `SessionStarted` on.
    pub async fn session(&self, id: &ConversationId) -> Result<Vec<Record>, StoreError> {
        let id = id.clone();
        parse_records(&self.query(move |database| sqlite::session(database, &id)).await?)
    }

    /// The vector last cached under each key, where there is one.
    pub async fn embeddings(&self, keys: Vec<String>) -> Result<Vec<Option<Vec<f32>>>, StoreError> {
        self.query(move |database| sqlite::embeddings(database, &keys)).await
    }

    /// Replaces the whole cache of embeddings.
    pub async fn keep_embeddings(&self, vectors: Vec<(String, Vec<f32>)>) -> Result<(), StoreError> {
        self.query(move |database| sqlite::keep_embeddings(database, &vectors)).await
    }

    async fn start(
        open: impl FnOnce() -> Result<Connection, StoreError> + Send + 'static,
    ) -> Result<Self, StoreError> {
        let (jobs, queue) = mpsc::channel(QUEUE);
        let (answer, opened) = oneshot::channel();
        std::thread::Builder::new().name("store".into()).spawn(move || match open() {
            Ok(database) => {
                _ = answer.send(Ok(()));
                serve(database, queue);
            }
            Err(error) => _ = answer.send(Err(error)),
        })?;
        in_time(async { opened.await.ok() }).await.map(|()| Self { jobs, noted_expiry: Arc::default() })
    }

    async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.submit(|answer| {
            Job::Other(Box::new(|database| _ = answer.send(query(database).map_err(Into::into))))
        })
        .await
    }

    async fn submit<T>(&self, job: impl FnOnce(Answer<T>) -> Job) -> Result<T, StoreError> {
        let (answer, answered) = oneshot::channel();
        in_time(async {
            self.jobs.send(job(answer)).await.ok()?;
            answered.await.ok()
        })
        .await
    }
}

fn parse_records(rows: &[String]) -> Result<Vec<Record>, StoreError> {
    let unreadable = |error| StoreError(format!("a stored event is unreadable: {error}"));
    rows.iter().map(|row| serde_json::from_str(row).map_err(unreadable)).collect()
}

async fn in_time<T>(answer: impl Future<Output = Option<Result<T, StoreError>>>) -> Result<T, StoreError> {
    match tokio::time::timeout(DEADLINE, answer).await {
        Ok(answer) => answer.unwrap_or_else(|| Err(StoreError("the store has stopped".into()))),
        Err(_) => Err(StoreError(format!("the store did not answer within {DEADLINE:?}"))),
    }
}

/// Whatever queued up during one commit shares the next, so a slow disk costs latency and not throughput.
fn serve(mut database: Connection, mut queue: mpsc::Receiver<Job>) {
    let mut batch = Vec::new();
    while queue.blocking_recv_many(&mut batch, QUEUE) > 0 {
        let (mut appends, mut answers, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for job in batch.drain(..) {
            match job {
                Job::Append(append, answer) => {
                    appends.push(append);
                    answers.push(answer);
                }
                Job::Other(job) => others.push(job),
            }
        }
        if !appends.is_empty() {
            let results = sqlite::commit(&mut database, &appends);
            let results = results.unwrap_or_else(|error| vec![Err(error.into()); appends.len()]);
            for (answer, result) in answers.into_iter().zip(results) {
                _ = answer.send(result);
            }
        }
        for job in others {
            job(&mut database);
        }
    }
}
