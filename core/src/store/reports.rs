//! Sessions whose end has yet to be reported. Each is noted in the commit that starts it, so none is missed.

use super::{Store, StoreError, parse_records};
use crate::ConversationId;
use crate::event::{Event, Record};
use rusqlite::{Connection, OptionalExtension, Result, params};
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
        let now = records.iter().rfind(|record| !matches!(record.event, Event::Cut { .. }))?.at;
        let is_boundary =
            |record: &&Record| matches!(record.event, Event::SessionStarted { .. } | Event::SessionEnded);
        let has_ended =
            records.iter().rfind(is_boundary).is_some_and(|record| record.event == Event::SessionEnded);
        let lasts = expiry.and_then(|expiry| i64::try_from(expiry.as_millis()).ok()).unwrap_or(i64::MAX);
        let started = records.iter().rfind(|record| matches!(record.event, Event::SessionStarted { .. }));
        let due_at = if has_ended { now } else { now.saturating_add(lasts) };
        Some(Self { started: started.map(|record| record.seq.cast_signed()), due_at, now })
    }

    /// Runs before the conversation's `session_seq` moves on.
    pub fn apply(&self, database: &Connection, conversation: i64) -> Result<()> {
        database
            .prepare_cached(
                "UPDATE reports SET due_at = ?1 WHERE conversation = ?2 AND attempts = 0
                 AND first_seq = (SELECT session_seq FROM conversations WHERE id = ?2)",
            )?
            .execute([if self.started.is_some() { self.now } else { self.due_at }, conversation])?;
        if let Some(first_seq) = self.started {
            database
                .prepare_cached("INSERT INTO reports (conversation, first_seq, due_at) VALUES (?, ?, ?)")?
                .execute([conversation, first_seq, self.due_at])?;
        }
        Ok(())
    }
}

impl Store {
    /// From now on, sessions that start are noted. One that is idle for `expiry` is over.
    pub fn note_sessions(&self, expiry: Option<Duration>) {
        self.noted_expiry.get_or_init(|| expiry);
    }

    /// Takes the session that has been due longest, and leaves it alone for `lease`.
    pub async fn take_due_report(&self, lease: Duration) -> Result<Option<Due>, StoreError> {
        let now = jiff::Timestamp::now().as_millisecond();
        let taken = self.query(move |database| take(database, now, now + lease.as_millis() as i64)).await?;
        taken.map(|(due, rows)| Ok(Due { log: parse_records(&rows)?, ..due })).transpose()
    }

    pub async fn retry_report(&self, id: i64, after: Duration) -> Result<(), StoreError> {
        let due_at = jiff::Timestamp::now().as_millisecond() + after.as_millis() as i64;
        self.query(move |database| {
            database.execute("UPDATE reports SET due_at = ? WHERE id = ?", [due_at, id]).map(drop)
        })
        .await
    }

    pub async fn finish_report(&self, id: i64) -> Result<(), StoreError> {
        self.query(move |database| database.execute("DELETE FROM reports WHERE id = ?", [id]).map(drop)).await
    }
}

fn take(database: &Connection, now: i64, until: i64) -> Result<Option<(Due, Vec<String>)>> {
    let taken = database.query_row(
        "UPDATE reports SET due_at = ?, attempts = attempts + 1
         WHERE id = (SELECT id FROM reports WHERE due_at <= ? ORDER BY due_at LIMIT 1)
         RETURNING id, conversation, first_seq, attempts",
        [until, now],
        |row| <(i64, i64, i64, u32)>::try_from(row),
    );
    let Some((id, conversation, first_seq, attempts)) = taken.optional()? else { return Ok(None) };
    let (channel, sender, next_session): (String, String, Option<i64>) = database.query_row(
        "SELECT channel, sender, (SELECT seq FROM events WHERE conversation = ?1 AND seq > ?2
                                  AND record ->> 'event' = 'session_started' ORDER BY seq LIMIT 1)
         FROM conversations WHERE id = ?1",
        [conversation, first_seq],
        |row| row.try_into(),
    )?;
    let mut select = database
        .prepare("SELECT record FROM events WHERE conversation = ? AND seq >= ? AND seq < ? ORDER BY seq")?;
    let rows = select
        .query_map(params![conversation, first_seq, next_session.unwrap_or(i64::MAX)], |row| row.get(0))?;
    let conversation = ConversationId { channel, sender };
    let due = Due { id, conversation, attempts, log: Vec::new(), is_replaced: next_session.is_some() };
    Ok(Some((due, rows.collect::<Result<_>>()?)))
}
