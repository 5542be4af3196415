use super::{AGENT, Sample};
use std::time::Duration;

#[test]
fn a_persona_is_all_that_is_needed() {
    let project = Sample::new().project();
    let agent = &project.agent;
    assert_eq!(project.root.file_name().unwrap(), agent.id.as_str());
    assert_eq!((agent.language.as_str(), agent.persona.as_str()), ("en", "You help at a library."));
    assert_eq!(agent.tool_timeout, Duration::from_secs(10));
    assert_eq!(agent.session_expiry, Some(Duration::from_secs(3_600)));
    assert_eq!((agent.references.chunk_size, agent.references.chunk_overlap), (1_000, 20));
    assert_eq!(agent.prompts.fillers_enabled, None);
}

#[test]
fn both_dialects_are_read_and_the_older_key_wins() {
    let agent = "\
prompts: {text_rules: Old.}
orchestrator:
  text_rules: New.
  voice_rules: Spoken.
  preconditions:
    known: {satisfied_when: session.project.reader, resolve_with: renew}
fillers: {enabled: no, examples: [{user: Renew it., ack: One moment.}]}
knowledge_answering: {instructions: Quote.}
conversation: {before_end: [builtin_customer_satisfaction]}
session_config: {session_expiration_time: 0, start_session_after_expiry: false}
tool_timeout: 2.5
";
    let project = Sample::skill("precondition: known\n", "Help.")
        .with("agent.yml", format!("{AGENT}{agent}"))
        .finds(&["warning config.unused_key agent.yml:5 | on line 3 wins"]);
    let (agent, prompts) = (&project.agent, &project.agent.prompts);
    assert_eq!(
        (prompts.text_rules.as_deref(), prompts.voice_rules.as_deref()),
        (Some("Old."), Some("Spoken."))
    );
    assert_eq!(prompts.fillers_enabled, Some(false));
    assert_eq!(prompts.filler_examples.as_deref(), Some("- User: Renew it.\n  You: One moment."));
    assert_eq!(agent.references.instructions.as_deref(), Some("Quote."));
    assert_eq!(agent.before_end, ["default_customer_satisfaction"]);
    assert_eq!((agent.session_expiry, agent.start_session_after_expiry), (None, false));
    assert_eq!(agent.tool_timeout, Duration::from_millis(2_500));
    assert_eq!(agent.preconditions["known"].resolve_with, "renew");
    assert_eq!(project.skills["renew"].precondition.as_deref(), Some("known"));
}

#[test]
fn rules_nested_in_the_agent_section_are_lifted() {
    let project = Sample::new()
        .with("agent.yml", format!("{AGENT}  rules:\n  - Be kind.\n"))
        .finds(&["warning config.agent.nested_key agent.yml:3"]);
    assert_eq!(project.agent.rules, ["Be kind."]);
}

#[test]
fn faults_are_named() {
    Sample::new().with("agent.yml", "").finds(&["error config.agent.missing_section agent.yml:1"]);
    let agent = "\
agent:
  persona: ' '
rules:
  - Note: be kind
tool_timeout: -1
references: {chunking: {chunk_size: 10, chunk_overlap: 10}}
conversation: {before_end: [survey]}
skill_retrieval: {active: true}
promts: {}
";
    Sample::new().with("agent.yml", agent).finds(&[
        "error config.agent.missing_persona agent.yml:2",
        "error config.invalid_value agent.yml:4 | put quotes",
        "error config.invalid_value agent.yml:5 | above zero",
        "error config.invalid_value agent.yml:6 | from 0 to 9",
        "error skill.unknown_skill agent.yml:7",
        "warning config.unsupported agent.yml:8",
        "warning config.unknown_key agent.yml:9 | did you mean `prompts`?",
    ]);
}

#[test]
fn an_unreadable_file_causes_no_errors_in_others() {
    Sample::skill("precondition: known\n", "Help.")
        .with("agent.yml", "agent: a: b\n")
        .with("integrations.yml", "channels: {}\nmodel_groups: [{id: a, models: [{provider: builtin}]}]\n")
        .finds(&["error yaml.syntax agent.yml:1"]);
}

#[test]
fn a_language_is_a_code() {
    let sample = |language| Sample::new().with("agent.yml", format!("{AGENT}  language: {language}\n"));
    assert_eq!(sample("PT_BR").project().agent.language, "pt-BR");
    for language in ["English", "en.", "ｅｎ"] {
        sample(language).finds(&["error config.invalid_agent_section agent.yml:3 | language code"]);
    }
}
