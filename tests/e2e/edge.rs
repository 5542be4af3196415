//! A box of one's own: its limits, its model files, its unit and `maestro doctor`.

use maestro_config::Env;
use maestro_tests::{Answer, Model, Project, Room, assert_contains};
use maestro_voice::LocalModel;
use serde_json::Value;
use tokio::process::Command;

fn bank() -> Project {
    Project::copy_of("examples/bank")
}

#[tokio::test]
async fn a_call_beyond_what_the_box_carries_is_refused_until_another_ends() {
    let project = bank().with_env("MAESTRO_LOCAL_CALLS", "1");
    let daemon = project.run().await;
    let first = daemon.dial(None).call("+15555550101").await.unwrap();
    daemon.wait_for_log("a call began").await;
    assert!(daemon.dial(None).call("+15555550102").await.is_err());
    daemon.wait_for_log("the local speech engines are full").await;
    first.hang_up().await;
    daemon.wait_for_log("a call ended").await;
    daemon.dial(None).call("+15555550102").await.unwrap();
}

#[tokio::test]
async fn a_users_own_model_files_serve_and_a_truncated_one_gets_one_line() {
    let env = Env::default();
    let (whisper, piper) = (LocalModel::default_whisper().path(&env), LocalModel::default_piper().path(&env));
    let project = bank();
    let (ears, voice) = (project.path().join("ears.bin"), project.path().join("voice.onnx"));
    let engines = format!("asr: {{name: whisper, model: {ears:?}}}, tts: {{name: piper, voice: {voice:?}}}");
    let project = project.with(
        "integrations.yml",
        &format!("llm: {{provider: builtin}}\nchannels: {{browser_audio: {{{engines}}}}}"),
    );
    std::fs::copy(piper.with_added_extension("json"), voice.with_added_extension("json")).unwrap();
    let files = [(whisper, ears), (piper, voice)];
    files.iter().for_each(|(from, to)| _ = std::fs::copy(from, to).unwrap());
    assert_contains(&project.maestro(&["doctor"], "").await.succeeded(), "asr whisper, tts piper");
    for (_, file) in files.iter().rev() {
        std::fs::File::options().write(true).open(file).unwrap().set_len(1 << 20).unwrap();
        let error = project.maestro(&["run", "--port", "0", "--log", "warn"], "").await.failed(1);
        assert!(
            error.lines().count() == 1
                && error.contains(file.to_str().unwrap())
                && error.contains("delete it"),
            "{error}"
        );
    }
}

async fn failures(project: &Project) -> Vec<String> {
    let output = project.maestro(&["doctor", "--format", "json"], "").await;
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(output.code, Some(if report["ok"] == true { 0 } else { 1 }));
    let failed = report["checks"].as_array().unwrap().iter().filter(|check| check["ok"] == false);
    failed.map(|check| format!("{}: {}", check["name"].as_str().unwrap(), check["message"])).collect()
}

#[tokio::test]
async fn the_doctor_finds_a_missing_key_a_refusing_provider_and_an_unplugged_device() {
    let (model, mut room) = (Model::start().await, Room::open().await);
    let integrations = model.integrations("channels: {microphone: {}}").replace(Model::KEY, "'${KEY}'");
    let project = room.holding(Project::small(&integrations));
    let found = failures(&project).await;
    assert!(
        matches!(&found[..], [key] if key.starts_with("keys") && key.contains("KEY is not set")),
        "{found:?}"
    );
    let project = project.with_env("KEY", Model::KEY);
    assert_eq!(failures(&project).await, [""; 0]);

    model.will([Answer::Failure(401)]);
    room.unplug().await;
    let found = failures(&project).await;
    assert!(
        matches!(&found[..], [llm, devices] if llm.contains("401") && devices.contains("cannot open")),
        "{found:?}"
    );
}

#[tokio::test]
async fn the_doctor_finds_a_refusing_recognizer_missing_models_and_no_python() {
    // It knows no such path.
    let host = Model::start().await.api_base.replace("http", "ws");
    let asr = format!("asr: {{name: deepgram, api_key: key, endpoint: '{host}'}}");
    let project = bank().with(
        "integrations.yml",
        &format!("llm: {{provider: builtin}}\nchannels: {{browser_audio: {{{asr}}}}}"),
    );
    let found = failures(&project).await;
    assert!(
        matches!(&found[..], [speech] if speech.contains("deepgram") && speech.contains("404")),
        "{found:?}"
    );
    let found =
        failures(&project.with_env("MAESTRO_MODELS_DIR", "none").with_env("MAESTRO_PYTHON", "./none")).await;
    assert!(
        matches!(&found[..], [tools, models] if tools.starts_with("tools") && models.contains("models pull")),
        "{found:?}"
    );
}

#[tokio::test]
async fn the_unit_is_sound_and_hardened() {
    let unit =
        include_str!("../../gateway/packaging/maestro.service").replace("/usr/bin/maestro", "/bin/true");
    let project = Project::empty().with("maestro.service", &unit);
    for arguments in [&["verify", "--man=no"][..], &["security", "--offline=true", "--threshold=25"]] {
        let mut analyze = Command::new("systemd-analyze");
        let output =
            analyze.args(arguments).arg(project.path().join("maestro.service")).output().await.unwrap();
        let complaints = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !complaints.contains("maestro.service"), "{output:?}");
    }
}

#[tokio::test]
async fn completions_and_man_pages_cover_the_commands() {
    let project = Project::empty();
    assert_contains(&project.maestro(&["completions", "zsh"], "").await.succeeded(), "--push-to-talk");
    project.maestro(&["man", "pages"], "").await.succeeded();
    assert_contains(
        &std::fs::read_to_string(project.path().join("pages/maestro-talk.1")).unwrap(),
        r"wake\-phrase",
    );
}
