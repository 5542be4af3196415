//! Deterministic progress: triggers, ordered blocks and finished skills. No model decides anything here.

use super::tasks::MAX_DEPTH;
use super::turn_state::Owed;
use super::{MAX_STEPS, Orchestrator};
use crate::event::{Event, Origin, Purpose, Role, SkillRequest};
use crate::state::{Frame, Position};
use maestro_config::{Parameter, Skill, StepKind, Target};
use serde_json::{Map, Value};

impl Orchestrator {
    /// Returns whether one was due.
    pub(super) fn fire_trigger(&mut self) -> bool {
        let Some(frame) = self.top().filter(|frame| !frame.parked) else { return false };
        let is_due = |when: &maestro_config::Condition| {
            when.keys().into_iter().any(|key| frame.written.contains(key)) && self.holds(when)
        };
        let triggers = self.project.skills[&frame.skill].triggers.iter();
        let due = triggers.filter(|trigger| !frame.fired.contains(&trigger.response));
        // Notices for the start come first, whatever their place in the list.
        let due = due
            .filter(|trigger| trigger.when.as_ref().is_none_or(is_due))
            .min_by_key(|due| due.when.is_some());
        let Some(response) = due.map(|trigger| trigger.response.clone()) else { return false };
        self.record(Event::TriggerFired { response: response.clone() });
        self.respond(&response, Purpose::Notice);
        true
    }

    /// Takes one step. Returns false if only the model or the user can go on.
    pub(super) fn advance(&mut self) -> bool {
        let project = self.project.clone();
        let Some(frame) = self.top() else { return self.advance_idle() };
        let skill = &project.skills[&frame.skill];
        if frame.parked {
            self.offer_to_resume();
            return true;
        }
        if frame.confirmation.is_some() {
            return self.ask_to_confirm(skill);
        }
        match (frame.position(), frame.step(&project)) {
            (Some(position), Some(step)) => self.run_step(skill, &position.clone(), &step.kind),
            _ => self.is_done(frame, skill) && self.finish_skill(),
        }
    }

    fn is_done(&self, frame: &Frame, skill: &Skill) -> bool {
        let has_spoken = self.turn.settled.is_some() && self.turn.owed == Owed::Nothing;
        if self.turn.finishing {
            return self.turn.owed == Owed::Nothing;
        }
        !frame.has_prose || has_spoken && skill.complete_when.as_ref().is_some_and(|done| self.holds(done))
    }

    /// Completes the top skill, unless the model first has to tell the user a result. Returns whether it did.
    pub(super) fn finish_skill(&mut self) -> bool {
        let is_last = self.top().is_some_and(|frame| frame.role == Role::Task && frame.resolves.is_none());
        if is_last && std::mem::take(&mut self.turn.unreported) {
            if self.is_generative() {
                self.turn.finishing = true;
                self.turn.owe(Owed::Anywhere);
                return false;
            }
            if self.turn.failed {
                self.respond("utter_tool_error", Purpose::Outcome);
            }
        }
        self.end_skill(false);
        true
    }

    fn run_step(&mut self, skill: &Skill, position: &Position, kind: &StepKind) -> bool {
        match kind {
            StepKind::Instructions { complete_when, .. } => {
                if !complete_when.as_ref().is_some_and(|done| self.holds(done)) {
                    return false;
                }
            }
            StepKind::Collect { key, utterance, .. } => {
                if self.value(key).is_none() {
                    return utterance.as_ref().is_some_and(|response| self.ask(response));
                }
            }
            StepKind::Say(response) => {
                self.respond(response, Purpose::Statement);
            }
            // The message that opened the session is what the opener listens for.
            StepKind::Listen if self.turn.input.is_some() => self.turn.opening = false,
            StepKind::Listen => (self.turn.over, self.turn.words_due) = (true, false),
            StepKind::Hangup => {
                self.hang_up();
                return true;
            }
            StepKind::ExecuteTool { .. } if position.declined => return self.leave_declined(),
            // A turn cannot be given up while a tool runs, so the step that passes the limit starts none.
            StepKind::ExecuteTool { .. } if self.turn.steps >= MAX_STEPS => return true,
            StepKind::ExecuteTool { tool, parameters } => {
                if !self.gate_is_open(skill, tool) {
                    return false;
                }
                let value = |parameter: &Parameter| match parameter {
                    Parameter::Literal(value) => value.clone(),
                    Parameter::Memory(key) => self.value(key).cloned().unwrap_or_default(),
                };
                let arguments: Map<_, _> =
                    parameters.iter().map(|(name, given)| (name.clone(), value(given))).collect();
                let call = self.new_call(tool, arguments.into());
                self.call_tool(call, Origin::Step);
                return true;
            }
            StepKind::SetMemory(writes) => {
                for (key, value) in writes {
                    if let Err(reason) = self.write(key, value.clone()) {
                        self.step_failed(&reason, "utter_internal_error");
                        return true;
                    }
                }
            }
            StepKind::Call(target) if !position.called => {
                self.record(Event::StepCalled);
                self.call_target(skill, target);
                return true;
            }
            StepKind::Transfer(destination) if !position.called => {
                self.record(Event::StepCalled);
                self.turn.transfer = Some(destination.clone());
                return true;
            }
            StepKind::Link(target) => {
                self.link(skill, target);
                return true;
            }
            StepKind::End => {
                self.leave_block();
                return true;
            }
            StepKind::Noop | StepKind::Call(_) | StepKind::Transfer(_) => {}
        }
        self.pass_step();
        true
    }

    /// Whether the current step needs nothing from the user or the model.
    pub(super) fn step_is_ready(&self) -> bool {
        let (Some(frame), Some(skill)) = (self.top(), self.active_skill(&self.project)) else { return false };
        let is_held = frame.confirmation.is_some() || frame.position().is_some_and(|at| at.declined);
        match self.step_kind(&self.project) {
            None | Some(StepKind::Instructions { .. } | StepKind::Collect { .. }) => false,
            Some(StepKind::ExecuteTool { tool, .. }) => !is_held && self.gate_is_open(skill, tool),
            Some(_) => !is_held,
        }
    }

    /// Puts the top frame's question, if it is still to be asked and now is the time.
    pub(super) fn ask(&mut self, response: &str) -> bool {
        let is_due =
            self.turn.ask_again || self.top().and_then(Frame::question).is_some_and(|q| q.message.is_none());
        is_due && self.turn.may_ask() && self.respond(response, Purpose::Question)
    }

    /// The user refused a step's tool and changed nothing, so the steps after it cannot run.
    fn leave_declined(&mut self) -> bool {
        if !self.turn.may_ask() {
            return false;
        }
        self.give_up_steps();
        true
    }

    /// A child was cancelled. Prose is told so and a branch can find out, but a step that does neither would go
    /// on as if the child had done its work.
    pub(super) fn child_cancelled(&mut self) {
        if matches!(self.step_kind(&self.project), Some(StepKind::Call(_))) && !self.step_branches() {
            self.give_up_steps();
        }
    }

    pub(super) fn give_up_steps(&mut self) {
        if self.top().is_some_and(|frame| frame.has_prose) {
            while self.leave_block() {}
            self.settle();
        } else {
            self.end_skill(true);
        }
    }

    /// Whether what follows a failed tool can tell: a branch, a response with conditions, or the model. Any
    /// other step would go on as if the tool had done its work.
    pub(super) fn failure_is_noticed(&self) -> bool {
        let task = self.state.stack.task();
        // A caller whose profile could not be loaded is still greeted.
        if task.first().is_some_and(|root| root.role == Role::Engine) {
            return true;
        }
        let verdict = |frame: &Frame| {
            let skill = &self.project.skills[&frame.skill];
            let mut positions = frame.blocks.iter().rev();
            positions.find_map(|at| self.notices_failure(skill, at)).or(frame.has_prose.then_some(true))
        };
        task.iter().rev().find_map(verdict).unwrap_or(true)
    }

    /// `None` if the block ends before anything is said or done.
    fn notices_failure(&self, skill: &Skill, from: &Position) -> Option<bool> {
        let steps = &skill.blocks[&from.block].steps;
        let (mut id, mut step) = (&from.step, &steps[&from.step]);
        if matches!(step.kind, StepKind::Instructions { .. }) {
            return Some(true);
        }
        for _ in 0..steps.len() {
            let next = match step.next.first() {
                Some(branch) if branch.condition.is_some() => return Some(true),
                Some(branch) => steps.get_key_value(branch.then.as_ref()?),
                None => steps.get_index(steps.get_index_of(id)? + 1),
            };
            (id, step) = next?;
            match &step.kind {
                StepKind::Noop | StepKind::SetMemory(_) => {}
                StepKind::End => return None,
                StepKind::Instructions { .. } => return Some(true),
                StepKind::Say(response) => {
                    return Some(self.project.responses[response].variants_in(&skill.id).len() > 1);
                }
                _ => return Some(false),
            }
        }
        Some(false)
    }

    pub(super) fn step_failed(&mut self, reason: &str, apology: &str) {
        let frame = self.top();
        let (skill, step) =
            (frame.map(|frame| &frame.skill), frame.and_then(Frame::position).map(|at| &at.step));
        tracing::warn!(skill, step, reason, "a step failed, so its task is cancelled");
        self.respond(apology, Purpose::Outcome);
        self.abandon_task();
    }

    fn call_target(&mut self, skill: &Skill, target: &Target) {
        let result = match &target.block {
            Some(block) if target.skill == skill.id => self.try_enter_block(block),
            _ => self.request_skill(request_for(target), Role::Child),
        };
        if let Err(reason) = result {
            self.step_failed(&reason, "utter_precondition_unmet");
        }
    }

    fn link(&mut self, skill: &Skill, target: &Target) {
        self.leave_block();
        if let Some(block) = target.block.as_ref().filter(|_| target.skill == skill.id) {
            return self.enter_block(block);
        }
        let Some(frame) = self.pop_skill(false) else { return };
        self.close_if_declined(&frame.skill);
        // What the opener hands over to is the user's task like any other.
        let role =
            if frame.role == Role::Engine && self.state.closing.is_none() { Role::Task } else { frame.role };
        let started = match frame.resolves {
            Some(request) if self.may_start(&target.skill) => {
                self.push_skill(&target.skill, target.block.clone(), role, Some(*request));
                Ok(())
            }
            _ => self.request_skill(request_for(target), role),
        };
        if let Err(reason) = started {
            tracing::warn!(skill = skill.id, reason, "a link could not be followed");
            self.respond("utter_precondition_unmet", Purpose::Statement);
            self.turn.wrap_up_due = true;
        }
    }

    pub(super) fn try_enter_block(&mut self, block: &str) -> Result<(), String> {
        if self.top().is_some_and(|frame| frame.blocks.len() >= MAX_DEPTH) {
            return Err("Blocks are nested too deeply.".into());
        }
        self.enter_block(block);
        Ok(())
    }

    pub(super) fn enter_block(&mut self, block: &str) {
        let project = self.project.clone();
        self.record(Event::BlockEntered { block: block.into() });
        self.go_to(self.active_skill(&project).and_then(|skill| skill.blocks[block].steps.keys().next()));
    }

    /// Returns whether there was a block to leave.
    pub(super) fn leave_block(&mut self) -> bool {
        let Some((frame, position)) = self.top().and_then(|frame| Some((frame, frame.position()?))) else {
            return false;
        };
        self.record(Event::BlockEnded { skill: frame.skill.clone(), block: position.block.clone() });
        self.turn.settled = None;
        self.turn.moved_on();
        true
    }

    /// Moves to the step that follows the current one.
    pub(super) fn pass_step(&mut self) {
        let project = self.project.clone();
        let (Some(skill), Some(position)) =
            (self.active_skill(&project), self.top().and_then(Frame::position))
        else {
            return;
        };
        let steps = &skill.blocks[&position.block].steps;
        let (at, _, step) = steps.get_full(&position.step).expect("a turn begins by dropping stale frames");
        let below = || steps.get_index(at + 1).map(|(id, _)| id);
        let branch = step.next.iter().find(|branch| self.allows(&branch.condition));
        self.go_to(branch.map_or_else(below, |branch| branch.then.as_ref()));
    }

    /// `None` is the end of the block.
    fn go_to(&mut self, step: Option<&String>) {
        let Some(step) = step else {
            self.leave_block();
            return;
        };
        self.record(Event::StepReached { step: step.clone() });
        self.turn.moved_on();
        let project = self.project.clone();
        if let Some(StepKind::Collect { key, ask_before_filling: true, .. }) = self.step_kind(&project)
            && self.value(key).is_some()
        {
            self.record(Event::MemorySet { key: key.clone(), value: Value::Null });
        }
    }

    pub(super) fn step_kind<'a>(&self, project: &'a maestro_config::Project) -> Option<&'a StepKind> {
        Some(&self.top()?.step(project)?.kind)
    }
}

fn request_for(target: &Target) -> SkillRequest {
    SkillRequest { skill: target.skill.clone(), block: target.block.clone(), fields: Map::new() }
}
