//! What is particular to SQLite: its files, and locks between the processes of one machine.

use super::Result;
use super::database::LockKey;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use rusqlite::Connection;
use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

pub const FILE: &str = "maestro.db";
/// It stays empty. A lock is on one byte of it, so taking one writes nothing.
const LOCKS_FILE: &str = "maestro.locks";
/// How long to wait for another process's write.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// Turns wait meanwhile, and a backup may read for minutes.
const WAIT_FOR_READERS: Duration = Duration::from_millis(250);

pub struct Sqlite {
    pub connection: Connection,
    locks: Option<File>,
}

impl Sqlite {
    /// An empty path gives a temporary database.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(64);
        // What is deleted must not stay readable in the file.
        connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")?;
        Ok(Self { connection, locks: None })
    }

    /// Creates the folder and the files for their owner alone. SQLite gives its side files the same mode.
    pub fn in_folder(folder: &Path) -> Result<Self> {
        create_folder(folder)?;
        let private = || File::options().write(true).mode(0o600).clone();
        // Closing a descriptor of the file would drop the locks that SQLite holds on it in this process.
        match private().create_new(true).open(folder.join(FILE)) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
            created => drop(created),
        }
        let locks = private().create(true).open(folder.join(LOCKS_FILE))?;
        Ok(Self { locks: Some(locks), ..Self::open(folder.join(FILE))? })
    }

    pub fn empty_log(&self) -> Result<()> {
        self.connection.busy_timeout(WAIT_FOR_READERS)?;
        let emptied = self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        self.connection.busy_timeout(BUSY_TIMEOUT)?;
        Ok(emptied?)
    }

    pub fn try_lock(&mut self, key: LockKey) -> Result<bool> {
        match self.set_lock(key, libc::F_WRLCK as _) {
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
            other => Ok(other.map(|()| true).map_err(io::Error::from)?),
        }
    }

    pub fn unlock(&mut self, key: LockKey) -> Result<()> {
        Ok(self.set_lock(key, libc::F_UNLCK as _).map_err(io::Error::from)?)
    }

    fn set_lock(&self, LockKey(l_start): LockKey, l_type: libc::c_short) -> nix::Result<()> {
        let Some(file) = &self.locks else { return Ok(()) };
        let byte = libc::flock { l_type, l_whence: libc::SEEK_SET as _, l_start, l_len: 1, l_pid: 0 };
        #[cfg(target_os = "linux")]
        let request = FcntlArg::F_OFD_SETLK(&byte);
        #[cfg(not(target_os = "linux"))]
        let request = FcntlArg::F_SETLK(&byte);
        fcntl(file, request).map(drop)
    }
}

pub fn create_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
