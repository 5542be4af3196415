//! For an operator: where a conversation stands, and what a model was asked.

use super::Orchestrator;
use crate::event::Ask;
use crate::inspect::Privacy;
use crate::model::{Message, ModelRequest};
use crate::state::{Frame, Session};
use maestro_config::{Availability, Condition, SYSTEM_NAMESPACE};
use serde_json::{Value, json};
use std::hash::{DefaultHasher, Hash, Hasher};

impl Orchestrator {
    pub(crate) fn standing(&self, privacy: &Privacy) -> Value {
        let frame = |frame: &Frame| {
            json!({
                "skill": frame.skill,
                "role": frame.role,
                "parked": frame.parked,
                "block": frame.position().map(|position| &position.block),
                "step": frame.position().map(|position| &position.step),
                "confirming": frame.confirmation.as_ref().map(|pending| &pending.call.name),
            })
        };
        let memory = self.project.memory.iter().filter_map(|(key, entry)| {
            let value = self.value(key).filter(|_| key.namespace() != SYSTEM_NAMESPACE)?;
            Some(
                json!({"key": key.to_string(), "value": privacy.field(key.entry(), value), "pii": entry.pii}),
            )
        });
        let skills =
            self.project.skills.values().filter(|skill| skill.availability != Availability::Disabled);
        let of_skills =
            skills.filter_map(|skill| self.gate("skill", &skill.id, skill.requires.as_ref()?, privacy));
        let constraints = self.active_skill(&self.project).into_iter().flat_map(|skill| &skill.constraints);
        let of_tools =
            constraints.filter_map(|(tool, it)| self.gate("tool", tool, it.requires.as_ref()?, privacy));
        json!({
            "is_open": self.state.session == Session::Open,
            "stack": Value::from_iter(self.state.stack.frames().iter().map(frame)),
            "memory": Value::from_iter(memory),
            "gates": Value::from_iter(of_tools.chain(of_skills)),
        })
    }

    fn gate(&self, kind: &str, name: &str, condition: &Condition, privacy: &Privacy) -> Option<Value> {
        let verdict = condition.evaluate(&self.state.values.view(&self.project));
        let values = condition.keys().into_iter().map(|key| {
            (key.to_string(), privacy.field(key.entry(), self.value(key).unwrap_or(&Value::Null)))
        });
        Some(json!({
            "kind": kind,
            "name": name,
            "is_open": matches!(verdict, Ok(true)),
            "requires": condition.to_string(),
            "values": Value::from_iter(values),
            "error": verdict.err().map(|error| privacy.text(&error.to_string())),
        }))
    }

    /// With the state, this is all that a request is made from, so no prompt has to be stored.
    pub(super) fn ask_for(&self, request: &ModelRequest) -> Ask {
        Ask {
            seq: self.state.next_seq,
            at: self.now,
            first_text_at: None,
            fingerprint: fingerprint(request),
            iteration: self.turn.model_calls,
            feedback: self.turn.feedback.clone(),
            must_ask: self.turn.must_ask,
            finishing: self.turn.finishing,
            searched: self.turn.searched,
            filler_used: self.turn.filler_used,
        }
    }

    pub(crate) fn prompt_of(mut self, ask: &Ask, privacy: &Privacy) -> Value {
        let turn = &mut self.turn;
        (self.now, turn.model_calls, turn.feedback) = (ask.at, ask.iteration, ask.feedback.clone());
        (turn.must_ask, turn.finishing, turn.searched) = (ask.must_ask, ask.finishing, ask.searched);
        turn.filler_used = ask.filler_used;
        // A frame of an older project could not be described.
        if self.has_stale_frames() {
            self.state.stack = Default::default();
        }
        let request = self.request();
        let message = |message: &Message| match message {
            Message::User(text) => json!({"role": "user", "text": privacy.words(text)}),
            Message::Assistant { text, calls } => {
                let calls = calls
                    .iter()
                    .map(|call| json!({"tool": call.name, "input": privacy.json(&call.arguments)}));
                json!({"role": "assistant", "text": privacy.text(text), "calls": Value::from_iter(calls)})
            }
            Message::ToolResult { content, .. } => {
                let masked = serde_json::from_str(content).map(|value| privacy.json(&value).to_string());
                json!({"role": "tool", "text": masked.unwrap_or_else(|_| privacy.text(content))})
            }
        };
        let tools = request.tools.iter().map(|tool| {
            json!({"name": tool.name, "description": privacy.text(&tool.description), "parameters": tool.parameters})
        });
        json!({
            "is_exact": fingerprint(&request) == ask.fingerprint,
            "system": privacy.text(&request.stable_prompt),
            "situation": privacy.text(&request.live_prompt),
            "messages": Value::from_iter(request.messages.iter().map(message)),
            "tools": Value::from_iter(tools),
        })
    }
}

/// Of the parts that come from the project. The messages come from the log alone.
fn fingerprint(request: &ModelRequest) -> u32 {
    let mut hasher = DefaultHasher::new();
    (&request.stable_prompt, &request.live_prompt).hash(&mut hasher);
    request.tools.iter().for_each(|tool| (&tool.name, &tool.description).hash(&mut hasher));
    hasher.finish() as u32
}
