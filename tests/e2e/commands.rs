//! The command line, from a new project to a wrong one.

use maestro_tests::{Answer, Model, Project, assert_contains, texts};
use serde_json::Value;

const BAD_CONFIGURATION: i32 = 78;

#[tokio::test]
async fn a_new_project_passes_its_check_and_serves() {
    let project = Project::empty();
    project.maestro(&["init", "."], "").await.succeeded();
    assert!(project.path().join(".gitignore").exists());
    assert_eq!(project.maestro(&["check"], "").await.succeeded(), "0 errors, 0 warnings\n");
    let daemon = project.run().await;
    for path in ["/healthz", "/readyz", "/webhooks/rest/", "/webhooks/websocket/"] {
        assert_eq!(daemon.status_of(path).await, 200, "{path}");
    }
    assert_eq!(daemon.status_of("/webhooks/twilio_media_streams/").await, 404);
    assert_contains(&daemon.say("ann", "I would like to book a table").await, "For how many people?");
    assert_contains(&texts(&daemon.socket().await.say("book a table").await), "For how many people?");
}

#[tokio::test]
async fn init_overwrites_nothing() {
    let project = Project::empty().with("mine/responses.yml", "precious");
    assert_contains(&project.maestro(&["init", "mine"], "").await.failed(1), "mine/responses.yml");
    assert_eq!(std::fs::read_to_string(project.path().join("mine/responses.yml")).unwrap(), "precious");
    assert_eq!(project.path().join("mine").read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn every_wrong_file_is_reported_in_one_run_with_its_line_and_fix() {
    let project = Project::small("channels: {rest: {}}\nllm:\n  provider: opnai\n")
        .with("memory.yml", "name:\n  type: txet\n")
        .with("skills/talk/tools.py", "\n\nimport no_such_module\n");
    let places = [("integrations.yml", 3), ("memory.yml", 2), ("skills/talk/tools.py", 3)];

    let output = project.maestro(&["check", "--format", "json"], "").await;
    assert_eq!(output.code, Some(1));
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let checked = project.maestro(&["check"], "").await.stdout;
    let refused = project.maestro(&["run", "--port", "0"], "").await.failed(BAD_CONFIGURATION);
    for (file, line) in places {
        let is_there = |finding: &&Value| finding["file"] == file && finding["line"] == line;
        let finding = report["diagnostics"].as_array().unwrap().iter().find(is_there).expect(&output.stdout);
        for text in [&checked, &refused] {
            assert_contains(text, &format!("{file}:{line}:"));
            assert_contains(text, finding["message"].as_str().unwrap());
            assert_contains(text, finding["fix"].as_str().unwrap());
        }
    }
}

#[tokio::test]
async fn every_missing_variable_is_named_at_once_and_check_needs_none() {
    let project = Project::small(
        "llm: {provider: openai, model: any, api_base: 'http://${MODEL_HOST}:${MODEL_PORT}/v1'}\n\
         channels:\n  rest: {token: '${REST_TOKEN}'}\n  \
         twilio_media_streams: {asr: {name: deepgram}, tts: {name: deepgram}}\n",
    );
    project.maestro(&["check"], "").await.succeeded();
    let refused = project.maestro(&["run", "--port", "0"], "").await.failed(BAD_CONFIGURATION);
    for name in ["OPENAI_API_KEY", "MODEL_HOST", "MODEL_PORT", "REST_TOKEN", "DEEPGRAM_API_KEY"] {
        assert_eq!(refused.matches(&format!("{name} is not set")).count(), 1, "{name}: {refused}");
    }
    let refused = project.maestro(&["chat"], "").await.failed(BAD_CONFIGURATION);
    assert!(refused.contains("OPENAI_API_KEY") && !refused.contains("REST_TOKEN"), "{refused}");
}

#[tokio::test]
async fn an_empty_credential_stops_the_start() {
    let model = Model::start().await;
    let project = Project::small(&model.integrations("channels:\n  rest: {token: '${REST_TOKEN:-}'}"));
    let refused = project.maestro(&["run", "--port", "0"], "").await.failed(BAD_CONFIGURATION);
    assert_contains(&refused, "integrations.yml:3: this credential is empty");
}

#[tokio::test]
async fn state_goes_to_the_chosen_folder_then_to_systemds_then_to_the_project() {
    let mut project = Project::small(&Model::start().await.integrations("channels: {}"));
    for (variable, value, folder) in [
        ("UNRELATED", "", ".maestro"),
        ("STATE_DIRECTORY", "state:other", "state"),
        ("MAESTRO_DATA_DIR", "data", "data"),
    ] {
        project = project.with_env(variable, value);
        assert!(!project.path().join(folder).exists());
        project.maestro(&["chat"], "").await.succeeded();
        assert!(project.path().join(folder).read_dir().unwrap().count() > 0);
    }
}

#[tokio::test]
async fn a_port_in_use_is_named() {
    let project = Project::small(&Model::start().await.integrations("channels: {rest: {}}"));
    let daemon = project.run().await;
    let port = daemon.address.split(':').next_back().unwrap();
    let refused = project.maestro(&["run", "--port", port], "").await.failed(1);
    assert_contains(&refused, &format!("cannot listen on {}", daemon.address));
}

#[tokio::test]
async fn chat_shows_a_streamed_reply_once_and_without_control_characters() {
    let model = Model::start().await;
    model.will([Answer::text("Hello there. This comes \u{1b}a word at a time.")]);
    let project = Project::small(&model.integrations("channels: {}"));
    let printed = project.maestro(&["chat"], "hello\n").await.succeeded();
    assert_eq!(
        printed.lines().skip(1).collect::<Vec<_>>(),
        ["bot> Hello there. This comes a word at a time."]
    );
}

#[tokio::test]
async fn python_can_import_what_tools_import() {
    let project =
        Project::empty().with("script.py", "import sys, rasa.calm_v2.tools.result\nprint(sys.argv[1:])\n");
    assert_eq!(project.maestro(&["python", "script.py", "--help"], "").await.succeeded(), "['--help']\n");
}
