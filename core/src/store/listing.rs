//! Finding, reading and erasing past conversations, without holding up a turn.

use super::database::{Database, Param};
use super::log::{next_seq, parse_records, rows_within};
use super::{Claim, Result, Store};
use crate::ConversationId;
use crate::event::Record;
use serde_json::Value;

const EVENTS_AT_ONCE: u64 = 500;
const MOST_WORDS: usize = 16;
const IS_FRESH: &str = "digests.next_seq = conversations.next_seq AND masking = ?1";

#[derive(Debug, Default)]
pub struct Filter {
    pub channel: Option<String>,
    /// A sender, or one of a digest's people.
    pub person: Option<String>,
    /// All must be in the digest. The last may be the start of a word.
    pub words: Vec<String>,
    /// A digest with another [`Digest::masking`] is out of date, and is not searched.
    pub masking: i64,
    /// Only those that have changed since this time, and whose digest is out of date.
    pub stale_since: Option<i64>,
    /// The [`Listed::place`] of the previous page's last.
    pub before: Option<(i64, i64)>,
    pub limit: usize,
}

#[derive(Debug)]
pub struct Listed {
    pub row: i64,
    pub id: ConversationId,
    pub started_at: i64,
    pub updated_at: i64,
    /// `None` unless its digest is up to date.
    pub summary: Option<Value>,
}

pub struct Digest {
    pub row: i64,
    /// It tells the conversation from a later one that has taken its row.
    pub started_at: i64,
    pub next_seq: i64,
    /// Stands for the rules by which it was masked.
    pub masking: i64,
    /// Without control characters.
    pub people: Vec<String>,
    /// Lower case, with one space between them.
    pub words: String,
    pub summary: Value,
}

impl Listed {
    pub fn place(&self) -> (i64, i64) {
        (self.updated_at, self.row)
    }
}

impl Store {
    /// Latest first.
    pub async fn list(&self, filter: Filter) -> Result<Vec<Listed>> {
        self.browse(move |database| list(database, &filter)).await
    }

    /// Those that have a conversation, in order. The query hops through the index, from one to the next.
    pub async fn channels(&self) -> Result<Vec<String>> {
        const CHANNELS: &str = "
            WITH RECURSIVE found (name) AS (
                SELECT min(channel) FROM conversations
                UNION ALL
                SELECT (SELECT min(channel) FROM conversations WHERE channel > name) FROM found WHERE name IS NOT NULL
            ) SELECT name FROM found WHERE name IS NOT NULL";
        self.browse(|database| database.rows(CHANNELS, &[], |row| row.get(0))).await
    }

    pub async fn keep_digests(&self, digests: Vec<Digest>) -> Result<()> {
        const KEEP: &str = "
            INSERT INTO digests (conversation, next_seq, masking, people, words, summary)
            SELECT id, ?2, ?3, ?4, ?5, ?6 FROM conversations WHERE id = ?1 AND started_at = ?7";
        if digests.is_empty() {
            return Ok(());
        }
        self.query(move |database| {
            database.exclusively("digests", |database| {
                for Digest { row, started_at, next_seq, masking, people, words, summary } in &digests {
                    let (people, summary) = (format!("\n{}\n", people.join("\n")), summary.to_string());
                    database.execute("DELETE FROM digests WHERE conversation = ?1", &[row])?;
                    database
                        .execute(KEEP, &[row, next_seq, masking, &people, words, &summary, started_at])?;
                }
                Ok(())
            })
        })
        .await
    }

    /// Whole sessions that lie before the event `end`: about `wanted` events, and at least one session.
    pub async fn sessions_before(&self, id: &ConversationId, end: u64, wanted: u64) -> Result<Vec<Record>> {
        let id = id.clone();
        self.browse(move |database| {
            let (mut end, mut log) = (end.min(next_seq(database, &id)?), Vec::new());
            loop {
                let start = end.saturating_sub(EVENTS_AT_ONCE.max(log.len() as u64));
                let earlier =
                    parse_records(&rows_within(database, &id, start.cast_signed()..end.cast_signed())?)?;
                let is_all = earlier.is_empty() || start == 0;
                (end, log) = (start, [earlier, log].concat());
                let enough = &log[..(log.len() + 1).saturating_sub(wanted as usize).min(log.len())];
                match enough.iter().rposition(Record::starts_session) {
                    Some(first) => return Ok(log.split_off(first)),
                    None if is_all => return Ok(log),
                    None => {}
                }
            }
        })
        .await
    }

    /// The whole session that holds the event `seq`.
    pub async fn session_at(&self, id: &ConversationId, seq: u64) -> Result<Vec<Record>> {
        let (mut log, id) = (self.sessions_before(id, seq.saturating_add(1), 1).await?, id.clone());
        self.browse(move |database| {
            while let Some(next) = log.last().map(|last| last.seq.cast_signed() + 1) {
                let later = parse_records(&rows_within(database, &id, next..next + EVENTS_AT_ONCE as i64)?)?;
                let before = log.len();
                log.extend(later.into_iter().take_while(|record| !record.starts_session()));
                if ((log.len() - before) as u64) < EVENTS_AT_ONCE {
                    break;
                }
            }
            Ok(log)
        })
        .await
    }

    /// With its digest, its unsent webhooks and its unanswered messages. Gives whether there was one.
    /// [`Store::scrub`] is to follow.
    pub async fn erase(&self, claim: &Claim) -> Result<bool> {
        let ConversationId { channel, sender } = claim.id().clone();
        self.query(move |database| {
            let deleted = database.transaction(|database| {
                database
                    .execute("DELETE FROM inbox WHERE channel = ?1 AND sender = ?2", &[&channel, &sender])?;
                database.execute(
                    "DELETE FROM conversations WHERE channel = ?1 AND sender = ?2",
                    &[&channel, &sender],
                )
            })?;
            Ok(deleted > 0)
        })
        .await
    }
}

fn list(database: &mut Database, filter: &Filter) -> Result<Vec<Listed>> {
    let Filter { channel, person, words, masking, stale_since, before, limit } = filter;
    let words = &words[..words.len().min(MOST_WORDS)];
    // `+` and `coalesce` make each planner find the matches once, and then walk the conversations latest first.
    let (has_words, wanted) = match database {
        Database::Sqlite(_) => (
            "+id IN (SELECT rowid FROM digest_words WHERE digest_words MATCH ?)",
            format!("\"{}\"*", words.join("\" \"")),
        ),
        Database::Postgres(_) => (
            "coalesce(id IN (SELECT conversation FROM digests
                             WHERE array_to_tsvector(string_to_array(words, ' ')) @@ CAST(CAST(? AS TEXT) AS tsquery)), false)",
            format!("'{}':*", words.join("' & '")),
        ),
    };
    let (mut sql, mut params) = (String::new(), vec![masking as &dyn Param]);
    let mut require = |condition: &str, param| {
        params.push(param);
        sql += &format!(" AND {}", condition.replace('?', &format!("?{}", params.len())));
    };
    channel.iter().for_each(|channel| require("channel = ?", channel));
    person.iter().for_each(|person| {
        require("(sender = ? OR replace(people, '\n' || ? || '\n', '') <> people)", person)
    });
    if !words.is_empty() {
        require(has_words, &wanted);
    }
    stale_since.iter().for_each(|since| require("updated_at >= ?", since));
    if stale_since.is_some() {
        sql += &format!(" AND NOT coalesce({IS_FRESH}, false)");
    }
    if !words.is_empty() {
        sql += " AND masking = ?1";
    }
    if let Some((updated_at, row)) = before {
        let at = params.len() + 1;
        sql += &format!(" AND (updated_at, id) < (?{at}, ?{})", at + 1);
        params.extend([updated_at as &dyn Param, row]);
    }
    let limit = i64::try_from(*limit).unwrap_or(i64::MAX);
    params.push(&limit);
    let sql = format!(
        "SELECT id, channel, sender, started_at, updated_at,
                CASE WHEN {IS_FRESH} THEN summary END
         FROM conversations LEFT JOIN digests ON conversation = id
         WHERE true {sql} ORDER BY updated_at DESC, id DESC LIMIT ?{}",
        params.len()
    );
    database.rows(&sql, &params, |row| {
        Ok(Listed {
            row: row.get(0)?,
            id: ConversationId { channel: row.get(1)?, sender: row.get(2)? },
            started_at: row.get(3)?,
            updated_at: row.get(4)?,
            summary: row.get::<Option<String>>(5)?.and_then(|summary| serde_json::from_str(&summary).ok()),
        })
    })
}
