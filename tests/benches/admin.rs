//! The admin API over 100,000 stored conversations. Run it with `make bench-admin`.

use maestro_tests::{Daemon, Postgres, Project};
use std::time::Duration;
use tokio::time::{Instant, sleep};

const COUNT: u32 = 100_000;
const BANK: &str = "llm: {provider: builtin}\nchannels: {rest: {}}\nlimits: {messages_per_sender: 1000/s, requests_per_address: 1000/s}\n";

/// One real conversation is copied, each copy with a reference of its own and one of 5,000 other words.
const COPY: &str = "
    WITH RECURSIVE numbers (n) AS (SELECT 10 UNION ALL SELECT n + 1 FROM numbers LIMIT COUNT)
    INSERT INTO conversations SELECT n, channel, 'user-' || n, started_at - n * 9000, updated_at - n * 9000, session_seq, next_seq
    FROM numbers, conversations WHERE id = 1;
    INSERT INTO events SELECT id, seq, replace(record, 'REFERENCE', 'ref' || id || 'x word' || (id % 5000))
    FROM conversations CROSS JOIN events WHERE id >= 10 AND conversation = 1";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let project = Project::copy_of("examples/bank").with("integrations.yml", BANK).with_admin_token();
    let daemon = project.run().await;
    for text in ["Hello REFERENCE", "Block my debit card", "4821", "yes", "When are you open?", "no thanks"] {
        daemon.say("first", text).await;
    }
    for _ in 0..1000 {
        daemon.say("long", "When are you open?").await;
    }
    daemon.kill().await;
    let database = rusqlite::Connection::open(project.path().join(".maestro/maestro.db")).unwrap();
    database.execute_batch(&COPY.replace("LIMIT COUNT", &format!("LIMIT {COUNT}"))).unwrap();
    println!("{} events", project.query("maestro.db", "SELECT '' || count(*) FROM events")[0]);
    let (daemon, began) = (project.run().await, Instant::now());
    let is_indexed = "SELECT 'yes' FROM digests WHERE conversation = (SELECT max(id) FROM conversations)";
    while project.query("maestro.db", is_indexed).is_empty() {
        sleep(Duration::from_millis(500)).await;
    }
    println!("SQLite: indexed in {:.0?}", began.elapsed());
    measure(&daemon).await;
    daemon.kill().await;

    let (postgres, began) = (Postgres::start().await, Instant::now());
    let project = project.with("integrations.yml", &(BANK.to_owned() + &postgres.setting()));
    assert!(project.spawn(&["store", "move"]).wait().await.unwrap().success());
    println!("PostgreSQL: moved in {:.0?}", began.elapsed());
    measure(&project.run().await).await;
}

async fn measure(daemon: &Daemon) {
    for (what, path, least) in [
        ("the list", "", 50),
        (
            "a page a week back",
            &format!("?cursor={}.0", std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() - 7 * 86_400_000),
            50,
        ),
        ("a channel without any", "?channel=slack", 0),
        ("a word in one", "?query=ref77777x", 1),
        ("a word in all", "?query=debit+card", 50),
        ("the start of 5,000 words", "?query=wor", 50),
        ("a word in none", "?query=absent", 0),
        ("a timeline", "/rest:user-54321", 0),
        ("a timeline of 1,000 turns", "/rest:long", 0),
    ] {
        let mut times = Vec::new();
        for _ in 0..10 {
            let began = Instant::now();
            let answer = daemon.read(&format!("conversations{path}")).await;
            times.push(began.elapsed());
            assert_eq!(answer["conversations"].as_array().map_or(0, Vec::len), least, "{what}");
        }
        times.sort();
        println!("  {what}: {:.1?} p50, {:.1?} at most", times[5], times[9]);
    }
}
