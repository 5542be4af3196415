//! The store's queries.

use super::StoreError;
use super::reports::Schedule;
use crate::ConversationId;
use crate::event::{Event, Record};
use rusqlite::{Connection, OptionalExtension, Result, TransactionBehavior, params};

/// Records made ready on the caller's thread, so that the store's own does nothing but SQL.
pub struct Append {
    id: ConversationId,
    first_seq: i64,
    first_at: i64,
    last_at: i64,
    /// Where the last session among the records starts.
    session_seq: Option<i64>,
    rows: Vec<String>,
    schedule: Option<Schedule>,
}

impl Append {
    /// `None` if there is nothing to store.
    pub fn new(
        id: &ConversationId,
        records: &[Record],
        schedule: Option<Schedule>,
    ) -> Result<Option<Self>, StoreError> {
        let (Some(first), Some(last)) = (records.first(), records.last()) else { return Ok(None) };
        if records.iter().zip(first.seq..).any(|(record, seq)| record.seq != seq) {
            return Err(StoreError("the events to store are not numbered in sequence".into()));
        }
        let session = records.iter().rfind(|record| matches!(record.event, Event::SessionStarted { .. }));
        let rows = records.iter().map(serde_json::to_string).collect::<Result<_, _>>();
        Ok(Some(Self {
            id: id.clone(),
            schedule,
            first_seq: first.seq.cast_signed(),
            first_at: first.at,
            last_at: last.at,
            session_seq: session.map(|record| record.seq.cast_signed()),
            rows: rows.map_err(|error| StoreError(format!("an event cannot be stored: {error}")))?,
        }))
    }
}

/// Stores in one transaction each append that continues its log, and refuses the others.
pub fn commit(database: &mut Connection, appends: &[Append]) -> Result<Vec<Result<(), StoreError>>> {
    let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let results = appends.iter().map(|append| insert(&transaction, append)).collect::<Result<_>>()?;
    transaction.commit()?;
    Ok(results)
}

fn insert(database: &Connection, append: &Append) -> Result<Result<(), StoreError>> {
    let Append { id: ConversationId { channel, sender }, first_seq, .. } = append;
    let stored: Option<(i64, i64)> = database
        .prepare_cached("SELECT id, next_seq FROM conversations WHERE channel = ? AND sender = ?")?
        .query_row([channel, sender], |row| row.try_into())
        .optional()?;
    let expected = stored.map_or(0, |(_, next_seq)| next_seq);
    if expected != *first_seq {
        return Ok(Err(StoreError(format!(
            "the stored conversation continues at event {expected}, not {first_seq}; is another process using it?"
        ))));
    }
    let conversation = match stored {
        Some((conversation, _)) => conversation,
        None => database
            .prepare_cached(
                "INSERT INTO conversations (channel, sender, started_at, updated_at, session_seq, next_seq)
                 VALUES (?1, ?2, ?3, ?3, 0, 0)",
            )?
            .insert(params![channel, sender, append.first_at])?,
    };
    if let Some(schedule) = &append.schedule {
        schedule.apply(database, conversation)?;
    }
    let mut insert =
        database.prepare_cached("INSERT INTO events (conversation, seq, record) VALUES (?, ?, ?)")?;
    for (row, seq) in append.rows.iter().zip(*first_seq..) {
        insert.execute(params![conversation, seq, row])?;
    }
    database
        .prepare_cached(
            "UPDATE conversations
             SET updated_at = ?, session_seq = coalesce(?, session_seq), next_seq = next_seq + ? WHERE id = ?",
        )?
        .execute(params![append.last_at, append.session_seq, append.rows.len() as i64, conversation])?;
    Ok(Ok(()))
}

pub const SESSION: &str = "
    SELECT record FROM conversations JOIN events ON conversation = id AND seq >= session_seq
    WHERE channel = ? AND sender = ? ORDER BY seq";

pub fn session(database: &Connection, id: &ConversationId) -> Result<Vec<String>> {
    database.prepare_cached(SESSION)?.query_map([&id.channel, &id.sender], |row| row.get(0))?.collect()
}

pub fn embeddings(database: &Connection, keys: &[String]) -> Result<Vec<Option<Vec<f32>>>> {
    let mut select = database.prepare_cached("SELECT vector FROM embeddings WHERE key = ?")?;
    let floats = |bytes: Vec<u8>| bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
    keys.iter().map(|key| select.query_row([key], |row| row.get(0).map(floats)).optional()).collect()
}

pub fn keep_embeddings(database: &mut Connection, vectors: &[(String, Vec<f32>)]) -> Result<()> {
    let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    transaction.execute("DELETE FROM embeddings", [])?;
    for (key, vector) in vectors {
        let bytes: Vec<u8> = vector.iter().flat_map(|value| value.to_le_bytes()).collect();
        transaction.prepare_cached("REPLACE INTO embeddings VALUES (?, ?)")?.execute(params![key, bytes])?;
    }
    transaction.commit()
}
