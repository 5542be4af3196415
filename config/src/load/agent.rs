//! `agent.yml`.

use super::scope::{Names, Scope};
use super::yaml::{Field, Fields};
use crate::{AgentSettings, PROJECT_NAMESPACE, Precondition, Prompts, ReferenceSettings};
use indexmap::IndexMap;
use serde_json::{Value, json};
use std::time::Duration;

const DEFAULT_LANGUAGE: &str = "en";
const DEFAULT_TOOL_SECONDS: u64 = 10;
const DEFAULT_SESSION_MINUTES: f64 = 60.0;
const MAX_SESSION_MINUTES: f64 = 365.0 * 24.0 * 60.0;
const DEFAULT_CHUNK_SIZE: usize = 1_000;
const DEFAULT_CHUNK_OVERLAP: usize = 20;

/// What `agent.yml` says about integrations. The fields name model groups.
pub struct Choices<'a> {
    pub llm: Field<'a>,
    pub embeddings: Field<'a>,
    pub asr: Field<'a>,
    pub tts: Field<'a>,
    pub min_words: Option<usize>,
}

/// What conditions read as `agent.<path>`: the file, with its `agent:` section at the top too, over the defaults.
pub fn values(root: Field, folder_name: &str) -> Value {
    let mut values =
        json!({ "id": folder_name, "language": DEFAULT_LANGUAGE, "tool_timeout": DEFAULT_TOOL_SECONDS });
    for section in [root.child("agent"), root].into_iter().filter(|section| section.is_map()) {
        for field in section.entries().into_iter().filter(|field| field.is_set()) {
            values[field.name] = field.json();
        }
    }
    values
}

pub fn read<'a>(root: Field<'a>, folder_name: &str, names: &Names) -> (AgentSettings, Choices<'a>) {
    let top = root.fields();
    let section = top.get("agent").coded("config.agent.missing_section");
    let section = section.required("add `agent:`, with `persona:` indented under it");
    let agent = section.coded("config.invalid_agent_section").fields();
    let lifted = |key| lift(&top, &agent, key);

    let orchestrator = lifted("orchestrator").fields();
    let references = lifted("references").fields();
    let answering = lifted("knowledge_answering").fields();
    let session = lifted("session_config").fields();
    let voice = top.get("voice").fields();
    agent.get("voice").unused("a voice channel takes its `asr` and `tts` from integrations.yml");
    top.unsupported(&["skill_retrieval", "rephrase"]);
    // Text for people, which conditions can read too.
    top.get("description").or(agent.get("description")).text();

    let persona = agent.get("persona").coded("config.agent.missing_persona");
    let minutes = session.get("session_expiration_time").number(0.0..=MAX_SESSION_MINUTES);
    let minutes = minutes.unwrap_or(DEFAULT_SESSION_MINUTES);
    let before_end = lifted("conversation").fields().get("before_end").list();
    let settings = AgentSettings {
        id: agent.get("id").text().unwrap_or_else(|| folder_name.into()),
        name: top.get("name").or(agent.get("name")).text(),
        language: agent
            .get("language")
            .filled()
            .parse("a language code, such as `en` or `pt-BR`", language_tag)
            .unwrap_or_else(|| DEFAULT_LANGUAGE.into()),
        persona: persona
            .required("say under `agent:` who the agent is: `persona: ...`")
            .text()
            .unwrap_or_default(),
        rules: lifted("rules").texts(),
        prompts: read_prompts(&lifted("prompts").fields(), &orchestrator, &lifted("fillers").fields()),
        references: read_references(&references, &answering),
        before_end: before_end.into_iter().filter_map(|item| names.skill_in(item)).collect(),
        session_expiry: (minutes > 0.0).then(|| Duration::from_secs_f64(minutes * 60.0)),
        start_session_after_expiry: session.get("start_session_after_expiry").bool().unwrap_or(true),
        tool_timeout: lifted("tool_timeout").duration().unwrap_or(Duration::from_secs(DEFAULT_TOOL_SECONDS)),
        preconditions: read_preconditions(orchestrator.get("preconditions"), names),
    };
    let choices = Choices {
        llm: orchestrator.get("model_group"),
        embeddings: references.get("embeddings").or(answering.get("embeddings")),
        asr: voice.get("asr"),
        tts: voice.get("tts"),
        min_words: voice.get("interruptions").fields().get("min_words").count(0..=100),
    };
    (settings, choices)
}

/// A top-level key, which many projects nest inside `agent:`.
fn lift<'a>(top: &Fields<'a>, agent: &Fields<'a>, key: &'static str) -> Field<'a> {
    let (outer, nested) = (top.get(key), agent.get(key));
    if nested.is_written() && !outer.is_set() {
        let message =
            format!("`{key}` belongs at the top level, not inside `agent:`; it is used all the same");
        nested.warn("config.agent.nested_key", message, "move it out of `agent:`");
    }
    outer.or(nested)
}

fn read_prompts<'a>(prompts: &Fields<'a>, orchestrator: &Fields<'a>, fillers: &Fields<'a>) -> Prompts {
    Prompts {
        text_rules: prompts.get("text_rules").or(orchestrator.get("text_rules")).text(),
        voice_rules: prompts.get("voice_rules").or(orchestrator.get("voice_rules")).text(),
        routing_no_active_skill: prompts.get("routing_no_active_skill").text(),
        fillers_enabled: prompts.get("ack_enabled").or(fillers.get("enabled")).bool(),
        filler_rule: prompts.get("ack_rule").text(),
        filler_reminder: prompts.get("ack_reminder").text(),
        filler_examples: read_filler_examples(prompts.get("ack_examples").or(fillers.get("examples"))),
    }
}

fn read_filler_examples(field: Field) -> Option<String> {
    if !field.is_list() {
        return field.text();
    }
    let line = |item: Field| {
        if !item.is_map() {
            return Some(format!("- {}", item.text()?));
        }
        let fields = item.fields();
        let [user, ack] =
            ["user", "ack"].map(|key| fields.get(key).required("give both `user` and `ack`").text());
        Some(format!("- User: {}\n  You: {}", user?, ack?))
    };
    Some(field.list().into_iter().filter_map(line).collect::<Vec<_>>().join("\n"))
}

fn read_references<'a>(references: &Fields<'a>, answering: &Fields<'a>) -> ReferenceSettings {
    let chunking = references.get("chunking").fields();
    let chunk_size = chunking.get("chunk_size").count(1..=1_000_000).unwrap_or(DEFAULT_CHUNK_SIZE);
    let chunk_overlap = chunking.get("chunk_overlap").count(0..=chunk_size - 1);
    ReferenceSettings {
        instructions: references.get("instructions").or(answering.get("instructions")).text(),
        chunk_size,
        chunk_overlap: chunk_overlap.unwrap_or(DEFAULT_CHUNK_OVERLAP.min(chunk_size / 2)),
    }
}

fn read_preconditions(section: Field, names: &Names) -> IndexMap<String, Precondition> {
    // Any skill may use one, so it can read only what is private to none.
    let scope = Scope::new(names, Some(PROJECT_NAMESPACE));
    let read = |field: Field| {
        let fields = field.fields();
        let satisfied_when = fields.get("satisfied_when").required("add the condition that must hold");
        let resolve_with =
            fields.get("resolve_with").required("name the skill that makes the condition hold");
        let precondition = Precondition {
            satisfied_when: scope.condition(satisfied_when).unwrap_or_else(crate::Condition::never),
            resolve_with: names.skill_in(resolve_with).unwrap_or_default(),
        };
        (field.name.to_owned(), precondition)
    };
    section.entries().into_iter().map(read).collect()
}

/// In the spelling that speech engines take. A name such as "English" would turn the English rules off.
fn language_tag(text: &str) -> Option<String> {
    let tag = text.replace('_', "-");
    let (language, rest) = tag.split_at(tag.find('-').unwrap_or(tag.len()));
    let is_tag = matches!(language.len(), 2 | 3)
        && language.bytes().all(|byte| byte.is_ascii_alphabetic())
        && rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    is_tag.then(|| language.to_ascii_lowercase() + rest)
}
