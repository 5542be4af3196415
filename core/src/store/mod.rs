//! Where conversations are kept: in SQLite, or in PostgreSQL for several nodes.

mod copy;
mod database;
mod embeddings;
mod feed;
mod inbox;
mod lane;
mod listing;
mod log;
mod notes;
mod place;
mod postgres;
mod reports;
mod retention;
mod schema;
mod secrets;
mod sqlite;
#[cfg(test)]
mod tests;

pub use feed::{Change, Origin, Watcher};
pub use inbox::{Letter, Receipt};
pub use lane::Lock;
pub use listing::{Digest, Filter, Listed};
pub use log::Claim;
pub use place::Place;
pub use reports::Due;

use database::{Database, LockKey};
use feed::Feed;
use lane::Lane;
use maestro_config::Project;
use parking_lot::Mutex;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::Mutex as AsyncMutex;
use tokio::time::{Instant, sleep};

/// Several hide the network's round trips. SQLite has one writer at a time anyway.
const POSTGRES_WRITERS: usize = 4;
const LOCK_AGAIN_AFTER: Duration = Duration::from_millis(20);

type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Clone)]
pub struct Store(Arc<Lanes>);

struct Lanes {
    writers: Vec<Lane>,
    /// For reads that may be slow, so that no turn waits behind one.
    reader: Lane,
    feed: Arc<Feed>,
    /// Set while sessions are noted for reports: how long an idle one lasts.
    noted_expiry: Mutex<Option<Option<Duration>>>,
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

impl Store {
    /// All who ask for one store while it is open share its connections.
    pub async fn for_project(project: &Project) -> Result<Self> {
        static OPEN: AsyncMutex<Vec<(Place, Weak<Lanes>)>> = AsyncMutex::const_new(Vec::new());
        let (place, mut open) = (Place::of(project)?, OPEN.lock().await);
        open.retain(|(_, lanes)| lanes.strong_count() > 0);
        if let Some(lanes) = open.iter().find(|(known, _)| *known == place).and_then(|(_, it)| it.upgrade()) {
            return Ok(Self(lanes));
        }
        let store = Self::open(place.clone()).await?;
        open.push((place, Arc::downgrade(&store.0)));
        Ok(store)
    }

    /// Whether opening it would find one, without asking a server.
    pub fn exists(project: &Project) -> bool {
        project.integrations.store.url.is_some() || project.data_dir().join(sqlite::FILE).exists()
    }

    /// Opens, creates or migrates the database.
    pub async fn open(place: Place) -> Result<Self> {
        let feed = Feed::new();
        let lane = |open: fn(&Place) -> Result<Database>| {
            let place = place.clone();
            Lane::start(feed.clone(), move || open(&place))
        };
        let opened = async {
            let mut writers = vec![lane(Place::open).await?];
            if let Some(server) = place.server.clone() {
                for _ in 1..POSTGRES_WRITERS {
                    writers.push(lane(Place::connect).await?);
                }
                feed.listen(server).await?;
            }
            Ok(Self::of(writers, lane(Place::connect).await?, feed.clone()))
        };
        opened
            .await
            .map_err(|error: StoreError| StoreError(format!("cannot open the store in {place}: {error}")))
    }

    /// For conversations that need not outlive the process.
    pub async fn in_memory() -> Result<Self> {
        let feed = Feed::new();
        let open = || {
            let mut database = Database::Sqlite(sqlite::Sqlite::open(":memory:")?);
            schema::migrate(&mut database, schema::VERSION).map(|()| database)
        };
        let lane = Lane::start(feed.clone(), open).await?;
        Ok(Self::of(vec![lane.clone()], lane, feed))
    }

    /// Fails if another still has it after `wait`.
    pub async fn lock(&self, name: &str, wait: Duration) -> Result<Lock> {
        self.try_lock(name, wait)
            .await?
            .ok_or_else(|| StoreError(format!("`{name}` is still in use after {wait:?}")))
    }

    pub async fn try_lock(&self, name: &str, wait: Duration) -> Result<Option<Lock>> {
        Ok(self.lock_and(LockKey::of(&["named", name]), wait, |_| Ok(())).await?.map(|(lock, ())| lock))
    }

    fn of(writers: Vec<Lane>, reader: Lane, feed: Arc<Feed>) -> Self {
        Self(Arc::new(Lanes { writers, reader, feed, noted_expiry: Mutex::default() }))
    }

    async fn lock_and<T: Send + 'static>(
        &self,
        key: LockKey,
        wait: Duration,
        then: impl Fn(&mut Database) -> Result<T> + Clone + Send + 'static,
    ) -> Result<Option<(Lock, T)>> {
        let (lane, deadline) =
            (&self.0.writers[key.0 as usize % self.0.writers.len()], Instant::now() + wait);
        loop {
            let taken = lane.try_lock(key, then.clone()).await?;
            if taken.is_some() || Instant::now() >= deadline {
                return Ok(taken);
            }
            sleep(LOCK_AGAIN_AFTER).await;
        }
    }

    async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Database) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.writers[0].query(query).await
    }

    async fn browse<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Database) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.reader.query(read).await
    }
}

/// In milliseconds since the Unix epoch.
fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
