//! What the model is shown of the session so far.

use crate::model::{Message, ToolCall};
use crate::{BotMessage, MessageId};
use serde_json::Value;
use std::collections::VecDeque;
use std::sync::Arc;

/// The usual estimate for English. No tokenizer fits every provider.
pub const BYTES_PER_TOKEN: usize = 4;
/// Of one tool result.
const MAX_RESULT_BYTES: usize = 24_000;
/// Old turns go this many at a time, so that the prompt keeps its prefix between trims.
const TRIM_STRIDE: usize = 8;

/// Turns are shared between copies, since each proposed turn copies the state.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct History {
    turns: VecDeque<Arc<HistoryTurn>>,
    dropped: usize,
    bytes: usize,
}

/// A user's message and all that followed it.
#[derive(Debug, Clone, Default, PartialEq)]
struct HistoryTurn {
    messages: Vec<(Option<MessageId>, Message)>,
    bytes: usize,
}

impl History {
    /// The newest whole turns that fit in `budget` bytes, and always the last one.
    pub fn window(&self, budget: usize) -> impl Iterator<Item = &Message> {
        let (mut skip, mut bytes) = (0, self.bytes);
        while skip + 1 < self.turns.len() && bytes > budget {
            bytes -= self.turns[skip].bytes;
            skip += 1;
        }
        let first = self.dropped + skip;
        let aligned = first.next_multiple_of(TRIM_STRIDE) - self.dropped;
        let skip = if aligned + TRIM_STRIDE <= self.turns.len() { aligned } else { skip };
        self.turns.iter().skip(skip).flat_map(|turn| turn.messages.iter().map(|(_, message)| message))
    }

    pub fn has_call(&self, id: &str) -> bool {
        let mut messages = self.turns.iter().flat_map(|turn| &turn.messages);
        messages.any(|(_, message)| matches!(message, Message::ToolResult { call_id, .. } if call_id == id))
    }

    pub(super) fn push_user(&mut self, text: &str, max_tokens: usize) {
        while self.bytes > max_tokens * BYTES_PER_TOKEN
            && let Some(oldest) = self.turns.pop_front()
        {
            (self.bytes, self.dropped) = (self.bytes - oldest.bytes, self.dropped + 1);
        }
        self.turns.push_back(Arc::default());
        self.push(None, Message::User(text.into()), text.len());
    }

    pub(super) fn push_bot(&mut self, message: &BotMessage) {
        let mut text = message.text.clone();
        for button in &message.buttons {
            text += &format!(" [{}]", button.title);
        }
        let bytes = text.len();
        self.push(Some(message.id), Message::Assistant { text, calls: Vec::new() }, bytes);
    }

    /// A call enters together with its result, so that neither is ever shown alone.
    pub(super) fn push_exchange(&mut self, call: ToolCall, result: &Value) {
        let mut content = result.as_str().map_or_else(|| result.to_string(), str::to_owned);
        if content.len() > MAX_RESULT_BYTES {
            let whole = content.len();
            content.truncate(content.floor_char_boundary(MAX_RESULT_BYTES));
            content += &format!(" [cut here; the whole result has {whole} bytes]");
        }
        let (call_id, call_bytes) = (call.id.clone(), call.name.len() + call.arguments.to_string().len());
        self.push(None, Message::Assistant { text: String::new(), calls: vec![call] }, call_bytes);
        let bytes = content.len();
        self.push(None, Message::ToolResult { call_id, content }, bytes);
    }

    pub(super) fn cut(&mut self, id: MessageId, heard: usize) {
        let find = |turn: &HistoryTurn| turn.messages.iter().position(|(message, _)| *message == Some(id));
        let Some((at, turn)) = self.turns.iter_mut().rev().find_map(|turn| Some((find(turn)?, turn))) else {
            return;
        };
        let messages = &mut Arc::make_mut(turn).messages;
        match &mut messages[at].1 {
            Message::Assistant { text, .. } if heard > 0 => {
                text.truncate(text.floor_char_boundary(heard));
                text.push_str(" [interrupted]");
            }
            _ => drop(messages.remove(at)),
        }
    }

    fn push(&mut self, id: Option<MessageId>, message: Message, bytes: usize) {
        if self.turns.is_empty() {
            self.turns.push_back(Arc::default());
        }
        // Providers spend a few tokens on each message's role and framing.
        let bytes = bytes + 4 * BYTES_PER_TOKEN;
        let last = self.turns.len() - 1;
        let turn = Arc::make_mut(&mut self.turns[last]);
        turn.messages.push((id, message));
        turn.bytes += bytes;
        self.bytes += bytes;
    }
}
