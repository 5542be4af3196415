//! A skill's folder to a [`Skill`].

mod block;
mod constraints;
mod folder;
mod markdown;
mod prose;

pub use folder::{SkillFolder, bundled_memory, discover};

use super::responses::Responses;
use super::scope::Scope;
use super::yaml::{Field, Fields};
use crate::{
    Availability, Condition, Location, MemoryKey, PROJECT_NAMESPACE, ProsePart, Skill, StepKind, ToolImport,
    Trigger, built_in,
};
use indexmap::IndexSet;
use markdown::Markdown;

/// What a skill's file is read against.
pub struct Context<'a> {
    pub id: &'a str,
    pub scope: &'a Scope<'a>,
    pub responses: &'a Responses,
    /// These three are `None` where an error hides the names.
    pub preconditions: Option<&'a [&'a str]>,
    pub mcp_servers: Option<&'a [&'a str]>,
    pub transfers: Option<&'a [&'a str]>,
}

impl Context<'_> {
    fn response(&self, field: Field) -> Option<String> {
        self.responses.named_in(field, self.scope)
    }
}

/// A skill whose `skill.md` could not be read is empty and disabled.
pub fn read(folder: &SkillFolder, context: &Context) -> Skill {
    let mut skill = Skill {
        id: folder.id.clone(),
        name: folder.id.clone(),
        description: String::new(),
        examples: Vec::new(),
        bundled: folder.bundled,
        availability: Availability::Disabled,
        requires: None,
        precondition: None,
        complete_when: None,
        completion_criteria: Vec::new(),
        triggers: Vec::new(),
        constraints: Default::default(),
        imports: Vec::new(),
        tool_files: folder.tool_files.clone(),
        prose: Vec::new(),
        blocks: Default::default(),
        settable: Vec::new(),
        children: Vec::new(),
        deny_read: context.scope.deny_read.clone(),
        deny_write: context.scope.deny_write.clone(),
        at: Location::start_of(folder.path.join("skill.md")),
    };
    if let Some(markdown) = &folder.markdown {
        read_frontmatter(&mut skill, &markdown.frontmatter.root().fields(), context);
        read_body(&mut skill, markdown, context);
    }
    skill
}

fn read_frontmatter(skill: &mut Skill, fields: &Fields, context: &Context) {
    if let Some(name) = fields.get("name").required("add the name that users hear: `name: ...`").text() {
        skill.name = name;
    }
    skill.availability = read_availability(fields, &skill.id);
    let description = fields.get("description");
    if skill.availability == Availability::Routable && !description.is_set() && !description.is_unreadable() {
        let message = "the skill has no description, so requests are routed by its name alone";
        description.warn("skill.missing_description", message, "say when to use it: `description: ...`");
    }
    skill.description = description.text().unwrap_or_else(|| skill.name.clone());
    skill.examples = fields.get("examples").texts();
    skill.requires = context.scope.condition(fields.get("requires"));
    skill.precondition = read_precondition(fields.get("precondition"), context);
    (skill.complete_when, skill.completion_criteria) = read_completion(fields.get("complete_when"), context);
    skill.imports =
        fields.get("import_tools").list().into_iter().filter_map(|i| read_import(i, context)).collect();
    skill.constraints = constraints::read(fields.get("tool_constraints"), context);
    let triggers = fields.get("utter").listed_entries();
    skill.triggers = triggers.into_iter().map(|field| read_trigger(field, context)).collect();
}

fn read_body(skill: &mut Skill, markdown: &Markdown, context: &Context) {
    skill.prose = prose::read_paragraphs(&markdown.paragraphs, context);
    skill.blocks =
        markdown.blocks.iter().map(|(id, raw)| (id.clone(), block::read(id, raw, context))).collect();

    let schema = &context.scope.names.memory;
    let collected = skill.steps().filter_map(|step| match &step.kind {
        StepKind::Collect { key, .. } => Some(key),
        _ => None,
    });
    let settable =
        schema.settable_in(&skill.id).chain(schema.settable_in(PROJECT_NAMESPACE)).chain(collected);
    let settable: IndexSet<&MemoryKey> = settable.filter(|key| !skill.deny_write.contains(key)).collect();
    skill.settable = settable.into_iter().cloned().collect();

    let children = skill.prose_parts().filter_map(|part| match part {
        ProsePart::Skill(id) if *id != skill.id => Some(id.clone()),
        _ => None,
    });
    skill.children = children.collect::<IndexSet<_>>().into_iter().collect();
}

fn read_availability(fields: &Fields, id: &str) -> Availability {
    let disabled = fields.get("disabled").bool() == Some(true);
    let engine_managed = fields.get("routing").fields().get("engine_managed").bool() == Some(true);
    let hidden = fields.get("hidden").bool() == Some(true);
    let invokable = fields.get("llm_invokable").bool() != Some(false);
    if disabled {
        Availability::Disabled
    } else if engine_managed || built_in::ALL.contains(&id) {
        Availability::EngineManaged
    } else if hidden || !invokable {
        Availability::Hidden
    } else {
        Availability::Routable
    }
}

fn read_precondition(field: Field, context: &Context) -> Option<String> {
    let name = field.filled().text()?;
    let known = context.preconditions?;
    if !known.contains(&name.as_str()) {
        let otherwise = "define it under `orchestrator.preconditions` in agent.yml";
        let fix = field.report().suggest(&name, known.iter().copied(), otherwise);
        field.coded("skill.unknown_precondition").error(format!("there is no precondition `{name}`"), fix);
        return None;
    }
    Some(name)
}

fn read_completion(field: Field, context: &Context) -> (Option<Condition>, Vec<String>) {
    if !field.is_map() {
        return (context.scope.condition(field), Vec::new());
    }
    let fields = field.strict_fields();
    (context.scope.condition(fields.get("condition")), fields.get("criteria").texts())
}

fn read_import(item: Field, context: &Context) -> Option<ToolImport> {
    let (name, at) = (item.text()?, item.at());
    let Some(remote) = name.strip_prefix("mcp/") else {
        return Some(ToolImport { name, mcp_server: None, at });
    };
    let Some((server, tool)) = remote.split_once(':').filter(|(_, tool)| !tool.is_empty()) else {
        item.error(format!("`{name}` names no tool"), "write `mcp/<server>:<tool>`");
        return None;
    };
    if let Some(known) = context.mcp_servers.filter(|known| !known.contains(&server)) {
        let otherwise = "add it to `mcp_servers` in integrations.yml";
        let fix = item.report().suggest(server, known.iter().copied(), otherwise);
        item.coded("tools.unknown_mcp_server").error(format!("there is no MCP server `{server}`"), fix);
    }
    Some(ToolImport { name: tool.into(), mcp_server: Some(server.into()), at })
}

fn read_trigger(field: Field, context: &Context) -> Trigger {
    let fix = "give the response either `on: activate` or `when: <condition>`, indented under its name";
    if matches!(field.name, "on" | "when") {
        field.key_error(format!("{} is not under a response's name", field.label()), fix);
    } else if field.is_set() {
        context.responses.check_use(field.name, &field.key_at(), context.scope);
        let fields = field.strict_fields();
        let (on, when) = (fields.get("on"), fields.get("when"));
        on.filled().choice(&[("activate", ())]);
        if field.is_map() && on.is_written() == when.is_written() {
            field.key_error(format!("{} needs exactly one trigger", field.label()), fix);
        }
        return Trigger { response: field.name.into(), when: context.scope.condition(when) };
    } else {
        field.key_error(format!("{} has no trigger", field.label()), fix);
    }
    Trigger { response: field.name.into(), when: Some(Condition::never()) }
}
