//! Published projects, run unedited. `MAESTRO_CORPUS` is the folder that holds them.
//!
//! They come without their Python, so `make_tools.py` writes it from each one's `tools.json` and the canned
//! values here. The model is scripted.

use maestro_tests::script::{self, Played};
use maestro_tests::{Model, Project, test_python};
use serde_json::Value;
use std::path::Path;
use std::process::Stdio;
use tokio::io::AsyncWriteExt;

struct Corpus {
    folder: &'static str,
    package: &'static str,
    canned: &'static str,
    script: &'static str,
}

macro_rules! corpus {
    ($name:literal, $folder:literal, $package:literal) => {
        Corpus {
            folder: $folder,
            package: $package,
            canned: include_str!(concat!($name, ".json")),
            script: include_str!(concat!($name, ".txt")),
        }
    };
}

const BANKING: Corpus = corpus!("banking", "maestro-voice-banking-skills", "rasa.calm_v2");
const RETAIL: Corpus = corpus!("retail", "mantle-text-retail-return-claude", "rasa.mantle");

impl Corpus {
    async fn copy(&self, model: &Model) -> Project {
        let root = std::env::var("MAESTRO_CORPUS").expect("MAESTRO_CORPUS names the corpus's folder");
        let project = Project::copy_of(Path::new(&root).join(self.folder));
        let mut python = test_python();
        python.args(["-c", include_str!("make_tools.py"), self.package]).current_dir(project.path());
        let mut python = python.stdin(Stdio::piped()).spawn().unwrap();
        python.stdin.take().unwrap().write_all(self.canned.as_bytes()).await.unwrap();
        assert!(python.wait().await.unwrap().success());
        project
            .with_env("OPENAI_API_BASE", &model.api_base)
            .with_env("OPENAI_API_KEY", Model::KEY)
            .with_env("ANTHROPIC_API_KEY", Model::KEY)
    }

    /// `provider` replaces the project's model, where no variable can point it at the stand-in.
    async fn play(&self, provider: Option<&str>) -> Vec<Played> {
        let model = Model::start().await;
        let mut project = self.copy(&model).await;
        project.maestro(&["check"], "").await.succeeded();
        let mut daemon = project.run().await;
        if let Some(provider) = provider {
            daemon.kill().await;
            let integrations = model.integrations("channels: {rest: {}}").replace("openai", provider);
            project = project.with("stand-in.yml", &integrations);
            daemon = project.run_with(&["--integrations", "stand-in.yml"]).await;
        }
        let played = script::play(self.script, &project, &daemon, &model).await;

        let skills = project.path().join("skills").read_dir().unwrap();
        let skills = skills.map(|skill| format!("done {}", skill.unwrap().file_name().display()));
        let tools: serde_json::Map<_, _> = serde_json::from_str(self.canned).unwrap();
        let expected = skills.chain(tools.keys().map(|tool| format!("ran {tool}")));
        let missing: Vec<_> =
            expected.filter(|event| !played.iter().any(|turn| turn.events.contains(event))).collect();
        assert!(missing.is_empty(), "no dialogue has {missing:?}");
        played
    }
}

#[tokio::test]
#[ignore = "needs MAESTRO_CORPUS"]
async fn corpus_appointments() {
    corpus!("appointments", "maestro-voice-appointment-skills", "rasa.calm_v2").play(None).await;
}

#[tokio::test]
#[ignore = "needs MAESTRO_CORPUS"]
async fn corpus_telco() {
    corpus!("telco", "maestro-voice-telco-skills", "rasa.calm_v2").play(None).await;
}

#[tokio::test]
#[ignore = "needs MAESTRO_CORPUS"]
async fn corpus_voice_agent() {
    corpus!("voice_agent", "maestro-voice-agent", "rasa.calm_v2").play(None).await;
}

#[tokio::test]
#[ignore = "needs MAESTRO_CORPUS"]
async fn corpus_retail_on_anthropic() {
    RETAIL.play(Some("anthropic")).await;
}

#[tokio::test]
#[ignore = "needs MAESTRO_CORPUS"]
async fn corpus_evaluation_harness_and_its_own_tests() {
    let harness = corpus!("evaluation", "evaluation-harness", "rasa.mantle");
    harness.play(None).await;
    let model = Model::start().await;
    model.will(script::answers(include_str!("evaluation_tests.txt")));
    let printed = harness.copy(&model).await.maestro(&["test", "--only", "tests/e2e"], "").await.succeeded();
    assert!(printed.ends_with("3 passed, 0 failed\n"), "{printed}");
}

/// Every call counts, the rephrased greeting too, though `/session_start` is no turn of the user's.
#[tokio::test]
#[ignore = "needs MAESTRO_CORPUS"]
async fn corpus_banking_and_retail_with_their_cost() {
    let tokenizer = tiktoken_rs::o200k_base().unwrap();
    let tokens = |request: &Value| {
        let prompt = [&request["messages"], &request["tools"]];
        prompt.iter().map(|part| tokenizer.encode_ordinary(&part.to_string()).len()).sum::<usize>()
    };
    let report = |name: &str, played: &[Played]| {
        let turns = played.iter().filter(|turn| turn.user != "/session_start").count() as f64;
        let requests = || played.iter().flat_map(|turn| &turn.requests);
        let (calls, tokens) =
            (requests().count() as f64 / turns, requests().map(tokens).sum::<usize>() as f64 / turns);
        println!(
            "{name}: {turns} user turns, each with {calls:.2} model calls and {tokens:.0} prompt tokens"
        );
        (calls, tokens)
    };
    let (mut both, retail) = (BANKING.play(None).await, RETAIL.play(Some("openai")).await);
    report("banking", &both);
    report("retail", &retail);
    both.extend(retail);
    let (calls, tokens) = report("both", &both);
    both.retain(|turn| !turn.events.contains(&"closed".into()));
    report("both, without the closing no", &both);
    assert!(calls <= 1.8 && tokens <= 5000.0);
}
