use super::NO_MODEL;
use maestro_tests::{Project, assert_contains};
use std::os::unix::fs::PermissionsExt;

const KEY: &str = "MAESTRO_SECRET_KEY";

async fn secrets(project: &Project, arguments: &str, input: &str) -> maestro_tests::Output {
    project.maestro(&Vec::from_iter(["secrets"].into_iter().chain(arguments.split(' '))), input).await
}

fn sealed(project: &Project) -> Vec<String> {
    project.query("maestro.db", "SELECT hex(sealed) FROM secrets ORDER BY name")
}

#[tokio::test]
async fn secrets_are_sealed_rotated_and_unharmed_by_a_wrong_key() {
    let project = Project::small(NO_MODEL);
    assert_eq!(secrets(&project, "list", "").await.succeeded(), "");
    assert!(!project.path().join(".maestro").exists());
    assert_contains(&secrets(&project, "set empty", " \n").await.failed(1), "not empty");
    assert_contains(&secrets(&project, "set a=b", "").await.failed(1), "a secret's name has only");
    secrets(&project, "set tide_key", "high-water-1234\n").await.succeeded();
    secrets(&project, "set OTHER", "low-water-5678").await.succeeded();
    let key_file = project.path().join(".maestro/secret-key");
    assert_eq!(key_file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for file in project.path().join(".maestro").read_dir().unwrap() {
        assert!(!String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).contains("-water-"));
    }

    let old_key = std::fs::read_to_string(&key_file).unwrap();
    assert_contains(&secrets(&project, "rotate", "").await.succeeded(), ": 2.");
    assert_eq!(secrets(&project, "list", "").await.succeeded(), "OTHER\nTIDE_KEY\n");
    let (key, before) = (std::fs::read_to_string(&key_file).unwrap(), sealed(&project));
    assert_eq!(key.lines().count(), 1);
    let project = project.with_env(KEY, &old_key);
    for arguments in ["list", "set third", "set tide_key", "remove tide_key", "rotate"] {
        assert_contains(
            &secrets(&project, arguments, "a value").await.failed(1),
            "is not the one that sealed",
        );
    }
    assert_contains(
        &project.maestro(&["run", "--port", "0"], "").await.failed(78),
        "is not the one that sealed",
    );
    project.maestro(&["check"], "").await.succeeded();
    assert_eq!(sealed(&project), before);

    let new_key = "a new key that is long enough";
    std::fs::remove_file(&key_file).unwrap();
    let project = project.with_env(KEY, "");
    assert_contains(&secrets(&project, "set third", "a value").await.failed(1), "its key is missing");
    let project = project.with_env(KEY, &format!("{new_key},{key}"));
    secrets(&project, "rotate", "").await.succeeded();
    let project = project.with_env(KEY, new_key);
    assert_contains(&secrets(&project, "rotate", "").await.failed(1), "`NEW,OLD`");

    let database = rusqlite::Connection::open(project.path().join(".maestro/maestro.db")).unwrap();
    let swap = "UPDATE secrets SET sealed = (SELECT sealed FROM secrets WHERE name = 'TIDE_KEY')";
    database.execute(swap, []).unwrap();
    assert_contains(&secrets(&project, "list", "").await.failed(1), "`OTHER` is damaged");
    secrets(&project, "remove other", "").await.succeeded();
    assert_eq!(secrets(&project, "list", "").await.succeeded(), "TIDE_KEY\n");
}

#[tokio::test]
async fn a_variable_comes_from_the_environment_then_a_credential_then_the_vault() {
    let model = maestro_tests::Model::start().await;
    let project = Project::small(
        &model.integrations("channels: {rest: {token: '${REST_TOKEN}'}}\npython: {workers: '${WORKERS}'}"),
    );
    assert_contains(&project.maestro(&["run"], "").await.failed(78), "maestro secrets set REST_TOKEN");
    let admits = async |project: &Project, token| {
        let daemon = project.run().await;
        assert_eq!(
            daemon.rest("ann", "Hello").bearer_auth(token).send().await.unwrap().status(),
            200,
            "{token}"
        );
    };
    secrets(&project, "set rest_token", "\u{feff}from-the-vault\r\n").await.succeeded();
    secrets(&project, "set WORKERS", "1").await.succeeded();
    project.maestro(&["check"], "").await.succeeded();
    let backup = project.path().join("backup.db");
    project.maestro(&["store", "backup", backup.to_str().unwrap()], "").await.succeeded();
    project.maestro(&["store", "restore", "--replace", backup.to_str().unwrap()], "").await.succeeded();
    admits(&project, "from-the-vault").await;

    let key = std::fs::read_to_string(project.path().join(".maestro/secret-key")).unwrap();
    std::fs::remove_file(project.path().join(".maestro/secret-key")).unwrap();
    let project = (project.with("held/rest-token", "from-systemd\n").with("held/maestro_secret_key", &key))
        .with_env("CREDENTIALS_DIRECTORY", "held");
    admits(&project, "from-systemd").await;
    admits(&project.with_env("REST_TOKEN", "from-the-environment"), "from-the-environment").await;
}
