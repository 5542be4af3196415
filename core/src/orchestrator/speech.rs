//! The way out for every message: rephrasing, the outgoing hook, the log, the channel.

use super::{Command, Job, MAX_STEPS, Orchestrator, Time, Wait};
use crate::event::{Event, Purpose};
use crate::tools::{HookError, HookPayload, HookPoint};
use crate::{BotMessage, Button, MessageId, Reply, phrases};

/// A rewording is not worth a longer wait.
const REPHRASE_WITHIN: Time = 3000;

#[derive(Debug, Clone)]
pub struct Draft {
    pub text: String,
    pub purpose: Purpose,
    /// Set if pieces of it have been streamed.
    pub id: Option<MessageId>,
    pub buttons: Vec<Button>,
    pub response: Option<String>,
    pub interruptible: bool,
    pub fixed: bool,
    pub rephrase: bool,
}

impl Draft {
    pub fn new(text: String, purpose: Purpose) -> Self {
        let buttons = Vec::new();
        Self {
            text,
            purpose,
            id: None,
            buttons,
            response: None,
            interruptible: true,
            fixed: false,
            rephrase: false,
        }
    }

    fn into_message(self, next_id: MessageId) -> (BotMessage, Purpose) {
        let Self { text, purpose, id, buttons, response, interruptible, fixed, .. } = self;
        (BotMessage { id: id.unwrap_or(next_id), text, buttons, response, interruptible, fixed }, purpose)
    }
}

impl Orchestrator {
    /// Sends a response. Returns false if it came out blank.
    pub(super) fn respond(&mut self, response: &str, purpose: Purpose) -> bool {
        self.draft(response, purpose, &[]).map(|draft| self.say(draft)).is_some()
    }

    pub(super) fn say(&mut self, draft: Draft) {
        self.note_said(&draft);
        if self.turn.outbox.is_empty() && !draft.rephrase && !self.has_hook(HookPoint::OutgoingText) {
            self.deliver(draft);
        } else {
            self.turn.outbox.push_back(draft);
        }
    }

    pub(super) fn note_said(&mut self, draft: &Draft) {
        let turn = &mut self.turn;
        match draft.purpose {
            Purpose::Filler => turn.filler_used = true,
            Purpose::Notice => turn.aside = None,
            _ => {
                (turn.words_due, turn.unreported, turn.aside) = (false, false, None);
                let asks = matches!(draft.purpose, Purpose::Question | Purpose::Suggestion(_));
                turn.said_question = asks || phrases::is_question(&draft.text);
                // After an `action` step that asks something, the block still goes on.
                turn.yielded = turn.said_question && draft.purpose != Purpose::Statement;
                turn.said_farewell = phrases::is_farewell(&draft.text);
                turn.ask_again &= !asks;
            }
        }
    }

    pub(super) fn tool_said(&mut self, text: &str) {
        // Each counts as a step, which bounds a tool that sends in a loop.
        self.turn.steps += 1;
        if !text.trim().is_empty() && self.turn.steps <= MAX_STEPS {
            self.say(Draft::new(text.into(), Purpose::Statement));
        }
        if let Some(Wait::Tool { holding_line_at, .. }) = &mut self.wait {
            *holding_line_at = None;
        }
    }

    /// Says again what the caller talked over before hearing any of it. Returns whether there was any.
    pub(super) fn repeat_unheard(&mut self) -> bool {
        let Some(said) = self.state.unheard.first().filter(|_| !self.turn.interrupted).cloned() else {
            return false;
        };
        let BotMessage { text, buttons, response, interruptible, fixed, .. } = said.message;
        // It has been through the rephraser and the hook.
        self.deliver(Draft { buttons, response, interruptible, fixed, ..Draft::new(text, said.purpose) });
        true
    }

    pub(super) fn polish(&mut self, draft: Draft) {
        if draft.rephrase && !self.turn.interrupted {
            let request = self.rephrase_request(&draft.text);
            self.start(
                Job::Rephrase(request),
                Wait::Rephrasing { draft, deadline: self.now + REPHRASE_WITHIN },
            );
        } else if self.has_hook(HookPoint::OutgoingText) {
            let payload = HookPayload::OutgoingText { text: draft.text.clone() };
            self.start(Job::Modify(payload), Wait::OutgoingHook(draft));
        } else {
            self.deliver(draft);
        }
    }

    pub(super) fn rephrased(&mut self, draft: Draft, text: Option<String>) {
        let text =
            text.map(|text| self.without_tool_markup(&text).to_owned()).filter(|text| !text.is_empty());
        self.polish(Draft { text: text.unwrap_or(draft.text), rephrase: false, ..draft });
    }

    pub(super) fn outgoing_hook_done(&mut self, draft: Draft, result: Result<HookPayload, HookError>) {
        match result {
            Ok(HookPayload::OutgoingText { text }) if text.trim().is_empty() => {}
            Ok(HookPayload::OutgoingText { text }) => {
                self.deliver(Draft { fixed: draft.fixed && text == draft.text, text, ..draft });
            }
            Err(HookError::Retry(feedback)) if draft.response.is_none() && self.is_generative() => {
                self.retry_model(feedback);
            }
            // The hook may exist to redact, so the message goes no further.
            failure => {
                tracing::error!(error = ?failure.err(), "an outgoing message was withheld");
                self.turn.outbox.clear();
                self.turn.over = true;
                if let Some(apology) = self.draft("utter_internal_error", Purpose::Reply, &[]) {
                    self.deliver(apology);
                }
            }
        }
    }

    /// For a turn that could not be stored. It is not logged.
    pub fn apology(&self) -> Option<BotMessage> {
        Some(self.draft("utter_internal_error", Purpose::Reply, &[])?.into_message(MessageId::MAX).0)
    }

    pub(super) fn deliver(&mut self, draft: Draft) {
        let (message, purpose) = draft.into_message(self.state.next_seq);
        self.record(Event::Bot { message: message.clone(), purpose });
        self.commands.push(Command::Observe(HookPayload::OutgoingText { text: message.text.clone() }));
        self.commands.push(Command::Reply(Reply::Message(message)));
    }
}
