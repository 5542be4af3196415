//! The orchestrator: a state machine without I/O.
//!
//! Its one rule: give it one [`Input`] and the time, then take every [`Command`]. It has at most one
//! [`Job`] under way, and waits for that job's input before it goes on.
//!
//! ```text
//! orchestrator.handle(input, now);
//! for command in orchestrator.take_commands() { ... }
//! wake at orchestrator.deadline(), with Input::Timeout
//! ```

mod arguments;
mod calls;
mod confirmation;
mod corrections;
mod framework;
mod generated;
mod grounding;
mod offer;
mod opening;
mod prompt;
mod render;
mod replies;
mod schemas;
mod speech;
mod standing;
mod steps;
mod tasks;
#[cfg(test)]
mod tests;
mod transfers;
mod turn_state;
mod understanding;
mod writes;

pub(crate) use corrections::is_correction;
pub(crate) use render::plain;

use crate::builtin::{Decision, Situation};
use crate::event::{Event, Origin, Purpose, Record, ToolOutcome};
use crate::model::{ModelRequest, ToolCall, Usage};
use crate::references::Passage;
use crate::state::{Frame, Session, State, Values};
use crate::tools::{Catalog, HookError, HookPayload, Invocation};
use crate::{ConversationId, Medium, MessageId, Outcome, Reply, Turn};
use maestro_config::{Condition, MemoryKey, Project, Provider, Skill};
use serde_json::Value;
use speech::Draft;
use std::sync::Arc;
use turn_state::{Owed, TurnState};

/// In one turn.
pub const MAX_MODEL_CALLS: usize = 10;
pub const MAX_STEPS: usize = 200;

/// Milliseconds since the Unix epoch.
pub type Time = i64;

#[derive(Debug)]
pub enum Input {
    /// Only while no turn is running.
    Turn(Turn),
    /// A proposed turn is now real, so a tool that waited for that starts now.
    Commit,
    Interrupt,
    Cut {
        message: MessageId,
        heard: usize,
    },
    /// One that [follows its turn](Event::follows_its_turn).
    News(Event),
    Timeout,
    ModelText(String),
    /// The text so far broke off, and a whole new reply follows.
    ModelRestarted,
    ModelDone {
        calls: Vec<ToolCall>,
        usage: Usage,
    },
    /// A hook refused the reply, with this feedback.
    ModelRetry(String),
    ModelFailed(String),
    Understood(Decision),
    Found(Result<Vec<Passage>, String>),
    Rephrased(Option<String>),
    Modified(Result<HookPayload, HookError>),
    /// `context.send`
    ToolSaid(String),
    ToolDone(ToolOutcome),
}

#[derive(Debug, Clone)]
pub enum Command {
    Record(Record),
    Reply(Reply),
    Start(Job),
    CancelJob,
    Observe(HookPayload),
}

#[derive(Debug, Clone)]
pub enum Job {
    /// Gives any number of `ModelText` and `ModelRestarted`, then `ModelDone`, `ModelRetry` or `ModelFailed`.
    CallModel { request: ModelRequest, iteration: usize },
    /// Gives `Understood`.
    Understand(Situation),
    /// Gives `Found`.
    Search(String),
    /// Gives `Rephrased`.
    Rephrase(ModelRequest),
    /// Gives `Modified`.
    Modify(HookPayload),
    /// Gives any number of `ToolSaid`, then `ToolDone`. The only job that has effects.
    RunTool(Invocation),
}

/// The job under way, with what is needed to go on after it.
#[derive(Debug, Clone)]
enum Wait {
    Model(generated::Generated),
    Understanding,
    Search(ToolCall),
    Rephrasing { draft: Draft, deadline: Time },
    IncomingHook { typed: bool },
    OutgoingHook(Draft),
    CallHook { call: ToolCall, origin: Origin },
    ResultHook(ToolOutcome),
    Tool { deadline: Time, holding_line_at: Option<Time> },
}

/// Cheap to copy: a proposed turn runs while a copy keeps the state to go back to.
#[derive(Debug, Clone)]
pub struct Orchestrator {
    project: Arc<Project>,
    catalog: Arc<Catalog>,
    medium: Medium,
    state: State,
    turn: TurnState,
    wait: Option<Wait>,
    now: Time,
    commands: Vec<Command>,
}

impl Orchestrator {
    /// `log` is the conversation's latest session.
    pub fn new(
        project: Arc<Project>,
        catalog: Arc<Catalog>,
        id: &ConversationId,
        medium: Medium,
        log: &[Record],
    ) -> Self {
        let values = Values::with_system([
            ("channel", id.channel.as_str().into()),
            ("sender_id", id.sender.as_str().into()),
            ("is_voice", (medium == Medium::Voice).into()),
            ("language", project.agent.language.as_str().into()),
        ]);
        let mut state = State { values, ..State::default() };
        log.iter().for_each(|record| state.apply(record, &project));
        Self {
            project,
            catalog,
            medium,
            state,
            turn: TurnState::default(),
            wait: None,
            now: 0,
            commands: Vec::new(),
        }
    }

    pub fn handle(&mut self, input: Input, now: Time) {
        let waited = now - std::mem::replace(&mut self.now, now);
        match input {
            Input::Turn(turn) => self.begin(turn),
            Input::Commit => self.postpone_tool_deadlines(waited),
            Input::Interrupt => self.interrupt(),
            Input::Cut { message, heard } => self.record(Event::Cut { message, heard }),
            Input::News(event) => self.record(event),
            Input::Timeout => self.time_out(),
            Input::ModelText(text) => self.model_text(&text),
            Input::ModelRestarted => self.model_restarted(),
            Input::ToolSaid(text) => self.tool_said(&text),
            result => self.job_done(result),
        }
        while self.turn.running && self.wait.is_none() {
            self.proceed();
        }
    }

    pub fn take_commands(&mut self) -> Vec<Command> {
        std::mem::take(&mut self.commands)
    }

    /// Models, hooks and searches keep their own deadlines.
    pub fn deadline(&self) -> Option<Time> {
        match self.wait.as_ref()? {
            Wait::Tool { deadline, holding_line_at } => {
                Some(holding_line_at.map_or(*deadline, |at| at.min(*deadline)))
            }
            Wait::Rephrasing { deadline, .. } => Some(*deadline),
            Wait::Model(generated) => generated.holding_line_at.filter(|_| generated.sent().is_empty()),
            _ => None,
        }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn is_interrupted(&self) -> bool {
        self.turn.interrupted
    }

    fn job_done(&mut self, input: Input) {
        match (self.wait.take(), input) {
            (Some(Wait::Model(generated)), Input::ModelDone { calls, usage }) => {
                self.model_done(generated, calls, usage)
            }
            (Some(Wait::Model(_)), Input::ModelRetry(feedback)) => {
                self.model_stopped("a hook asked for another reply");
                self.retry_model(feedback)
            }
            (Some(Wait::Model(generated)), Input::ModelFailed(reason)) => {
                self.keep_streamed(generated);
                self.model_failed(&reason);
            }
            (Some(Wait::Understanding), Input::Understood(decision)) => self.understood(decision),
            (Some(Wait::Search(call)), Input::Found(passages)) => self.found(call, passages),
            (Some(Wait::Rephrasing { draft, .. }), Input::Rephrased(text)) => self.rephrased(draft, text),
            (Some(Wait::IncomingHook { typed }), Input::Modified(result)) => {
                self.incoming_hook_done(typed, result)
            }
            (Some(Wait::OutgoingHook(draft)), Input::Modified(result)) => {
                self.outgoing_hook_done(draft, result)
            }
            (Some(Wait::CallHook { call, origin }), Input::Modified(result)) => {
                self.call_hook_done(call, origin, result)
            }
            (Some(Wait::ResultHook(outcome)), Input::Modified(result)) => {
                self.result_hook_done(outcome, result)
            }
            (Some(Wait::Tool { .. }), Input::ToolDone(outcome)) => self.tool_done(outcome),
            (wait, input) => unreachable!("a job gives only its own inputs, not {input:?} during {wait:?}"),
        }
    }

    /// Does the most urgent thing. The order here is the order of the turn loop.
    fn proceed(&mut self) {
        if let Some(draft) = self.turn.outbox.pop_front() {
            self.polish(draft);
        } else if self.turn.over || self.state.session == Session::Ended {
            self.end_turn();
        } else if let Some(input) = self.turn.input.take_if(|_| !self.turn.opening) {
            self.receive(input);
        } else if let Some(writing) = self.turn.writing.take() {
            self.write_next(writing);
        } else if self.repeat_unheard() || self.fire_trigger() {
        } else if let Some(destination) = self.turn.transfer.take() {
            self.begin_transfer(destination);
        } else if let Some(call) = self.turn.calls.pop_front() {
            self.dispatch(call);
        } else if (self.turn.opening || !self.turn.unhandled) && self.advance() {
            self.turn.steps += 1;
            if self.turn.steps > MAX_STEPS && self.wait.is_none() {
                self.give_up("utter_could_not_finish");
            }
        } else if self.turn.opening {
            self.turn.opening = false;
        } else {
            self.rest();
        }
    }

    /// Nothing deterministic is left: the model goes on, or the user does.
    fn rest(&mut self) {
        if self.turn.interrupted {
            self.turn.over = true;
        } else if self.turn.unhandled {
            self.consult();
        } else if self.release_aside() {
        } else if self.turn.owed != Owed::Nothing || !self.turn.yielded && self.needs_words() {
            self.consult();
        } else if self.turn.words_due {
            match self.is_generative() && self.turn.model_calls == 0 {
                true => self.consult(),
                false => self.give_up("utter_ask_how_to_help"),
            }
        } else {
            self.turn.over = true;
        }
    }

    /// Says `response` and ends the turn, keeping the stack.
    fn give_up(&mut self, response: &str) {
        self.respond(response, Purpose::Reply);
        self.turn.over = true;
    }

    fn end_turn(&mut self) {
        self.record(Event::TurnEnded);
        let outcome = match (self.state.session, self.state.transferring.clone()) {
            (Session::Open, Some(destination)) => Outcome::Transfer { destination, summary: self.summary() },
            (Session::Open, None) => {
                Outcome::Awaiting { answer: self.awaited(), is_private: self.state.awaits_pii(&self.project) }
            }
            _ => Outcome::Closed,
        };
        self.turn = TurnState::default();
        self.commands
            .extend([Command::Observe(HookPayload::TurnFinished), Command::Reply(Reply::Done(outcome))]);
    }

    /// Only the model stops. Steps go on, since they would have run a moment earlier all the same.
    fn interrupt(&mut self) {
        if !self.turn.running {
            return;
        }
        self.turn.interrupted = true;
        self.turn.calls.clear();
        match self.wait.take() {
            Some(Wait::Model(generated)) => {
                self.commands.push(Command::CancelJob);
                self.model_stopped("the user interrupted");
                self.keep_streamed(generated);
            }
            other => self.wait = other,
        }
    }

    fn time_out(&mut self) {
        let now = self.now;
        match self.wait.take() {
            Some(Wait::Tool { deadline, .. }) if deadline <= now => {
                self.commands.push(Command::CancelJob);
                self.tool_done(ToolOutcome::Unknown("it did not finish in time".into()));
            }
            Some(Wait::Tool { deadline, holding_line_at: Some(at) }) if at <= now => {
                self.wait = Some(Wait::Tool { deadline, holding_line_at: None });
                self.respond("utter_please_wait", Purpose::Filler);
            }
            Some(Wait::Model(generated))
                if generated.sent().is_empty() && generated.holding_line_at.is_some_and(|at| at <= now) =>
            {
                self.hold_the_line(generated)
            }
            Some(Wait::Rephrasing { draft, deadline }) if deadline <= now => {
                self.commands.push(Command::CancelJob);
                self.rephrased(draft, None);
            }
            other => self.wait = other,
        }
    }

    fn start(&mut self, job: Job, wait: Wait) {
        self.commands.push(Command::Start(job));
        self.wait = Some(wait);
    }

    fn record(&mut self, event: Event) {
        let record = Record { seq: self.state.next_seq, at: self.now, event };
        self.state.apply(&record, &self.project);
        self.commands.push(Command::Record(record));
    }

    fn top(&self) -> Option<&Frame> {
        self.state.stack.top()
    }

    /// Every frame's skill exists, since a turn begins by dropping those that do not.
    fn active_skill<'a>(&self, project: &'a Project) -> Option<&'a Skill> {
        project.skills.get(&self.top()?.skill)
    }

    fn value(&self, key: &MemoryKey) -> Option<&Value> {
        self.state.values.get(&self.project, key)
    }

    /// An error counts as false, so gates stay shut.
    fn holds(&self, condition: &Condition) -> bool {
        condition.evaluate(&self.state.values.view(&self.project)).unwrap_or_else(|error| {
            tracing::debug!(%condition, %error, "a condition counts as false");
            false
        })
    }

    fn allows(&self, gate: &Option<Condition>) -> bool {
        gate.as_ref().is_none_or(|condition| self.holds(condition))
    }

    /// Whether a model that writes and follows prose can be asked in this turn.
    fn is_generative(&self) -> bool {
        !self.turn.model_down
            && self.project.integrations.llm.first().is_some_and(|llm| llm.provider != Provider::Builtin)
    }
}
