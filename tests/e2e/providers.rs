//! Hosted models, as stand-ins that refuse what the vendors' APIs refuse, and the files that choose them.

use crate::tools::{REST, with_tool};
use maestro_tests::{Answer, Model, Project, assert_contains, script};

const TOOL_CALL: &str = r#"
    == a tool call
    user: Please act
    model: activate talk
    model: act {"how": "so"} | act {"how": "again"}
    model: Your number is 90210. | complete_skill
    then: ran act, ran act, done talk, utter_ask_wants_to_continue
    user: What was that number?
    model: It was 90210."#;

#[tokio::test]
async fn anthropic_and_azure_hold_a_dialogue_with_tool_calls() {
    for llm in [
        "provider: anthropic, model: stand-in",
        "provider: azure, deployment: stand-in, api_version: '2024-10-21'",
    ] {
        let model = Model::start().await;
        let host = model.api_base.trim_end_matches("/v1");
        let integrations = format!("llm: {{{llm}, api_base: '{host}', api_key: {}}}\n{REST}", Model::KEY);
        // After the greeting, the history both starts and ends with the assistant's words.
        let project = with_tool(&integrations, "return {'number': 90210}")
            .with("responses.yml", "responses: {utter_greet: [Welcome.]}");
        script::play(TOOL_CALL, &project, &project.run().await, &model).await;
    }
}

fn entry(provider: &str, model: &Model) -> String {
    format!("{{provider: {provider}, model: stand-in, api_base: '{}', api_key: '${{KEY}}'}}", model.api_base)
}

#[tokio::test]
async fn a_group_falls_back_to_its_next_model_and_then_to_builtin() {
    let (first, second) = (Model::start().await, Model::start().await);
    let models =
        format!("[{}, {}, {{provider: builtin}}]", entry("anthropic", &first), entry("openai", &second));
    let integrations =
        format!("llm: {{model_group: all}}\nmodel_groups: [{{id: all, models: {models}}}]\n{REST}");
    let project =
        Project::copy_of("examples/bank").with("integrations.yml", &integrations).with_env("KEY", Model::KEY);
    let daemon = project.run().await;

    first.will(vec![Answer::Failure(401); 10]);
    second.will(script::answers("model: activate block_card"));
    assert_contains(&daemon.say("ann", "It has gone missing").await, "PIN");
    assert_eq!((first.requests().len(), second.requests().len()), (1, 1));

    second.will(vec![Answer::Failure(401); 10]);
    assert_contains(
        &daemon.say("ann", "I think the number would be 4821 if I recall").await,
        "debit card or",
    );
    assert_eq!(second.requests().len(), 2);
    assert_contains(
        &daemon.say("ann", "I'm fairly sure it was the credit one").await,
        "Shall I block your credit",
    );
    assert_contains(&daemon.say("ann", "yes").await, "9162 is now blocked");
}

#[tokio::test]
async fn endpoints_yml_names_the_rephraser_and_dotenv_yields_to_the_environment() {
    let (chat, wording) = (Model::start().await, Model::start().await);
    let groups = format!("[{{id: wording, models: [{}]}}]", entry("openai", &wording));
    let integrations =
        format!("llm: {{provider: openai, model: '${{NAME}}', api_base: '{}'}}\n{REST}", chat.api_base);
    let project = Project::small(&integrations)
        .with(
            "endpoints.yml",
            &format!("nlg: {{type: rephrase, llm: {{model_group: wording}}}}\nmodel_groups: {groups}"),
        )
        .with("responses.yml", "responses: {utter_greet: [{text: Welcome., metadata: {rephrase: true}}]}")
        .with(
            ".env",
            &format!("KEY={0}\r\nexport OPENAI_API_KEY='{0}'\r\nNAME=from-the-file\r\n", Model::KEY),
        )
        .with_env("NAME", "from-the-environment");
    wording.will([Answer::text("Come on in.")]);
    assert_eq!(project.run().await.say("ann", "hello").await, format!("Come on in.\n{}", Model::UNSCRIPTED));
    assert_eq!(chat.requests()[0]["model"], "from-the-environment");
}
