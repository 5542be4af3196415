//! Deleting what is no longer to be kept. Each step is small, since turns wait behind it.

use super::database::Database;
use super::log::parse_records;
use super::{Result, Store, now};

const AT_ONCE: i64 = 100;

impl Store {
    /// Tokens and the like, whose time is up.
    pub async fn forget_notes(&self) -> Result<()> {
        self.query(|database| {
            database.execute("DELETE FROM notes WHERE expires_at <= ?1", &[&now()]).map(drop)
        })
        .await
    }

    /// SQLite's write-ahead log still has deleted pages as they were. This empties it, unless a reader needs it.
    pub async fn scrub(&self) -> Result<()> {
        self.query(|database| match database {
            Database::Sqlite(sqlite) => sqlite.empty_log(),
            Database::Postgres(_) => Ok(()),
        })
        .await
    }

    /// Deletes each session whose last event is older than `cutoff`, in milliseconds since the Unix epoch.
    /// Gives the number of conversations that went whole.
    pub async fn forget_before(&self, cutoff: i64) -> Result<u64> {
        const WHOLE: &str = "DELETE FROM conversations WHERE updated_at < ?1
                             AND id IN (SELECT id FROM conversations WHERE updated_at < ?1 LIMIT ?2)";
        const LONG_LIVED: &str = "
            SELECT id FROM conversations WHERE started_at < ?1
            AND EXISTS (SELECT 1 FROM events WHERE conversation = id AND seq < session_seq)";
        let mut deleted = 0;
        while let count @ 1.. =
            self.query(move |database| database.execute(WHOLE, &[&cutoff, &AT_ONCE])).await?
        {
            deleted += count;
        }
        for id in self.browse(move |database| database.column(LONG_LIVED, &[&cutoff])).await? {
            self.query(move |database| database.transaction(|database| trim(database, id, cutoff))).await?;
        }
        Ok(deleted)
    }
}

fn trim(database: &mut Database, id: i64, cutoff: i64) -> Result<()> {
    let sql = "SELECT record FROM conversations JOIN events ON conversation = id AND seq <= session_seq
               WHERE id = ?1 ORDER BY seq";
    let log = parse_records(&database.column(sql, &[&id])?)?;
    let Some([_, kept]) = log.array_windows().rfind(|[last, next]| last.at < cutoff && next.starts_session())
    else {
        return Ok(());
    };
    let seq = kept.seq.cast_signed();
    database.execute("DELETE FROM events WHERE conversation = ?1 AND seq < ?2", &[&id, &seq])?;
    database.execute("DELETE FROM reports WHERE conversation = ?1 AND first_seq < ?2", &[&id, &seq])?;
    database.execute("DELETE FROM digests WHERE conversation = ?1", &[&id])?;
    database.execute("UPDATE conversations SET started_at = ?2 WHERE id = ?1", &[&id, &kept.at]).map(drop)
}
