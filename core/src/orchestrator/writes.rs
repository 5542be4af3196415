//! Writes to memory, and who may make them.

use super::Orchestrator;
use super::turn_state::Owed;
use crate::event::{Event, Origin, Purpose, ToolOutcome};
use crate::model::ToolCall;
use crate::tools::POST_WRITE_PREFIX;
use maestro_config::{EntryType, MemoryKey, PROJECT_NAMESPACE, SYSTEM_NAMESPACE, Skill, StepKind};
use serde_json::{Map, Value, json};
use std::collections::VecDeque;

/// Of one value, as JSON.
const MAX_VALUE_BYTES: usize = 1024 * 1024;

/// Writes from the model or a button. They go one at a time, since each may have a post-write check.
#[derive(Debug, Clone)]
pub struct Writing {
    /// Answered once all are done.
    call: Option<ToolCall>,
    remaining: VecDeque<(MemoryKey, Value)>,
    /// The reason for each entry that was refused.
    refused: Map<String, Value>,
    /// Entries whose value changed.
    changed: Vec<MemoryKey>,
    /// A refusal needs no further words.
    explained: bool,
}

impl Orchestrator {
    /// The rules that bind every writer.
    pub(super) fn write(&mut self, key: &MemoryKey, value: Value) -> Result<(), String> {
        let entry =
            self.project.memory.get(key).ok_or_else(|| format!("{key} is not declared in a memory.yml"))?;
        let value = entry.coerce(value).map_err(|reason| format!("{key}: {reason}"))?;
        if value.to_string().len() > MAX_VALUE_BYTES {
            return Err(format!("{key}: a value may have at most {MAX_VALUE_BYTES} bytes"));
        }
        if entry.write_once && self.state.values.was_written(key) && self.value(key) != Some(&value) {
            return Err(format!("{key} is not mutable and already has a value"));
        }
        self.record(Event::MemorySet { key: key.clone(), value });
        Ok(())
    }

    /// `context.memory.get` in the running tool.
    pub fn tool_reads(&self, name: &str) -> Value {
        let value = self.state.running.as_ref().and_then(|running| {
            let (key, _) = self.project.resolve_entry(&running.skill, name)?;
            let is_near =
                [running.skill.as_str(), PROJECT_NAMESPACE, SYSTEM_NAMESPACE].contains(&key.namespace());
            self.value(key).filter(|_| is_near && self.project.can_read(&running.skill, key))
        });
        value.cloned().unwrap_or_default()
    }

    /// `context.memory.set` in the running tool.
    pub fn tool_writes(&mut self, name: &str, value: Value) -> Result<(), String> {
        let skill = &self.state.running.as_ref().ok_or("the tool call is over")?.skill;
        let (key, _) = (self.project.resolve_entry(skill, name)).ok_or_else(|| {
            format!("{name} is declared neither in skills/{skill}/memory.yml nor in memory.yml")
        })?;
        if !self.project.can_write(skill, key) {
            return Err(format!("{skill} may not write {key}"));
        }
        self.write(&key.clone(), value)
    }

    /// `set_fields` and `correct`.
    pub(super) fn set_fields(&mut self, call: ToolCall, skill: &Skill, fields: Map<String, Value>) {
        let (mut accepted, mut refused) = (Vec::new(), Map::new());
        for (name, value) in fields {
            match self.settable_entry(skill, &name).and_then(|key| self.guard_consent(skill, key, value)) {
                Ok(write) => accepted.push(write),
                Err(reason) => drop(refused.insert(name, reason.into())),
            }
        }
        self.begin_writing(Some(call), accepted, refused);
    }

    /// Values that came with `activate`. One that cannot be used is simply asked for later.
    pub(super) fn fill_at_start(&mut self, fields: Map<String, Value>) {
        let project = self.project.clone();
        let Some(skill) = self.active_skill(&project) else { return };
        let usable = fields.into_iter().filter_map(|(name, value)| {
            let (key, entry) = project.resolve_entry(&skill.id, &name)?;
            let offered = self.start_fields(skill).any(|offered| offered == key);
            Some((key.clone(), entry.coerce(value).ok().filter(|value| offered && !value.is_null())?))
        });
        let usable: Vec<_> = usable.collect();
        if !usable.is_empty() {
            self.begin_writing(None, usable, Map::new());
        }
    }

    /// What may be filled before the skill has said anything. Never a yes or no, which could be consent.
    pub(super) fn start_fields<'a>(&'a self, skill: &'a Skill) -> impl Iterator<Item = &'a MemoryKey> {
        let is_own_fact = |key: &&MemoryKey| {
            key.namespace() == skill.id && self.project.memory[*key].kind != EntryType::Bool
        };
        skill.settable.iter().filter(is_own_fact).filter(|key| !self.must_be_asked(skill, key))
    }

    fn settable_entry(&self, skill: &Skill, name: &str) -> Result<MemoryKey, &'static str> {
        let resolved = self.project.resolve_entry(&skill.id, name).map(|(key, _)| key);
        let key = resolved.filter(|key| skill.settable.contains(key)).ok_or("You cannot set this entry.")?;
        if self.may_fill(skill, key) {
            Ok(key.clone())
        } else {
            Err("The user has to be asked for this first.")
        }
    }

    /// A yes to an `ask_before_filling` entry comes only from the user, in answer to its question. So it never
    /// follows a plain no, and in place of an earlier no the entry is cleared, which asks the question again.
    fn guard_consent(
        &self,
        skill: &Skill,
        key: MemoryKey,
        value: Value,
    ) -> Result<(MemoryKey, Value), &'static str> {
        let entry = &self.project.memory[&key];
        let is_new_yes = entry.kind == EntryType::Bool
            && entry.coerce(value.clone()).is_ok_and(|value| value == true)
            && self.value(&key).is_none_or(|held| held != true);
        if !is_new_yes || !self.must_be_asked(skill, &key) {
            Ok((key, value))
        } else if self.user_said_no() {
            Err("The user said no.")
        } else if self.is_answer(&key) && self.value(&key).is_none() {
            Ok((key, value))
        } else {
            Ok((key, Value::Null))
        }
    }

    /// With `ask_before_filling`, only an answer to the question counts.
    pub(super) fn may_fill(&self, skill: &Skill, key: &MemoryKey) -> bool {
        !self.must_be_asked(skill, key) || self.is_answer(key) || self.collected_at(key).is_some()
    }

    fn is_answer(&self, key: &MemoryKey) -> bool {
        matches!(self.step_kind(&self.project), Some(StepKind::Collect { key: its, .. }) if its == key)
            && self.top().and_then(|frame| frame.position()).is_some_and(|at| at.question.answerable)
    }

    /// A project's entry is also kept from `skill` while another skill waits for its answer.
    fn must_be_asked(&self, skill: &Skill, key: &MemoryKey) -> bool {
        let waiting = self.state.stack.frames().iter().filter_map(|frame| frame.step(&self.project));
        skill.steps().chain(waiting).any(|step| {
            matches!(&step.kind, StepKind::Collect { key: its, ask_before_filling: true, .. } if its == key)
        })
    }

    pub(super) fn begin_writing(
        &mut self,
        call: Option<ToolCall>,
        writes: Vec<(MemoryKey, Value)>,
        refused: Map<String, Value>,
    ) {
        match writes.iter().any(|write| self.would_redo(write)) {
            true => self.hold_correction(call, writes),
            false => self.queue_writes(call, writes, refused),
        }
    }

    pub(super) fn queue_writes(
        &mut self,
        call: Option<ToolCall>,
        writes: Vec<(MemoryKey, Value)>,
        refused: Map<String, Value>,
    ) {
        let writing =
            Writing { call, remaining: writes.into(), refused, changed: Vec::new(), explained: false };
        self.turn.writing = Some(writing);
    }

    pub(super) fn write_next(&mut self, mut writing: Writing) {
        let Some((key, value)) = writing.remaining.pop_front() else { return self.finish_writing(writing) };
        let previous = self.value(&key).cloned().unwrap_or_default();
        match self.write(&key, value) {
            Err(reason) => drop(writing.refused.insert(key.entry().into(), reason.into())),
            Ok(()) if self.value(&key).unwrap_or(&Value::Null) == &previous => {}
            Ok(()) => {
                writing.changed.push(key.clone());
                self.check_write(key, previous);
            }
        }
        self.turn.writing = Some(writing);
    }

    fn check_write(&mut self, key: MemoryKey, previous: Value) {
        let tool = format!("{POST_WRITE_PREFIX}{}", key.entry());
        let project = self.project.clone();
        // A project's entry is checked by the active skill, or else by any other that has a check for it.
        let checks = |skill: &&Skill| {
            self.find_tool(&skill.id, &tool).is_some()
                && project.resolve_entry(&skill.id, key.entry()).is_some_and(|(its, _)| *its == key)
        };
        let checker = self.active_skill(&project).into_iter().chain(project.skills.values()).find(checks);
        if let Some(skill) = checker.filter(|_| self.value(&key).is_some()) {
            let call = self.new_call(&tool, json!({}));
            self.run_tool(&skill.id, call, Origin::Check { key, previous });
        }
    }

    /// A post-write check did not succeed. `wording` is its `on_failure` response.
    pub(super) fn undo_write(
        &mut self,
        key: MemoryKey,
        previous: Value,
        outcome: &ToolOutcome,
        wording: Option<&str>,
    ) {
        self.record(Event::MemorySet { key: key.clone(), value: previous });
        let wording = wording.or((!matches!(outcome, ToolOutcome::Failed(_))).then_some("utter_tool_error"));
        let explained = wording.is_some_and(|response| self.respond(response, Purpose::Reply));
        if let Some(writing) = &mut self.turn.writing {
            let result = outcome.as_result();
            writing.refused.insert(key.entry().into(), result.get("error").unwrap_or(&result).clone());
            writing.changed.retain(|changed| *changed != key);
            writing.explained = explained;
        }
    }

    fn finish_writing(&mut self, Writing { call, refused, changed, explained, .. }: Writing) {
        changed.iter().for_each(|key| self.rewind_to(key));
        let all_accepted = refused.is_empty();
        let result = if all_accepted {
            json!({"ok": true})
        } else {
            json!({"error": "Not saved.", "refused": refused})
        };
        let has_call = call.is_some();
        if let Some(call) = call {
            self.record(Event::CallAnswered { call, result });
        }
        if all_accepted {
            return;
        }
        // What follows in the batch took these values for granted.
        self.turn.calls.clear();
        self.turn.aside = None;
        if has_call && !explained && self.is_generative() {
            return self.turn.owe(Owed::Here);
        }
        if !explained {
            self.respond("utter_invalid_answer", Purpose::Reply);
        }
        self.turn.ask_again = true;
    }
}
