//! `maestro bench` and `/metrics`.

use maestro_tests::{Daemon, Model, Project, assert_contains, http};
use std::os::unix::fs::PermissionsExt;

#[tokio::test]
async fn the_load_test_has_every_turn_answered() {
    let bench = async |options: &[&str]| {
        let arguments = [&["bench", "--calls", "2", "--turns", "1"], options].concat();
        let report = Project::empty().maestro(&arguments, "").await.succeeded();
        assert_contains(&report, "Turns answered: 2\nVoice to voice: p50 ");
        report
    };
    let (sentences, choices) = tokio::join!(bench(&["--asr", "deepgram_flux"]), bench(&["--say", "choices"]));
    assert!(!sentences.contains("Model requests: 0") && choices.contains("Model requests: 0"));
}

async fn metrics(daemon: &Daemon, token: &str) -> (u16, String) {
    let response = http().get(daemon.url("/metrics")).bearer_auth(token).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn metrics_need_the_admin_token_which_is_made_once_and_kept_private() {
    let project = Project::small(&Model::start().await.integrations("channels: {rest: {}}"));
    let log = project.run().await.wait_for_log("admin-token").await;
    let file = project.path().join(".maestro/admin-token");
    let token = std::fs::read_to_string(&file).unwrap().trim().to_owned();
    assert!(!log.contains(&token) && file.metadata().unwrap().permissions().mode() & 0o777 == 0o600);

    let daemon = project.run().await;
    assert_eq!((daemon.status_of("/metrics").await, metrics(&daemon, "guess").await.0), (401, 401));
    assert_contains(&metrics(&daemon, &token).await.1, "\nmaestro_abandoned_model_requests_total 0\n");
    daemon.kill().await;

    let project = project.with_env("MAESTRO_ADMIN_TOKEN", "chosen");
    let daemon = project.run().await;
    assert_eq!((metrics(&daemon, &token).await.0, metrics(&daemon, "chosen").await.0), (401, 200));
}
