//! The stack of running skills.

use crate::event::{Event, Origin, Purpose, Role, SkillRequest};
use crate::model::ToolCall;
use crate::orchestrator::is_correction;
use crate::{BotMessage, MessageId, phrases};
use maestro_config::{MemoryKey, Project, Step};
use std::collections::HashSet;
use std::ops::Range;

/// Bottom first. A *task* is a frame that is not a child, with the children above it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Stack(Vec<Frame>);

#[derive(Debug, Clone, PartialEq)]
pub struct Frame {
    pub skill: String,
    pub role: Role,
    pub resolves: Option<Box<SkillRequest>>,
    /// Otherwise the skill ends with its block.
    pub has_prose: bool,
    /// Outermost first.
    pub blocks: Vec<Position>,
    pub confirmation: Option<Pending>,
    /// The user said no to its last confirmation.
    pub was_refused: bool,
    /// Another task came in between, and the user has not come back to this one.
    pub parked: bool,
    /// The responses of the triggers that have fired.
    pub fired: Vec<String>,
    /// Entries written since the skill started.
    pub written: HashSet<MemoryKey>,
    pub last_said: LastSaid,
    /// The child that ended last, and whether it was cancelled.
    pub last_child: Option<(String, bool)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LastSaid {
    Nothing,
    Question,
    Statement,
    /// The wording for a tool's result.
    Outcome,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Position {
    pub block: String,
    pub step: String,
    /// The steps that led here, without loops.
    pub passed: Vec<String>,
    /// How many of those came before the last tool whose effect stands.
    pub acted_on: usize,
    pub question: Question,
    pub called: bool,
    /// The user refused this step's tool.
    pub declined: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Pending {
    pub call: ToolCall,
    pub origin: Origin,
    pub question: Question,
    watched: Vec<MemoryKey>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Question {
    /// The message that asked it. `None`: it has to be asked, for the first time or again.
    pub message: Option<MessageId>,
    /// The user heard it and has spoken since, or may.
    pub answerable: bool,
}

impl Stack {
    pub fn frames(&self) -> &[Frame] {
        &self.0
    }

    pub fn top(&self) -> Option<&Frame> {
        self.0.last()
    }

    pub fn find(&self, skill: &str) -> Option<&Frame> {
        self.0.iter().find(|frame| frame.skill == skill)
    }

    /// The frames of the topmost task.
    pub fn task(&self) -> &[Frame] {
        &self.0[self.task_start(self.0.len())..]
    }

    /// The frames of the task that `skill` is part of, if any.
    pub fn task_with(&self, skill: &str) -> &[Frame] {
        &self.0[self.task_span(skill).unwrap_or_default()]
    }

    fn task_span(&self, skill: &str) -> Option<Range<usize>> {
        let start = self.task_start(self.0.iter().position(|frame| frame.skill == skill)? + 1);
        let children = self.0[start + 1..].iter().take_while(|frame| frame.role == Role::Child).count();
        Some(start..start + 1 + children)
    }

    /// Where the task that holds the frame just below `end` starts.
    fn task_start(&self, end: usize) -> usize {
        self.0[..end].iter().rposition(|frame| frame.role != Role::Child).unwrap_or(0)
    }

    pub(super) fn top_mut(&mut self) -> Option<&mut Frame> {
        self.0.last_mut()
    }

    pub(super) fn question_mut(&mut self) -> Option<&mut Question> {
        self.top_mut()?.question_mut()
    }

    pub(super) fn push(&mut self, frame: Frame) {
        self.leave_top(frame.role == Role::Task);
        self.0.push(frame);
    }

    pub(super) fn resume(&mut self, skill: &str) {
        let Some(task) = self.task_span(skill) else { return };
        if task.end < self.0.len() {
            self.leave_top(true);
            self.0[task.start..].rotate_left(task.len());
        }
        if let Some(top) = self.top_mut() {
            top.parked = false;
        }
    }

    fn leave_top(&mut self, park: bool) {
        let Some(top) = self.top_mut() else { return };
        top.parked |= park;
        if let Some(question) = top.question_mut() {
            *question = Question::default();
        }
    }

    pub(super) fn remove(&mut self, skill: &str, cancelled: bool) {
        let Some(at) = self.0.iter().position(|frame| frame.skill == skill) else { return };
        if self.0.remove(at).role == Role::Child && at > 0 {
            self.0[at - 1].last_child = Some((skill.into(), cancelled));
        }
    }

    pub(super) fn written(&mut self, key: &MemoryKey, changed: bool) {
        for frame in &mut self.0 {
            frame.written.insert(key.clone());
            frame.confirmation.take_if(|pending| changed && pending.watched.contains(key));
        }
        // With other values it is another call, which the user has not refused.
        if let Some(position) = self.top_mut().and_then(|frame| frame.blocks.last_mut()) {
            position.declined &= !changed;
        }
    }

    pub(super) fn tool_acted(&mut self) {
        let start = self.task_start(self.0.len());
        for position in self.0[start..].iter_mut().flat_map(|frame| &mut frame.blocks) {
            position.acted_on = position.passed.len();
        }
    }

    pub(super) fn rearm(&mut self, response: Option<&str>) {
        for frame in &mut self.0 {
            frame.fired.retain(|fired| Some(fired.as_str()) != response);
        }
    }
}

impl Frame {
    pub(super) fn new(skill: &str, role: Role, has_prose: bool, resolves: Option<Box<SkillRequest>>) -> Self {
        Self {
            skill: skill.into(),
            role,
            resolves,
            has_prose,
            blocks: Vec::new(),
            confirmation: None,
            was_refused: false,
            parked: false,
            fired: Vec::new(),
            written: HashSet::new(),
            last_said: LastSaid::Nothing,
            last_child: None,
        }
    }

    pub fn position(&self) -> Option<&Position> {
        self.blocks.last()
    }

    /// `None` in prose.
    pub fn step<'a>(&self, project: &'a Project) -> Option<&'a Step> {
        self.position()?.step(&self.skill, project)
    }

    /// That of the pending confirmation, or else that of the current step.
    pub fn question(&self) -> Option<&Question> {
        let of_step = || self.position().map(|position| &position.question);
        self.confirmation.as_ref().map(|pending| &pending.question).or_else(of_step)
    }

    fn question_mut(&mut self) -> Option<&mut Question> {
        match &mut self.confirmation {
            Some(pending) => Some(&mut pending.question),
            None => self.blocks.last_mut().map(|position| &mut position.question),
        }
    }

    pub(super) fn said(&mut self, message: &BotMessage, purpose: &Purpose) {
        self.last_said = match purpose {
            Purpose::Filler | Purpose::Notice | Purpose::CheckIn => return,
            Purpose::Question => LastSaid::Question,
            _ if phrases::is_question(&message.text) => LastSaid::Question,
            Purpose::Outcome => LastSaid::Outcome,
            _ => LastSaid::Statement,
        };
        if let (Purpose::Question, Some(question)) = (purpose, self.question_mut()) {
            *question = Question { message: Some(message.id), answerable: false };
        }
    }

    pub(super) fn apply(&mut self, event: &Event) {
        match (event, self.blocks.last_mut()) {
            (Event::TriggerFired { response }, _) => self.fired.push(response.clone()),
            (Event::BlockEntered { block }, _) => {
                self.blocks.push(Position { block: block.clone(), ..Position::default() });
            }
            (Event::StepReached { step }, Some(position)) => position.reach(step),
            (Event::StepCalled, Some(position)) => position.called = true,
            (Event::BlockEnded { .. }, _) => {
                self.blocks.pop();
                self.confirmation.take_if(|pending| pending.origin == Origin::Step);
            }
            (Event::ConfirmationRequested { call, origin, watched }, _) => {
                let (call, origin, watched) = (call.clone(), origin.clone(), watched.clone());
                self.confirmation = Some(Pending { call, origin, watched, question: Question::default() });
            }
            (Event::ConfirmationResolved { confirmed }, position) => {
                let pending = self.confirmation.take();
                let by_step = pending.as_ref().is_some_and(|pending| pending.origin == Origin::Step);
                if pending.is_some_and(|pending| !is_correction(&pending.call.name)) {
                    self.was_refused = !confirmed;
                }
                if let Some(position) = position {
                    position.declined = by_step && !confirmed;
                }
            }
            _ => {}
        }
        // A correction has gone back to an earlier step, so what was to be confirmed may change.
        if matches!(event, Event::StepReached { .. }) {
            self.confirmation = None;
        }
    }
}

impl Position {
    pub fn step<'a>(&self, skill: &str, project: &'a Project) -> Option<&'a Step> {
        project.skills.get(skill)?.blocks.get(&self.block)?.steps.get(&self.step)
    }

    fn reach(&mut self, step: &str) {
        let mut passed = std::mem::take(&mut self.passed);
        passed.extend(Some(std::mem::take(&mut self.step)).filter(|left| !left.is_empty()));
        passed.truncate(passed.iter().position(|earlier| earlier == step).unwrap_or(passed.len()));
        let (block, acted_on) = (std::mem::take(&mut self.block), self.acted_on.min(passed.len()));
        *self = Self { block, step: step.into(), passed, acted_on, ..Self::default() };
    }
}
