//! Asking the generative model, and what becomes of its reply.

use super::calls::HOLDING_LINE_AFTER;
use super::generated::{self, Generated, Streaming};
use super::speech::Draft;
use super::turn_state::{Aside, Owed};
use super::{Command, Job, MAX_MODEL_CALLS, Orchestrator, Wait};
use crate::event::{Event, Purpose};
use crate::model::{ToolCall, Usage};
use crate::tools::{HookPayload, HookPoint};
use crate::{Medium, Reply, phrases};
use maestro_config::{StepKind, framework};

/// In one reply. The rest are dropped.
const MAX_CALLS: usize = 16;

impl Orchestrator {
    pub(super) fn consult(&mut self) {
        if !self.is_generative() {
            return self.consult_rules();
        }
        if self.turn.model_calls == MAX_MODEL_CALLS {
            return self.give_up("utter_could_not_finish");
        }
        (self.turn.owed, self.turn.by_rule) = (Owed::Nothing, false);
        let (request, iteration) = (self.request(), self.turn.model_calls);
        self.turn.ask = Some(self.ask_for(&request).into());
        self.turn.model_calls += 1;
        (self.turn.seen, self.turn.settled, self.turn.feedback) = (Some(self.focus()), None, None);
        let hooked = self.has_hook(HookPoint::ModelResponse) || self.has_hook(HookPoint::OutgoingText);
        let streaming = match self.medium {
            Medium::Text => Streaming::Off,
            _ if hooked => Streaming::Off,
            _ if self.wants_filler(iteration) && !self.notice_may_follow() => Streaming::On,
            _ => Streaming::FromSecondSentence,
        };
        let mut generated = Generated::new(self.state.next_seq, streaming);
        let is_dead_air = self.medium == Medium::Voice && self.turn.words_due && !self.turn.filler_used;
        generated.holding_line_at =
            (is_dead_air && !self.has_hook(HookPoint::OutgoingText)).then_some(self.now + HOLDING_LINE_AFTER);
        self.start(Job::CallModel { request, iteration }, Wait::Model(generated));
    }

    pub(super) fn hold_the_line(&mut self, mut generated: Generated) {
        self.respond("utter_please_wait", Purpose::Filler);
        (generated.id, generated.holding_line_at) = (self.state.next_seq, None);
        self.wait = Some(Wait::Model(generated));
    }

    pub(super) fn model_restarted(&mut self) {
        let Some(Wait::Model(broken)) = self.wait.take() else { unreachable!("only a model restarts") };
        let mut fresh = broken.afresh();
        fresh.holding_line_at.take_if(|_| !broken.sent().is_empty());
        self.keep_streamed(broken);
        fresh.id = self.state.next_seq;
        self.wait = Some(Wait::Model(fresh));
    }

    pub(super) fn wants_filler(&self, iteration: usize) -> bool {
        let enabled = self.project.agent.prompts.fillers_enabled.unwrap_or(self.medium == Medium::Voice);
        enabled && iteration == 0 && !self.turn.filler_used
    }

    fn notice_may_follow(&self) -> bool {
        self.project
            .skills
            .values()
            .any(|skill| self.opens_with_notice(&skill.id) && self.destination(&skill.id).is_some())
    }

    fn opens_with_notice(&self, skill: &str) -> bool {
        let has_notice =
            |skill: &maestro_config::Skill| skill.triggers.iter().any(|trigger| trigger.when.is_none());
        self.project.skills.get(skill).is_some_and(has_notice) && self.state.stack.find(skill).is_none()
    }

    pub(super) fn model_text(&mut self, piece: &str) {
        if let Some(ask) = &mut self.turn.ask {
            ask.first_text_at.get_or_insert(self.now);
        }
        if let Some(Wait::Model(generated)) = &mut self.wait {
            let id = generated.id;
            self.commands.extend(
                generated.push(piece).map(|text| Command::Reply(Reply::Delta { id, text: text.into() })),
            );
        }
    }

    pub(super) fn model_done(&mut self, generated: Generated, mut calls: Vec<ToolCall>, usage: Usage) {
        let ask = self.turn.ask.take();
        self.record(Event::ModelCalled { usage, ask });
        let text = generated.message(|name| self.is_tool(name)).to_owned();
        self.commands.push(Command::Observe(HookPayload::ModelResponse { text: text.clone() }));
        if text.is_empty() && calls.is_empty() {
            return self.empty_reply();
        }
        self.turn.unhandled = false;
        let id = (!generated.sent().is_empty()).then_some(generated.id);
        if calls.is_empty() {
            return self.say_reply(Draft { id, ..Draft::new(text, Purpose::Reply) });
        }
        calls.truncate(MAX_CALLS);
        if !text.is_empty() {
            self.text_beside_calls(Draft { id, ..Draft::new(text, Purpose::Filler) }, &calls);
        }
        self.turn.calls = calls.into();
    }

    fn text_beside_calls(&mut self, draft: Draft, calls: &[ToolCall]) {
        use framework::*;
        let tools: Vec<_> = calls.iter().map(|call| canonical(&call.name)).collect();
        let closes = |tool: &Option<&str>| {
            matches!(*tool, Some(COMPLETE_STEP | COMPLETE_SKILL | CANCEL_SKILL | LISTEN | HANGUP))
        };
        let is_bookkeeping =
            tools.iter().all(|tool| closes(tool) || matches!(*tool, Some(SET_FIELDS | CORRECT)));
        let precedes_notice = calls.iter().any(|call| {
            call.name == ACTIVATE
                && call.arguments["target_id"].as_str().is_some_and(|id| self.opens_with_notice(id))
        });
        let aside = Aside { text: draft.text.clone(), sent: draft.id.is_some() };
        let may_be_reply = is_bookkeeping && (tools.iter().any(closes) || phrases::is_question(&draft.text));
        if aside.sent || !may_be_reply && !precedes_notice && self.wants_filler(self.turn.model_calls - 1) {
            self.say(draft);
        }
        self.turn.aside = may_be_reply.then_some(aside);
    }

    /// Makes the text that came with the calls the reply. Returns whether there was any.
    pub(super) fn say_aside(&mut self) -> bool {
        let Some(Aside { text, sent }) = self.turn.aside.take() else { return false };
        let draft = Draft::new(text, Purpose::Reply);
        if sent {
            self.note_said(&draft);
            self.settle();
        } else {
            self.say_reply(draft);
        }
        true
    }

    /// The calls are done. Unless they brought up something new, their text was the reply.
    pub(super) fn release_aside(&mut self) -> bool {
        if self.turn.aside.is_some()
            && (self.turn.owed != Owed::Nothing || self.turn.yielded || self.has_news())
        {
            self.turn.aside = None;
        }
        self.say_aside()
    }

    fn say_reply(&mut self, mut draft: Draft) {
        let frame = self.top();
        let is_unasked =
            frame.and_then(|frame| frame.question()).is_some_and(|question| question.message.is_none());
        let awaits_answer = frame.is_some_and(|frame| frame.confirmation.is_some())
            || matches!(self.step_kind(&self.project), Some(StepKind::Collect { .. }));
        if is_unasked && awaits_answer && self.needs_words() {
            draft.purpose = Purpose::Question;
        }
        self.say(draft);
        self.turn.ask_again = false;
        self.settle();
    }

    /// The model has chosen to add nothing.
    pub(super) fn stay_silent(&mut self) {
        self.turn.words_due = false;
        self.settle();
    }

    fn empty_reply(&mut self) {
        if !self.turn.words_due && !self.turn.unhandled && !self.turn.unreported {
            self.stay_silent();
        } else if std::mem::replace(&mut self.turn.retried_empty, true) {
            self.model_failed("the reply was empty twice");
        } else {
            self.retry_model(
                "It was empty. Write plain words for the user, or make a real tool call.".into(),
            );
        }
    }

    pub(super) fn retry_model(&mut self, feedback: String) {
        (self.turn.feedback, self.turn.yielded, self.turn.words_due) = (Some(feedback), false, true);
        self.turn.owe(Owed::Anywhere);
    }

    /// What has gone out is logged, though the rest never came.
    pub(super) fn keep_streamed(&mut self, generated: Generated) {
        if !generated.sent().is_empty() {
            self.say(Draft {
                id: Some(generated.id),
                ..Draft::new(generated.sent().into(), Purpose::Filler)
            });
        }
    }

    pub(super) fn model_stopped(&mut self, reason: &str) {
        let ask = self.turn.ask.take();
        self.record(Event::ModelStopped { reason: reason.into(), ask });
    }

    pub(super) fn model_failed(&mut self, reason: &str) {
        tracing::warn!(reason, "the model failed");
        self.model_stopped(reason);
        self.turn.model_down = true;
        // A message that is still unhandled goes to the rules. Steps and questions go on without the model.
        if !self.turn.unhandled {
            self.respond("utter_model_call_error", Purpose::Reply);
            self.settle();
        }
    }

    fn is_tool(&self, name: &str) -> bool {
        framework::canonical(name).is_some()
            || self.catalog.skills.values().any(|tools| tools.contains_key(name))
    }

    pub(super) fn without_tool_markup<'a>(&self, text: &'a str) -> &'a str {
        generated::without_tool_markup(text.trim_start(), |name| self.is_tool(name))
    }
}
