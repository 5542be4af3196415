//! Upgrades, backups, the move to PostgreSQL, and retention.

use maestro_tests::{Model, Postgres, Project, assert_contains};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/store/fixtures");
const EVENTS: &str = "SELECT record FROM events ORDER BY conversation, seq";

async fn ledger(rest: &str) -> Project {
    let project =
        Project::ledger(&Model::start().await.integrations(&format!("channels: {{rest: {{}}}}\n{rest}")));
    project
        .with("agent.yml", "agent: {persona: You are brief.}\nsession_config: {session_expiration_time: 0}\n")
}

fn files(folder: PathBuf) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().map(|file| file.unwrap().path()).collect()
}

/// In each, `ann` has paid one bill of the ledger project, and has been asked for the next.
#[tokio::test]
async fn a_store_of_every_version_opens_whole_after_a_backup() {
    let mut versions = Vec::new();
    for fixture in files(FIXTURES.into()) {
        let project = ledger("").await.with(".maestro/maestro.db", "");
        let database = rusqlite::Connection::open(project.path().join(".maestro/maestro.db")).unwrap();
        database.execute_batch(&std::fs::read_to_string(fixture).unwrap()).unwrap();
        let version = || project.query("maestro.db", "SELECT '' || user_version FROM pragma_user_version");
        let (written_by, events) = (version(), project.query("maestro.db", EVENTS));

        assert_contains(&project.run().await.say("ann", "10000002").await, "Paid 10000002.");
        assert!(project.query("maestro.db", EVENTS).starts_with(&events) && events.len() > 10);
        let backups = files(project.path().join(".maestro/backups"));
        assert_eq!(backups.len(), usize::from(written_by != version()));
        backups.iter().for_each(|backup| assert_eq!(project.query(backup.to_str().unwrap(), EVENTS), events));
        versions.push((written_by.concat(), version().concat()));
    }
    versions.sort();
    let wanted: Vec<_> =
        (1..=versions[0].1.parse().unwrap()).map(|version: u32| version.to_string()).collect();
    assert_eq!(Vec::from_iter(versions.into_iter().map(|(written_by, _)| written_by)), wanted);
}

#[tokio::test]
async fn a_conversation_goes_on_after_a_move_to_postgres_and_after_a_restore() {
    let (postgres, project) = (Postgres::start().await, ledger("").await);
    assert_contains(
        &project.maestro(&["store", "backup", "none.db"], "").await.failed(1),
        "there is no store",
    );
    project.run().await.say("ann", "/pay").await;
    assert_contains(&project.maestro(&["store", "move"], "").await.failed(1), "set `store.url`");
    let integrations = std::fs::read_to_string(project.path().join("integrations.yml")).unwrap();
    let project = project.with("integrations.yml", &(integrations + &postgres.setting()));
    assert_contains(&project.maestro(&["store", "move"], "").await.succeeded(), "Copied 1 conversation");
    let daemon = project.run().await;
    assert_contains(&daemon.say("ann", "10000001").await, "Paid 10000001.");
    daemon.say("bob", "/pay").await;
    let backup = project.path().join("backup.db");
    let backup = backup.to_str().unwrap();
    project.maestro(&["store", "backup", backup], "").await.succeeded();

    let elsewhere = ledger("").await;
    for (file, cause) in [("agent.yml", "not a database"), ("missing.db", "cannot read missing.db")] {
        assert_contains(&elsewhere.maestro(&["store", "restore", file], "").await.failed(1), cause);
    }
    assert_contains(&elsewhere.maestro(&["store", "restore", backup], "").await.succeeded(), "Restored 2");
    assert_contains(&elsewhere.run().await.say("bob", "10000002").await, "Paid 10000002.");
}

#[tokio::test]
async fn retention_deletes_old_conversations_and_recordings() {
    let project = ledger("store: {retention: 30d}").await;
    let project = project.with(".maestro/recordings/old.wav", "").with(".maestro/recordings/new.wav", "");
    let daemon = project.run().await;
    for sender in ["old", "new"] {
        daemon.say(sender, "/pay").await;
    }
    project.query(
        "maestro.db",
        "UPDATE conversations SET updated_at = updated_at - 31 * 86400000 WHERE sender = 'old'",
    );
    let recordings = project.path().join(".maestro/recordings");
    let old = std::fs::File::open(recordings.join("old.wav")).unwrap();
    old.set_modified(SystemTime::now() - Duration::from_secs(31 * 86_400)).unwrap();
    daemon.signal("HUP").await;
    daemon.wait_for_log("conversations=1 recordings=1").await;
    assert_eq!(project.query("maestro.db", "SELECT DISTINCT sender FROM conversations"), ["new"]);
    assert_eq!(project.query("maestro.db", "SELECT '' || count(DISTINCT conversation) FROM events"), ["1"]);
    assert_eq!(files(recordings.clone()), [recordings.join("new.wav")]);
    assert_eq!(daemon.say("old", "10000001").await, Model::UNSCRIPTED);
}
