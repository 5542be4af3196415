//! Conversations' logs. Only the holder of a conversation's claim adds to its log.

use super::database::{Database, LockKey, Param};
use super::feed::{Change, Feed, Origin};
use super::reports::Schedule;
use super::{Lock, Result, Store, StoreError};
use crate::ConversationId;
use crate::event::Record;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// For the turn that another node or process has under way.
const CLAIM_DEADLINE: Duration = Duration::from_secs(60);

pub const SESSION: &str = "
    SELECT record FROM conversations JOIN events ON conversation = id AND seq >= session_seq
    WHERE channel = ?1 AND sender = ?2 ORDER BY seq";

/// The sole right to add to one conversation's log. Dropping it gives it up.
pub struct Claim {
    id: ConversationId,
    lock: Lock,
}

/// Records made ready on the caller's thread, so that the store's own does nothing but SQL.
pub struct Append {
    pub key: LockKey,
    pub change: Arc<Change>,
    seqs: Vec<i64>,
    rows: Vec<String>,
    schedule: Option<Schedule>,
}

impl Claim {
    pub fn id(&self) -> &ConversationId {
        &self.id
    }
}

impl Store {
    /// Waits its turn. Also gives the latest session, unless the log still ends just before `known`.
    pub async fn claim(
        &self,
        id: &ConversationId,
        known: Option<u64>,
    ) -> Result<(Claim, Option<Vec<Record>>)> {
        let (key, wanted) = (LockKey::of(&["conversation", &id.channel, &id.sender]), id.clone());
        let read = move |database: &mut Database| match known {
            Some(known) if known == next_seq(database, &wanted)? => Ok(None),
            _ => session(database, &wanted).map(Some),
        };
        let busy = || StoreError(format!("another turn kept the conversation for over {CLAIM_DEADLINE:?}"));
        let (lock, rows) = self.lock_and(key, CLAIM_DEADLINE, read).await?.ok_or_else(busy)?;
        Ok((Claim { id: id.clone(), lock }, rows.as_deref().map(parse_records).transpose()?))
    }

    /// Durable once it returns, and all or nothing. Fails unless `records` continue the stored log.
    pub async fn append(&self, claim: &Claim, records: Vec<Record>, origin: Origin) -> Result<()> {
        let Some(first) = records.first() else { return Ok(()) };
        if records.iter().zip(first.seq..).any(|(record, seq)| record.seq != seq) {
            return Err(StoreError("the events to store are not numbered in sequence".into()));
        }
        let expiry = *self.0.noted_expiry.lock();
        let rows = records.iter().map(serde_json::to_string).collect::<Result<_, _>>();
        let append = Append {
            key: claim.lock.key,
            seqs: records.iter().map(|record| record.seq.cast_signed()).collect(),
            rows: rows.map_err(|error| StoreError(format!("an event cannot be stored: {error}")))?,
            schedule: expiry.and_then(|expiry| Schedule::new(&records, expiry)),
            change: Arc::new(Change { id: claim.id.clone(), records, origin }),
        };
        claim.lock.lane.append(append).await
    }

    /// The log from its latest `SessionStarted` on.
    pub async fn session(&self, id: &ConversationId) -> Result<Vec<Record>> {
        let id = id.clone();
        parse_records(&self.query(move |database| session(database, &id)).await?)
    }
}

pub fn parse_records(rows: &[String]) -> Result<Vec<Record>> {
    let unreadable = |error| StoreError(format!("a stored event is unreadable: {error}"));
    rows.iter().map(|row| serde_json::from_str(row).map_err(unreadable)).collect()
}

fn session(database: &mut Database, id: &ConversationId) -> Result<Vec<String>> {
    database.column(SESSION, &[&id.channel, &id.sender])
}

pub fn next_seq(database: &mut Database, id: &ConversationId) -> Result<u64> {
    let sql = "SELECT next_seq FROM conversations WHERE channel = ?1 AND sender = ?2";
    Ok(database.value(sql, &[&id.channel, &id.sender])?.map_or(0, i64::cast_unsigned))
}

pub fn rows_within(database: &mut Database, id: &ConversationId, seqs: Range<i64>) -> Result<Vec<String>> {
    let sql = "SELECT record FROM conversations JOIN events ON conversation = id
               WHERE channel = ?1 AND sender = ?2 AND seq >= ?3 AND seq < ?4 ORDER BY seq";
    database.column(sql, &[&id.channel, &id.sender, &seqs.start, &seqs.end])
}

/// Stores in one transaction each append that may be stored, and refuses the others. A repeat follows a
/// commit whose answer was lost.
pub fn commit(
    database: &mut Database,
    appends: &[Append],
    feed: &Feed,
    is_repeat: bool,
) -> Result<Vec<Result<()>>> {
    database.transaction(|database| {
        let mut results = Vec::new();
        for append in appends {
            let Append { key, change, seqs, rows, .. } = append;
            // A claim that went with its connection is good again, if nobody has it and nobody used it.
            let is_claimed = matches!(database, Database::Sqlite(_)) || database.try_lock(*key)?;
            let is_stored = is_claimed && insert(database, append)?
                || is_repeat
                    && rows_within(database, &change.id, seqs[0]..seqs[0] + seqs.len() as i64)? == *rows;
            let lost =
                || StoreError("the conversation went on elsewhere, or was deleted, during this turn".into());
            results.push(is_stored.then_some(()).ok_or_else(lost));
        }
        let stored = appends.iter().zip(&results).filter(|(_, result)| result.is_ok());
        feed.tell_other_nodes(database, stored.map(|(append, _)| &*append.change))?;
        Ok(results)
    })
}

/// Whether the records continue the log.
fn insert(database: &mut Database, Append { change, seqs, rows, schedule, .. }: &Append) -> Result<bool> {
    let Change { id: ConversationId { channel, sender }, records, .. } = &**change;
    let (first, last) = (&records[0], &records[records.len() - 1]);
    let session_seq = records.iter().rfind(|record| record.starts_session()).map(|it| it.seq.cast_signed());
    let (sql, sixth) = match first.seq {
        0 => (
            "INSERT INTO conversations (channel, sender, updated_at, session_seq, next_seq, started_at)
             VALUES (?1, ?2, ?3, coalesce(?4, CAST(0 AS BIGINT)), ?5, ?6) ON CONFLICT DO NOTHING RETURNING id",
            first.at,
        ),
        _ => (
            "UPDATE conversations SET updated_at = ?3, session_seq = coalesce(?4, session_seq), next_seq = ?5
             WHERE channel = ?1 AND sender = ?2 AND next_seq = ?6 RETURNING id",
            seqs[0],
        ),
    };
    let next_seq = last.seq.cast_signed() + 1;
    let found = database.value::<i64>(sql, &[channel, sender, &last.at, &session_seq, &next_seq, &sixth])?;
    let Some(conversation) = found else { return Ok(false) };
    if let Some(schedule) = schedule {
        schedule.apply(database, conversation)?;
    }
    let values = seqs.iter().zip(rows).flat_map(|(seq, row)| [&conversation as &dyn Param, seq, row]);
    database.insert("events (conversation, seq, record)", 3, &values.collect::<Vec<_>>()).map(|()| true)
}
