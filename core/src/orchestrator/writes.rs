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
            match self.settable_entry(skill, &name) {
                Ok(key) => accepted.push((key, value)),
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
        skill.settable.iter().filter(is_own_fact).filter(|key| !must_be_asked(skill, key))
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

    /// With `ask_before_filling`, only an answer to the question counts.
    pub(super) fn may_fill(&self, skill: &Skill, key: &MemoryKey) -> bool {
        let is_answer = || {
            let is_current = matches!(self.step_kind(&self.project), Some(StepKind::Collect { key: its, .. }) if its == key);
            is_current
                && self.top().and_then(|frame| frame.position()).is_some_and(|at| at.question.answerable)
        };
        !must_be_asked(skill, key) || is_answer() || self.collected_at(key).is_some()
    }

    pub(super) fn begin_writing(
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
        let skill = key.namespace().to_owned();
        if self.value(&key).is_some() && self.find_tool(&skill, &tool).is_some() {
            let call = self.new_call(&tool, json!({}));
            self.run_tool(&skill, call, Origin::Check { key, previous });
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

fn must_be_asked(skill: &Skill, key: &MemoryKey) -> bool {
    let mut steps = skill.blocks.values().flat_map(|block| block.steps.values());
    steps.any(|step| matches!(&step.kind, StepKind::Collect { key: its, ask_before_filling: true, .. } if its == key))
}
