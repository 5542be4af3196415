//! `memory.yml`, of the project and of a skill.

use super::yaml::Field;
use crate::memory::is_name;
use crate::{Entry, EntryType, MemoryKey, PROJECT_NAMESPACE, SYSTEM_NAMESPACE};
use indexmap::IndexMap;
use serde_json::Value;
use std::collections::{HashMap, HashSet};

const TYPES: [(&str, EntryType); 9] = [
    ("text", EntryType::Text),
    ("str", EntryType::Text),
    ("bool", EntryType::Bool),
    ("int", EntryType::Int),
    ("float", EntryType::Float),
    ("list", EntryType::List),
    ("json", EntryType::Json),
    ("categorical", EntryType::Categorical),
    ("any", EntryType::Any),
];

#[derive(Default)]
pub struct Schema {
    pub entries: IndexMap<MemoryKey, Entry>,
    /// The `llm_settable` entries of each namespace.
    settable: HashMap<String, Vec<MemoryKey>>,
    /// Namespaces whose file has an error that hides entries. Names in them get the benefit of the doubt.
    pub incomplete: HashSet<String>,
}

impl Schema {
    pub fn add_system(&mut self) {
        let text = EntryType::Text;
        let own = [("channel", text), ("is_voice", EntryType::Bool), ("language", text), ("sender_id", text)];
        for (name, kind) in own.into_iter().chain(crate::CALL_ENTRIES.map(|name| (name, text))) {
            self.entries.insert(MemoryKey::new(SYSTEM_NAMESPACE, name), plain_entry(kind));
        }
    }

    pub fn add_project(&mut self, root: Field) {
        let schema = root.child("schema");
        if schema.child("public").is_written() || schema.child("private").is_written() {
            let fix = "list the entries at the top level; only a skill's memory.yml has `schema`";
            schema.key_error("project memory is a flat map of entries", fix);
            self.incomplete.insert(PROJECT_NAMESPACE.into());
        } else {
            self.add_section(PROJECT_NAMESPACE, root, false, &mut HashSet::new());
        }
    }

    /// A later declaration replaces an earlier one, which is how an override changes a built-in skill's entry.
    pub fn add_skill(&mut self, skill: &str, root: Field) {
        let top = root.fields();
        top.get("access");
        let schema = top.get("schema").fields();
        let mut declared = HashSet::new();
        self.add_section(skill, schema.get("public"), false, &mut declared);
        self.add_section(skill, schema.get("private"), true, &mut declared);
        let sections: [(_, &[_]); 2] = [(&top, &["schema", "access"]), (&schema, &["public", "private"])];
        for (fields, known) in sections {
            for stray in fields.take_rest() {
                if !stray.is_map() {
                    fields.report_unknown(stray);
                    continue;
                }
                let otherwise = "a skill's entries go under `schema:`, then `public:` or `private:`";
                let fix = stray.report().suggest(stray.name, known.iter().copied(), otherwise);
                stray.key_error(format!("unknown key {}", stray.label()), fix);
                self.incomplete.insert(skill.into());
            }
        }
    }

    pub fn settable_in(&self, namespace: &str) -> impl Iterator<Item = &MemoryKey> {
        self.settable.get(namespace).into_iter().flatten().filter(|key| self.entries[*key].llm_settable)
    }

    fn add_section<'a>(
        &mut self,
        namespace: &str,
        section: Field<'a>,
        private: bool,
        declared: &mut HashSet<&'a str>,
    ) {
        if section.is_unreadable() {
            self.incomplete.insert(namespace.into());
        }
        for field in section.entries() {
            if !is_name(field.name) {
                field.key_error(
                    format!("`{}` cannot name an entry", field.name),
                    "use letters, digits, `_` and `-`",
                );
            } else if !declared.insert(field.name) {
                field.key_error(
                    format!("{} is both public and private", field.label()),
                    "keep one of the two",
                );
            } else {
                let (key, entry) = (MemoryKey::new(namespace, field.name), read_entry(field, namespace));
                if entry.llm_settable {
                    self.settable.entry(namespace.into()).or_default().push(key.clone());
                }
                self.entries.insert(key, Entry { private, ..entry });
            }
        }
    }
}

fn plain_entry(kind: EntryType) -> Entry {
    Entry {
        kind,
        enum_values: Vec::new(),
        digits: None,
        description: None,
        llm_settable: false,
        initial_value: None,
        private: false,
        pii: false,
        seed: false,
        write_once: false,
    }
}

fn read_entry(field: Field, namespace: &str) -> Entry {
    let fields = field.fields();
    let kind = fields.get("type").required("add a type, such as `type: text`").choice(&TYPES);
    let mut entry = plain_entry(kind.unwrap_or(EntryType::Any));
    entry.description = fields.get("description").text();
    entry.llm_settable = fields.get("llm_settable").bool().unwrap_or(false);
    entry.pii = fields.get("pii").bool().unwrap_or(false);

    let digits = fields.get("digits");
    if digits.is_set() && kind.is_some_and(|kind| kind != EntryType::Text) {
        digits.key_error("`digits` is for text entries", "use `type: text`, which keeps leading zeros");
    } else {
        entry.digits = digits.count(1..=64);
    }

    let choices = fields.get("enum_values");
    entry.enum_values =
        choices.list().into_iter().filter_map(|choice| read_choice(choice, entry.kind)).collect();
    if entry.kind == EntryType::Categorical
        && (!choices.is_set() || choices.json() == Value::Array(Vec::new()))
    {
        let message = format!("the categorical entry {} has no values", field.label());
        choices
            .coded("memory.missing_enum_values")
            .error(message, "list them: `enum_values: [first, second]`");
    }

    let (seed, mutable) = (fields.get("seed"), fields.get("mutable"));
    if namespace == PROJECT_NAMESPACE {
        entry.seed = seed.bool().unwrap_or(false);
        entry.write_once = !mutable.bool().unwrap_or(!entry.seed);
    } else {
        [seed, mutable].into_iter().for_each(|field| field.unused("it applies only to project memory"));
    }
    entry.initial_value = read_value(fields.get("initial_value"), &entry).filter(|value| !value.is_null());
    fields.unsupported(&["anonymization", "writable_by"]);
    entry
}

fn read_choice(field: Field, kind: EntryType) -> Option<Value> {
    let spelling = field.required("remove it, or put quotes around it").text()?;
    // `1.10` is not `1.1`.
    let value = match field.json() {
        Value::Number(number) if number.to_string() == spelling => Value::Number(number),
        value @ Value::Bool(_) if kind != EntryType::Text => value,
        _ => spelling.into(),
    };
    let kind = if kind == EntryType::List { EntryType::Any } else { kind };
    kind.convert(value).map_err(|reason| field.error("this value is not of the entry's type", reason)).ok()
}

/// A literal for `entry`.
pub fn read_value(field: Field, entry: &Entry) -> Option<Value> {
    let value = match (entry.kind, field.spelling()) {
        (EntryType::Text | EntryType::Categorical, Some(spelling)) => spelling.into(),
        _ => field.json(),
    };
    let report = |reason| {
        field
            .coded("memory.invalid_value")
            .error(format!("the value of {} does not fit", field.label()), reason);
    };
    entry.coerce(value).map_err(report).ok()
}
