//! Searching a project's references.

use crate::tools::{REST, last_result};
use maestro_tests::{Answer, Daemon, Model, Project};
use serde_json::{Value, json};

const POLICIES: &str = "# Parking\n\nThe garage costs nine euros.\n\n# Animals\n\nYour dog may stay too.\n";

/// `embedder` is an entry of a model group.
fn hotel(model: &Model, embedder: Option<&str>) -> Project {
    let groups = embedder.map(|entry| format!("model_groups: [{{id: vectors, models: [{entry}]}}]"));
    let choice = embedder.map_or("", |_| "references: {embeddings: vectors}");
    Project::small(&model.integrations(&format!("{REST}\n{}", groups.unwrap_or_default())))
        .with("agent.yml", &format!("agent: {{persona: You are brief.}}\n{choice}"))
        .with("references/policies.md", POLICIES)
}

async fn best_passage(daemon: &Daemon, model: &Model, query: &str) -> Value {
    model.will([Answer::call("search_knowledge", json!({"query": query}))]);
    assert_eq!(daemon.say("ann", "I have a question").await, Model::UNSCRIPTED);
    serde_json::from_str::<Value>(&last_result(model)).unwrap()["passages"][0]["heading"].clone()
}

#[tokio::test]
async fn lexical_search_finds_words_and_the_local_model_finds_meaning() {
    for (embedder, for_puppy) in [(None, Value::Null), (Some("{provider: builtin}"), "Animals".into())] {
        let model = Model::start().await;
        let project = hotel(&model, embedder);
        let daemon = project.run().await;
        assert_eq!(best_passage(&daemon, &model, "garages \"cost").await, "Parking");
        assert_eq!(best_passage(&daemon, &model, "puppy").await, for_puppy);
    }
}

#[tokio::test]
async fn a_hosted_embedder_is_asked_only_for_text_that_it_has_not_seen() {
    let model = Model::start().await;
    let entry = format!(
        "{{provider: openai, model: vectors, api_base: '{}', api_key: {}}}",
        model.api_base,
        Model::KEY
    );
    let mut project = hotel(&model, Some(&entry));
    for (policies, new_passages) in
        [(POLICIES.into(), 2), (POLICIES.into(), 0), (POLICIES.replace("nine", "ten"), 1)]
    {
        project = project.with("references/policies.md", &policies);
        let daemon = project.run().await;
        assert_eq!(best_passage(&daemon, &model, "puppy").await, "Animals");
        assert_eq!(model.take_embedded().iter().filter(|text| *text != "puppy").count(), new_passages);
        daemon.kill().await;
    }
    let two_tests = "test_cases: [{test_case: one, steps: [user: Hi]}, {test_case: two, steps: [user: Hi]}]";
    project.with("tests/both.yml", two_tests).maestro(&["test"], "").await.succeeded();
    assert_eq!(model.take_embedded().len(), 2, "the tests share their vectors");
}
