//! Backups. Whichever database holds the store, a backup is a SQLite store in one file.

use super::database::{Database, Param};
use super::sqlite::Sqlite;
use super::{Place, Result, StoreError, schema};
use rusqlite::{Connection, OpenFlags, backup::Backup};
use std::fs::File;
use std::path::{Path, PathBuf};

const ROWS_AT_ONCE: usize = 1024;

struct Table {
    name: String,
    /// Each one's name and type.
    columns: Vec<(String, String)>,
}

/// These block, and are safe while daemons use the store. Each gives the number of conversations copied.
impl Place {
    pub fn back_up(&self, file: &Path) -> Result<i64> {
        if self.server.is_none() && !self.sqlite_file().exists() {
            return Err(StoreError(format!("there is no store in {self}")));
        }
        to_file(&mut self.connect()?, file)
    }

    /// A store that holds data is replaced only on request, and is then saved in the file that is returned.
    pub fn restore(&self, file: &Path, may_replace: bool) -> Result<(i64, Option<PathBuf>)> {
        let unfit = |error| StoreError(format!("cannot read {}: {error}", file.display()));
        let mut backup = read(file).map_err(unfit)?;
        let mut database = self.open()?;
        const ANY: &str = "SELECT EXISTS (SELECT 1 FROM conversations) OR EXISTS (SELECT 1 FROM secrets)";
        let holds_data = database.value(ANY, &[])? == Some(true);
        if holds_data && !may_replace {
            return Err(StoreError(format!("the store in {self} is not empty; --replace replaces its data")));
        }
        let replaced = holds_data.then(|| self.safety_copy(&mut database, "replaced")).transpose()?;
        let tables = tables(&mut backup)?;
        let count = database.exclusively("schema", |database| {
            if matches!(database, Database::Sqlite(_)) {
                database.script(schema::EMPTY_SEARCH_INDEX)?;
            }
            copy(&tables, &mut backup, database)
        })?;
        Ok((count, replaced))
    }
}

/// The file keeps the store's version, and appears only once it is whole.
pub fn to_file(database: &mut Database, file: &Path) -> Result<i64> {
    let file = std::path::absolute(file)?;
    let folder = file.parent().filter(|_| !file.exists());
    let folder = folder.ok_or_else(|| StoreError(format!("{} exists already", file.display())))?;
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    let count = database.snapshot(|database| {
        let mut backup = Database::Sqlite(Sqlite::open(draft.path())?);
        schema::migrate(&mut backup, stored_version(database)?)?;
        let tables = tables(&mut backup)?;
        backup.transaction(|backup| copy(&tables, database, backup))
    })?;
    draft.persist_noclobber(&file).map_err(|failure| failure.error)?;
    File::open(folder)?.sync_all()?;
    Ok(count)
}

fn stored_version(database: &mut Database) -> Result<i64> {
    let version = Some(schema::version(database)?).filter(|version| *version > 0);
    version.ok_or_else(|| StoreError("it holds no Maestro store".into()))
}

/// A temporary copy in today's version, so that the file stays as it is.
fn read(file: &Path) -> Result<Database> {
    let original = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let mut copy = Sqlite::open("")?;
    Backup::new(&original, &mut copy.connection)?.run_to_completion(i32::MAX, Default::default(), None)?;
    let mut copy = Database::Sqlite(copy);
    stored_version(&mut copy)?;
    schema::migrate(&mut copy, schema::VERSION).map(|()| copy)
}

/// Those that others refer to come first.
fn tables(sqlite: &mut Database) -> Result<Vec<Table>> {
    const NAMES: &str = "
        SELECT made.name FROM sqlite_schema AS made JOIN pragma_table_list AS listed USING (name)
        WHERE listed.strict ORDER BY made.rowid";
    let table = |name: String, sqlite: &mut Database| {
        let sql = "SELECT name, type FROM pragma_table_info(?1)";
        Ok(Table { columns: sqlite.rows(sql, &[&name], |row| Ok((row.get(0)?, row.get(1)?)))?, name })
    };
    sqlite.column(NAMES, &[])?.into_iter().map(|name| table(name, sqlite)).collect()
}

fn copy(tables: &[Table], from: &mut Database, to: &mut Database) -> Result<i64> {
    let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
    for table in tables.iter().rev() {
        to.execute(&format!("DELETE FROM {}", quoted(&table.name)), &[])?;
    }
    for Table { name, columns } in tables {
        let names = columns.iter().map(|(name, _)| quoted(name)).collect::<Vec<_>>().join(", ");
        let table = quoted(name);
        let mut write = |values: Vec<Box<dyn Param>>| {
            let values: Vec<_> = values.iter().map(Box::as_ref).collect();
            to.insert(&format!("{table} ({names})"), columns.len(), &values)
        };
        let mut values: Vec<Box<dyn Param>> = Vec::new();
        from.each(&format!("SELECT {names} FROM {table}"), &[], |row| {
            for (index, (_, kind)) in columns.iter().enumerate() {
                values.push(match kind.as_str() {
                    "INTEGER" => Box::new(row.get::<Option<i64>>(index)?),
                    "BLOB" => Box::new(row.get::<Option<Vec<u8>>>(index)?),
                    _ => Box::new(row.get::<Option<String>>(index)?),
                });
            }
            let is_full = values.len() == ROWS_AT_ONCE * columns.len();
            if is_full { write(std::mem::take(&mut values)) } else { Ok(()) }
        })?;
        write(values)?;
        if matches!(to, Database::Postgres(_)) && columns[0].0 == "id" {
            let sql = format!("SELECT setval(pg_get_serial_sequence(?1, 'id'), max(id)) FROM {table}");
            to.execute(&sql, &[name])?;
        }
        if matches!(to, Database::Postgres(_)) {
            to.script(&format!("ANALYZE {table}"))?;
        }
    }
    Ok(to.value("SELECT count(*) FROM conversations", &[])?.unwrap_or(0))
}
