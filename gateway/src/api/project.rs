//! The project's conversational skills, with their blocks as graphs.

use super::Admin;
use axum::Json;
use axum::extract::State;
use maestro_config::{Availability, Block, Condition, Prose, ProsePart, Skill, Step, StepKind, Target};
use maestro_core::Agent;
use serde_json::{Value, json};

pub async fn show(State(Admin { agent, .. }): State<Admin>) -> Json<Value> {
    let project = agent.project();
    let skills = project.skills.values().map(|skill| describe(skill, &agent));
    Json(json!({
        "id": project.agent.id,
        "language": project.agent.language,
        "version": env!("CARGO_PKG_VERSION"),
        "skills": Value::from_iter(skills),
    }))
}

fn source(condition: &Option<Condition>) -> Option<String> {
    condition.as_ref().map(ToString::to_string)
}

fn describe(skill: &Skill, agent: &Agent) -> Value {
    let tools = agent.tools().catalog().skills.get(&skill.id).into_iter().flatten().map(|(name, tool)| {
        let constraint = skill.constraints.get(name);
        json!({
            "name": name,
            "description": tool.spec.description,
            "requires": constraint.and_then(|constraint| source(&constraint.requires)),
            "needs_confirmation": constraint.is_some_and(|constraint| constraint.confirmation.is_some()),
        })
    });
    let prose =
        skill.prose.iter().map(|it| json!({"condition": source(&it.condition), "text": written(&it.text)}));
    json!({
        "id": skill.id,
        "name": skill.name,
        "description": skill.description,
        "built_in": skill.bundled,
        "availability": match skill.availability {
            Availability::Routable => "routable",
            Availability::Hidden => "hidden",
            Availability::EngineManaged => "engine_managed",
            Availability::Disabled => "disabled",
        },
        "file": skill.at.file,
        "requires": source(&skill.requires),
        "precondition": skill.precondition,
        "prose": Value::from_iter(prose),
        "tools": Value::from_iter(tools),
        "blocks": Value::from_iter(skill.blocks.values().map(graph)),
    })
}

/// The first step is the entry. A branch that leads to null ends the block.
fn graph(block: &Block) -> Value {
    let step = |(id, step): (&String, &Step)| {
        let (kind, detail) = label(&step.kind);
        let next =
            step.next.iter().map(|branch| json!({"condition": source(&branch.condition), "to": branch.then}));
        json!({"id": id, "kind": kind, "detail": detail, "next": Value::from_iter(next)})
    };
    json!({"id": block.id, "description": block.description, "steps": Value::from_iter(block.steps.iter().map(step))})
}

fn label(kind: &StepKind) -> (&'static str, String) {
    let target = |Target { skill, block }: &Target| {
        block.iter().fold(skill.clone(), |skill, block| format!("{skill}.{block}"))
    };
    match kind {
        StepKind::Instructions { text, .. } => ("instructions", written(text)),
        StepKind::Collect { key, .. } => ("collect", key.entry().into()),
        StepKind::Say(response) => ("say", response.clone()),
        StepKind::Transfer(destination) => ("transfer", destination.clone()),
        StepKind::ExecuteTool { tool, .. } => ("execute_tool", tool.clone()),
        StepKind::SetMemory(writes) => {
            ("set_memory", Vec::from_iter(writes.iter().map(|(key, _)| key.entry())).join(", "))
        }
        StepKind::Call(to) => ("call", target(to)),
        StepKind::Link(to) => ("link", target(to)),
        StepKind::Listen => ("listen", String::new()),
        StepKind::Hangup => ("hangup", String::new()),
        StepKind::Noop => ("noop", String::new()),
        StepKind::End => ("end", String::new()),
    }
}

fn written(Prose(parts): &Prose) -> String {
    let part = |part: &ProsePart| match part {
        ProsePart::Text(text) => text.clone(),
        ProsePart::Memory(key) => format!("@memory.{key}"),
        ProsePart::Block(block) => format!("@block.{block}"),
        ProsePart::Skill(skill) => format!("@skill.{skill}"),
    };
    parts.iter().map(part).collect()
}
