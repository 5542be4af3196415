//! BM25 with English stemming, on an in-memory SQLite table.

use super::Passage;
use crate::phrases;
use parking_lot::Mutex;
use rusqlite::Connection;

/// They would make any question match any passage.
const STOP_WORDS: &[&str] = &[
    "a", "an", "and", "are", "be", "can", "do", "does", "for", "how", "i", "if", "in", "is", "it", "me",
    "my", "of", "on", "or", "the", "there", "to", "what", "what's", "when", "where", "with", "you", "your",
];
const MAX_TERMS: usize = 64;

pub struct Lexical(Mutex<Connection>);

impl Lexical {
    pub fn new(passages: &[Passage]) -> rusqlite::Result<Self> {
        let mut database = Connection::open_in_memory()?;
        let transaction = database.transaction()?;
        transaction.execute_batch("CREATE VIRTUAL TABLE passages USING fts5(heading, text, content='', tokenize='porter unicode61')")?;
        for (passage, id) in passages.iter().zip(0u32..) {
            let mut insert =
                transaction.prepare_cached("INSERT INTO passages (rowid, heading, text) VALUES (?, ?, ?)")?;
            insert.execute((id, &passage.heading, &passage.text))?;
        }
        transaction.commit()?;
        Ok(Self(Mutex::new(database)))
    }

    /// The indices of the best passages, best first.
    pub fn search(&self, query: &str, limit: u32) -> rusqlite::Result<Vec<usize>> {
        // Each word is quoted, so none is read as query syntax. Words hold no quotation marks.
        let words = phrases::words(query).into_iter().filter(|word| !STOP_WORDS.contains(&word.as_str()));
        let terms: Vec<_> = words.take(MAX_TERMS).map(|word| format!("\"{word}\"")).collect();
        if terms.is_empty() {
            return Ok(Vec::new());
        }
        let database = self.0.lock();
        let mut select = database
            .prepare_cached("SELECT rowid FROM passages(?) ORDER BY bm25(passages, 2.0, 1.0) LIMIT ?")?;
        select.query_map((terms.join(" OR "), limit), |row| Ok(row.get::<_, u32>(0)? as usize))?.collect()
    }
}
