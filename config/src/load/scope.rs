//! Resolves the names that a file uses: entries, conditions over them, and skills.

use super::memory::Schema;
use super::report::Report;
use super::yaml::Field;
use crate::condition::Expr;
use crate::project::find_entry;
use crate::{
    Condition, Entry, EntryType, Location, MemoryKey, PROJECT_NAMESPACE, SYSTEM_NAMESPACE, built_in,
};
use indexmap::IndexMap;
use serde_json::Value;

/// What the project declares, gathered before anything that refers to it is read.
pub struct Names<'a> {
    pub report: &'a Report,
    pub memory: Schema,
    /// The ids of each skill's blocks; `None` if its file could not be read.
    pub skills: IndexMap<String, Option<Vec<String>>>,
    /// What `agent.<path>` reads.
    pub agent: Value,
}

impl Names<'_> {
    pub fn skill(&self, id: &str, at: &Location) -> Option<String> {
        let id = built_in::canonical(id);
        if self.skills.contains_key(id) {
            return Some(id.into());
        }
        let otherwise = format!("create skills/{id}/skill.md, or use the name of a skill's folder");
        let fix = self.report.suggest(id, self.skills.keys().map(String::as_str), otherwise);
        self.report.error("skill.unknown_skill", at, format!("there is no skill `{id}`"), fix);
        None
    }

    pub fn skill_in(&self, field: Field) -> Option<String> {
        self.skill(&field.text()?, &field.at())
    }
}

/// The names as one file may use them. Each lookup reports its own failure.
pub struct Scope<'a> {
    pub names: &'a Names<'a>,
    /// `None` for project responses, whose visibility is checked in each skill that sends them.
    pub skill: Option<&'a str>,
    pub deny_read: Vec<MemoryKey>,
    pub deny_write: Vec<MemoryKey>,
}

impl<'a> Scope<'a> {
    pub fn new(names: &'a Names<'a>, skill: Option<&'a str>) -> Self {
        Self { names, skill, deny_read: Vec::new(), deny_write: Vec::new() }
    }

    /// Applies the `access` section of the skill's `memory.yml`.
    pub fn with_access(self, access: Field) -> Self {
        let fields = access.strict_fields();
        let keys = |name| {
            let items = fields.get(name).list().into_iter();
            items.filter_map(|item| self.declared(&item.text()?, &item.at()).cloned()).collect()
        };
        Self { deny_read: keys("deny_read"), deny_write: keys("deny_write"), ..self }
    }

    pub fn entry(&self, key: &MemoryKey) -> &'a Entry {
        &self.names.memory.entries[key]
    }

    /// With no report. `name` is bare, `<namespace>.<entry>` or a full reference, as in the lookups below.
    pub fn find(&self, name: &str) -> Option<&'a MemoryKey> {
        find_entry(&self.names.memory.entries, self.own_namespace(), name).map(|(key, _)| key)
    }

    pub fn declared(&self, name: &str, at: &Location) -> Option<&'a MemoryKey> {
        self.find(name).or_else(|| {
            self.report_undeclared(name, at);
            None
        })
    }

    pub fn readable(&self, name: &str, at: &Location) -> Option<MemoryKey> {
        self.declared(name, at).filter(|key| self.check_readable(key, at)).cloned()
    }

    pub fn check_readable(&self, key: &MemoryKey, at: &Location) -> bool {
        let Some(skill) = self.skill else { return true };
        let (reason, fix) = if self.entry(key).private && key.namespace() != skill {
            ("is private to its skill", "move it under `public:` in that skill's memory.yml")
        } else if self.deny_read.contains(key) {
            ("is in this skill's `deny_read`", "remove it from that list, or do not read it here")
        } else {
            return true;
        };
        self.names.report.error("memory.unreadable_entry", at, format!("`{key}` {reason}"), fix);
        false
    }

    pub fn writable(&self, name: &str, at: &Location) -> Option<MemoryKey> {
        let key = self.declared(name, at)?;
        let (reason, fix) = if ![self.own_namespace(), PROJECT_NAMESPACE].contains(&key.namespace()) {
            ("cannot be written from this skill", "write an entry of this skill or of the project")
        } else if self.deny_write.contains(key) {
            ("is in this skill's `deny_write`", "remove it from that list, or do not write it here")
        } else {
            return Some(key.clone());
        };
        self.names.report.error("memory.unwritable_entry", at, format!("`{key}` {reason}"), fix);
        None
    }

    /// Whether an error elsewhere may be all that hides a bare name.
    pub fn is_incomplete(&self) -> bool {
        [self.own_namespace(), PROJECT_NAMESPACE]
            .iter()
            .any(|name| self.names.memory.incomplete.contains(*name))
    }

    /// `None` only if the key is absent.
    pub fn condition(&self, field: Field) -> Option<Condition> {
        if !field.is_written() {
            return None;
        }
        let field = field.coded("condition.malformed");
        if field.is_map() || field.is_list() {
            let fix = "write one expression, such as `session.project.verified == True`";
            field.error(format!("{} must be a condition, which is a string", field.label()), fix);
            return Some(Condition::never());
        }
        Some(
            field
                .filled()
                .text()
                .map_or_else(Condition::never, |text| self.parse_condition(&text, &field.at())),
        )
    }

    /// A faulty condition is reported, and never holds.
    pub fn parse_condition(&self, source: &str, at: &Location) -> Condition {
        // The grammar goes first: the words of a sentence are not worth a report each.
        if let Err(cause) = Condition::parse(source, &mut |_| Expr::Literal(Value::Null)) {
            let fix = "compare entries and literals with ==, !=, <, >, `in`, and join tests with `and`, `or`, `not`";
            self.names.report.error("condition.malformed", at, format!("malformed condition: {cause}"), fix);
            return Condition::never();
        }
        let mut resolved = true;
        let parsed = Condition::parse(source, &mut |name| {
            self.operand(name, at).unwrap_or_else(|| {
                resolved = false;
                Expr::Literal(Value::Null)
            })
        });
        let condition = parsed.ok().filter(|_| resolved).unwrap_or_else(Condition::never);
        for (key, value) in condition.equality_tests() {
            self.lint_equality(key, value, at);
        }
        condition
    }

    fn operand(&self, name: &str, at: &Location) -> Option<Expr> {
        if let Some(path) = name.strip_prefix("agent.") {
            return self.agent_value(path, at).map(Expr::Literal);
        }
        if MemoryKey::from_reference(name).is_some() {
            return self.readable(name, at).map(Expr::Entry);
        }
        let fix = match self.find(name).or_else(|| self.find(name.split_once('.')?.1)) {
            Some(key) => format!("write `session.{key}`"),
            None => "write `session.<skill or project>.<entry>` for an entry, and quotes around text".into(),
        };
        self.names.report.error("condition.bare_name", at, format!("`{name}` is not a full reference"), fix);
        None
    }

    fn agent_value(&self, path: &str, at: &Location) -> Option<Value> {
        let report = self.names.report;
        match path.split('.').try_fold(&self.names.agent, |value, key| value.get(key)) {
            Some(Value::Array(_) | Value::Object(_)) => {
                let message = format!("`agent.{path}` is not a single value");
                report.error("condition.malformed", at, message, "name one value, such as `agent.language`");
                None
            }
            Some(value) => Some(value.clone()),
            None => {
                let message = format!("agent.yml does not set `{path}`, so `agent.{path}` is always None");
                report.warning("condition.unset_agent_key", at, message, "set it, or check its spelling");
                Some(Value::Null)
            }
        }
    }

    /// Memory holds only coerced values, so a literal that coercion would change or refuse never matches.
    fn lint_equality(&self, key: &MemoryKey, literal: &Value, at: &Location) {
        let entry = self.entry(key);
        let fix = match entry.coerce(literal.clone()) {
            Ok(held) if crate::condition::equal(&held, literal) || entry.kind == EntryType::Any => return,
            Ok(Value::Null) => "compare it with None".into(),
            Ok(held) => format!("compare it with {held}"),
            Err(reason) => reason,
        };
        self.names.report.warning(
            "condition.never_equal",
            at,
            format!("`{key}` can never equal {literal}"),
            fix,
        );
    }

    fn report_undeclared(&self, name: &str, at: &Location) {
        let Names { report, memory, skills, .. } = self.names;
        let qualified = MemoryKey::from_reference(name).or_else(|| MemoryKey::from_qualified(name));
        let key = qualified.clone().unwrap_or_else(|| MemoryKey::new(self.own_namespace(), name));
        let namespace = key.namespace();
        if memory.incomplete.contains(namespace) || (qualified.is_none() && self.is_incomplete()) {
            return;
        }
        let similar = |otherwise: String| {
            let nearby = memory.entries.keys().filter(|other| {
                other.namespace() == namespace
                    || (qualified.is_none() && other.namespace() == PROJECT_NAMESPACE)
            });
            report.suggest(key.entry(), nearby.map(MemoryKey::entry), otherwise)
        };
        let fix = match (namespace, self.find(key.entry())) {
            (_, Some(other)) => format!("did you mean `session.{other}`?"),
            (PROJECT_NAMESPACE, _) => similar("declare it in the project's memory.yml".into()),
            (SYSTEM_NAMESPACE, _) => similar("use channel, is_voice, language or sender_id".into()),
            _ if skills.contains_key(namespace) => {
                similar(format!("declare it in skills/{namespace}/memory.yml"))
            }
            _ => {
                let namespaces = skills.keys().map(String::as_str).chain([PROJECT_NAMESPACE]);
                report.suggest(namespace, namespaces, "write `session.<skill or project>.<entry>`")
            }
        };
        report.error("memory.undeclared_entry", at, format!("no memory entry `{name}` is declared"), fix);
    }

    fn own_namespace(&self) -> &'a str {
        self.skill.unwrap_or(PROJECT_NAMESPACE)
    }
}
