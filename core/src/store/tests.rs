use super::*;
use futures_util::future::join_all;
use serde_json::json;
use std::os::unix::fs::PermissionsExt;

fn id(channel: &str, sender: &str) -> ConversationId {
    ConversationId { channel: channel.into(), sender: sender.into() }
}

fn started(seq: u64) -> Record {
    serde_json::from_value(json!({"seq": seq, "at": 1, "event": "session_started"})).unwrap()
}

fn said(seq: u64, text: &str) -> Record {
    serde_json::from_value(json!({"seq": seq, "at": 2, "event": "user", "text": text})).unwrap()
}

#[tokio::test]
async fn the_latest_session_survives_reopening() {
    let (folder, ann) = (tempfile::tempdir().unwrap(), id("rest", "ann'; --"));
    let store = Store::open(folder.path()).await.unwrap();
    store.append(&ann, vec![started(0), said(1, "old"), started(2)]).await.unwrap();
    store.append(&ann, vec![said(3, "né\0w")]).await.unwrap();
    drop(store);
    let store = Store::open(folder.path()).await.unwrap();
    assert_eq!(store.session(&ann).await.unwrap(), [started(2), said(3, "né\0w")]);
    assert_eq!(store.session(&id("websocket", &ann.sender)).await.unwrap(), []);
}

#[tokio::test]
async fn an_append_that_does_not_continue_the_log_fails_alone() {
    let (store, ann) = (Store::in_memory().await.unwrap(), id("rest", "ann"));
    let appends = [
        vec![started(0)],
        vec![said(0, "repeat"), said(1, "repeat")],
        vec![said(2, "gap")],
        vec![said(1, "inner gap"), said(3, "inner gap")],
        vec![said(1, "next")],
    ];
    let results = join_all(appends.map(|records| store.append(&ann, records))).await;
    assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, false, false, true]);
    assert_eq!(store.session(&ann).await.unwrap(), [started(0), said(1, "next")]);
}

#[tokio::test]
async fn two_stores_share_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    let (one, two) = tokio::try_join!(Store::open(folder.path()), Store::open(folder.path())).unwrap();
    let ids: Vec<_> = (0..200).map(|sender| id("rest", &sender.to_string())).collect();
    let race =
        async |id| tokio::join!(one.append(id, vec![said(0, "1")]), two.append(id, vec![said(0, "2")]));
    for (id, (first, second)) in ids.iter().zip(join_all(ids.iter().map(race)).await) {
        assert_ne!(first.is_ok(), second.is_ok());
        assert_eq!(two.session(id).await.unwrap(), [said(0, if first.is_ok() { "1" } else { "2" })]);
    }
}

#[tokio::test]
async fn files_are_for_the_owner_only() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    let store = Store::open(&data).await.unwrap();
    store.append(&id("rest", "ann"), vec![started(0)]).await.unwrap();
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&data), 0o700);
    let modes: Vec<_> = data.read_dir().unwrap().map(|file| mode(&file.unwrap().path())).collect();
    assert_eq!(modes, [0o600; 3]);
}

#[tokio::test]
async fn a_newer_or_foreign_file_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(schema::FILE);
    Connection::open(&path).unwrap().pragma_update(None, "user_version", 999).unwrap();
    let newer = std::fs::read(&path).unwrap();
    for (content, cause) in [(newer, "a newer Maestro"), (b"notes ".repeat(99), "not a database")] {
        std::fs::write(&path, &content).unwrap();
        let error = Store::open(folder.path()).await.err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(std::fs::read(&path).unwrap(), content);
    }
}

#[test]
fn loading_a_session_does_not_visit_older_ones() {
    let steps = |older: u64| {
        let (mut database, ann) = (schema::open_in_memory().unwrap(), id("rest", "ann"));
        let records: Vec<_> = (0..older).map(|seq| said(seq, "old")).chain([started(older)]).collect();
        sqlite::commit(&mut database, &[Append::new(&ann, &records, None).unwrap().unwrap()]).unwrap();
        assert_eq!(sqlite::session(&database, &ann).unwrap().len(), 1);
        database.prepare_cached(sqlite::SESSION).unwrap().get_status(rusqlite::StatementStatus::VmStep)
    };
    assert!(steps(1) > 0);
    assert_eq!(steps(1), steps(1000));
}

#[tokio::test]
async fn the_cache_of_embeddings_is_replaced_whole() {
    let store = Store::in_memory().await.unwrap();
    store.keep_embeddings(vec![("old".into(), vec![1.0])]).await.unwrap();
    store.keep_embeddings(vec![("new".into(), vec![0.5, -2.0])]).await.unwrap();
    assert_eq!(
        store.embeddings(vec!["old".into(), "new".into()]).await.unwrap(),
        [None, Some(vec![0.5, -2.0])]
    );
}
