//! What the agent says in turns that came another way: through another socket, another node or the admin API.

use crate::event::Event;
use crate::store::{Origin, Watcher};
use crate::{BotMessage, Conversation};

pub struct Overheard {
    origin: Origin,
    watcher: Watcher,
}

impl Conversation {
    /// From now on, and apart from the turns that are given through this handle.
    pub fn overhear(&self) -> Overheard {
        Overheard { origin: self.origin, watcher: self.agent.store().watch(&self.id) }
    }
}

impl Overheard {
    /// Cancel safe. The messages are stored, and there is at least one.
    pub async fn next(&mut self) -> Vec<BotMessage> {
        loop {
            let change = self.watcher.next().await;
            let others = change.records.iter().filter(|_| change.origin != self.origin);
            let messages = Vec::from_iter(others.filter_map(|record| match &record.event {
                Event::Bot { message, .. } => Some(message.clone()),
                _ => None,
            }));
            if !messages.is_empty() {
                return messages;
            }
        }
    }
}
