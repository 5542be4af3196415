//! Checks skills against the tools that they turned out to have.

use super::python::FoundTool;
use super::resolve::{Resolved, SkillTools, Source, suggest};
use super::{POST_WRITE_PREFIX, name_for_model};
use indexmap::IndexMap;
use maestro_config::{
    ButtonSpec, Diagnostics, Location, MemoryKey, Project, Skill, StepKind, TemplatePart, ToolConstraint,
    framework,
};
use serde_json::Value;
use std::collections::HashSet;

pub fn check(project: &Project, resolved: &Resolved, diagnostics: &mut Diagnostics) {
    let mut checker = Checker { project, resolved, diagnostics };
    for owner in &resolved.skills {
        checker.constraints(owner);
        checker.steps(owner);
        checker.post_write_checks(owner);
    }
    checker.definitions();
    checker.button_sources();
}

struct Checker<'a> {
    project: &'a Project,
    resolved: &'a Resolved<'a>,
    diagnostics: &'a mut Diagnostics,
}

impl Checker<'_> {
    fn constraints(&mut self, owner: &SkillTools) {
        for (name, constraint) in &owner.skill.constraints {
            let Some(schema) = self.schema(owner, name, &constraint.at) else { continue };
            self.known_arguments(name, schema, constraint.bind.keys(), &constraint.at);
            self.confirmed_arguments(owner.skill, name, schema, constraint);
        }
    }

    fn steps(&mut self, owner: &SkillTools) {
        for step in owner.skill.steps() {
            let StepKind::ExecuteTool { tool, parameters } = &step.kind else { continue };
            let Some(schema) = self.schema(owner, tool, &step.at) else { continue };
            self.known_arguments(tool, schema, parameters.keys(), &step.at);
            let is_bound =
                |name| owner.skill.constraints.get(tool).is_some_and(|rule| rule.bind.contains_key(name));
            for name in required(schema).filter(|name| !parameters.contains_key(*name) && !is_bound(*name)) {
                self.diagnostics.error(
                    "tools.missing_argument",
                    &step.at,
                    format!("`{tool}` needs the argument `{name}`, which this step does not supply"),
                    format!("Add `{name}` under the step's `parameters:`, or give it a default in the tool."),
                );
            }
        }
    }

    /// The parameters of a tool that the skill names, where they are known. Reports a name that is no tool.
    fn schema<'t>(&mut self, owner: &'t SkillTools, name: &str, at: &Location) -> Option<&'t Value> {
        if let Some(source) = owner.tools.get(name) {
            return source.parameters();
        }
        let reported = !owner.complete || owner.skill.imports.iter().any(|import| import.name == name);
        if reported || framework::canonical(name).is_some() {
            return None;
        }
        let fix = if name.contains('.') {
            format!("To use a catalog skill's operation, add `{name}` to the skill's `import_tools`.")
        } else if self.resolved.shared.contains_key(name) {
            format!("It is a shared tool: add `{name}` to the skill's `import_tools`.")
        } else if let Some(other) = self.resolved.skills.iter().find(|other| other.tools.contains_key(name)) {
            format!(
                "The skill `{}` has it. To share it, move it to tools/ and import it in both.",
                other.skill.id
            )
        } else {
            suggest(name, owner.tools.keys().copied().chain(framework::ALL))
                .unwrap_or_else(|| format!("Define `{name}` with @tool in the skill's tools.py."))
        };
        let message = format!("the skill `{}` has no tool named `{name}`", owner.skill.id);
        self.diagnostics.error("tools.unresolved_tool", at, message, fix);
        None
    }

    fn known_arguments<'n>(
        &mut self,
        tool: &str,
        schema: &Value,
        given: impl Iterator<Item = &'n String>,
        at: &Location,
    ) {
        for name in given.filter(|name| !takes(schema, name)) {
            let fix = suggest(name, arguments(schema)).unwrap_or_else(|| match quoted(arguments(schema)) {
                none if none.is_empty() => "Remove it: the tool takes no arguments.".into(),
                all => format!("Remove it, or use one of {all}."),
            });
            self.diagnostics.error(
                "tools.unknown_argument",
                at,
                format!("`{tool}` takes no argument `{name}`"),
                fix,
            );
        }
    }

    fn confirmed_arguments(
        &mut self,
        skill: &Skill,
        tool: &str,
        schema: &Value,
        constraint: &ToolConstraint,
    ) {
        let Some(confirmation) = &constraint.confirmation else { return };
        // Where the model cannot call the tool, it chooses none of the arguments.
        if constraint.block_only || only_steps_call(skill, tool) {
            return;
        }
        let question = confirmation.question.as_ref().and_then(|name| self.project.responses.get(name));
        let is_quoted = |name: &str| {
            let quotes = |part: &TemplatePart| match part {
                TemplatePart::Entry(key) => key.entry() == name,
                TemplatePart::Bare(entry) => entry == name,
                TemplatePart::Text(_) => false,
            };
            question.is_some_and(|question| {
                question.variants_in(&skill.id).iter().all(|one| one.text.0.iter().any(quotes))
            })
        };
        let open =
            quoted(arguments(schema).filter(|name| !constraint.bind.contains_key(*name) && !is_quoted(name)));
        if !open.is_empty() {
            self.diagnostics.warning(
                "tools.unconfirmed_argument",
                &constraint.at,
                format!("the confirmation of `{tool}` does not cover {open}, which the model is free to choose"),
                "Quote a memory entry of the same name in `utter_for_confirmation`, or supply the argument with `bind:`.",
            );
        }
    }

    fn post_write_checks(&mut self, owner: &SkillTools) {
        for (name, source) in &owner.tools {
            let (Some(entry), Source::Python { tool, .. }) = (name.strip_prefix(POST_WRITE_PREFIX), source)
            else {
                continue;
            };
            let settable = || owner.skill.settable.iter().map(MemoryKey::entry);
            let (message, fix) = if !settable().any(|settable| settable == entry) {
                let fix = suggest(entry, settable()).unwrap_or_else(|| {
                    format!("Declare `{entry}` with `llm_settable: true`, or collect it.")
                });
                (
                    format!(
                        "`{name}` checks `{entry}`, which is not a settable entry of `{}`",
                        owner.skill.id
                    ),
                    fix,
                )
            } else if let Some(argument) = required(&tool.parameters).next() {
                let fix = format!("Remove it, and read the value with `context.memory.get(\"{entry}\")`.");
                (format!("`{name}` needs the argument `{argument}`, but is called with `context` alone"), fix)
            } else {
                continue;
            };
            self.diagnostics.error("tools.invalid_post_write_hook", &tool.at.location(), message, fix);
        }
    }

    /// Looks once at each Python tool that is in use, with all the skills that have it.
    fn definitions(&mut self) {
        let mut users: IndexMap<_, (&FoundTool, Vec<&Skill>)> = IndexMap::new();
        for owner in &self.resolved.skills {
            for (name, source) in &owner.tools {
                let at = match source {
                    Source::Python { tool, .. } => {
                        let key = (&tool.at.file, tool.at.line, name);
                        let skills = &mut users.entry(key).or_insert((tool, Vec::new())).1;
                        skills.push(owner.skill);
                        (skills.len() == 1).then(|| tool.at.location())
                    }
                    Source::Mcp { .. } | Source::Operation { .. } => owner
                        .skill
                        .imports
                        .iter()
                        .find(|import| import.name == *name)
                        .map(|import| import.at.clone()),
                };
                match (at, source) {
                    (Some(at), Source::Operation { .. }) => self.operation_name(owner, name, &at),
                    (Some(at), _) => self.name(name, &at),
                    (None, _) => {}
                }
            }
        }
        for (tool, skills) in users.values() {
            self.writes(tool, skills);
        }
    }

    fn operation_name(&mut self, owner: &SkillTools, name: &str, at: &Location) {
        let shown = name_for_model(name);
        self.name(&shown, at);
        if let Some(twin) = owner.tools.keys().find(|other| **other != name && name_for_model(other) == shown)
        {
            let message = format!("a model would know both `{name}` and `{twin}` as `{shown}`");
            self.diagnostics.error("tools.duplicate_tool", at, message, "Rename one of them.");
        }
    }

    fn name(&mut self, name: &str, at: &Location) {
        let fits = name.len() <= 64
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if framework::canonical(name).is_some() {
            let message = format!("`{name}` is the name of one of the engine's own tools");
            self.diagnostics.error("tools.reserved_name", at, message, "Rename the tool.");
        } else if !fits && !name.starts_with(POST_WRITE_PREFIX) {
            let message = format!("models refuse a tool named `{name}`");
            let fix = "Rename it, using at most 64 ASCII letters, digits, `_` and `-`.";
            self.diagnostics.error("tools.invalid_name", at, message, fix);
        }
    }

    /// A shared tool may write an entry on a path that only some of its skills take.
    fn writes(&mut self, tool: &FoundTool, skills: &[&Skill]) {
        let project = self.project;
        let mut seen = HashSet::new();
        for (name, line) in tool.writes.iter().filter(|(name, _)| seen.insert(name)) {
            let may_write = |skill: &Skill| {
                project
                    .resolve_entry(&skill.id, name)
                    .is_some_and(|(key, _)| project.can_write(&skill.id, key))
            };
            let lacking: Vec<_> =
                skills.iter().filter(|skill| !may_write(skill)).map(|skill| &*skill.id).collect();
            let Some(first) = lacking.first() else { continue };
            let fix = if project.resolve_entry(first, name).is_some() {
                "A tool writes only its skill's entries and the project's, less `access.deny_write`."
                    .to_owned()
            } else {
                let writable = project.memory.keys().filter(|key| project.can_write(first, key));
                suggest(name, writable.map(MemoryKey::entry)).unwrap_or_else(|| {
                    format!("Declare it in skills/{first}/memory.yml or the project's memory.yml.")
                })
            };
            let at = Location { line: *line, ..tool.at.location() };
            let message = format!(
                "`{}` writes `{name}`, which is not declared as an entry that {} may write",
                tool.name,
                quoted(lacking.iter().copied())
            );
            if lacking.len() == skills.len() {
                self.diagnostics.error("tools.undeclared_memory_write", &at, message, fix);
            } else {
                self.diagnostics.warning("tools.undeclared_memory_write", &at, message, fix);
            }
        }
    }

    fn button_sources(&mut self) {
        let skills = &self.resolved.skills;
        if skills.iter().any(|owner| !owner.complete) {
            return;
        }
        let imported =
            || skills.iter().flat_map(|owner| &owner.skill.imports).map(|import| import.name.as_str());
        let known = || skills.iter().flat_map(|owner| owner.tools.keys().copied()).chain(imported());
        for (response, definition) in &self.project.responses {
            for button in definition.all_variants().flat_map(|variant| &variant.buttons) {
                if let ButtonSpec::FromTool(name) = button
                    && !known().any(|known| known == name)
                {
                    self.diagnostics.error(
                        "tools.unresolved_tool",
                        &definition.at,
                        format!("`{response}` takes its buttons from `{name}`, but no skill has such a tool"),
                        suggest(name, known())
                            .unwrap_or_else(|| "Define the tool in a skill, or import it.".into()),
                    );
                }
            }
        }
    }
}

fn only_steps_call(skill: &Skill, tool: &str) -> bool {
    let calls =
        |kind: &StepKind| matches!(kind, StepKind::ExecuteTool { tool: called, .. } if called == tool);
    !skill.needs_generative_model() && skill.steps().any(|step| calls(&step.kind))
}

/// Whether a tool with this schema accepts the argument.
pub fn takes(schema: &Value, argument: &str) -> bool {
    schema["additionalProperties"] == true || schema["properties"].get(argument).is_some()
}

fn arguments(schema: &Value) -> impl Iterator<Item = &str> {
    schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys().map(String::as_str))
}

fn required(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn quoted<'a>(names: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(names.map(|name| format!("`{name}`"))).join(", ")
}
