//! Tells watchers of what has just been stored, on this node or on another.

use super::database::Database;
use super::log::{parse_records, rows_within};
use super::postgres::{PING_EVERY, Server};
use super::{Result, Store};
use crate::ConversationId;
use crate::event::Record;
use parking_lot::{Mutex, MutexGuard};
use postgres::fallible_iterator::FallibleIterator;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::{broadcast, oneshot};

const TOPIC: &str = "maestro_events";
/// A watcher that is further behind misses the oldest.
const BACKLOG_OF_ONE: usize = 16;
const BACKLOG_OF_ALL: usize = 4096;
const LISTEN_AGAIN_AFTER: Duration = Duration::from_millis(200);

/// Records that were stored together.
#[derive(Debug)]
pub struct Change {
    pub id: ConversationId,
    pub records: Vec<Record>,
    pub origin: Origin,
}

/// Who caused a change, so that they can tell their own from others'.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Origin(u64);

pub struct Feed {
    node: u64,
    all: broadcast::Sender<Arc<Change>>,
    own: broadcast::Sender<Arc<Change>>,
    watched: Mutex<HashMap<ConversationId, broadcast::Sender<Arc<Change>>>>,
}

pub struct Watcher {
    feed: Arc<Feed>,
    id: ConversationId,
    /// `None` only while it is dropped.
    changes: Option<broadcast::Receiver<Arc<Change>>>,
}

/// The node, the channel, the sender, and the records' range.
type Notice = (u64, String, String, i64, i64);

impl Origin {
    pub const OTHER_NODE: Self = Self(0);

    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

impl Store {
    /// Those of all conversations. While PostgreSQL is unreachable, other nodes' are missed.
    pub fn changes(&self) -> broadcast::Receiver<Arc<Change>> {
        self.0.feed.all.subscribe()
    }

    /// Those that this process made.
    pub fn own_changes(&self) -> broadcast::Receiver<Arc<Change>> {
        self.0.feed.own.subscribe()
    }

    pub fn watch(&self, id: &ConversationId) -> Watcher {
        let feed = self.0.feed.clone();
        let new = || broadcast::Sender::new(BACKLOG_OF_ONE);
        let changes = Some(feed.watched().entry(id.clone()).or_insert_with(new).subscribe());
        Watcher { feed, id: id.clone(), changes }
    }
}

impl Watcher {
    /// Cancel safe.
    pub async fn next(&mut self) -> Arc<Change> {
        loop {
            if let Ok(change) = self.changes.as_mut().expect("it is not being dropped").recv().await {
                return change;
            }
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let mut watched = self.feed.watched();
        self.changes = None;
        if watched.get(&self.id).is_some_and(|sender| sender.receiver_count() == 0) {
            watched.remove(&self.id);
        }
    }
}

impl Feed {
    pub fn new() -> Arc<Self> {
        let node = getrandom::u64().expect("the system has random numbers");
        let [all, own] = [BACKLOG_OF_ALL; 2].map(broadcast::Sender::new);
        Arc::new(Self { node, all, own, watched: Mutex::default() })
    }

    pub fn publish(&self, change: Arc<Change>) {
        if let Some(watchers) = self.watched().get(&change.id) {
            _ = watchers.send(change.clone());
        }
        if change.origin != Origin::OTHER_NODE {
            _ = self.own.send(change.clone());
        }
        _ = self.all.send(change);
    }

    pub fn tell_other_nodes<'a>(
        &self,
        database: &mut Database,
        changes: impl Iterator<Item = &'a Change>,
    ) -> Result<()> {
        let Database::Postgres(postgres) = database else { return Ok(()) };
        let notice = |Change { id, records, .. }: &Change| {
            let first = records[0].seq;
            serde_json::json!([self.node, id.channel, id.sender, first, first + records.len() as u64])
                .to_string()
        };
        postgres.notify(TOPIC, changes.map(notice).collect())
    }

    /// Returns once it listens, or has failed to for the first time.
    pub async fn listen(self: &Arc<Self>, server: Server) -> Result<()> {
        let (feed, (listening, listens)) = (Arc::downgrade(self), oneshot::channel::<()>());
        let mut listening = Some(listening);
        std::thread::Builder::new().name("store-feed".into()).spawn(move || {
            while let Err(error) = relay(&feed, &server, listening.take()) {
                tracing::debug!("other nodes' events cannot be heard for now: {error}");
                std::thread::sleep(LISTEN_AGAIN_AFTER);
                if feed.strong_count() == 0 {
                    return;
                }
            }
        })?;
        _ = listens.await;
        Ok(())
    }

    fn watched(&self) -> MutexGuard<'_, HashMap<ConversationId, broadcast::Sender<Arc<Change>>>> {
        self.watched.lock()
    }
}

/// Returns `Ok` once the store is closed.
fn relay(feed: &Weak<Feed>, server: &Server, listening: Option<oneshot::Sender<()>>) -> Result<()> {
    let mut database = Database::Postgres(server.connect()?.into());
    database.script(&format!("SET idle_session_timeout = 0; LISTEN {TOPIC}"))?;
    drop(listening);
    while let Database::Postgres(postgres) = &mut database {
        let heard = postgres.client.notifications().timeout_iter(PING_EVERY).next()?;
        let Some(feed) = feed.upgrade() else { break };
        let Some(heard) = heard else {
            database.script("")?;
            continue;
        };
        if let Ok((node, channel, sender, start, end)) = serde_json::from_str::<Notice>(heard.payload())
            && node != feed.node
            && let id = (ConversationId { channel, sender })
            && (feed.all.receiver_count() > 0 || feed.watched().contains_key(&id))
        {
            let records = parse_records(&rows_within(&mut database, &id, start..end)?)?;
            feed.publish(Arc::new(Change { id, records, origin: Origin::OTHER_NODE }));
        }
    }
    Ok(())
}
