//! Where a store is, and opening it there.

use super::database::Database;
use super::postgres::Server;
use super::sqlite::{self, Sqlite};
use super::{Result, StoreError, copy, schema};
use maestro_config::Project;
use std::fs::File;
use std::path::{Path, PathBuf};

#[derive(Clone, PartialEq)]
pub struct Place {
    /// For SQLite's files, and for the backups that are made unasked.
    pub data_dir: PathBuf,
    pub(super) server: Option<Server>,
}

impl Place {
    pub fn new(data_dir: &Path, url: Option<&str>) -> Result<Self> {
        Ok(Self { data_dir: data_dir.into(), server: url.map(Server::parse).transpose()? })
    }

    pub fn of(project: &Project) -> Result<Self> {
        let url = project.integrations.store.url.as_ref().map(|url| url.resolve(&project.env)).transpose();
        Self::new(&project.data_dir(), url.map_err(|missing| StoreError(missing.to_string()))?.as_deref())
    }

    /// Where the store is, or would be, without `store.url`.
    pub fn sqlite_file(&self) -> PathBuf {
        self.data_dir.join(sqlite::FILE)
    }

    /// Changes no table.
    pub(super) fn connect(&self) -> Result<Database> {
        Ok(match &self.server {
            Some(server) => Database::Postgres(server.connect()?.into()),
            None => Database::Sqlite(Sqlite::in_folder(&self.data_dir)?),
        })
    }

    /// Also creates the tables, or brings them up to date after a backup.
    pub(super) fn open(&self) -> Result<Database> {
        sqlite::create_folder(&self.data_dir)?;
        // SQLite does not wait its turn when two processes switch a new file to WAL at once.
        let opening = File::open(&self.data_dir)?;
        opening.lock()?;
        let mut database = self.connect()?;
        let version = schema::version(&mut database)?;
        if (1..schema::VERSION).contains(&version) {
            let backup = self.safety_copy(&mut database, &format!("version-{version}"))?;
            tracing::warn!("the store is being upgraded; a backup is in {}", backup.display());
        }
        schema::migrate(&mut database, schema::VERSION)?;
        if self.server.is_none() {
            // Under load one commit writes hundreds of pages, so the usual 1,000 would checkpoint at every other.
            database.script(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 4000",
            )?;
        }
        Ok(database)
    }

    pub(super) fn safety_copy(&self, database: &mut Database, label: &str) -> Result<PathBuf> {
        let now = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
        let folder = self.backups();
        sqlite::create_folder(&folder)?;
        let file = folder.join(format!("{now}-{label}.db"));
        copy::to_file(database, &file).map(|_| file)
    }

    pub fn backups(&self) -> PathBuf {
        self.data_dir.join("backups")
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.server {
            Some(_) => f.write_str("PostgreSQL"),
            None => self.data_dir.display().fmt(f),
        }
    }
}
