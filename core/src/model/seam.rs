//! Joins a reply that broke off to the one that replaces it, so that no word is given twice if that can be helped.

use super::ModelEvent;
use std::collections::VecDeque;

#[derive(Default)]
pub struct Seam {
    /// The text that has been passed on.
    said: String,
    /// A new reply's text, held for as long as it only repeats that.
    again: Option<String>,
    ready: VecDeque<ModelEvent>,
}

impl Seam {
    /// What to add to the prompt of a model that takes over.
    pub fn instruction(&self) -> Option<String> {
        let said = (!self.said.is_empty()).then(|| serde_json::Value::from(&*self.said))?;
        Some(format!(
            "\n\nYour reply has already begun. Write it whole, starting with exactly this text: {said}"
        ))
    }

    /// The events from now on are of a whole new reply.
    pub fn begin_again(&mut self) {
        self.again = (!self.said.is_empty()).then(String::new);
    }

    pub fn push(&mut self, event: ModelEvent) {
        let Some(mut again) = self.again.take() else { return self.pass(event) };
        let done = match event {
            ModelEvent::Text(piece) => {
                again += &piece;
                None
            }
            done => Some(done),
        };
        if let Some(rest) = again.strip_prefix(&self.said) {
            self.pass(ModelEvent::Text(rest.into()));
        } else if done.is_none() && self.said.starts_with(&again) {
            self.again = Some(again);
        } else {
            self.pass(ModelEvent::Restart);
            self.pass(ModelEvent::Text(again));
        }
        self.ready.extend(done);
    }

    pub fn pop(&mut self) -> Option<ModelEvent> {
        self.ready.pop_front()
    }

    fn pass(&mut self, event: ModelEvent) {
        match &event {
            ModelEvent::Text(text) if text.is_empty() => return,
            ModelEvent::Text(text) => self.said += text,
            ModelEvent::Restart => self.said.clear(),
            ModelEvent::Done { .. } => {}
        }
        self.ready.push_back(event);
    }
}
