//! One connection, to SQLite or PostgreSQL. Queries are written once, with `?1` for parameters.

use super::postgres::Postgres;
use super::sqlite::Sqlite;
use super::{Result, StoreError};
use postgres::fallible_iterator::FallibleIterator;
use sha2::{Digest, Sha256};

/// PostgreSQL takes 65,535 parameters, and keeps a statement for each count of rows.
const ROWS_PER_INSERT: usize = 64;

/// Integers are `i64`, which is what PostgreSQL's `BIGINT` takes.
pub trait Param: rusqlite::ToSql + postgres::types::ToSql + Sync {}
impl<T: rusqlite::ToSql + postgres::types::ToSql + Sync> Param for T {}

pub trait Column: rusqlite::types::FromSql + postgres::types::FromSqlOwned {}
impl<T: rusqlite::types::FromSql + postgres::types::FromSqlOwned> Column for T {}

pub type Params<'a> = &'a [&'a dyn Param];

pub enum Database {
    Sqlite(Sqlite),
    Postgres(Box<Postgres>),
}

pub enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a postgres::Row),
}

/// What a lock is known by. Two names that share one only wait for each other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LockKey(pub i64);

impl LockKey {
    pub fn of(parts: &[&str]) -> Self {
        let digest = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0]));
        let bytes = *digest.finalize().first_chunk().expect("a digest is longer");
        // It is also an offset in a file.
        Self((u64::from_le_bytes(bytes) >> 2).cast_signed())
    }
}

impl Row<'_> {
    pub fn get<T: Column>(&self, index: usize) -> Result<T> {
        Ok(match self {
            Self::Sqlite(row) => row.get(index)?,
            Self::Postgres(row) => row.try_get(index)?,
        })
    }
}

impl Database {
    /// Gives the number of rows changed.
    pub fn execute(&mut self, sql: &str, params: Params) -> Result<u64> {
        Ok(match self {
            Self::Sqlite(sqlite) => {
                sqlite.connection.prepare_cached(sql)?.execute(for_sqlite(params))? as u64
            }
            Self::Postgres(postgres) => {
                let statement = postgres.prepare(sql)?;
                postgres.client.execute(&statement, &for_postgres(params))?
            }
        })
    }

    /// Holds one row at a time.
    pub fn each(&mut self, sql: &str, params: Params, mut take: impl FnMut(Row) -> Result<()>) -> Result<()> {
        match self {
            Self::Sqlite(sqlite) => {
                let mut statement = sqlite.connection.prepare_cached(sql)?;
                let mut rows = statement.query(for_sqlite(params))?;
                while let Some(row) = rows.next()? {
                    take(Row::Sqlite(row))?;
                }
            }
            Self::Postgres(postgres) => {
                let statement = postgres.prepare(sql)?;
                let mut rows = postgres.client.query_raw(&statement, for_postgres(params))?;
                while let Some(row) = rows.next()? {
                    take(Row::Postgres(&row))?;
                }
            }
        }
        Ok(())
    }

    pub fn rows<T>(&mut self, sql: &str, params: Params, read: impl Fn(Row) -> Result<T>) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.each(sql, params, |row| read(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    /// The first column of each row.
    pub fn column<T: Column>(&mut self, sql: &str, params: Params) -> Result<Vec<T>> {
        self.rows(sql, params, |row| row.get(0))
    }

    /// For a query that gives one value, or no row.
    pub fn value<T: Column>(&mut self, sql: &str, params: Params) -> Result<Option<T>> {
        Ok(self.column(sql, params)?.pop())
    }

    /// Statements without parameters.
    pub fn script(&mut self, sql: &str) -> Result<()> {
        match self {
            Self::Sqlite(sqlite) => sqlite.connection.execute_batch(sql)?,
            Self::Postgres(postgres) => postgres.client.batch_execute(sql)?,
        }
        Ok(())
    }

    /// `into` is such as `events (seq, record)`, and `values` holds the rows one after another.
    pub fn insert(&mut self, into: &str, width: usize, values: Params) -> Result<()> {
        let rows_at_once = if matches!(self, Self::Sqlite(_)) { 1 } else { ROWS_PER_INSERT };
        let (mut sql, mut fits) = (String::new(), 0);
        for chunk in values.chunks(width * rows_at_once) {
            if std::mem::replace(&mut fits, chunk.len()) != chunk.len() {
                let places: Vec<_> = (1..=chunk.len()).map(|place| format!("?{place}")).collect();
                let rows: Vec<_> = places.chunks(width).map(|row| row.join(",")).collect();
                sql = format!("INSERT INTO {into} VALUES ({})", rows.join("),("));
            }
            self.execute(&sql, chunk)?;
        }
        Ok(())
    }

    /// All of `work` is kept, or none.
    pub fn transaction<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.within(if matches!(self, Self::Sqlite(_)) { "BEGIN IMMEDIATE" } else { "BEGIN" }, work)
    }

    /// A transaction that runs alone among those of its name, on all nodes.
    pub fn exclusively<T>(&mut self, name: &str, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.transaction(|database| {
            if matches!(database, Self::Postgres(_)) {
                database.execute("SELECT pg_advisory_xact_lock(?1)", &[&LockKey::of(&["alone", name]).0])?;
            }
            work(database)
        })
    }

    /// `work` reads the data of one moment, while others go on writing.
    pub fn snapshot<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        // It holds up no writer, and the session is idle while a large copy is synced.
        const PATIENTLY: &str =
            "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL idle_in_transaction_session_timeout = 0";
        self.within(if matches!(self, Self::Sqlite(_)) { "BEGIN" } else { PATIENTLY }, work)
    }

    fn within<T>(&mut self, begin: &str, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.script(begin)?;
        let result = work(self).and_then(|value| self.script("COMMIT").map(|()| value));
        // It fails where the failure has ended the transaction already.
        result.inspect_err(|_: &StoreError| _ = self.script("ROLLBACK"))
    }

    /// Whether this connection has the lock now. It goes with the connection, and so with the process.
    pub fn try_lock(&mut self, key: LockKey) -> Result<bool> {
        match self {
            Self::Sqlite(sqlite) => sqlite.try_lock(key),
            Self::Postgres(postgres) => postgres.try_lock(key),
        }
    }

    pub fn unlock(&mut self, key: LockKey) -> Result<()> {
        match self {
            Self::Sqlite(sqlite) => sqlite.unlock(key),
            Self::Postgres(postgres) => postgres.unlock(key),
        }
    }
}

fn for_sqlite(params: Params) -> impl rusqlite::Params {
    rusqlite::params_from_iter(params.iter().map(|&param| param as &dyn rusqlite::ToSql))
}

fn for_postgres(params: Params<'_>) -> Vec<&(dyn postgres::types::ToSql + Sync)> {
    params.iter().map(|&param| param as _).collect()
}
