//! Reading the user without a generative model: the shortcut, and the `builtin` provider's decisions.

use super::framework::OUT_OF_DOMAIN;
use super::offer::Destination;
use super::render::plain;
use super::speech::Draft;
use super::turn_state::Owed;
use super::{Job, Orchestrator, Wait};
use crate::builtin::{Candidate, Decision, Field, Situation, answers};
use crate::event::{Purpose, Role, SkillRequest};
use crate::{Awaited, phrases};
use maestro_config::{EntryType, MemoryKey, PROJECT_NAMESPACE, StepKind, framework};
use serde_json::{Value, json};

/// Of skills, since the list may be spoken.
const MAX_LISTED: usize = 8;

impl Orchestrator {
    pub fn awaited(&self) -> Awaited {
        if self.suggestion().is_some() {
            return Awaited::YesOrNo;
        }
        if self.top().is_some_and(|frame| frame.confirmation.is_some()) {
            return Awaited::Confirmation;
        }
        match self.step_kind(&self.project) {
            Some(StepKind::Collect { dtmf: Some(keys), .. }) => Awaited::Keypad {
                length: keys.length,
                finish_on_key: keys.finish_on_key,
                allow_speech: keys.allow_audio_input,
            },
            Some(StepKind::Collect { key, .. }) => self.field(key).kind,
            _ => Awaited::Anything,
        }
    }

    fn suggestion(&self) -> Option<&SkillRequest> {
        match &self.state.last_said()?.purpose {
            Purpose::Suggestion(request) => Some(request),
            _ => None,
        }
    }

    fn field(&self, key: &MemoryKey) -> Field {
        let entry = &self.project.memory[key];
        let kind = match (entry.kind, entry.digits) {
            _ if !entry.enum_values.is_empty() => {
                Awaited::Choice(entry.enum_values.iter().map(|v| plain(v).into()).collect())
            }
            (_, Some(count)) => Awaited::Digits(count),
            (EntryType::Bool, _) => Awaited::YesOrNo,
            (EntryType::Int | EntryType::Float, _) => Awaited::Number,
            _ => Awaited::Anything,
        };
        Field { name: self.field_name(key), kind, value: self.value(key).cloned() }
    }

    /// The bare name, unless the active skill has an entry of its own that would hide a project's.
    pub(super) fn field_name(&self, key: &MemoryKey) -> String {
        let bare = self.top().and_then(|frame| self.project.resolve_entry(&frame.skill, key.entry()));
        let is_hidden = key.namespace() == PROJECT_NAMESPACE && bare.is_some_and(|(own, _)| own != key);
        if is_hidden { key.to_string() } else { key.entry().into() }
    }

    /// The entry that the current step collects.
    fn asked_field(&self) -> Option<Field> {
        match self
            .step_kind(&self.project)
            .filter(|_| self.top().is_some_and(|frame| frame.confirmation.is_none()))
        {
            Some(StepKind::Collect { key, .. }) => Some(self.field(key)),
            _ => None,
        }
    }

    /// Acts at once on a message that is plainly the awaited answer and nothing more.
    pub(super) fn shortcut(&mut self, text: &str) {
        // The rules are English. Elsewhere "no" can mean yes, and "1.200" more than a thousand.
        let is_listed =
            matches!(self.awaited(), Awaited::Choice(choices) if choices.iter().any(|choice| choice == text));
        if !self.speaks_english() && !is_listed && !text.bytes().all(|byte| byte.is_ascii_digit()) {
            return;
        }
        if let Some(request) = self.suggestion().cloned() {
            return match answers::bare_yes_or_no(text) {
                Some(true) => self.understood(Decision::Activate(request)),
                Some(false) if self.top().is_some() => self.ask_again(),
                Some(false) => self.not_understood("utter_ask_how_to_help"),
                None => {}
            };
        }
        if !self.question_came_last() {
            return;
        }
        let Some(frame) = self.top() else { return };
        let heard = frame.question().is_some_and(|question| question.answerable);
        if frame.confirmation.is_some() {
            if let Some(confirmed) = answers::bare_yes_or_no(text) {
                self.act_by_rule(framework::RESOLVE_CONFIRMATION, json!({"confirmed": confirmed}));
            }
        } else if let Some(field) = self.asked_field() {
            let keyed = matches!(self.awaited(), Awaited::Keypad { .. })
                && text.bytes().all(|key| key.is_ascii_digit());
            match field.kind.bare_answer(text).or(keyed.then(|| text.into())) {
                Some(Value::Bool(true)) if !heard => self.ask_again(),
                Some(value) => self.act_by_rule(framework::SET_FIELDS, json!({field.name: value})),
                None => {}
            }
        }
    }

    /// After any other message, such as a question of the model's own, a "yes" could mean something else.
    fn question_came_last(&self) -> bool {
        let Some(said) = self.state.last_said() else { return false };
        // A model that was to ask for a confirmation may have said "It is done." instead.
        let may_not_ask = self.awaited() == Awaited::Confirmation && said.message.response.is_none();
        said.purpose == Purpose::Question && (!may_not_ask || phrases::is_question(&said.message.text))
    }

    pub(super) fn speaks_english(&self) -> bool {
        self.project
            .agent
            .language
            .split(['-', '_'])
            .next()
            .is_some_and(|language| language.eq_ignore_ascii_case("en"))
    }

    /// Makes the call that a model would have made. It passes the same gates.
    pub(super) fn act_by_rule(&mut self, tool: &str, arguments: Value) {
        let mut call = self.new_call(tool, arguments);
        call.id.clear();
        self.turn.calls.push_back(call);
        (self.turn.unhandled, self.turn.by_rule, self.turn.seen) = (false, true, Some(self.focus()));
    }

    fn ask_again(&mut self) {
        (self.turn.unhandled, self.turn.ask_again) = (false, true);
    }

    pub(super) fn did_not_catch(&mut self) {
        let asks_again = self.top().is_some() && !self.needs_words();
        self.not_understood(if asks_again { "utter_did_not_catch" } else { "utter_ask_rephrase" });
    }

    /// Says `response`, then repeats the pending question if there is one.
    pub(super) fn not_understood(&mut self, response: &str) {
        self.ask_again();
        self.respond(response, Purpose::Reply);
        self.turn.yielded = false;
        self.settle();
    }

    /// It is the model's turn, and there is no generative one.
    pub(super) fn consult_rules(&mut self) {
        if self.turn.unhandled {
            self.turn.owed = Owed::Nothing;
            self.start(Job::Understand(self.situation()), Wait::Understanding);
        } else if std::mem::take(&mut self.turn.owed) != Owed::Nothing {
            self.not_understood("utter_invalid_answer");
        } else if self.turn.model_down {
            self.give_up_without_model();
        } else if matches!(self.step_kind(&self.project), Some(StepKind::ExecuteTool { .. })) {
            self.give_up("utter_precondition_unmet");
        } else {
            self.step_failed(
                "only a generative model can follow prose",
                "utter_decline_in_domain_out_of_scope",
            );
        }
    }

    fn situation(&self) -> Situation {
        let frame = self.top();
        let candidate = |(skill, destination): (&maestro_config::Skill, Destination)| Candidate {
            id: skill.id.clone(),
            fields: match destination {
                Destination::Parked(_) => Vec::new(),
                _ => self.start_fields(skill).map(|key| self.field(key)).collect(),
            },
        };
        let question = self.state.last_said().map(|said| said.message.text.clone());
        let asked = self.asked_field();
        let is_consent = frame.is_some_and(|frame| frame.confirmation.is_some())
            || asked.as_ref().is_some_and(|field| field.kind == Awaited::YesOrNo);
        let others = self.open_fields().map(|key| self.field(key));
        Situation {
            text: self.state.last_user_text.clone(),
            confirming: frame
                .and_then(|frame| frame.confirmation.as_ref())
                .map(|_| question.unwrap_or_default()),
            question_heard: frame
                .and_then(|frame| frame.question())
                .is_some_and(|question| question.answerable)
                && (!is_consent || self.question_came_last()),
            other_fields: others.filter(|field| Some(field) != asked.as_ref()).collect(),
            asked,
            in_task: self.state.stack.task().first().is_some_and(|root| root.role == Role::Task),
            candidates: self.open_skills().map(candidate).collect(),
        }
    }

    fn list_of_skills(&self) -> Option<Draft> {
        let names = Vec::from_iter(self.open_skills().take(MAX_LISTED).map(|(skill, _)| skill.name.as_str()));
        self.draft("utter_list_skills", Purpose::Reply, &[("skill_names", &names.join(", "))])
            .filter(|_| !names.is_empty())
    }

    pub(super) fn understood(&mut self, decision: Decision) {
        match decision {
            Decision::Activate(SkillRequest { skill, fields, .. }) => {
                self.act_by_rule(framework::ACTIVATE, json!({"target_id": skill, "fields": fields}));
            }
            Decision::Fill(fields) => self.act_by_rule(framework::SET_FIELDS, fields.into()),
            Decision::Confirm(confirmed) => {
                self.act_by_rule(framework::RESOLVE_CONFIRMATION, json!({"confirmed": confirmed}))
            }
            Decision::Cancel => self.act_by_rule(framework::CANCEL_SKILL, json!({})),
            Decision::Goodbye => {
                self.turn.unhandled = false;
                self.hang_up();
            }
            Decision::Quote(passage) => {
                self.ask_again();
                self.say(Draft::new(passage, Purpose::Reply));
                self.turn.wrap_up_due = self.top().is_none();
                self.settle();
            }
            Decision::Suggest(request) => {
                let name = self.project.skills[&request.skill].name.clone();
                self.turn.unhandled = false;
                match self.draft(
                    "utter_ask_did_you_mean",
                    Purpose::Suggestion(request),
                    &[("skill_name", &name)],
                ) {
                    Some(question) => self.say(question),
                    None => self.did_not_catch(),
                }
            }
            // After `action_listen`, any message will do.
            Decision::Unsure if self.step_is_ready() => self.turn.unhandled = false,
            Decision::AskAgain => self.ask_again(),
            _ if self.turn.model_down => self.give_up_without_model(),
            Decision::Help
                if self.state.stack.task().iter().all(|frame| frame.role == Role::Engine)
                    && let Some(list) = self.list_of_skills() =>
            {
                self.turn.unhandled = false;
                self.say(list);
            }
            // The opener has just greeted back.
            Decision::Greet if self.turn.said_question => {
                (self.turn.unhandled, self.turn.words_due) = (false, false)
            }
            Decision::Greet | Decision::Help => self.ask_again(),
            Decision::OffTopic => {
                self.act_by_rule(framework::CANNOT_HELP, json!({"request_type": OUT_OF_DOMAIN}))
            }
            Decision::NoAnswer => self.not_understood("utter_no_answer_found"),
            Decision::Unsure => self.did_not_catch(),
        }
    }
}
