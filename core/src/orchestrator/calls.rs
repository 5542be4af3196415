//! The one path to a project's tools, for the model and for steps alike: gates, hooks, the run, its outcome.

use super::arguments::fit_arguments;
use super::turn_state::Owed;
use super::{Command, Job, Orchestrator, Time, Wait};
use crate::Medium;
use crate::event::{Event, Origin, Purpose, ToolOutcome};
use crate::model::ToolCall;
use crate::state::Running;
use crate::tools::{
    HookError, HookPayload, HookPoint, Invocation, POST_WRITE_PREFIX, Tool, name_for_model, takes,
};
use maestro_config::{Skill, ToolConstraint, framework};
use serde_json::{Map, Value, json};

/// On a call, a tool that takes longer than this gets a holding line.
pub(super) const HOLDING_LINE_AFTER: Time = 1200;

impl Orchestrator {
    /// A call that the engine makes itself.
    pub(super) fn new_call(&self, name: &str, arguments: Value) -> ToolCall {
        let id = format!("c{:08}", self.state.next_seq);
        ToolCall { id, name: name.into(), arguments, extra: Map::new() }
    }

    pub(super) fn dispatch(&mut self, mut call: ToolCall) {
        if call.id.is_empty() || self.state.history.has_call(&call.id) {
            call.id = self.new_call("", Value::Null).id;
        }
        if let Some(tool) = self.offered_tools().find(|tool| name_for_model(&tool.spec.name) == call.name) {
            call.name.clone_from(&tool.spec.name);
        }
        if !call.arguments.is_object() {
            call.arguments = json!({});
            return self.refuse(call, "The arguments were not a JSON object.");
        }
        let Some(call) = self.grounded(call) else { return };
        match framework::canonical(&call.name) {
            Some(tool) => self.call_framework(tool, call),
            None if self.offered_tools().any(|tool| tool.spec.name == call.name) => {
                self.call_tool(call, Origin::Model)
            }
            None => self.refuse(call, "That tool is not available now."),
        }
    }

    pub(super) fn answer(&mut self, call: ToolCall, result: Value) {
        self.record(Event::CallAnswered { call, result });
    }

    pub(super) fn refuse(&mut self, call: ToolCall, reason: &str) {
        tracing::debug!(tool = call.name, reason, "a call was refused");
        self.answer(call, json!({"error": reason}));
        self.turn.aside = None;
        self.turn.owe(Owed::Here);
    }

    pub(super) fn block_call(&mut self, call: ToolCall, origin: &Origin, reason: &str) {
        match origin {
            Origin::Step => self.step_failed(reason, "utter_tool_error"),
            _ => self.refuse(call, reason),
        }
    }

    pub(super) fn find_tool(&self, skill: &str, name: &str) -> Option<&Tool> {
        self.catalog.skills.get(skill)?.get(name)
    }

    pub(super) fn gate_is_open(&self, skill: &Skill, tool: &str) -> bool {
        skill.constraints.get(tool).is_none_or(|constraint| self.allows(&constraint.requires))
    }

    /// The project's tools that the model may call now.
    pub(super) fn offered_tools(&self) -> impl Iterator<Item = &Tool> {
        let skill = self.active_skill(&self.project).filter(|_| !self.turn.finishing);
        let skill = skill.filter(|_| self.top().is_some_and(|frame| !frame.parked));
        skill.into_iter().flat_map(move |skill| {
            let tools = self.catalog.skills.get(&skill.id).into_iter().flatten();
            let for_model = move |name: &str| {
                let block_only = skill.constraints.get(name).is_some_and(|constraint| constraint.block_only);
                !block_only && !name.starts_with(POST_WRITE_PREFIX) && self.gate_is_open(skill, name)
            };
            tools.filter(move |(name, _)| for_model(name)).map(|(_, tool)| tool)
        })
    }

    /// The call has passed its `requires`.
    pub(super) fn call_tool(&mut self, call: ToolCall, origin: Origin) {
        let call = match self.complete_arguments(call.clone()) {
            Ok(call) => call,
            Err(reason) => return self.block_call(call, &origin, &reason),
        };
        let payload = HookPayload::ToolCall { tool: call.name.clone(), arguments: arguments_of(&call) };
        self.commands.push(Command::Observe(payload.clone()));
        if self.has_hook(HookPoint::ToolCall) {
            self.start(Job::Modify(payload), Wait::CallHook { call, origin });
        } else {
            self.confirm_or_run(call, origin);
        }
    }

    pub(super) fn call_hook_done(
        &mut self,
        call: ToolCall,
        origin: Origin,
        result: Result<HookPayload, HookError>,
    ) {
        let changed = match result {
            Ok(HookPayload::ToolCall { arguments, .. }) => {
                self.complete_arguments(ToolCall { arguments: arguments.into(), ..call.clone() })
            }
            Err(HookError::Retry(feedback)) => Err(feedback),
            failure => {
                tracing::error!(tool = call.name, error = ?failure.err(), "a tool call was blocked");
                Err("A safety check could not be made, so the tool was not run.".into())
            }
        };
        match changed {
            Ok(call) => self.confirm_or_run(call, origin),
            Err(reason) => self.block_call(call, &origin, &reason),
        }
    }

    /// Adds what the engine supplies, and fits the arguments to the tool's schema.
    fn complete_arguments(&self, mut call: ToolCall) -> Result<ToolCall, String> {
        let skill = self.active_skill(&self.project).ok_or("No skill is active.")?;
        let tool = self.find_tool(&skill.id, &call.name).ok_or("The skill has no such tool.")?;
        let mut arguments = arguments_of(&call);
        for (name, key) in skill.constraints.get(&call.name).iter().flat_map(|constraint| &constraint.bind) {
            let value = self.value(key).ok_or_else(|| format!("{} has to be set first.", key.entry()))?;
            arguments.insert(name.clone(), value.clone());
        }
        // Left to its default, an argument could differ from what the user is about to confirm.
        for key in self.quoted_by_confirmation(skill, &call.name) {
            if let Some(value) =
                self.value(&key).filter(|_| arguments.get(key.entry()).is_none_or(Value::is_null))
                && tool.spec.parameters["properties"].get(key.entry()).is_some()
            {
                arguments.insert(key.entry().into(), value.clone());
            }
        }
        let is_unknown = |name: &&String| !takes(&tool.spec.parameters, name);
        if self.catalog.operations.contains_key(&call.name)
            && let Some(unknown) = arguments.keys().find(is_unknown)
        {
            return Err(format!("There is no argument {unknown}."));
        }
        call.arguments = fit_arguments(&tool.spec.parameters, arguments)?.into();
        Ok(call)
    }

    fn confirm_or_run(&mut self, call: ToolCall, origin: Origin) {
        let project = self.project.clone();
        let Some(skill) = self.active_skill(&project) else { return };
        match skill.constraints.get(&call.name).filter(|constraint| constraint.confirmation.is_some()) {
            Some(constraint) => self.request_confirmation(skill, constraint, call, origin),
            None => self.run_tool(&skill.id, call, origin),
        }
    }

    pub(super) fn run_tool(&mut self, skill: &str, call: ToolCall, origin: Origin) {
        let timeout =
            self.find_tool(skill, &call.name).map_or(self.project.agent.tool_timeout, |tool| tool.timeout);
        let invocation =
            Invocation { skill: skill.into(), tool: call.name.clone(), arguments: arguments_of(&call) };
        self.record(Event::ToolStarted { skill: skill.into(), call, origin });
        // With a hook on outgoing text, the line could only be sent after the tool.
        let holds_the_line =
            self.medium == Medium::Voice && !self.turn.filler_used && !self.has_hook(HookPoint::OutgoingText);
        let wait = Wait::Tool {
            deadline: self.now.saturating_add(timeout.as_millis().try_into().unwrap_or(Time::MAX)),
            holding_line_at: holds_the_line.then_some(self.now + HOLDING_LINE_AFTER),
        };
        self.start(Job::RunTool(invocation), wait);
    }

    pub(super) fn postpone_tool_deadlines(&mut self, by: Time) {
        if let Some(Wait::Tool { deadline, holding_line_at }) = &mut self.wait {
            holding_line_at.iter_mut().chain([deadline]).for_each(|at| *at = at.saturating_add(by));
        }
    }

    pub(super) fn tool_done(&mut self, outcome: ToolOutcome) {
        let Some(running) = &self.state.running else { return };
        let is_error = !matches!(outcome, ToolOutcome::Succeeded(_));
        let payload =
            HookPayload::ToolResult { tool: running.call.name.clone(), value: outcome.as_result(), is_error };
        self.commands.push(Command::Observe(payload.clone()));
        if self.has_hook(HookPoint::ToolResult) {
            self.start(Job::Modify(payload), Wait::ResultHook(outcome));
        } else {
            self.conclude(outcome);
        }
    }

    /// The tool has run, so a hook can change what is shown of its result but not what happened.
    pub(super) fn result_hook_done(&mut self, outcome: ToolOutcome, result: Result<HookPayload, HookError>) {
        let shown = match result {
            Ok(HookPayload::ToolResult { value, .. }) => value,
            // The hook may exist to redact, so the result goes no further.
            failure => {
                tracing::error!(error = ?failure.err(), "a tool's result was withheld");
                let succeeded = matches!(outcome, ToolOutcome::Succeeded(_));
                json!({"ok": succeeded, "note": "The result itself is not available."})
            }
        };
        let outcome = match outcome {
            ToolOutcome::Succeeded(_) => ToolOutcome::Succeeded(shown),
            ToolOutcome::Failed(_) => ToolOutcome::Failed(shown),
            without_result => without_result,
        };
        self.conclude(outcome);
    }

    pub(super) fn conclude(&mut self, outcome: ToolOutcome) {
        let Some(Running { skill, call, origin }) = self.state.running.clone() else { return };
        if let ToolOutcome::Crashed(reason) | ToolOutcome::Unknown(reason) = &outcome {
            tracing::warn!(skill, tool = call.name, reason, "a tool did not return a result");
        }
        self.record(Event::ToolFinished {
            call_id: call.id,
            tool: call.name.clone(),
            outcome: outcome.clone(),
        });
        let project = self.project.clone();
        let constraint = project.skills.get(&skill).and_then(|skill| skill.constraints.get(&call.name));
        let wording = constraint.and_then(|constraint| wording_for(constraint, &outcome));
        match (origin, &outcome) {
            (Origin::Check { .. }, ToolOutcome::Succeeded(_)) => {
                if let Some(response) = wording {
                    self.respond(response, Purpose::Outcome);
                }
            }
            (Origin::Check { key, previous }, _) => self.undo_write(key, previous, &outcome, wording),
            (Origin::Step, ToolOutcome::Unknown(reason)) => {
                self.step_failed(reason, "utter_tool_outcome_unknown")
            }
            // An error that the tool returns is one that its author foresaw, and a crash is not.
            (Origin::Step, ToolOutcome::Crashed(reason)) if wording.is_none() && !self.step_branches() => {
                self.step_failed(reason, "utter_tool_error");
            }
            (Origin::Step, ToolOutcome::Failed(_) | ToolOutcome::Crashed(_))
                if !self.failure_is_noticed() =>
            {
                self.stop_at_failure(wording);
            }
            (Origin::Step, _) => {
                self.turn.unreported =
                    !wording.is_some_and(|response| self.respond(response, Purpose::Outcome));
                self.turn.failed = !matches!(outcome, ToolOutcome::Succeeded(_));
                self.pass_step();
            }
            // The model is not asked, so it can neither guess the outcome nor run the tool again.
            (Origin::Model, ToolOutcome::Unknown(_)) => {
                self.respond("utter_tool_outcome_unknown", Purpose::Outcome);
                self.turn.calls.clear();
                (self.turn.owed, self.turn.yielded) = (Owed::Nothing, true);
            }
            (Origin::Model, _) => self.report(&call.name, wording),
        }
    }

    /// Only the steps stop. A trigger may word the failure, and prose may say what to do about it.
    fn stop_at_failure(&mut self, wording: Option<&str>) {
        let wording = wording.or((!self.is_generative()).then_some("utter_tool_error"));
        let is_told = wording.is_some_and(|response| self.respond(response, Purpose::Outcome));
        while self.fire_trigger() {}
        self.give_up_steps();
        if !is_told {
            self.turn.unreported = true;
            self.turn.owe(Owed::Anywhere);
        }
    }

    pub(super) fn step_branches(&self) -> bool {
        let step = self.top().and_then(|frame| frame.step(&self.project));
        step.is_some_and(|step| step.next.iter().any(|branch| branch.condition.is_some()))
    }

    /// After the model's call, the model speaks, unless a response says it all.
    fn report(&mut self, tool: &str, wording: Option<&str>) {
        if !wording.is_some_and(|response| self.respond(response, Purpose::Outcome)) {
            self.turn.unreported = true;
            self.turn.owe(Owed::Here);
        } else if self.is_complete()
            || !self.has_news() && !self.instructions_go_on_after(tool) && !self.is_awaited()
        {
            self.settle();
        }
    }

    /// Whether another skill, or a transfer, goes on only once the model has completed this one.
    fn is_awaited(&self) -> bool {
        self.state.stack.frames().len() > 1
            || self
                .top()
                .is_some_and(|frame| frame.resolves.is_some() || self.transfer_after(frame).is_some())
    }
}

fn wording_for<'a>(constraint: &'a ToolConstraint, outcome: &ToolOutcome) -> Option<&'a str> {
    match outcome {
        ToolOutcome::Succeeded(_) => constraint.on_success.as_deref(),
        ToolOutcome::Failed(_) | ToolOutcome::Crashed(_) => constraint.on_failure.as_deref(),
        ToolOutcome::Unknown(_) => None,
    }
}

pub fn arguments_of(call: &ToolCall) -> Map<String, Value> {
    call.arguments.as_object().cloned().unwrap_or_default()
}
