//! Tools that need the user's yes. What is confirmed is what runs.

use super::Orchestrator;
use super::corrections::{self, is_correction};
use super::turn_state::Owed;
use crate::builtin::answers;
use crate::event::{Event, Origin, Purpose};
use crate::model::ToolCall;
use maestro_config::{Confirmation, MemoryKey, Skill, ToolConstraint};
use serde_json::{Value, json};

impl Orchestrator {
    /// The entries that the tool's question would quote now.
    pub(super) fn quoted_by_confirmation(&self, skill: &Skill, tool: &str) -> Vec<MemoryKey> {
        question_for(skill, tool)
            .and_then(|response| self.variant(response))
            .map_or_else(Vec::new, |variant| self.quoted(&variant.text))
    }

    pub(super) fn request_confirmation(
        &mut self,
        skill: &Skill,
        constraint: &ToolConstraint,
        call: ToolCall,
        origin: Origin,
    ) {
        if self.top().is_some_and(|frame| frame.confirmation.is_some()) {
            return self.block_call(call, &origin, "A call is already waiting for the user's confirmation.");
        }
        if let Err(reason) = self.check_question(skill, &call) {
            return self.block_call(call, &origin, &reason);
        }
        let mut watched = self.quoted_by_confirmation(skill, &call.name);
        watched.extend(constraint.bind.values().cloned());
        let question = question_for(skill, &call.name).into_iter();
        let variants = question.flat_map(|response| self.project.responses[response].variants_in(&skill.id));
        watched.extend(
            variants.filter_map(|variant| variant.condition.as_ref()).flat_map(|when| when.keys()).cloned(),
        );
        self.await_confirmation(call.clone(), origin, watched);
        self.answer_as_waiting(call);
    }

    pub(super) fn answer_as_waiting(&mut self, call: ToolCall) {
        self.answer(call, json!({"status": "Not run yet. Waiting for the user to confirm."}));
    }

    pub(super) fn await_confirmation(&mut self, call: ToolCall, origin: Origin, watched: Vec<MemoryKey>) {
        self.record(Event::ConfirmationRequested { call, origin, watched });
        self.turn.calls.clear();
        (self.turn.owed, self.turn.yielded, self.turn.settled) = (Owed::Nothing, false, None);
    }

    /// Whether the question tells the truth about the call.
    fn check_question(&self, skill: &Skill, call: &ToolCall) -> Result<(), String> {
        for key in self.quoted_by_confirmation(skill, &call.name) {
            let name = key.entry();
            let value = self.value(&key).filter(|value| value.as_str() != Some(""));
            let value =
                value.ok_or_else(|| format!("The confirmation question quotes {name}, which is not set."))?;
            if let Some(argument) = call.arguments.get(name)
                && !self.project.memory[&key]
                    .coerce(argument.clone())
                    .is_ok_and(|argument| same(&argument, value))
            {
                return Err(format!(
                    "The argument {name} differs from the entry {name}, which the user would confirm."
                ));
            }
        }
        match question_for(skill, &call.name).map(|response| self.draft(response, Purpose::Question, &[])) {
            Some(None) => Err("The confirmation question is blank.".into()),
            _ => Ok(()),
        }
    }

    /// Returns whether the engine asked. Without a question of its own, it leaves that to a model.
    pub(super) fn ask_to_confirm(&mut self, skill: &Skill) -> bool {
        let pending = self.top().and_then(|frame| frame.confirmation.as_ref());
        match pending.and_then(|pending| question_for(skill, &pending.call.name)) {
            Some(question) => self.ask(question),
            None => !self.is_generative() && self.ask("utter_ask_confirm"),
        }
    }

    /// `resolve_tool_confirmation`
    pub(super) fn resolve_confirmation(&mut self, call: ToolCall, skill: &Skill, confirmed: bool) {
        let Some(pending) = self.top().and_then(|frame| frame.confirmation.clone()) else {
            return self.refuse(call, "Nothing is waiting for confirmation.");
        };
        if confirmed && !pending.question.answerable {
            if pending.question.message.is_some() {
                return self.refuse(call, "The user has not answered the question yet.");
            }
            // It was cut off or came before a digression, so it is asked again.
            self.turn.calls.clear();
            return self.answer(call, json!({"error": "The user has not heard the question yet."}));
        }
        if confirmed && self.user_said_no() {
            return self.refuse(call, "The user said no.");
        }
        self.record(Event::ConfirmationResolved { confirmed });
        self.answer(call, json!({"confirmed": confirmed}));
        let stored = self.new_call(&pending.call.name, pending.call.arguments);
        if is_correction(&stored.name) {
            self.resolve_correction(skill, &stored, confirmed);
        } else if !confirmed {
            self.deny(skill, &stored.name);
        } else if !self.gate_is_open(skill, &stored.name) {
            self.block_call(stored, &pending.origin, "Its requirements no longer hold, so it was not run.");
        } else {
            self.run_tool(&skill.id, stored, pending.origin);
        }
    }

    pub(super) fn user_said_no(&self) -> bool {
        self.speaks_english() && answers::is_refusal(&self.state.last_user_text)
    }

    fn deny(&mut self, skill: &Skill, tool: &str) {
        let denial = confirmation_of(skill, tool).and_then(|confirmation| confirmation.denial.as_deref());
        let stock = (!self.is_generative()).then_some("utter_confirmation_denied");
        let said =
            [denial, stock].into_iter().flatten().any(|response| self.respond(response, Purpose::Outcome));
        // More than a bare no may hold a correction, so the turn goes on.
        if said && (self.turn.by_rule || !self.is_generative()) {
            self.settle();
        } else {
            self.turn.owe(Owed::Here);
        }
    }
}

/// The response that asks for a yes to this call.
pub fn question_for<'a>(skill: &'a Skill, tool: &str) -> Option<&'a str> {
    match is_correction(tool) {
        true => Some(corrections::QUESTION),
        false => confirmation_of(skill, tool)?.question.as_deref(),
    }
}

fn confirmation_of<'a>(skill: &'a Skill, tool: &str) -> Option<&'a Confirmation> {
    skill.constraints.get(tool)?.confirmation.as_ref()
}

/// 50 and 50.0 are the same amount.
fn same(a: &Value, b: &Value) -> bool {
    a == b || a.is_f64() != b.is_f64() && a.as_f64().is_some_and(|number| b.as_f64() == Some(number))
}
