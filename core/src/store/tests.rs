//! What holds for both databases is tested from outside the crate, where PostgreSQL can be started.

use super::*;
use crate::ConversationId;
use crate::event::Record;
use serde_json::json;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

async fn open(folder: &Path) -> Result<Store> {
    Store::open(Place::new(folder, None)?).await
}

async fn store_sessions(store: &Store, count: u64) -> ConversationId {
    let started =
        |seq| serde_json::from_value::<Record>(json!({"seq": seq, "at": 1, "event": "session_started"}));
    let id = ConversationId { channel: "rest".into(), sender: "ann".into() };
    let (claim, _) = store.claim(&id, None).await.unwrap();
    store.append(&claim, (0..count).flat_map(started).collect(), Origin::unique()).await.unwrap();
    id
}

#[tokio::test]
async fn files_are_for_the_owner_only() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    let store = open(&data).await.unwrap();
    store_sessions(&store, 1).await;
    Place::new(&data, None).unwrap().back_up(&data.join("backup")).unwrap();
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&data), 0o700);
    let modes: Vec<_> = data.read_dir().unwrap().map(|file| mode(&file.unwrap().path())).collect();
    assert_eq!(modes, [0o600; 5]);
}

#[tokio::test]
async fn a_newer_or_foreign_file_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(sqlite::FILE);
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 999).unwrap();
    let newer = std::fs::read(&path).unwrap();
    for (content, cause) in [(newer, "a newer Maestro"), (b"notes ".repeat(99), "not a database")] {
        std::fs::write(&path, &content).unwrap();
        let error = open(folder.path()).await.err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(std::fs::read(&path).unwrap(), content);
    }
}

#[tokio::test]
async fn loading_a_session_does_not_visit_older_ones() {
    let steps = async |sessions| {
        let store = Store::in_memory().await.unwrap();
        let id = store_sessions(&store, sessions).await;
        assert_eq!(store.session(&id).await.unwrap().len(), 1);
        let count = |database: &mut Database| match database {
            Database::Sqlite(sqlite) => Ok(sqlite
                .connection
                .prepare_cached(log::SESSION)?
                .get_status(rusqlite::StatementStatus::VmStep)),
            Database::Postgres(_) => unreachable!("it is in memory"),
        };
        store.query(count).await.unwrap()
    };
    assert!(steps(2).await > 0);
    assert_eq!(steps(2).await, steps(1000).await);
}

#[test]
fn a_url_that_cannot_be_read_is_not_quoted() {
    let error =
        Place::new(Path::new("."), Some("postgres://ann:hush@host:port/db")).err().unwrap().to_string();
    assert!(error.contains("`store.url`") && !error.contains("hush"), "{error}");
}
