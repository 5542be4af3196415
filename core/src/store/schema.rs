//! Opening the database and bringing its tables up to date.

use super::StoreError;
use rusqlite::{Connection, TransactionBehavior};
use std::fs::{DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

pub const FILE: &str = "maestro.db";
/// How long to wait for another process's write.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// A store's version is the number of these that it has had. Add to the end; never edit one.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE conversations (
        id INTEGER PRIMARY KEY,
        channel TEXT NOT NULL,
        sender TEXT NOT NULL,
        started_at INTEGER NOT NULL,
        updated_at INTEGER NOT NULL,
        session_seq INTEGER NOT NULL,
        next_seq INTEGER NOT NULL,
        UNIQUE (channel, sender)
    ) STRICT;
    CREATE TABLE events (
        conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
        seq INTEGER NOT NULL,
        record TEXT NOT NULL,
        PRIMARY KEY (conversation, seq)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE embeddings (key TEXT PRIMARY KEY, vector BLOB NOT NULL) STRICT;
    CREATE TABLE inbox (
        id INTEGER PRIMARY KEY,
        channel TEXT NOT NULL,
        sender TEXT NOT NULL,
        key TEXT NOT NULL,
        received_at INTEGER NOT NULL,
        payload TEXT,
        begun_at INTEGER,
        delivered INTEGER,
        UNIQUE (channel, key)
    ) STRICT;
    CREATE INDEX inbox_waiting ON inbox (channel, sender) WHERE payload IS NOT NULL;
    CREATE INDEX inbox_answered ON inbox (received_at) WHERE payload IS NULL;
    CREATE TABLE reports (
        id INTEGER PRIMARY KEY,
        conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
        first_seq INTEGER NOT NULL,
        due_at INTEGER NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0,
        UNIQUE (conversation, first_seq)
    ) STRICT;
    CREATE INDEX reports_due ON reports (due_at);
"];

pub fn open(data_dir: &Path) -> Result<Connection, StoreError> {
    DirBuilder::new().recursive(true).mode(0o700).create(data_dir)?;
    // SQLite does not wait its turn when two processes switch a new file to WAL at once.
    let opening = File::open(data_dir)?;
    opening.lock()?;
    // SQLite gives its side files the mode of this one.
    let path = data_dir.join(FILE);
    match File::options().write(true).create_new(true).mode(0o600).open(&path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
        created => drop(created),
    }
    let mut database = Connection::open(path)?;
    database.busy_timeout(BUSY_TIMEOUT)?;
    migrate(&mut database)?;
    database.pragma_update(None, "journal_mode", "WAL")?;
    database.pragma_update(None, "synchronous", "FULL")?;
    Ok(database)
}

pub fn open_in_memory() -> Result<Connection, StoreError> {
    let mut database = Connection::open_in_memory()?;
    migrate(&mut database)?;
    Ok(database)
}

fn migrate(database: &mut Connection) -> Result<(), StoreError> {
    let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let version: u32 = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let Some(pending) = MIGRATIONS.get(version as usize..) else {
        return Err(StoreError(format!(
            "a newer Maestro wrote it (store version {version}; this one reads up to {}). Upgrade Maestro, or \
             set MAESTRO_DATA_DIR to another folder",
            MIGRATIONS.len()
        )));
    };
    for (migration, version) in pending.iter().zip(version + 1..) {
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", version)?;
    }
    Ok(transaction.commit()?)
}
