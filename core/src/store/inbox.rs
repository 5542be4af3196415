//! Messages that a channel has acknowledged. Each is kept until it is answered, and its key for long enough
//! to know it when it is delivered again.

use super::{Result, Store, log, now};
use crate::{ConversationId, MessageId};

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
    /// Where the log ended when the letter was opened.
    pub log_end: u64,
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
    ) -> Result<Receipt> {
        const KNOWN: &str = "SELECT id FROM inbox WHERE channel = ?1 AND key = ?2";
        const WAITING: &str =
            "SELECT count(*) FROM inbox WHERE channel = ?1 AND sender = ?2 AND payload IS NOT NULL";
        const FORGET: &str = "DELETE FROM inbox WHERE received_at < ?1 AND payload IS NULL";
        let (ConversationId { channel, sender }, now) = (id.clone(), now());
        self.query(move |database| {
            database.exclusively("inbox", |database| {
                database.execute(FORGET, &[&(now - KEY_LIFETIME_MS)])?;
                if database.value::<i64>(KNOWN, &[&channel, &key])?.is_some() {
                    return Ok(Receipt::Known);
                }
                if database.value(WAITING, &[&channel, &sender])? >= Some(i64::from(most_waiting)) {
                    return Ok(Receipt::Full);
                }
                let into = "inbox (channel, sender, key, payload, received_at)";
                database.insert(into, 5, &[&channel, &sender, &key, &payload, &now]).map(|()| Receipt::New)
            })
        })
        .await
    }

    /// The senders who have unanswered messages.
    pub async fn waiting_senders(&self, channel: &'static str) -> Result<Vec<String>> {
        const SELECT: &str = "SELECT DISTINCT sender FROM inbox WHERE channel = ?1 AND payload IS NOT NULL";
        self.query(move |database| database.column(SELECT, &[&channel])).await
    }

    /// Also notes where in the log the letter's turn will start.
    pub async fn open_letter(&self, id: &ConversationId) -> Result<Option<Letter>> {
        const OLDEST: &str = "SELECT id, payload, begun_at, delivered FROM inbox
                              WHERE channel = ?1 AND sender = ?2 AND payload IS NOT NULL ORDER BY id LIMIT 1";
        let id = id.clone();
        self.query(move |database| {
            // First, so that whatever another node does with the letter from now on lies beyond it.
            let log_end = log::next_seq(database, &id)?;
            let mut oldest = database.rows(OLDEST, &[&id.channel, &id.sender], |row| {
                let position = |column| row.get::<Option<i64>>(column).map(|at| at.map(i64::cast_unsigned));
                Ok(Letter {
                    id: row.get(0)?,
                    payload: row.get(1)?,
                    begun_at: position(2)?,
                    log_end,
                    delivered: position(3)?,
                })
            })?;
            if let Some(letter) = oldest.first().filter(|letter| letter.begun_at.is_none()) {
                const BEGIN: &str = "UPDATE inbox SET begun_at = ?1 WHERE id = ?2 AND begun_at IS NULL";
                database.execute(BEGIN, &[&log_end.cast_signed(), &letter.id])?;
            }
            Ok(oldest.pop())
        })
        .await
    }

    pub async fn note_delivered(&self, letter: i64, reply: MessageId) -> Result<()> {
        const UPDATE: &str = "UPDATE inbox SET delivered = ?1 WHERE id = ?2";
        self.query(move |database| database.execute(UPDATE, &[&reply.cast_signed(), &letter]).map(drop)).await
    }

    pub async fn close_letter(&self, letter: i64) -> Result<()> {
        const UPDATE: &str = "UPDATE inbox SET payload = NULL WHERE id = ?1";
        self.query(move |database| database.execute(UPDATE, &[&letter]).map(drop)).await
    }
}
