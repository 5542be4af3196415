//! A conversation's state: the fold of its log. [`State::apply`] is the only way to change it.

mod history;
mod stack;
mod values;

pub use history::{BYTES_PER_TOKEN, History};
pub use stack::{Frame, LastSaid, Pending, Position, Question, Stack};
pub use values::{MASK, Values};

use crate::event::{Event, Origin, Purpose, Record, Role, ToolOutcome};
use crate::model::ToolCall;
use crate::{BotMessage, MessageId};
use maestro_config::{EntryType, MemoryKey, Project, StepKind};
use serde_json::{Value, json};
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

/// How many messages back a channel may report a cut.
const RECENT_MESSAGES: usize = 16;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Session {
    #[default]
    NotStarted,
    Open,
    Ended,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct State {
    pub next_seq: u64,
    pub last_event_at: i64,
    pub session: Session,
    /// How many of the `before_end` skills have been started.
    pub closing: Option<usize>,
    /// The destination of a transfer that is under way.
    pub transferring: Option<String>,
    /// The skills that the user has asked for, latest last.
    pub tasks: Vec<String>,
    pub values: Values,
    pub stack: Stack,
    pub history: History,
    /// A tool that has started and has no outcome yet.
    pub running: Option<Running>,
    pub last_user_text: String,
    /// Silences since the user last spoke.
    pub silences: u32,
    /// Verbatim messages of which the user heard nothing.
    pub unheard: Vec<Said>,
    /// The latest result of each tool, for buttons that come from one.
    pub results: HashMap<String, Arc<Value>>,
    pub recent: VecDeque<Said>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Running {
    pub skill: String,
    pub call: ToolCall,
    pub origin: Origin,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Said {
    pub message: BotMessage,
    pub purpose: Purpose,
}

impl State {
    /// The message that the user is answering.
    pub fn last_said(&self) -> Option<&Said> {
        self.recent.iter().rfind(|said| said.purpose != Purpose::CheckIn)
    }

    /// Whether the user's next words may be the value of a `pii` entry. In prose there is no telling which
    /// entry a question is after, so any that is still unset counts.
    pub fn awaits_pii(&self, project: &Project) -> bool {
        let Some((frame, skill)) =
            self.stack.top().and_then(|frame| Some((frame, project.skills.get(&frame.skill)?)))
        else {
            return false;
        };
        let is_wanted = |key: &MemoryKey| {
            project.memory.get(key).is_some_and(|entry| entry.pii) && self.values.get(project, key).is_none()
        };
        match frame.step(project).map(|step| &step.kind) {
            Some(StepKind::Collect { key, .. }) => is_wanted(key),
            _ => skill.settable.iter().any(is_wanted),
        }
    }

    pub fn apply(&mut self, record: &Record, project: &Project) {
        match &record.event {
            Event::SessionStarted { .. } => {
                *self = Self { session: Session::Open, values: self.values.cleared(), ..Self::default() };
            }
            Event::Closing => self.closing = Some(0),
            Event::SessionEnded => (self.session, self.stack) = (Session::Ended, Stack::default()),
            Event::TransferStarted { destination } => self.transferring = Some(destination.clone()),
            Event::TransferEnded { .. } => self.transferring = None,
            Event::User { text } => {
                self.history.push_user(text, project.integrations.max_prompt_tokens);
                (self.last_user_text, self.silences) = (text.clone(), 0);
                if let Some(question) = self.stack.question_mut() {
                    question.answerable |= question.message.is_some();
                }
            }
            Event::Silence | Event::Announced => {
                self.silences += u32::from(record.event == Event::Silence);
                // A "yes" now would answer "are you still there?", or the operator.
                self.lapse_question(project, true);
                self.recent.retain(|said| !matches!(said.purpose, Purpose::Suggestion(_)));
            }
            Event::Bot { message, purpose } => self.said(message, purpose),
            Event::Cut { message, heard } => self.cut(*message, *heard, project),
            Event::MemorySet { key, value } => {
                let changed = self.values.get(project, key).unwrap_or(&Value::Null) != value;
                self.values.set(key, value);
                self.stack.written(key, changed);
            }
            Event::SkillStarted { skill, role, block, resolves } => {
                self.values.reset(skill);
                if *role == Role::Task {
                    let wanted = resolves.as_ref().map_or(skill, |request| &request.skill);
                    self.tasks.retain(|task| task != wanted);
                    self.tasks.push(wanted.clone());
                }
                self.stack.push(Frame::new(skill, *role, block.is_none(), resolves.clone()));
                self.closing = match role {
                    Role::Task => None,
                    _ => self
                        .closing
                        .map(|done| done + usize::from(project.agent.before_end.get(done) == Some(skill))),
                };
            }
            Event::SkillResumed { skill } => self.stack.resume(skill),
            Event::SkillEnded { skill, cancelled } => self.stack.remove(skill, *cancelled),
            Event::CallAnswered { call, result } => {
                self.history.push_exchange(self.masked(call, project), result)
            }
            Event::ToolStarted { skill, call, origin } => {
                // Masked now, since the tool may clear the entry that an argument came from.
                let call = self.masked(call, project);
                self.running = Some(Running { skill: skill.clone(), call, origin: origin.clone() });
            }
            Event::ToolFinished { outcome, .. } => self.tool_finished(outcome, project),
            Event::ModelCalled { .. }
            | Event::ModelStopped { .. }
            | Event::Used(_)
            | Event::Answered(_)
            | Event::Keyed
            | Event::UserLeft
            | Event::TurnEnded => {}
            Event::TriggerFired { .. }
            | Event::BlockEntered { .. }
            | Event::StepReached { .. }
            | Event::StepCalled
            | Event::BlockEnded { .. }
            | Event::ConfirmationRequested { .. }
            | Event::ConfirmationResolved { .. } => {
                if let Some(frame) = self.stack.top_mut() {
                    frame.apply(&record.event);
                }
            }
        }
        (self.next_seq, self.last_event_at) = (record.seq + 1, record.at);
    }

    fn said(&mut self, message: &BotMessage, purpose: &Purpose) {
        self.history.push_bot(message);
        self.unheard.retain(|said| said.message.text != message.text);
        if self.recent.len() == RECENT_MESSAGES {
            self.recent.pop_front();
        }
        self.recent.push_back(Said { message: message.clone(), purpose: purpose.clone() });
        if let Some(frame) = self.stack.top_mut() {
            frame.said(message, purpose);
        }
    }

    fn cut(&mut self, id: MessageId, heard: usize, project: &Project) {
        let Some(at) = self.recent.iter().position(|said| said.message.id == id) else { return };
        let said = self.recent[at].clone();
        if heard >= said.message.text.len() {
            return;
        }
        self.history.cut(id, heard);
        match &said.purpose {
            Purpose::Notice => self.stack.rearm(said.message.response.as_deref()),
            // A caller who has already started needs no greeting.
            _ if said.message.response.as_deref() == Some("utter_greet") => {}
            Purpose::Statement | Purpose::Outcome if heard == 0 => self.unheard.push(said),
            Purpose::Question
                if self.stack.question_mut().is_some_and(|question| question.message == Some(id)) =>
            {
                self.lapse_question(project, heard > 0);
            }
            Purpose::Suggestion(_) => self.recent[at].purpose = Purpose::Reply,
            _ => {}
        }
    }

    /// The question has to be asked again. One that was `begun` may be answered meanwhile, unless the
    /// answer would be consent.
    fn lapse_question(&mut self, project: &Project, begun: bool) {
        let Some(frame) = self.stack.top() else { return };
        let is_consent = frame.confirmation.is_some()
            || matches!(frame.step(project).map(|step| &step.kind), Some(StepKind::Collect { key, .. })
                if project.memory.get(key).is_some_and(|entry| entry.kind == EntryType::Bool));
        if let Some(question) = self.stack.question_mut() {
            let posed = question.message.take().is_some() || question.answerable;
            question.answerable = posed && begun && !is_consent;
        }
    }

    fn tool_finished(&mut self, outcome: &ToolOutcome, project: &Project) {
        let Some(Running { skill, call, origin }) = self.running.take() else { return };
        if matches!(origin, Origin::Check { .. }) {
            return;
        }
        let rules = project.skills.get(&skill).and_then(|skill| skill.constraints.get(&call.name));
        if !matches!(outcome, ToolOutcome::Failed(_)) && !rules.is_some_and(|rules| rules.repeatable) {
            self.stack.tool_acted();
        }
        let result = outcome.as_result();
        self.history.push_exchange(self.masked(&call, project), &result);
        self.results.insert(call.name, Arc::new(result));
    }

    /// The engine may have taken arguments from `pii` entries, whose values the model must not see.
    fn masked(&self, call: &ToolCall, project: &Project) -> ToolCall {
        let mut call = call.clone();
        for argument in
            call.arguments.as_object_mut().into_iter().flat_map(|arguments| arguments.values_mut())
        {
            if !argument.is_boolean() && self.values.is_pii(project, argument) {
                *argument = json!(MASK);
            }
        }
        call
    }
}

impl ToolOutcome {
    /// As the model sees it.
    pub fn as_result(&self) -> Value {
        match self {
            Self::Succeeded(Value::Null) => json!({"ok": true}),
            Self::Succeeded(value) | Self::Failed(value) => value.clone(),
            Self::Crashed(reason) => json!({"error": reason}),
            Self::Unknown(reason) => json!({
                "error": format!("Outcome unknown: {reason}. It may have taken effect. Do not repeat it unless asked."),
            }),
        }
    }
}
