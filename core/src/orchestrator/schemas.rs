//! The tools in a request, as JSON Schemas.

use super::Orchestrator;
use super::framework::{IN_DOMAIN, OUT_OF_DOMAIN};
use crate::model::ToolSpec;
use crate::tools::Tool;
use maestro_config::{Entry, EntryType, framework::*};
use serde_json::{Map, Value, json};
use std::sync::Arc;

impl Orchestrator {
    pub(super) fn tool_specs(&self) -> Vec<Arc<ToolSpec>> {
        let own = ALL.into_iter().filter(|tool| self.framework_gate(tool).is_ok());
        let own = own.filter_map(|tool| self.framework_spec(tool)).map(Arc::new);
        own.chain(self.offered_tools().map(|tool| self.as_offered(tool))).collect()
    }

    /// `None` if the tool would have nothing to act on.
    fn framework_spec(&self, tool: &str) -> Option<ToolSpec> {
        let (description, properties, required): (_, _, &[&str]) = match tool {
            ACTIVATE => {
                let active = self.top().map_or("", |frame| &frame.skill);
                let blocks = self.open_blocks().into_iter().map(|block| format!("{active}__{block}"));
                let targets: Vec<_> =
                    blocks.chain(self.open_skills().map(|(skill, _)| skill.id.clone())).collect();
                targets.first()?;
                let mut properties = json!({"target_id": {"type": "string", "enum": targets}});
                if self.is_idle() {
                    let about =
                        "The skill's listed fields, only where the user has already stated the value.";
                    properties["fields"] =
                        json!({"type": "object", "description": about, "additionalProperties": true});
                }
                ("Start or resume a skill, or enter a block of steps.", properties, &["target_id"])
            }
            SET_FIELDS => {
                let fields = self
                    .open_fields()
                    .map(|key| (self.field_name(key), entry_schema(&self.project.memory[key])));
                let fields = Some(fields.collect::<Map<_, _>>()).filter(|fields| !fields.is_empty())?;
                ("Record values in memory. Give only those that you know.", fields.into(), &[])
            }
            CORRECT => {
                let answered = self.open_fields().filter(|key| self.collected_at(key).is_some());
                let entries: Vec<_> = answered.map(|key| self.field_name(key)).collect();
                entries.first()?;
                let properties =
                    json!({"entry": {"type": "string", "enum": entries}, "value": {"type": "string"}});
                (
                    "Change an earlier answer. The steps after it are taken again.",
                    properties,
                    &["entry", "value"],
                )
            }
            RESOLVE_CONFIRMATION => (
                "Give the user's answer to the confirmation question.",
                json!({"confirmed": {"type": "boolean"}}),
                &["confirmed"],
            ),
            SEARCH_KNOWLEDGE => {
                ("Search the knowledge base.", json!({"query": {"type": "string"}}), &["query"])
            }
            CANNOT_HELP => {
                let properties =
                    json!({"request_type": {"type": "string", "enum": [IN_DOMAIN, OUT_OF_DOMAIN]}});
                ("Decline a request that nothing here covers.", properties, &["request_type"])
            }
            COMPLETE_STEP => ("The current step is done.", json!({}), &[]),
            COMPLETE_SKILL => ("The active skill is done.", json!({}), &[]),
            CANCEL_SKILL => ("Stop the active skill unfinished.", json!({}), &[]),
            LISTEN => ("Wait for the user, when there is nothing to add.", json!({}), &[]),
            HANGUP => ("End the call, once the user is finished.", json!({}), &[]),
            _ => return None,
        };
        let mut parameters = json!({"type": "object", "properties": properties});
        if !required.is_empty() {
            parameters["required"] = required.into();
        }
        Some(ToolSpec { name: tool.into(), description: description.into(), parameters })
    }

    fn as_offered(&self, tool: &Tool) -> Arc<ToolSpec> {
        let constraint =
            self.active_skill(&self.project).and_then(|skill| skill.constraints.get(&tool.spec.name));
        let is_bound = |name: &str| constraint.is_some_and(|constraint| constraint.bind.contains_key(name));
        let name = crate::tools::name_for_model(&tool.spec.name);
        if name == tool.spec.name && constraint.is_none_or(|constraint| constraint.bind.is_empty()) {
            return tool.spec.clone();
        }
        let mut spec = ToolSpec { name: name.into(), ..ToolSpec::clone(&tool.spec) };
        if let Some(Value::Object(properties)) = spec.parameters.get_mut("properties") {
            properties.retain(|name, _| !is_bound(name));
        }
        if let Some(Value::Array(required)) = spec.parameters.get_mut("required") {
            required.retain(|name| name.as_str().is_none_or(|name| !is_bound(name)));
        }
        Arc::new(spec)
    }
}

fn entry_schema(entry: &Entry) -> Value {
    let mut schema = match entry.kind {
        EntryType::Bool => json!({"type": "boolean"}),
        EntryType::Int => json!({"type": "integer"}),
        EntryType::Float => json!({"type": "number"}),
        EntryType::List => json!({"type": "array", "items": {}}),
        EntryType::Json | EntryType::Any => json!({}),
        EntryType::Categorical if !entry.enum_values.iter().all(Value::is_string) => json!({}),
        EntryType::Text | EntryType::Categorical => json!({"type": "string"}),
    };
    if !entry.enum_values.is_empty() {
        schema["enum"] = entry.enum_values.clone().into();
    }
    if let Some(count) = entry.digits {
        schema["pattern"] = format!("^[0-9]{{{count}}}$").into();
    }
    if let Some(description) = &entry.description {
        schema["description"] = description.trim().into();
    }
    schema
}
