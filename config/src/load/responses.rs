//! `responses.yml`, and the use of a response by name.

use super::scope::Scope;
use super::yaml::Field;
use crate::memory::is_name;
use crate::{
    ButtonSpec, Condition, Location, MemoryKey, Response, SYSTEM_NAMESPACE, Template, TemplatePart, Variant,
    parse_set_payload,
};
use indexmap::IndexMap;
use serde_json::Value;

#[derive(Default)]
pub struct Responses {
    by_name: IndexMap<String, Definition>,
    /// An error hides some names, so an unknown one gets the benefit of the doubt.
    incomplete: bool,
}

struct Definition {
    response: Response,
    written: Value,
    /// The skill whose file has it, or `None` for the project's and the built-in ones.
    owner: Option<String>,
    /// Skills word it differently and the project does not, so no other skill can tell which is meant.
    is_ambiguous: bool,
}

impl Responses {
    /// The project's wording replaces a built-in one. A skill's does too, and otherwise holds in that skill.
    pub fn add(&mut self, root: Field, scope: &Scope, built_in: bool) {
        let top = root.fields();
        let section = top.get("responses");
        self.incomplete |= section.is_unreadable();
        for stray in top.take_rest() {
            if stray.is_list() || stray.is_map() {
                let fix =
                    root.report().suggest(stray.name, ["responses"], "indent it under a `responses:` line");
                stray.key_error(format!("unknown key {}", stray.label()), fix);
                self.incomplete = true;
            } else {
                top.report_unknown(stray);
            }
        }
        for field in section.entries() {
            let (variants, written) = (read_variants(field, scope), field.json());
            if let Some(earlier) = self.by_name.get_mut(field.name)
                && let Some(skill) = scope.skill.filter(|_| !earlier.response.built_in)
            {
                earlier.is_ambiguous |= earlier.owner.is_some() && earlier.written != written;
                earlier.response.of_skills.insert(skill.into(), variants);
                continue;
            }
            let response = Response { variants, of_skills: IndexMap::new(), built_in, at: field.key_at() };
            let owner = scope.skill.map(String::from);
            self.by_name
                .insert(field.name.into(), Definition { response, written, owner, is_ambiguous: false });
        }
    }

    pub fn contains(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    pub fn is_incomplete(&self) -> bool {
        self.incomplete
    }

    /// The response that `field` names, which the scope's skill will send.
    pub fn named_in(&self, field: Field, scope: &Scope) -> Option<String> {
        let name = field.filled().text()?;
        self.check_use(&name, &field.at(), scope);
        Some(name)
    }

    pub fn check_use(&self, name: &str, at: &Location, scope: &Scope) {
        let report = scope.names.report;
        let Some(definition) = self.by_name.get(name) else {
            if !self.incomplete {
                let fix = report.suggest(
                    name,
                    self.by_name.keys().map(String::as_str),
                    "add it to a responses.yml",
                );
                report.error("response.unknown", at, format!("there is no response `{name}`"), fix);
            }
            return;
        };
        let (skill, response) = (scope.skill.unwrap_or_default(), &definition.response);
        let is_own = definition.owner.as_deref() == Some(skill) || response.of_skills.contains_key(skill);
        if definition.is_ambiguous && !is_own && !at.file.starts_with(super::built_in::FOLDER) {
            let skills = definition.owner.iter().chain(response.of_skills.keys());
            let skills = Vec::from_iter(skills.map(|id| format!("`{id}`"))).join(" and ");
            let fix = "define it in this skill's responses.yml, or in the project's";
            report.error("response.ambiguous", at, format!("{skills} word `{name}` differently"), fix);
        }
        // The user can open only the files of the project.
        let at = if at.file.starts_with(super::built_in::FOLDER) { &definition.response.at } else { at };
        for variant in definition.response.variants_in(skill) {
            let mut keys = variant.condition.as_ref().map(Condition::keys).unwrap_or_default();
            let buttons = variant.buttons.iter().flat_map(|button| match button {
                ButtonSpec::Fixed { title, payload } => vec![title, payload],
                ButtonSpec::FromTool(_) => Vec::new(),
            });
            for part in buttons.chain([&variant.text]).flat_map(|template| &template.0) {
                match part {
                    TemplatePart::Text(_) => {}
                    TemplatePart::Entry(key) => keys.push(key),
                    TemplatePart::Bare(bare) => match scope.find(bare) {
                        Some(key) => keys.push(key),
                        None if scope.is_incomplete() => {}
                        None => {
                            let message = format!(
                                "`{{{bare}}}` in `{name}` is no entry of `{skill}` or of the project, \
                                 so it is sent as written"
                            );
                            let fix = "declare the entry, or write `{session.<skill>.<entry>}`";
                            report.warning(
                                "response.unknown_placeholder",
                                &definition.response.at,
                                message,
                                fix,
                            );
                        }
                    },
                }
            }
            for key in keys {
                scope.check_readable(key, at);
            }
        }
    }

    pub fn finish(self) -> IndexMap<String, Response> {
        self.by_name.into_iter().map(|(name, definition)| (name, definition.response)).collect()
    }
}

fn read_variants(field: Field, scope: &Scope) -> Vec<Variant> {
    let items = if field.is_list() { field.list() } else { vec![field] };
    if items.is_empty() {
        field
            .coded("response.empty")
            .error(format!("{} is empty", field.label()), "add `- text: ...` under it");
        return Vec::new();
    }
    let variants = items.into_iter().map(|item| (item, read_variant(item, scope)));
    let (mut chosen, defaults): (Vec<_>, Vec<_>) =
        variants.partition(|(_, variant)| variant.condition.is_some());
    if chosen.is_empty() {
        if let Some((second, _)) = defaults.get(1) {
            let message = format!("only the first variant of {} is ever sent", field.label());
            second.warn("response.unused_variant", message, "remove the others, or give them a `condition`");
        }
    } else if defaults.len() != 1 {
        let message = format!("{} has {} variants without a condition", field.label(), defaults.len());
        field.coded("response.default_variant").error(message, "leave exactly one without, as the default");
    }
    chosen.extend(defaults.into_iter().take(1));
    chosen.into_iter().map(|(_, variant)| variant).collect()
}

fn read_variant(item: Field, scope: &Scope) -> Variant {
    let read_text = |field: Field| {
        let text = field.coded("response.empty").required("add the words to send: `- text: ...`").text();
        read_template(&text.unwrap_or_default(), &field.at(), scope)
    };
    if !item.is_map() {
        let text = read_text(item);
        return Variant { text, condition: None, rephrase: false, interruptible: true, buttons: Vec::new() };
    }
    let fields = item.fields();
    let metadata = fields.get("metadata").fields();
    let channel = fields.get("channel");
    if channel.is_written() {
        let fix = "write `condition: session.system.channel == \"<name>\"`";
        channel.key_error("a variant cannot have a `channel`", fix);
    }
    let interruptible = fields.get("allow_interruptions").or(metadata.get("allow_interruptions"));
    Variant {
        text: read_text(fields.get("text")),
        condition: scope.condition(fields.get("condition")).or(channel.is_written().then(Condition::never)),
        rephrase: metadata.get("rephrase").bool().unwrap_or(false),
        interruptible: interruptible.bool().unwrap_or(true),
        buttons: fields
            .get("buttons")
            .list()
            .into_iter()
            .filter_map(|item| read_button(item, scope))
            .collect(),
    }
}

fn read_button(item: Field, scope: &Scope) -> Option<ButtonSpec> {
    let fields = item.fields();
    let source = fields.get("source");
    if source.is_written() {
        return source.filled().text().map(ButtonSpec::FromTool);
    }
    let (title, payload) = (fields.get("title"), fields.get("payload"));
    let title_text = title.required("give the button a `title`, or a `source` tool").text()?;
    let payload = if payload.is_set() { payload } else { title };
    let payload_text = payload.text()?;
    let template = read_template(&payload_text, &payload.at(), scope);
    if payload_text.starts_with("set:") {
        check_set_payload(&payload_text, &template, payload.coded("response.invalid_set_payload"), scope);
    }
    Some(ButtonSpec::Fixed { title: read_template(&title_text, &title.at(), scope), payload: template })
}

fn check_set_payload(payload: &str, template: &Template, field: Field, scope: &Scope) {
    let Some((key, value)) = parse_set_payload(payload) else {
        return field
            .error("malformed `set:` payload", "write `set:session.<skill or project>.<entry>=<value>`");
    };
    if key.namespace() == SYSTEM_NAMESPACE {
        field.error(format!("`{key}` is read-only"), "set an entry of a skill or of the project");
    } else if let Some(key) = scope.declared(&key.to_string(), &field.at())
        && let [TemplatePart::Text(_)] = template.0.as_slice()
        && let Err(reason) = scope.entry(key).coerce(value.into())
    {
        field.error(format!("`{value}` does not fit `{key}`"), reason);
    }
}

fn read_template(text: &str, at: &Location, scope: &Scope) -> Template {
    let mut parts = Vec::new();
    let mut literal_from = 0;
    for (open, _) in text.match_indices('{') {
        let after = &text[open + 1..];
        let Some(length) = after.find(['{', '}']).filter(|&end| after[end..].starts_with('}')) else {
            continue;
        };
        let name = &after[..length];
        let reference = name.trim();
        let is_reference = reference.starts_with("session.") || reference.starts_with("memory.");
        let part = if is_name(name) {
            Some(TemplatePart::Bare(name.into()))
        } else if is_reference || MemoryKey::from_qualified(name).is_some_and(|_| scope.find(name).is_some())
        {
            scope.readable(reference, at).map(TemplatePart::Entry)
        } else {
            None
        };
        if let Some(part) = part {
            parts.extend([TemplatePart::Text(text[literal_from..open].into()), part]);
            literal_from = open + length + 2;
        }
    }
    parts.push(TemplatePart::Text(text[literal_from..].into()));
    parts.retain(|part| !matches!(part, TemplatePart::Text(text) if text.is_empty()));
    Template(parts)
}
