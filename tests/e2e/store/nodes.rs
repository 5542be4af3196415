//! Several daemons on one PostgreSQL.

use maestro_tests::{Model, Postgres, Project, assert_contains, texts};
use serde_json::json;

async fn ledger() -> (Project, Postgres) {
    let (postgres, model) = (Postgres::start().await, Model::start().await);
    let rest = format!("channels: {{rest: {{}}, websocket: {{}}}}\n{}", postgres.setting());
    (Project::ledger(&model.integrations(&rest)), postgres)
}

#[tokio::test]
async fn any_node_takes_any_turn_and_a_socket_hears_of_those_elsewhere() {
    let (project, _postgres) = ledger().await;
    let (one, two) = tokio::join!(project.run(), project.run());
    for (first, second, bill) in [(&one, &two, "10000001"), (&two, &one, "10000002")] {
        assert_eq!(first.say("ann", "/pay").await, "Which bill?");
        assert_contains(&second.say("ann", bill).await, &format!("Paid {bill}."));
    }
    let (mut here, mut there) = (one.socket().await, two.socket().await);
    there.resume(&here.start().await).await;
    assert_eq!(texts(&there.say("/pay").await), "Which bill?");
    assert_eq!(here.next().await.unwrap()["text"], "Which bill?");
    here.send(json!({"type": "message", "text": "10000003"})).await;
    assert_eq!(there.next().await.unwrap()["text"], "Paid 10000003.");
}

#[tokio::test]
async fn a_turn_waits_for_the_one_that_another_node_runs() {
    let (project, postgres) = ledger().await;
    let project = project.with("hold", "");
    let (one, two) = tokio::join!(project.run(), project.run());
    one.say("ann", "/pay").await;
    let next = async {
        one.wait_for_log("settling").await;
        let release = async {
            let asked = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'SELECT pg_try_advisory_lock%'";
            while postgres.query(asked).await.is_empty() {}
            std::fs::remove_file(project.path().join("hold")).unwrap();
        };
        tokio::join!(two.say("ann", "/pay"), release).0
    };
    let (paid, next) = tokio::join!(one.say("ann", "10000001"), next);
    assert_contains(&paid, "Paid 10000001.");
    assert_eq!(next, "Which bill?");
}

#[tokio::test]
async fn a_frozen_node_loses_its_claim_and_cannot_write_when_it_thaws() {
    let (project, postgres) = ledger().await;
    let project = project.with("hold", "");
    let (frozen, other) = tokio::join!(project.run(), project.run());
    frozen.say("ann", "/pay").await;
    let take_over = async {
        frozen.wait_for_log("settling").await;
        frozen.signal("STOP").await;
        assert_contains(&other.say("ann", "Well?").await, "couldn't confirm whether that went through");
        std::fs::remove_file(project.path().join("hold")).unwrap();
        frozen.signal("CONT").await;
    };
    assert_eq!(tokio::join!(frozen.rest("ann", "10000001").send(), take_over).0.unwrap().status(), 503);
    assert_eq!(project.settled(), ["10000001"]);
    assert_eq!(postgres.query("SELECT count(*) FROM events WHERE record LIKE '%Paid 1%'").await, "0");
    assert_eq!(frozen.say("ann", "/pay").await, "Which bill?");
}

#[tokio::test]
async fn a_turn_outlasts_a_restart_of_postgres() {
    let (project, mut postgres) = ledger().await;
    let project = project.with("hold", "");
    let daemon = project.run().await;
    daemon.say("ann", "/pay").await;
    let restart = async {
        daemon.wait_for_log("settling").await;
        postgres.crash().await;
        std::fs::remove_file(project.path().join("hold")).unwrap();
        postgres.resume().await;
    };
    assert_contains(&tokio::join!(daemon.say("ann", "10000001"), restart).0, "Paid 10000001.");
}

#[tokio::test]
async fn postgres_is_reached_by_tls_that_a_private_authority_vouches_for() {
    let (mut postgres, model) = (Postgres::start().await, Model::start().await);
    let (port, authority) = postgres.require_tls().await;
    let trusting = format!("sslrootcert={}", authority.display());
    let project = |host: &str, options: &str| {
        let store = format!("store: {{url: 'postgres://maestro:hush@{host}:{port}/postgres?{options}'}}");
        Project::ledger(&model.integrations(&format!("channels: {{rest: {{}}}}\n{store}")))
    };
    for (host, options, cause) in [
        ("127.0.0.1", "sslmode=disable", "no encryption"),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=system", "UnknownIssuer"),
        ("localhost", &trusting, "not valid for name"),
        ("127.0.0.1", "sslrootcert=absent.pem", "the certificates of absent.pem"),
        ("127.0.0.1", "sslrootcert=agent.yml", "it has none"),
        ("127.0.0.1", "sslcert=mine.pem", "client certificate"),
    ] {
        let refused = project(host, options).maestro(&["store", "backup", "saved.db"], "").await.failed(1);
        assert!(refused.contains(cause) && !refused.contains("hush"), "{refused}");
    }
    let project = project("127.0.0.1", &format!("{trusting}&sslmode=verify-ca"));
    assert_eq!(project.run().await.say("ann", "/pay").await, "Which bill?");
}
