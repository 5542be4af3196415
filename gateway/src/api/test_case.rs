//! Saves a conversation's latest session as a case for `maestro test`.

use super::conversations::{CONSOLE, found};
use super::{Admin, Answer, Named};
use axum::Json;
use axum::extract::State;
use maestro_config::Project;
use maestro_core::event::Role;
use maestro_core::inspect::{MASK, Privacy, Session, What, timeline};
use serde_json::{Value, json};
use std::io::Write;

/// A user's private words are never written. An operator's own, typed or said in the console, are needed for the
/// test to pass, and go into the file but not into the answer.
pub async fn save(State(admin): State<Admin>, Named(id): Named) -> Answer {
    let (agent, project) = (&admin.agent, admin.agent.project());
    let log = found(agent.store().sessions_before(&id, u64::MAX, 1).await?)?;
    let began = jiff::Timestamp::from_millisecond(log[0].at).unwrap_or_default();
    let name = format!("{}_{}", id.channel, began.strftime("%Y%m%d_%H%M%S%3f"));
    let masked = write_case(&name, &agent.timeline(&log)[0], project);
    let unmasked = || timeline(&log, agent.tools().catalog(), &Privacy::default());
    let is_own = [CONSOLE, maestro_channels::INSPECTOR].contains(&id.channel.as_str());
    let text = if is_own { write_case(&name, &unmasked()[0], project) } else { masked.clone() };
    let (folder, copies) =
        ("tests/e2e", (1..).map(|copy| if copy == 1 { String::new() } else { format!("_{copy}") }));
    let file = copies
        .map(|copy| format!("{folder}/{name}{copy}.yml"))
        .find(|file| !project.root.join(file).exists());
    let written = std::fs::create_dir_all(project.root.join(folder))
        .and_then(|()| std::fs::File::create_new(project.root.join(file.as_deref().unwrap_or_default())))
        .and_then(|mut created| created.write_all(text.as_bytes()));
    Ok(Json(json!({
        "file": file.filter(|_| written.is_ok()),
        "problem": written.err().map(|error| format!("cannot write to {folder}: {error}")),
        "yaml": masked,
        "blanks": text.matches(MASK).count(),
    })))
}

/// JSON's strings and objects are YAML's too.
fn write_case(name: &str, session: &Session, project: &Project) -> String {
    let seeds = session.metadata.as_object().into_iter().flatten().filter(|(name, _)| project.is_seed(name));
    let seeds = Vec::from_iter(seeds.map(|(name, value)| (name.clone(), value.clone())));
    let mut case = format!("test_cases:\n  - test_case: {name}\n");
    if !seeds.is_empty() {
        case = format!("metadata:\n  - {name}: {}\n{case}    metadata: {name}\n", Value::from_iter(seeds));
    }
    case += "    steps:\n";
    for turn in &session.turns {
        let mut steps =
            turn.steps.iter().map(|step| &step.what).skip_while(|it| !matches!(it, What::User { .. }));
        let Some(What::User { text, .. }) = steps.next() else { continue };
        case += &format!("      - user: {}\n", json!(text));
        let assertions = String::from_iter(
            steps.filter_map(|what| Some(format!("          - {}\n", assertion(what, project)?))),
        );
        if !assertions.is_empty() {
            case += &format!("        assertions:\n{assertions}");
        }
    }
    case
}

/// Generated words differ from run to run, and what only a call says is not said in a test.
fn assertion(what: &What, project: &Project) -> Option<String> {
    let is_authored = |skill: &str| project.skills.get(skill).is_some_and(|skill| !skill.bundled);
    let is_own = |name: &str| project.responses.get(name).is_none_or(|response| !response.built_in);
    Some(match what {
        What::Skill { skill, role: Some(Role::Task), .. } if is_authored(skill) => {
            format!("skill_activated: {}", json!(skill))
        }
        What::Skill { skill, change: "completed", .. } if is_authored(skill) => {
            format!("skill_completed: {}", json!(skill))
        }
        What::Tool(run) => format!("tool_executed: {}", json!(run.tool)),
        What::SkillOp { run, operation, .. } => {
            format!("tool_executed: {}", json!(format!("{}.{operation}", run.tool)))
        }
        What::Bot { response: Some(name), is_filler: false, .. } if is_own(name) => {
            format!("bot_uttered: {{utter_name: {}}}", json!(name))
        }
        _ => return None,
    })
}
