//! What the engine's own tools do.

use super::calls::arguments_of;
use super::offer::Destination;
use super::turn_state::Owed;
use super::{Command, Job, Orchestrator, Wait};
use crate::event::{Purpose, Role, SkillRequest};
use crate::model::ToolCall;
use crate::references::Passage;
use crate::tools::HookPayload;
use maestro_config::{Skill, built_in, framework::*};
use serde_json::{Map, Value, json};

pub const IN_DOMAIN: &str = "in_domain_out_of_scope";
pub const OUT_OF_DOMAIN: &str = "out_of_domain_out_of_scope";

impl Orchestrator {
    pub(super) fn call_framework(&mut self, tool: &'static str, call: ToolCall) {
        let project = self.project.clone();
        let skill = self.active_skill(&project);
        if let Err(reason) = self.framework_gate(tool) {
            return self.refuse(call, reason);
        }
        match (tool, skill) {
            (ACTIVATE, _) => self.activate(call),
            (SET_FIELDS, Some(skill)) => self.set_named_fields(call, skill),
            (CORRECT, Some(skill)) => match (call.arguments["entry"].as_str(), call.arguments.get("value")) {
                (Some(entry), Some(value)) => {
                    let fields = Map::from_iter([(entry.to_owned(), value.clone())]);
                    self.set_fields(call, skill, fields);
                }
                _ => self.refuse(call, "Give the entry and its new value."),
            },
            (RESOLVE_CONFIRMATION, Some(skill)) => match as_bool(&call.arguments["confirmed"]) {
                Some(confirmed) => self.resolve_confirmation(call, skill, confirmed),
                None => self.refuse(call, "confirmed must be true or false."),
            },
            (COMPLETE_STEP, _) if self.has_moved() => self.refuse(call, "Do the new step first."),
            (COMPLETE_STEP, _) => {
                self.accept(call);
                self.pass_step();
            }
            (COMPLETE_SKILL, _) => {
                self.accept(call);
                self.finish_skill();
            }
            (CANCEL_SKILL, _) => self.cancel(call),
            (SEARCH_KNOWLEDGE, _) => self.search(call),
            (CANNOT_HELP, _) => {
                let kind =
                    if call.arguments["request_type"] == OUT_OF_DOMAIN { OUT_OF_DOMAIN } else { IN_DOMAIN };
                self.answer(call, json!({"ok": true}));
                self.turn.owed = Owed::Nothing;
                self.start_built_in(built_in::UNSUPPORTED_REQUEST, [("request_type", kind.into())]);
            }
            (LISTEN, _) => {
                self.accept(call);
                self.stay_silent();
            }
            (HANGUP, _) => {
                self.accept(call);
                self.hang_up();
            }
            _ => unreachable!("`framework_gate` refuses {tool} while no skill is active"),
        }
    }

    /// Text that came with an accepted call of this kind is the model's last word before it.
    fn accept(&mut self, call: ToolCall) -> bool {
        let spoke = self.say_aside();
        self.answer(call, json!({"ok": true}));
        spoke
    }

    fn set_named_fields(&mut self, call: ToolCall, skill: &Skill) {
        let fields = arguments_of(&call);
        if fields.is_empty() {
            return self.refuse(call, "Name at least one entry and its value.");
        }
        self.set_fields(call, skill, fields);
    }

    fn activate(&mut self, call: ToolCall) {
        let target = call.arguments["target_id"].as_str().unwrap_or_default();
        let Some(destination) = self.destination(target) else {
            return self.refuse(call, "That cannot be activated now. Use one of the listed ids.");
        };
        let fields = call.arguments["fields"].as_object().cloned().unwrap_or_default();
        let request = |skill| SkillRequest { skill, block: None, fields };
        let result = match destination {
            Destination::Running => Ok(()),
            Destination::Block(block) => self.try_enter_block(&block),
            Destination::Parked(skill) => {
                self.resume_skill(&skill);
                Ok(())
            }
            Destination::Child(skill) => self.request_skill(request(skill), Role::Child),
            Destination::Task(skill) => self.request_skill(request(skill), Role::Task),
        };
        match result {
            Ok(()) => {
                self.answer(call, json!({"ok": true}));
                (self.turn.yielded, self.turn.settled, self.turn.ask_again) = (false, None, true);
            }
            Err(reason) => self.refuse(call, &reason),
        }
    }

    fn cancel(&mut self, call: ToolCall) {
        let by_user = self.top().is_some_and(|frame| frame.role != Role::Engine);
        if !self.accept(call) && by_user {
            self.respond("utter_skill_cancelled", Purpose::Reply);
        }
        // Rules read a "never mind" as meant for the whole task. A model can tell, and cancels each skill.
        if self.turn.by_rule && by_user { self.abandon_task() } else { self.end_skill(true) }
    }

    fn search(&mut self, call: ToolCall) {
        let Some(query) = call.arguments["query"].as_str().filter(|query| !query.trim().is_empty()) else {
            return self.refuse(call, "Give a query.");
        };
        self.commands.push(Command::Observe(HookPayload::KnowledgeQuery { query: query.into() }));
        self.start(Job::Search(query.into()), Wait::Search(call));
    }

    pub(super) fn found(&mut self, call: ToolCall, passages: Result<Vec<Passage>, String>) {
        let result = match passages {
            Ok(passages) => {
                let query = call.arguments["query"].as_str().unwrap_or_default().into();
                let texts = passages.iter().map(|passage| passage.text.clone()).collect();
                self.commands
                    .push(Command::Observe(HookPayload::KnowledgeResults { query, passages: texts }));
                json!({"passages": passages})
            }
            Err(reason) => json!({"error": reason}),
        };
        self.answer(call, result);
        self.turn.searched = true;
        self.turn.owe(Owed::Anywhere);
    }
}

fn as_bool(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.to_ascii_lowercase().parse().ok())
}
