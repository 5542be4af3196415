//! Messages that a channel has acknowledged. Each is kept until it is answered, and its key for long enough
//! to know it when it is delivered again.

use super::{Store, StoreError};
use crate::{ConversationId, MessageId};
use rusqlite::{OptionalExtension, params};

/// Slack's last retry comes after a day, where delayed events are turned on.
const KEY_LIFETIME_MS: i64 = 48 * 3600 * 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Receipt {
    New,
    Known,
    /// The conversation has too many unanswered messages.
    Full,
}

/// A conversation's oldest unanswered message.
#[derive(Debug)]
pub struct Letter {
    pub id: i64,
    pub payload: String,
    /// Where its turn starts in the log, if an earlier attempt may have begun it.
    pub begun_at: Option<u64>,
    /// The last reply that was delivered.
    pub delivered: Option<MessageId>,
}

impl Store {
    pub async fn receive(
        &self,
        id: &ConversationId,
        key: String,
        payload: String,
        most_waiting: u32,
    ) -> Result<Receipt, StoreError> {
        let (ConversationId { channel, sender }, now) = (id.clone(), jiff::Timestamp::now().as_millisecond());
        self.query(move |database| {
            let transaction = database.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
            transaction.execute("DELETE FROM inbox WHERE received_at < ? AND payload IS NULL", [now - KEY_LIFETIME_MS])?;
            let (is_known, waiting): (bool, u32) = transaction.query_row(
                "SELECT EXISTS (SELECT 1 FROM inbox WHERE channel = ?1 AND key = ?3),
                        (SELECT count(*) FROM inbox WHERE channel = ?1 AND sender = ?2 AND payload IS NOT NULL)",
                [&channel, &sender, &key],
                |row| row.try_into(),
            )?;
            if is_known || waiting >= most_waiting {
                return Ok(if is_known { Receipt::Known } else { Receipt::Full });
            }
            transaction.execute(
                "INSERT INTO inbox (channel, sender, key, payload, received_at) VALUES (?, ?, ?, ?, ?)",
                params![channel, sender, key, payload, now],
            )?;
            transaction.commit().map(|()| Receipt::New)
        })
        .await
    }

    /// The senders who have unanswered messages.
    pub async fn waiting_senders(&self, channel: &'static str) -> Result<Vec<String>, StoreError> {
        const SELECT: &str = "SELECT DISTINCT sender FROM inbox WHERE channel = ? AND payload IS NOT NULL";
        self.query(move |database| {
            database.prepare(SELECT)?.query_map([channel], |row| row.get(0))?.collect()
        })
        .await
    }

    /// Also notes where in the log the letter's turn will start.
    pub async fn open_letter(&self, id: &ConversationId) -> Result<Option<Letter>, StoreError> {
        let ConversationId { channel, sender } = id.clone();
        self.query(move |database| {
            let position = |row: &rusqlite::Row, column| Ok::<_, rusqlite::Error>(row.get::<_, Option<i64>>(column)?.map(i64::cast_unsigned));
            let letter = database.query_row(
                "SELECT id, payload, begun_at, delivered FROM inbox
                 WHERE channel = ? AND sender = ? AND payload IS NOT NULL ORDER BY id LIMIT 1",
                [&channel, &sender],
                |row| Ok(Letter { id: row.get(0)?, payload: row.get(1)?, begun_at: position(row, 2)?, delivered: position(row, 3)? }),
            );
            let Some(letter) = letter.optional()? else { return Ok(None) };
            database.execute(
                "UPDATE inbox SET begun_at = coalesce((SELECT next_seq FROM conversations WHERE channel = ? AND sender = ?), 0)
                 WHERE id = ? AND begun_at IS NULL",
                params![channel, sender, letter.id],
            )?;
            Ok(Some(letter))
        })
        .await
    }

    pub async fn note_delivered(&self, letter: i64, reply: MessageId) -> Result<(), StoreError> {
        const UPDATE: &str = "UPDATE inbox SET delivered = ? WHERE id = ?";
        self.query(move |database| database.execute(UPDATE, [reply.cast_signed(), letter]).map(drop)).await
    }

    pub async fn close_letter(&self, letter: i64) -> Result<(), StoreError> {
        self.query(move |database| {
            database.execute("UPDATE inbox SET payload = NULL WHERE id = ?", [letter]).map(drop)
        })
        .await
    }
}
