//! Starting, parking, resuming and ending skills, and closing the session.

use super::Orchestrator;
use super::turn_state::Owed;
use crate::event::{Event, Purpose, Role, SkillRequest};
use crate::state::{Frame, LastSaid};
use maestro_config::{Availability, MemoryKey, built_in};

/// Skills on the stack, and blocks within one skill.
pub const MAX_DEPTH: usize = 16;

impl Orchestrator {
    /// Starts a skill, or the one that resolves its precondition. Says why not otherwise.
    pub(super) fn request_skill(&mut self, request: SkillRequest, role: Role) -> Result<(), String> {
        let project = self.project.clone();
        let skill = project.skills.get(&request.skill).ok_or("There is no such skill.")?;
        let precondition = skill.precondition.as_ref().and_then(|name| project.agent.preconditions.get(name));
        let resolver =
            precondition.filter(|unmet| !self.holds(&unmet.satisfied_when)).map(|unmet| &unmet.resolve_with);
        for id in [Some(&skill.id), resolver].into_iter().flatten() {
            let skill = &project.skills[id];
            if skill.availability == Availability::Disabled || !self.allows(&skill.requires) {
                return Err(format!("{id} is not available now."));
            }
        }
        // Another task may have stopped in a skill that this one needs. The newer request takes its place.
        for id in [Some(&skill.id), resolver].into_iter().flatten() {
            if role == Role::Child && self.state.stack.task().iter().any(|own| own.skill == *id) {
                continue;
            }
            let task = self.state.stack.task_with(id).iter().rev();
            for skill in task.map(|frame| frame.skill.clone()).collect::<Vec<_>>() {
                self.record(Event::SkillEnded { skill, cancelled: true });
            }
        }
        if let Some(running) =
            [Some(&skill.id), resolver].into_iter().flatten().find(|id| self.state.stack.find(id).is_some())
        {
            return Err(format!("{running} is already running."));
        }
        if self.state.stack.frames().len() >= MAX_DEPTH {
            return Err("Too many tasks are open. Finish or cancel one first.".into());
        }
        if role == Role::Task {
            self.make_way(false);
        }
        match resolver {
            Some(resolver) => self.push_skill(resolver, None, role, Some(request)),
            None => {
                self.push_skill(&skill.id, request.block, role, None);
                self.fill_at_start(request.fields);
            }
        }
        Ok(())
    }

    pub(super) fn push_skill(
        &mut self,
        skill: &str,
        block: Option<String>,
        role: Role,
        resolves: Option<SkillRequest>,
    ) {
        let block = block.or_else(|| Some(self.project.skills[skill].entry_block()?.id.clone()));
        let resolves = resolves.map(Box::new);
        self.record(Event::SkillStarted { skill: skill.into(), role, block: block.clone(), resolves });
        (self.turn.wrap_up_due, self.turn.finishing) = (false, false);
        self.turn.moved_on();
        if let Some(block) = block {
            self.enter_block(&block);
        }
    }

    pub(super) fn resume_skill(&mut self, skill: &str) {
        self.make_way(true);
        self.record(Event::SkillResumed { skill: skill.into() });
        self.turn.wrap_up_due = false;
    }

    /// Before another task comes to the top, ends the one there if nobody would want it back.
    fn make_way(&mut self, for_parked_task: bool) {
        let (Some(root), Some(top)) = (self.state.stack.task().first(), self.top()) else { return };
        if root.role == Role::Engine {
            // An opener may still have to identify the user. The others only ask what the user has now said.
            if root.skill != built_in::SESSION_START || root.blocks.is_empty() {
                self.drop_task(true);
            }
            return;
        }
        let is_side_task = self.state.stack.frames().len() > 1;
        let has_answered = match top.last_said {
            LastSaid::Outcome => true,
            LastSaid::Statement => is_side_task,
            LastSaid::Question => for_parked_task && top.written.is_empty(),
            LastSaid::Nothing => false,
        };
        let in_prose = top.role == Role::Task && top.blocks.is_empty() && top.confirmation.is_none();
        let may_end = !top.parked
            && top.resolves.is_none()
            && self.allows(&self.project.skills[&top.skill].complete_when);
        if has_answered && in_prose && may_end {
            self.drop_task(false);
        }
    }

    /// Ends the top skill, and does what its ending calls for.
    pub(super) fn end_skill(&mut self, cancelled: bool) {
        let Some(frame) = self.pop_skill(cancelled) else { return };
        if let Some(destination) = self.transfer_after(&frame).filter(|_| !cancelled) {
            self.turn.transfer = Some(destination.clone());
        }
        let declined_resume = self.said_no(&frame.skill, "wants_to_resume");
        match (frame.resolves, frame.skill.as_str()) {
            (Some(request), _) => self.take_up(*request, frame.role, cancelled),
            (_, built_in::COMPLETED) if !cancelled => self.close_if_declined(&frame.skill),
            (_, built_in::CONTINUE_INTERRUPTED) if declined_resume || cancelled => {
                self.drop_task(true);
                self.turn.wrap_up_due = true;
            }
            (_, built_in::CONTINUE_INTERRUPTED) => self.unpark(),
            // The decline is the whole answer.
            (_, built_in::UNSUPPORTED_REQUEST) => self.settle(),
            _ if cancelled && frame.role == Role::Child => self.child_cancelled(),
            _ => self.turn.wrap_up_due = frame.role == Role::Task,
        }
    }

    fn said_no(&self, skill: &str, entry: &str) -> bool {
        self.value(&MemoryKey::new(skill, entry)) == Some(&false.into())
    }

    /// Begins to close the session if `ended` is the wrap-up and the user wants nothing more.
    pub(super) fn close_if_declined(&mut self, ended: &str) {
        if ended == built_in::COMPLETED
            && self.said_no(ended, "wants_to_continue")
            && self.state.closing.is_none()
        {
            self.record(Event::Closing);
        }
    }

    /// Goes on with a request once the skill that resolves its precondition has ended.
    fn take_up(&mut self, request: SkillRequest, role: Role, cancelled: bool) {
        let name = self.project.skills.get(&request.skill).and_then(|skill| skill.precondition.as_ref());
        let precondition = name.and_then(|name| self.project.agent.preconditions.get(name));
        let met = precondition.is_none_or(|precondition| self.holds(&precondition.satisfied_when));
        self.turn.unreported = false;
        if cancelled {
            self.turn.wrap_up_due = role == Role::Task;
        } else if !met || self.request_skill(request, role).is_err() {
            self.respond("utter_precondition_unmet", Purpose::Statement);
            self.turn.wrap_up_due = role == Role::Task;
        }
        // The step that called the skill cannot go on as if it had run.
        if role == Role::Child && !met && self.top().is_some_and(|parent| !parent.blocks.is_empty()) {
            self.abandon_task();
        }
    }

    /// Ends the top skill and nothing else.
    pub(super) fn pop_skill(&mut self, cancelled: bool) -> Option<Frame> {
        let frame = self.top()?.clone();
        self.record(Event::SkillEnded { skill: frame.skill.clone(), cancelled });
        (self.turn.finishing, self.turn.settled) = (false, None);
        self.turn.moved_on();
        Some(frame)
    }

    fn drop_task(&mut self, cancelled: bool) {
        for _ in 0..self.state.stack.task().len() {
            self.pop_skill(cancelled);
        }
    }

    /// Cancels the top task, parents included, since their later steps assume that this one worked.
    pub(super) fn abandon_task(&mut self) {
        let by_user = self.state.stack.task().first().is_some_and(|root| root.role == Role::Task);
        self.drop_task(true);
        self.turn.wrap_up_due = by_user;
    }

    pub(super) fn cancel_all(&mut self) {
        while self.pop_skill(true).is_some() {}
    }

    fn unpark(&mut self) {
        if let Some(skill) = self.top().map(|frame| frame.skill.clone()) {
            self.record(Event::SkillResumed { skill });
        }
    }

    /// A parked task is on top again.
    pub(super) fn offer_to_resume(&mut self) {
        let root = &self.state.stack.task()[0];
        if root.role == Role::Engine || !self.may_start(built_in::CONTINUE_INTERRUPTED) {
            return self.unpark();
        }
        let wanted = root.resolves.as_ref().and_then(|request| self.project.skills.get(&request.skill));
        let name = wanted.unwrap_or(&self.project.skills[&root.skill]).name.clone();
        self.start_built_in(built_in::CONTINUE_INTERRUPTED, [("interrupted_task_name", name.into())]);
    }

    /// The stack is empty. Returns whether there was something to do about that.
    pub(super) fn advance_idle(&mut self) -> bool {
        let project = self.project.clone();
        if let Some(started) = self.state.closing {
            match project.agent.before_end.get(started) {
                Some(skill) => {
                    let may_start = self.may_start(skill);
                    self.push_skill(skill, None, Role::Engine, None);
                    if !may_start {
                        self.pop_skill(true);
                    }
                }
                None => self.end_session(),
            }
            return true;
        }
        let due = self.turn.wrap_up_due
            && self.turn.may_ask()
            && !self.turn.said_question
            && !self.turn.said_farewell
            && self.may_start(built_in::COMPLETED);
        if due {
            self.start_built_in(built_in::COMPLETED, []);
        }
        due
    }

    /// Ends the conversation, after the `before_end` skills unless they are what is being ended.
    pub(super) fn hang_up(&mut self) {
        self.cancel_all();
        self.turn.calls.clear();
        (self.turn.owed, self.turn.yielded) = (Owed::Nothing, false);
        match self.state.closing {
            Some(_) => self.end_session(),
            None => self.record(Event::Closing),
        }
    }

    pub(super) fn end_session(&mut self) {
        if !self.turn.said_farewell {
            self.respond("utter_hangup_goodbye", Purpose::Reply);
        }
        self.record(Event::SessionEnded);
    }
}
