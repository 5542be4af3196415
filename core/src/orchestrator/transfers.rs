//! Handing a call to a person, at a destination that the configuration names.

use super::Orchestrator;
use super::render::plain;
use super::turn_state::Owed;
use crate::Medium;
use crate::event::{Event, Purpose};
use crate::state::Frame;
use maestro_config::PROJECT_NAMESPACE;

/// It is read out to whoever picks up, while the caller waits.
const MAX_SUMMARY_BYTES: usize = 500;

impl Orchestrator {
    /// `context.transfer` in the running tool. The transfer starts once the tool has finished.
    pub fn tool_transfers(&mut self, destination: &str) -> Result<(), String> {
        if !self.project.integrations.transfers.contains_key(destination) {
            return Err("that destination is not listed under `transfers` in integrations.yml".into());
        }
        self.turn.transfer = Some(destination.into());
        Ok(())
    }

    /// Where a call goes once this frame's skill is completed. Not if the user has just said no in it.
    pub(super) fn transfer_after(&self, frame: &Frame) -> Option<&String> {
        let mut destinations = self.project.integrations.transfers.iter();
        let (name, _) = destinations.find(|(_, to)| to.after_skill.as_ref() == Some(&frame.skill))?;
        (self.medium == Medium::Voice && !frame.was_refused).then_some(name)
    }

    pub(super) fn begin_transfer(&mut self, destination: String) {
        self.turn.calls.clear();
        if self.medium != Medium::Voice {
            return self.go_on_without_transfer();
        }
        if let Some(announcement) = self.draft("utter_call_transfer", Purpose::Reply, &[]) {
            self.say(super::Draft { interruptible: false, ..announcement });
        }
        self.record(Event::TransferStarted { destination });
        self.turn.over = true;
    }

    pub(super) fn transfer_for_outage(&mut self) {
        if let Some(destination) = self.project.integrations.outage_destination().map(String::from) {
            self.record(Event::TransferStarted { destination });
        }
        self.turn.over = true;
    }

    /// No model answered, and the rules cannot go on. A caller is asked once to try again, and no more.
    pub(super) fn give_up_without_model(&mut self) {
        const TRY_AGAIN: &str = "utter_model_call_error";
        let is_aside = |purpose: &Purpose| matches!(purpose, Purpose::Filler | Purpose::CheckIn);
        let last = self.state.recent.iter().rfind(|said| !is_aside(&said.purpose));
        let has_tried_again = last.is_some_and(|said| said.message.response.as_deref() == Some(TRY_AGAIN));
        // Once the user's message has been acted on, the last apology may be this turn's own.
        if self.medium != Medium::Voice || !has_tried_again || !self.turn.unhandled {
            return self.give_up(TRY_AGAIN);
        }
        self.respond("utter_outage", Purpose::Reply);
        match self.project.integrations.outage_destination().map(String::from) {
            Some(destination) => self.begin_transfer(destination),
            None => self.end_session(),
        }
    }

    pub(super) fn transfer_failed(&mut self) {
        self.record(Event::TransferEnded { connected: false });
        self.go_on_without_transfer();
    }

    fn go_on_without_transfer(&mut self) {
        self.respond("utter_call_transfer_failed", Purpose::Statement);
        (self.turn.owed, self.turn.ask_again, self.turn.wrap_up_due) = (Owed::Nothing, true, true);
        self.settle();
    }

    /// What the caller came for and what is known. It leaves out `pii` and private entries.
    pub(super) fn summary(&self) -> String {
        let tasks = self.state.tasks.iter().filter_map(|id| self.project.skills.get(id));
        let names: Vec<_> = tasks.map(|skill| skill.name.as_str()).collect();
        let mut summary = Vec::from_iter(
            (!names.is_empty()).then(|| format!("The caller asked for: {}.", names.join(", "))),
        );
        let namespaces = self.state.tasks.iter().rev().map(String::as_str).chain([PROJECT_NAMESPACE]);
        let entries = namespaces.flat_map(|namespace| {
            self.project.memory.iter().filter(move |(key, _)| key.namespace() == namespace)
        });
        let mut room = MAX_SUMMARY_BYTES.saturating_sub(summary.first().map_or(0, String::len));
        for (key, _) in
            entries.filter(|(key, entry)| !entry.pii && !entry.private && self.state.values.was_written(key))
        {
            let fact =
                self.value(key).map(|value| format!("{}: {}.", key.entry().replace('_', " "), plain(value)));
            if let Some(fact) = fact.filter(|fact| fact.len() < room) {
                room -= fact.len() + 1;
                summary.push(fact);
            }
        }
        summary.join(" ")
    }
}
