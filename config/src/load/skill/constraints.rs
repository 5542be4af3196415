//! `tool_constraints`. Unknown keys are errors here: a misspelled gate would be an open one.

use super::Context;
use crate::load::yaml::Field;
use crate::{Confirmation, ToolConstraint, framework};
use indexmap::IndexMap;

/// What applies only to the project's own tools.
const TOOL_KEYS: [&str; 6] =
    ["requires_confirmation", "on_success", "on_failure", "block_only", "repeatable", "bind"];

pub fn read(section: Field, context: &Context) -> IndexMap<String, ToolConstraint> {
    let mut constraints = IndexMap::new();
    for field in section.listed_entries() {
        if field.name == "requires" || TOOL_KEYS.contains(&field.name) {
            let fix = "indent it further than the tool's name above it";
            field.key_error(format!("{} is not under a tool's name", field.label()), fix);
            continue;
        }
        let remote = field.name.strip_prefix("mcp/").and_then(|name| name.split_once(':'));
        let name = remote.map_or(field.name, |(_, tool)| tool);
        let framework_tool = framework::canonical(name);
        for key in TOOL_KEYS.map(|key| field.child(key)) {
            if framework_tool.is_some() && key.is_written() {
                let message = format!("{} does not apply to the framework tool `{name}`", key.label());
                key.key_error(message, "remove it; a framework tool takes only `requires`");
            }
        }
        if constraints.insert(framework_tool.unwrap_or(name).into(), read_one(field, context)).is_some() {
            field.key_error(format!("`{name}` has constraints twice"), "join them under one name");
        }
    }
    constraints
}

fn read_one(field: Field, context: &Context) -> ToolConstraint {
    let fields = field.strict_fields();
    let bind = |argument: Field| {
        let name = argument.required("name the entry that supplies the argument").text()?;
        Some((argument.name.to_owned(), context.scope.readable(&name, &argument.at())?))
    };
    ToolConstraint {
        requires: context.scope.condition(fields.get("requires")),
        confirmation: read_confirmation(fields.get("requires_confirmation").filled(), context),
        on_success: context.response(fields.get("on_success")),
        on_failure: context.response(fields.get("on_failure")),
        block_only: fields.get("block_only").bool().unwrap_or(false),
        repeatable: fields.get("repeatable").bool().unwrap_or(false),
        bind: fields.get("bind").entries().into_iter().filter_map(bind).collect(),
        at: field.key_at(),
    }
}

fn read_confirmation(field: Field, context: &Context) -> Option<Confirmation> {
    if !field.is_map() {
        return field.bool()?.then(Confirmation::default);
    }
    let fields = field.strict_fields();
    let confirmation = Confirmation {
        question: context.response(fields.get("utter_for_confirmation")),
        denial: context.response(fields.get("utter_on_user_denial")),
    };
    fields.get("enabled").bool().unwrap_or(true).then_some(confirmation)
}
