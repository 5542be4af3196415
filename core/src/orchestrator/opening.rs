//! The start of a turn: sessions, recovery, and inputs that need no understanding.

use super::speech::Draft;
use super::turn_state::TurnState;
use super::{Command, Job, Orchestrator, Wait};
use crate::event::{Event, Purpose, Role, ToolOutcome};
use crate::state::{Frame, Session};
use crate::tools::{HookError, HookPayload, HookPoint};
use crate::{Dismissal, Medium, Outcome, Reply, Turn, UserInput};
use maestro_config::{
    CALL_ENTRIES, MemoryKey, PROJECT_NAMESPACE, SYSTEM_NAMESPACE, built_in, framework, parse_set_payload,
};
use serde_json::{Map, Value, json};

/// Silent callers are asked this often whether they are still there. Then the call ends.
const CHECK_INS: u32 = 2;

impl Orchestrator {
    pub(super) fn begin(&mut self, Turn { input, metadata }: Turn) {
        let input = match input {
            UserInput::Text(text) if text.trim() == "/session_start" => UserInput::SessionStart,
            UserInput::Text(text) if text.trim() == "/session_end" => UserInput::SessionEnd,
            other => other,
        };
        let can_open = match input {
            UserInput::SessionStart => true,
            UserInput::SessionEnd
            | UserInput::Silence
            | UserInput::TransferEnded { .. }
            | UserInput::Outage
            | UserInput::Dismissed(_)
            | UserInput::Announcement(_)
            | UserInput::Resume => false,
            // Words that cross a goodbye start nothing: the line is about to close.
            _ => self.medium != Medium::Voice || self.state.session == Session::NotStarted,
        };
        if self.state.session != Session::Open && !can_open {
            return self.commands.push(Command::Reply(Reply::Done(Outcome::Closed)));
        }
        let (expired, was_in_tool) = (self.has_expired(), self.state.running.is_some());
        self.turn = TurnState { running: true, ..TurnState::default() };
        self.commands.push(Command::Observe(HookPayload::TurnStarted));
        self.recover();
        match input {
            UserInput::SessionStart => self.open_session(metadata, true),
            UserInput::SessionEnd => self.end_silently(Event::UserLeft),
            UserInput::TransferEnded { connected: true } => {
                self.end_silently(Event::TransferEnded { connected: true })
            }
            UserInput::TransferEnded { connected: false } => self.transfer_failed(),
            UserInput::Outage => self.transfer_for_outage(),
            UserInput::Dismissed(reason) => self.dismiss(reason),
            UserInput::Announcement(text) => self.announce(text),
            UserInput::Resume => self.resume_turn(was_in_tool),
            UserInput::Silence => self.check_in(),
            message => {
                if self.state.session != Session::Open || expired {
                    // The stock greeting asks what the user has just said.
                    let silent = self.project.skills[built_in::SESSION_START].bundled
                        && self.project.responses["utter_greet"].built_in;
                    let greets = !silent && (!expired || self.project.agent.start_session_after_expiry);
                    self.open_session(metadata, greets);
                }
                (self.turn.input, self.turn.unhandled) = (Some(message), true);
            }
        }
    }

    fn has_expired(&self) -> bool {
        let idle = u128::try_from(self.now - self.state.last_event_at).unwrap_or(0);
        let lasts = self.project.agent.session_expiry;
        self.state.session == Session::Open && lasts.is_some_and(|lasts| idle > lasts.as_millis())
    }

    pub(super) fn has_stale_frames(&self) -> bool {
        let exists = |frame: &Frame| {
            let has_step =
                frame.blocks.iter().all(|position| position.step(&frame.skill, &self.project).is_some());
            let has_wanted_block = frame.resolves.as_ref().is_none_or(|request| {
                let wanted = self.project.skills.get(&request.skill).zip(request.block.as_ref());
                wanted.is_none_or(|(skill, block)| skill.blocks.contains_key(block))
            });
            self.project.skills.contains_key(&frame.skill) && has_step && has_wanted_block
        };
        !self.state.stack.frames().iter().all(exists)
    }

    /// Mends what a crash, or an edit of the project, left behind.
    fn recover(&mut self) {
        if self.has_stale_frames() {
            tracing::warn!(
                "a stored conversation names a skill or step that is gone, so its tasks are cancelled"
            );
            self.cancel_all();
        }
        if self.state.running.is_some() {
            self.conclude(ToolOutcome::Unknown("the service stopped while it ran".into()));
            // That was news of an earlier turn. This one has a message of its own to answer.
            (self.turn.yielded, self.turn.wrap_up_due) = (false, false);
        }
    }

    fn open_session(&mut self, metadata: Map<String, Value>, with_opener: bool) {
        let (project, is_call) = (self.project.clone(), self.medium == Medium::Voice);
        self.record(Event::SessionStarted { metadata: metadata.clone() });
        // A text client writes its own metadata, so only a carrier's is believed.
        for name in CALL_ENTRIES.into_iter().filter(|_| is_call) {
            if let Some(value) = metadata.get(name).filter(|value| value.is_string()) {
                self.record(Event::MemorySet {
                    key: MemoryKey::new(SYSTEM_NAMESPACE, name),
                    value: value.clone(),
                });
            }
        }
        for (key, entry) in &project.memory {
            if entry.seed
                && key.namespace() == PROJECT_NAMESPACE
                && let Some(value) = metadata.get(key.entry())
                && let Err(reason) = self.write(key, value.clone())
            {
                tracing::warn!(%key, reason, "metadata could not seed an entry");
            }
        }
        if with_opener && self.may_start(built_in::SESSION_START) {
            self.start_built_in(built_in::SESSION_START, []);
            self.turn.opening = true;
        }
    }

    fn end_silently(&mut self, reason: Event) {
        self.record(reason);
        self.record(Event::SessionEnded);
    }

    fn announce(&mut self, text: String) {
        self.record(Event::Announced);
        self.deliver(Draft::new(text, Purpose::Reply));
        self.turn.over = true;
    }

    fn dismiss(&mut self, reason: Dismissal) {
        let response = match reason {
            Dismissal::ServiceStops => "utter_service_stopping",
            Dismissal::CallTooLong => "utter_call_too_long",
        };
        self.respond(response, Purpose::Reply);
        self.record(Event::SessionEnded);
    }

    /// If a tool was running, the news that its outcome is unknown is the answer. Else the model or the
    /// steps go on from what was stored.
    fn resume_turn(&mut self, was_in_tool: bool) {
        (self.turn.over, self.turn.words_due, self.turn.ask_again) = (was_in_tool, true, true);
    }

    fn check_in(&mut self) {
        self.record(Event::Silence);
        if self.state.silences <= CHECK_INS {
            self.respond("utter_ask_still_there", Purpose::CheckIn);
            self.turn.over = true;
        } else {
            self.end_session();
        }
    }

    pub(super) fn receive(&mut self, input: UserInput) {
        self.turn.is_keyed = matches!(input, UserInput::Keypad(_));
        let (text, typed) = match input {
            UserInput::Text(text) => (text, true),
            UserInput::Speech(text) | UserInput::Keypad(text) => (text, false),
            other => unreachable!("`begin` deals with {other:?}"),
        };
        if self.has_hook(HookPoint::IncomingMessage) {
            self.start(Job::Modify(HookPayload::IncomingMessage { text }), Wait::IncomingHook { typed });
        } else {
            self.read(text, typed);
        }
    }

    pub(super) fn incoming_hook_done(&mut self, typed: bool, result: Result<HookPayload, HookError>) {
        match result {
            Ok(HookPayload::IncomingMessage { text }) => self.read(text, typed),
            // The hook may exist to redact, so the message goes no further.
            failure => {
                tracing::error!(error = ?failure.err(), "an incoming message was dropped");
                self.give_up("utter_internal_error");
            }
        }
    }

    fn read(&mut self, text: String, typed: bool) {
        self.commands.push(Command::Observe(HookPayload::IncomingMessage { text: text.clone() }));
        if self.turn.is_keyed {
            self.record(Event::Keyed);
        }
        self.record(Event::User { text: text.clone() });
        (self.turn.words_due, self.turn.yielded) = (true, false);
        let text = text.trim();
        let payload = self.button_payload(text, typed);
        let command = payload.as_deref().or(typed.then_some(text));
        if text.is_empty() {
            self.did_not_catch();
        } else if let Some(command) = command.filter(|command| command.starts_with("set:")) {
            self.press(command, payload.is_some());
        } else if let Some(skill) = command.and_then(|command| command.strip_prefix('/'))
            && self.project.skills.get(skill).is_some_and(|skill| self.is_routable(skill))
        {
            self.act_by_rule(framework::ACTIVATE, json!({"target_id": skill}));
        } else {
            self.shortcut(command.unwrap_or(text));
        }
    }

    /// The payload of the latest message's button that was pressed, or whose title was said.
    fn button_payload(&self, text: &str, typed: bool) -> Option<String> {
        let buttons = &self.state.last_said()?.message.buttons;
        let pressed = buttons.iter().find(|button| typed && button.payload == text);
        let named = || {
            let said = crate::phrases::words(text);
            buttons.iter().find(|button| !said.is_empty() && crate::phrases::words(&button.title) == said)
        };
        pressed.or_else(named).map(|button| button.payload.clone())
    }

    fn press(&mut self, payload: &str, is_current: bool) {
        let write = parse_set_payload(payload).filter(|_| is_current).and_then(|(key, value)| {
            let value = self.project.memory.get(&key)?.coerce(value.into()).ok()?;
            Some((key, value))
        });
        self.turn.unhandled = false;
        match write {
            Some(write) => self.begin_writing(None, vec![write], Map::new()),
            None => self.not_understood("utter_set_memory_button_skipped"),
        }
    }

    /// Starts an engine-managed skill and fills in what it needs to know.
    pub(super) fn start_built_in<const N: usize>(&mut self, skill: &str, entries: [(&str, Value); N]) {
        self.push_skill(skill, None, Role::Engine, None);
        for (entry, value) in entries {
            if let Err(reason) = self.write(&MemoryKey::new(skill, entry), value) {
                tracing::warn!(skill, entry, reason, "a built-in skill's entry could not be set");
            }
        }
    }

    pub(super) fn has_hook(&self, point: HookPoint) -> bool {
        self.catalog.modifying_hooks.contains(&point)
    }
}
