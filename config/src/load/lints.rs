//! Warnings that need whole skills.

use super::report::Report;
use super::skill::SkillFolder;
use crate::{Availability, Project, ProsePart, Provider, Skill, StepKind};
use std::collections::HashSet;

pub fn run(project: &Project, folders: &[SkillFolder], report: &Report) {
    let entered: HashSet<_> = project.skills.values().flat_map(entered_blocks).collect();
    let is_builtin =
        project.integrations.llm.first().is_some_and(|model| model.provider == Provider::Builtin);
    for (folder, skill) in folders.iter().zip(project.skills.values()) {
        let Some(markdown) = &folder.markdown else { continue };
        for (id, block) in &markdown.blocks {
            if entered.contains(&(skill.id.as_str(), id.as_str())) {
                continue;
            }
            let (message, fix) = if skill.prose.is_empty() {
                (format!("nothing enters the block `{id}`"), "reach it with a `call` or `link` step".into())
            } else {
                (
                    format!(
                        "the block `{id}` does not start by itself, since the skill has prose, and nothing names it"
                    ),
                    format!("tell the model to use `@block.{id}`, or remove all text outside the blocks"),
                )
            };
            report.warning("block.never_entered", &block.at, message, fix);
        }
        lint_block_only(skill, report);
        if is_builtin && skill.availability != Availability::Disabled {
            let first_paragraph =
                markdown.paragraphs.first().map(|paragraph| (&paragraph.at, "follow prose"));
            let first_step =
                skill.steps().find(|step| step.needs_generative_model()).map(|step| match step.kind {
                    StepKind::Collect { .. } => {
                        (&step.at, "word a question for a `collect` step with no `utterance`")
                    }
                    _ => (&step.at, "follow an `instructions` step"),
                });
            if let Some((at, task)) = first_paragraph.or(first_step) {
                let message = format!("the `builtin` model cannot run `{}`: it cannot {task}", skill.id);
                let fix =
                    "choose another `llm`, or use only blocks whose `collect` steps name their questions";
                report.warning("skill.needs_generative_model", at, message, fix);
            }
        }
    }
}

/// Each as its skill's id and its own.
fn entered_blocks(skill: &Skill) -> impl Iterator<Item = (&str, &str)> {
    let named = skill.prose_parts().filter_map(|part| match part {
        ProsePart::Block(id) => Some(id),
        _ => None,
    });
    let own =
        named.chain(skill.entry_block().map(|block| &block.id)).map(|id| (skill.id.as_str(), id.as_str()));
    own.chain(skill.steps().filter_map(|step| match &step.kind {
        StepKind::Call(target) | StepKind::Link(target) => {
            Some((target.skill.as_str(), target.block.as_deref()?))
        }
        _ => None,
    }))
}

fn lint_block_only(skill: &Skill, report: &Report) {
    for (name, constraint) in skill.constraints.iter().filter(|(_, constraint)| constraint.block_only) {
        if !skill.steps().any(|step| matches!(&step.kind, StepKind::ExecuteTool { tool, .. } if tool == name))
        {
            let message = format!("`{name}` is `block_only`, but no step of this skill runs it");
            report.warning(
                "tools.never_run",
                &constraint.at,
                message,
                format!("add a step `execute_tool: {name}`"),
            );
        }
    }
}
