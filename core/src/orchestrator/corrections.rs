//! A new value for an entry that a running block has collected, which takes the later steps again.

use super::Orchestrator;
use super::calls::arguments_of;
use crate::event::{Event, Origin, Purpose};
use crate::model::ToolCall;
use maestro_config::{MemoryKey, Skill, StepKind, framework};
use serde_json::{Map, Value};

/// Asked before a correction goes back past a tool whose effect stands.
pub const QUESTION: &str = "utter_ask_redo";

/// Where a running block has collected an entry.
pub struct Collected {
    depth: usize,
    step: String,
    /// A tool has acted since.
    is_acted_on: bool,
}

impl Orchestrator {
    pub(super) fn collected_at(&self, key: &MemoryKey) -> Option<Collected> {
        let (frame, skill) = (self.top()?, self.active_skill(&self.project)?);
        frame.blocks.iter().enumerate().find_map(|(depth, position)| {
            let steps = &skill.blocks[&position.block].steps;
            let collects = |id: &String| {
                matches!(steps.get(id).map(|step| &step.kind), Some(StepKind::Collect { key: its, .. }) if its == key)
            };
            let at = position.passed.iter().position(collects)?;
            Some(Collected { depth, step: position.passed[at].clone(), is_acted_on: at < position.acted_on })
        })
    }

    /// Goes back to the step that collected `key`, so that the steps after it see the new value.
    pub(super) fn rewind_to(&mut self, key: &MemoryKey) {
        let Some(Collected { depth, step, .. }) = self.collected_at(key) else { return };
        while self.top().is_some_and(|frame| frame.blocks.len() > depth + 1) {
            self.leave_block();
        }
        self.record(Event::StepReached { step });
    }

    /// Whether this write would lead through a tool that has acted, and so could repeat its effect.
    pub(super) fn would_redo(&self, (key, value): &(MemoryKey, Value)) -> bool {
        let new = self.project.memory[key].coerce(value.clone());
        new.is_ok_and(|new| self.value(key).unwrap_or(&Value::Null) != &new)
            && self.collected_at(key).is_some_and(|collected| collected.is_acted_on)
    }

    /// Keeps the writes as a call that waits for the user's yes.
    pub(super) fn hold_correction(&mut self, call: Option<ToolCall>, writes: Vec<(MemoryKey, Value)>) {
        let fields = Map::from_iter(writes.into_iter().map(|(key, value)| (key.to_string(), value)));
        let held = self.new_call(framework::SET_FIELDS, fields.into());
        let pending = self.top().and_then(|frame| frame.confirmation.as_ref());
        // A model may repeat the values beside the user's yes.
        if pending.is_some_and(|pending| pending.call.arguments == held.arguments) {
            self.turn.ask_again = true;
        } else {
            self.await_confirmation(held, Origin::Model, Vec::new());
        }
        if let Some(call) = call {
            self.answer_as_waiting(call);
        }
    }

    pub(super) fn resolve_correction(&mut self, skill: &Skill, held: &ToolCall, confirmed: bool) {
        self.turn.ask_again = true;
        if !confirmed {
            self.respond("utter_answer_kept", Purpose::Statement);
            return;
        }
        let writes = arguments_of(held).into_iter().filter_map(|(name, value)| {
            Some((self.project.resolve_entry(&skill.id, &name)?.0.clone(), value))
        });
        self.queue_writes(None, writes.collect(), Map::new());
    }
}

pub fn is_correction(tool: &str) -> bool {
    tool == framework::SET_FIELDS
}
