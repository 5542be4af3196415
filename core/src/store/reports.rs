//! Sessions whose end has yet to be reported. Each is noted in the commit that starts it, so none is missed.

use super::database::Database;
use super::log::{parse_records, rows_within};
use super::{Result, Store, now};
use crate::ConversationId;
use crate::event::{Event, Record};
use std::time::Duration;

/// What an append does to its conversation's reports.
pub struct Schedule {
    /// Where a session starts.
    started: Option<i64>,
    /// When the latest session is over, unless more is appended.
    due_at: i64,
    now: i64,
}

/// A session that is over.
pub struct Due {
    pub id: i64,
    pub conversation: ConversationId,
    pub attempts: u32,
    pub log: Vec<Record>,
    /// A later session has begun.
    pub is_replaced: bool,
}

impl Schedule {
    /// `None` for records that follow the end of a session, such as what was heard of its goodbye.
    pub fn new(records: &[Record], expiry: Option<Duration>) -> Option<Self> {
        let now = records.iter().rfind(|record| !record.event.follows_its_turn())?.at;
        let is_boundary = |record: &&Record| record.starts_session() || record.event == Event::SessionEnded;
        let has_ended =
            records.iter().rfind(is_boundary).is_some_and(|record| record.event == Event::SessionEnded);
        let lasts = expiry.and_then(|expiry| i64::try_from(expiry.as_millis()).ok()).unwrap_or(i64::MAX);
        let started = records.iter().rfind(|record| record.starts_session());
        let due_at = if has_ended { now } else { now.saturating_add(lasts) };
        Some(Self { started: started.map(|record| record.seq.cast_signed()), due_at, now })
    }

    pub fn apply(&self, database: &mut Database, conversation: i64) -> Result<()> {
        database.execute(
            "UPDATE reports SET due_at = ?1 WHERE conversation = ?2 AND attempts = 0
             AND first_seq = (SELECT max(first_seq) FROM reports WHERE conversation = ?2)",
            &[if self.started.is_some() { &self.now } else { &self.due_at }, &conversation],
        )?;
        let Some(first_seq) = self.started else { return Ok(()) };
        database.insert(
            "reports (conversation, first_seq, due_at)",
            3,
            &[&conversation, &first_seq, &self.due_at],
        )
    }
}

impl Store {
    /// With `Some`, sessions that start from now on are noted. One that is idle for that long is over.
    pub fn note_sessions(&self, expiry: Option<Option<Duration>>) {
        *self.0.noted_expiry.lock() = expiry;
    }

    /// Takes the session that has been due longest, and has every node leave it alone for `lease`.
    pub async fn take_due_report(&self, lease: Duration) -> Result<Option<Due>> {
        self.query(move |database| take(database, now() + lease.as_millis() as i64)).await
    }

    pub async fn retry_report(&self, id: i64, after: Duration) -> Result<()> {
        const UPDATE: &str = "UPDATE reports SET due_at = ?1 WHERE id = ?2";
        let due_at = now() + after.as_millis() as i64;
        self.query(move |database| database.execute(UPDATE, &[&due_at, &id]).map(drop)).await
    }

    pub async fn finish_report(&self, id: i64) -> Result<()> {
        self.query(move |database| database.execute("DELETE FROM reports WHERE id = ?1", &[&id]).map(drop))
            .await
    }
}

fn take(database: &mut Database, until: i64) -> Result<Option<Due>> {
    // PostgreSQL checks the outer condition again once a rival has committed.
    const TAKE: &str = "
        UPDATE reports SET due_at = ?1, attempts = attempts + 1
        WHERE due_at <= ?2 AND id = (SELECT id FROM reports WHERE due_at <= ?2 ORDER BY due_at LIMIT 1)
        RETURNING id, first_seq, attempts,
            (SELECT channel FROM conversations WHERE conversations.id = conversation),
            (SELECT sender FROM conversations WHERE conversations.id = conversation)";
    let mut taken = database.rows(TAKE, &[&until, &now()], |row| {
        let conversation = ConversationId { channel: row.get(3)?, sender: row.get(4)? };
        Ok((row.get(0)?, row.get(1)?, row.get::<i64>(2)? as u32, conversation))
    })?;
    let Some((id, first_seq, attempts, conversation)) = taken.pop() else { return Ok(None) };
    let mut log = parse_records(&rows_within(database, &conversation, first_seq..i64::MAX)?)?;
    let next_session = log.iter().skip(1).position(Record::starts_session);
    log.truncate(next_session.map_or(usize::MAX, |at| at + 1));
    Ok(Some(Due { id, conversation, attempts, log, is_replaced: next_session.is_some() }))
}
