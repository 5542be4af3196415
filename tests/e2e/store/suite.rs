//! What holds on SQLite and on PostgreSQL alike. Two stores on one place stand for two nodes.

use futures_util::future::join_all;
use maestro_core::ConversationId;
use maestro_core::event::Record;
use maestro_core::store::{Digest, Filter, Origin, Place, Receipt, Store, StoreError};
use maestro_tests::{Postgres, assert_contains, in_time};
use serde_json::json;
use std::time::Duration;

const HOUR: Duration = Duration::from_secs(3600);

struct Nodes {
    one: Store,
    two: Store,
    place: Place,
}

fn id(sender: &str) -> ConversationId {
    ConversationId { channel: "rest".into(), sender: sender.into() }
}

fn event(seq: u64, at: i64, name: &str) -> Record {
    serde_json::from_value(json!({"seq": seq, "at": at, "event": name})).unwrap()
}

fn started(seq: u64) -> Record {
    event(seq, 1, "session_started")
}

fn said(seq: u64, text: &str) -> Record {
    serde_json::from_value(json!({"seq": seq, "at": 2, "event": "user", "text": text})).unwrap()
}

async fn append(store: &Store, id: &ConversationId, records: Vec<Record>) -> Result<(), StoreError> {
    store.append(&store.claim(id, None).await?.0, records, Origin::unique()).await
}

async fn nodes(folder: &tempfile::TempDir, url: Option<String>) -> Nodes {
    let place = Place::new(folder.path(), url.as_deref()).unwrap();
    let (one, two) = tokio::try_join!(Store::open(place.clone()), Store::open(place.clone())).unwrap();
    Nodes { one, two, place }
}

async fn suite(url: Option<String>) {
    let folder = tempfile::tempdir().unwrap();
    let nodes = nodes(&folder, url).await;
    the_latest_session_is_read_as_it_was_written(&nodes).await;
    an_append_that_does_not_continue_the_log_fails_alone(&nodes).await;
    a_conversation_has_one_writer_at_a_time(&nodes).await;
    a_lock_has_one_holder(&nodes).await;
    a_note_is_taken_once_and_expires(&nodes).await;
    changes_to_secrets_are_whole_and_in_turn(&nodes).await;
    a_group_of_embeddings_is_replaced_whole(&nodes).await;
    a_letter_is_received_once_and_opened_in_order(&nodes).await;
    each_report_goes_to_one_node(&nodes).await;
    a_restore_gives_back_what_a_backup_saw(&nodes).await;
    only_sessions_that_ended_before_the_cutoff_are_forgotten(&nodes).await;
    a_late_digest_of_an_erased_conversation_is_not_kept(&nodes).await;
}

#[tokio::test]
async fn on_sqlite() {
    suite(None).await;
}

#[tokio::test]
async fn on_postgres() {
    let postgres = Postgres::start().await;
    suite(Some(postgres.url())).await;
}

async fn the_latest_session_is_read_as_it_was_written(Nodes { one, two, .. }: &Nodes) {
    let ann = id("ann'; -- ?1 $1");
    let old = (1..200).map(|seq| said(seq, "old"));
    append(one, &ann, [started(0)].into_iter().chain(old).chain([started(200)]).collect()).await.unwrap();
    append(one, &ann, vec![said(201, "né\0w 🙂")]).await.unwrap();
    assert_eq!(two.session(&ann).await.unwrap(), [started(200), said(201, "né\0w 🙂")]);
    assert_eq!(two.session(&ConversationId { channel: "websocket".into(), ..ann }).await.unwrap(), []);
}

async fn an_append_that_does_not_continue_the_log_fails_alone(Nodes { one, .. }: &Nodes) {
    let (claim, _) = one.claim(&id("gaps"), None).await.unwrap();
    let appends = [
        vec![started(0)],
        vec![said(0, "repeat"), said(1, "repeat")],
        vec![said(2, "gap")],
        vec![said(1, "inner gap"), said(3, "inner gap")],
        vec![said(1, "next")],
    ];
    let results = join_all(appends.map(|records| one.append(&claim, records, Origin::unique()))).await;
    assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, false, false, true]);
    assert_eq!(one.session(&id("gaps")).await.unwrap(), [started(0), said(1, "next")]);
}

async fn a_conversation_has_one_writer_at_a_time(Nodes { one, two, .. }: &Nodes) {
    let shared = id("shared");
    let add = async |store: &Store| {
        let (claim, log) = store.claim(&shared, None).await.unwrap();
        store.append(&claim, vec![said(log.unwrap().len() as u64, "more")], Origin::unique()).await.unwrap();
    };
    join_all([one, two].repeat(10).into_iter().map(add)).await;
    assert_eq!(one.claim(&shared, Some(20)).await.unwrap().1, None);
    assert_eq!(two.claim(&shared, Some(19)).await.unwrap().1.unwrap().len(), 20);
}

async fn a_lock_has_one_holder(Nodes { one, two, .. }: &Nodes) {
    let held = one.lock("a", Duration::ZERO).await.unwrap();
    for store in [one, two] {
        assert!(store.try_lock("a", Duration::ZERO).await.unwrap().is_none());
    }
    two.lock("b", Duration::ZERO).await.unwrap();
    drop(held);
    in_time("the lock", two.lock("a", HOUR)).await.unwrap();
}

async fn a_note_is_taken_once_and_expires(Nodes { one, two, .. }: &Nodes) {
    one.put_note("token", "1".into(), HOUR).await.unwrap();
    one.put_note("late", "2".into(), Duration::ZERO).await.unwrap();
    one.forget_notes().await.unwrap();
    let taken = join_all([one, two, one, two].map(|store| store.take_note("token"))).await;
    assert_eq!(taken.into_iter().flat_map(Result::unwrap).collect::<Vec<_>>(), ["1"]);
    assert_eq!(two.take_note("late").await.unwrap(), None);
}

async fn changes_to_secrets_are_whole_and_in_turn(Nodes { one, two, .. }: &Nodes) {
    let grow = async |(store, is_kept): (&Store, bool)| {
        let change = move |all: &mut std::collections::BTreeMap<String, Vec<u8>>| {
            all.entry("key".into()).or_default().push(0xff);
            is_kept.then_some(()).ok_or(StoreError::from(std::io::Error::other("no")))
        };
        assert_eq!(store.change_secrets(change).await.is_ok(), is_kept);
    };
    join_all([(one, true), (two, true), (one, false)].repeat(5).into_iter().map(grow)).await;
    assert_eq!(two.sealed_secret("key").await.unwrap(), Some(vec![0xff; 10]));
}

async fn a_group_of_embeddings_is_replaced_whole(Nodes { one, two, .. }: &Nodes) {
    one.keep_embeddings("one", vec![("old".into(), vec![1.0])]).await.unwrap();
    one.keep_embeddings("one", vec![("new".into(), vec![0.5, -2.0])]).await.unwrap();
    one.keep_embeddings("other", vec![("old".into(), vec![3.0])]).await.unwrap();
    assert_eq!(
        two.embeddings("one", vec!["old".into(), "new".into()]).await.unwrap(),
        [None, Some(vec![0.5, -2.0])]
    );
}

async fn a_letter_is_received_once_and_opened_in_order(Nodes { one, two, .. }: &Nodes) {
    let ann = id("gaps");
    let receive =
        async |store: &Store, key: &str| store.receive(&ann, key.into(), key.into(), 2).await.unwrap();
    let twins = <[_; 2]>::from(tokio::join!(receive(one, "1"), receive(two, "1")));
    assert!(twins.contains(&Receipt::New) && twins.contains(&Receipt::Known));
    assert_eq!([receive(two, "2").await, receive(one, "3").await], [Receipt::New, Receipt::Full]);
    assert_eq!(two.waiting_senders("rest").await.unwrap(), ["gaps"]);
    let first = one.open_letter(&ann).await.unwrap().unwrap();
    one.note_delivered(first.id, 7).await.unwrap();
    let again = two.open_letter(&ann).await.unwrap().unwrap();
    assert_eq!(
        (&*again.payload, first.begun_at, again.begun_at, again.delivered),
        ("1", None, Some(2), Some(7))
    );
    two.close_letter(first.id).await.unwrap();
    assert_eq!(one.open_letter(&ann).await.unwrap().unwrap().payload, "2");
    assert_eq!(receive(one, "1").await, Receipt::Known);
}

async fn each_report_goes_to_one_node(Nodes { one, two, .. }: &Nodes) {
    one.note_sessions(Some(None));
    for records in [vec![started(0), said(1, "first")], vec![started(2)], vec![event(3, 3, "session_ended")]]
    {
        append(one, &id("reported"), records).await.unwrap();
    }
    append(one, &id("still open"), vec![started(0)]).await.unwrap();
    one.note_sessions(None);
    let taken = join_all([one, two].repeat(4).into_iter().map(|store| store.take_due_report(HOUR))).await;
    let mut taken: Vec<_> = taken.into_iter().flat_map(Result::unwrap).collect();
    taken.sort_by_key(|due| due.id);
    let found: Vec<_> = taken.iter().map(|due| (due.log[0].seq, due.log.len(), due.is_replaced)).collect();
    assert_eq!(found, [(0, 2, true), (2, 2, false)]);
    two.finish_report(taken[0].id).await.unwrap();
    two.retry_report(taken[1].id, Duration::ZERO).await.unwrap();
    let again = one.take_due_report(HOUR).await.unwrap().unwrap();
    assert_eq!((again.conversation, again.attempts), (id("reported"), 2));
}

async fn a_restore_gives_back_what_a_backup_saw(Nodes { one, two, place }: &Nodes) {
    let (file, saved, before) = (place.data_dir.join("saved"), id("shared"), place.clone());
    let (place, path) = (place.clone(), file.clone());
    let count = tokio::task::spawn_blocking(move || before.back_up(&path)).await.unwrap().unwrap();
    append(one, &saved, vec![said(20, "later")]).await.unwrap();
    one.remove_secret("key").await.unwrap();
    let restore = move || {
        assert_contains(&place.back_up(&file).unwrap_err().to_string(), "exists already");
        assert_contains(&place.restore(&file, false).unwrap_err().to_string(), "--replace");
        place.restore(&file, true).unwrap()
    };
    let (restored, replaced) = tokio::task::spawn_blocking(restore).await.unwrap();
    assert!(restored == count && count == 5 && replaced.unwrap().exists());
    assert_eq!(two.session(&saved).await.unwrap().len(), 20);
    assert_eq!(two.sealed_secret("key").await.unwrap(), Some(vec![0xff; 10]));
    append(two, &id("after the restore"), vec![started(0)]).await.unwrap();
}

async fn only_sessions_that_ended_before_the_cutoff_are_forgotten(Nodes { one, two, place }: &Nodes) {
    let session = |seq, from, to| [event(seq, from, "session_started"), event(seq + 1, to, "turn_ended")];
    append(one, &id("regular"), [session(0, 10, 20), session(2, 30, 60), session(4, 70, 80)].concat())
        .await
        .unwrap();
    assert_eq!(one.forget_before(50).await.unwrap(), 6);
    assert_eq!(two.session(&id("shared")).await.unwrap(), []);
    append(two, &id("regular"), vec![said(6, "more")]).await.unwrap();
    let (file, place) = (place.data_dir.join("kept"), place.clone());
    let kept = move || {
        place.back_up(&file).unwrap();
        let sql = "SELECT group_concat(seq ORDER BY seq) FROM events";
        rusqlite::Connection::open(file).unwrap().query_row(sql, [], |row| row.get::<_, String>(0)).unwrap()
    };
    assert_eq!(tokio::task::spawn_blocking(kept).await.unwrap(), "2,3,4,5,6");
}

async fn a_late_digest_of_an_erased_conversation_is_not_kept(Nodes { one, two, .. }: &Nodes) {
    let latest = async || two.list(Filter { limit: 1, ..Filter::default() }).await.unwrap().remove(0);
    append(one, &id("erased"), vec![event(0, 900, "session_started")]).await.unwrap();
    let erased = latest().await;
    assert!(one.erase(&one.claim(&erased.id, None).await.unwrap().0).await.unwrap());
    append(one, &id("next"), vec![event(0, 901, "session_started")]).await.unwrap();
    let next = latest().await;
    for (listed, expected) in [(erased, None), (next, Some(json!("next")))] {
        let (row, started_at, summary) = (listed.row, listed.started_at, json!(listed.id.sender));
        let (people, words) = Default::default();
        two.keep_digests(vec![Digest { row, started_at, next_seq: 1, masking: 0, people, words, summary }])
            .await
            .unwrap();
        assert_eq!(latest().await.summary, expected);
    }
}

#[tokio::test]
async fn a_claim_outlasts_a_restart_of_postgres_unless_another_node_took_it() {
    let (mut postgres, folder) = (Postgres::start().await, tempfile::tempdir().unwrap());
    let Nodes { one, two, .. } = nodes(&folder, Some(postgres.url())).await;
    let claims =
        join_all(["kept", "held", "used"].map(async |name| one.claim(&id(name), None).await.unwrap().0))
            .await;
    postgres.crash().await;
    postgres.resume().await;
    let _held = two.claim(&id("held"), None).await.unwrap();
    append(&two, &id("used"), vec![said(0, "theirs")]).await.unwrap();
    let mut results = Vec::new();
    for claim in &claims {
        results.push(one.append(claim, vec![said(0, "ours")], Origin::unique()).await.is_ok());
    }
    assert_eq!(results, [true, false, false]);
    assert_eq!(one.session(&id("used")).await.unwrap(), [said(0, "theirs")]);
}

#[tokio::test]
async fn the_first_write_after_a_connection_is_lost_succeeds() {
    let (postgres, folder) = (Postgres::start().await, tempfile::tempdir().unwrap());
    let store = Store::open(Place::new(folder.path(), Some(&postgres.url())).unwrap()).await.unwrap();
    let end = "SELECT pg_terminate_backend(pid, 10000), pg_sleep(0.05) FROM pg_stat_activity
               WHERE application_name = 'maestro'";
    postgres.query(end).await;
    store.put_note("token", "1".into(), HOUR).await.unwrap();
}

#[tokio::test]
async fn a_newer_store_in_postgres_is_refused_untouched() {
    let (postgres, folder) = (Postgres::start().await, tempfile::tempdir().unwrap());
    postgres
        .query("CREATE TABLE store_version (version BIGINT); INSERT INTO store_version VALUES (999)")
        .await;
    let refused = Store::open(Place::new(folder.path(), Some(&postgres.url())).unwrap()).await.err().unwrap();
    assert_contains(&refused.to_string(), "a newer Maestro");
    assert_eq!(
        postgres.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").await,
        "store_version"
    );
}
