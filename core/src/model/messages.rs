//! A request's history, in runs that it shares with the conversation, so that a long one costs no copying.

use super::Message;
use std::sync::Arc;

#[derive(Debug, Clone, Default)]
pub struct Messages(Vec<Arc<Vec<Message>>>);

impl Messages {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.0.iter().flat_map(|run| run.iter())
    }

    pub fn prepend(&mut self, message: Message) {
        self.0.insert(0, Arc::new(vec![message]));
    }
}

impl From<Vec<Message>> for Messages {
    fn from(messages: Vec<Message>) -> Self {
        Self(vec![Arc::new(messages)])
    }
}

impl FromIterator<Arc<Vec<Message>>> for Messages {
    fn from_iter<I: IntoIterator<Item = Arc<Vec<Message>>>>(runs: I) -> Self {
        Self(runs.into_iter().collect())
    }
}

impl Extend<Message> for Messages {
    fn extend<I: IntoIterator<Item = Message>>(&mut self, messages: I) {
        self.0.push(Arc::new(messages.into_iter().collect()));
    }
}

impl PartialEq for Messages {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}
