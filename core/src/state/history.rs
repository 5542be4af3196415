//! What the model is shown of the session so far.

use crate::model::{Message, Messages, ToolCall};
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
    messages: Arc<Vec<Message>>,
    /// For each message, its id if the agent said it.
    ids: Vec<Option<MessageId>>,
    bytes: usize,
}

impl History {
    /// The newest whole turns that fit in `budget` bytes. The last one always does, and is given apart, as a copy.
    pub fn window(&self, budget: usize) -> (Messages, Vec<Message>) {
        let (mut skip, mut bytes) = (0, self.bytes);
        while skip + 1 < self.turns.len() && bytes > budget {
            bytes -= self.turns[skip].bytes;
            skip += 1;
        }
        let first = self.dropped + skip;
        let aligned = first.next_multiple_of(TRIM_STRIDE) - self.dropped;
        let skip = if aligned + TRIM_STRIDE <= self.turns.len() { aligned } else { skip };
        let mut turns = self.turns.range(skip..).map(|turn| turn.messages.clone());
        let last = turns.next_back().map(Arc::unwrap_or_clone).unwrap_or_default();
        (turns.collect(), last)
    }

    pub fn has_call(&self, id: &str) -> bool {
        let mut messages = self.turns.iter().flat_map(|turn| turn.messages.iter());
        messages.any(|message| matches!(message, Message::ToolResult { call_id, .. } if call_id == id))
    }

    pub(super) fn push_user(&mut self, text: &str, max_tokens: usize) {
        let text = self.without_repeated_start(text);
        while self.bytes > max_tokens * BYTES_PER_TOKEN
            && let Some(oldest) = self.turns.pop_front()
        {
            (self.bytes, self.dropped) = (self.bytes - oldest.bytes, self.dropped + 1);
        }
        self.turns.push_back(Arc::default());
        self.push(None, Message::User(text.into()), text.len());
    }

    /// The late end of a transcript comes with its start, which is here already and has had no answer.
    fn without_repeated_start<'a>(&mut self, text: &'a str) -> &'a str {
        let Some(last) = self.turns.back() else { return text };
        let [Message::User(start), later @ ..] = &last.messages[..] else { return text };
        let end = text.strip_prefix(start).and_then(|end| end.strip_prefix(' '));
        match end.filter(|_| last.ids.iter().all(Option::is_none)) {
            // Tools were called on the strength of the start, so it stays where it is.
            Some(end) if !later.is_empty() => return end,
            Some(_) => self.bytes -= self.turns.pop_back().map_or(0, |turn| turn.bytes),
            None => {}
        }
        text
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
    pub(super) fn push_exchange(&mut self, mut call: ToolCall, result: &Value) {
        call.name = crate::tools::name_for_model(&call.name).into();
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
        let find = |turn: &HistoryTurn| turn.ids.iter().position(|message| *message == Some(id));
        let Some((at, turn)) = self.turns.iter_mut().rev().find_map(|turn| Some((find(turn)?, turn))) else {
            return;
        };
        let turn = Arc::make_mut(turn);
        let messages = Arc::make_mut(&mut turn.messages);
        match &mut messages[at] {
            Message::Assistant { text, .. } if heard > 0 => {
                text.truncate(text.floor_char_boundary(heard));
                text.push_str(" [interrupted]");
            }
            _ => {
                messages.remove(at);
                turn.ids.remove(at);
            }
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
        Arc::make_mut(&mut turn.messages).push(message);
        turn.ids.push(id);
        turn.bytes += bytes;
        self.bytes += bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn late_words_after_a_call_do_not_repeat_the_start_of_their_turn() {
        let mut history = History::default();
        history.push_user("Send 5", 1000);
        history.push_user("Send 50", 1000);
        history.push(None, Message::ToolResult { call_id: "c1".into(), content: "ok".into() }, 2);
        history.push_user("Send 50 to Ann", 1000);
        let (earlier, last) = history.window(1000);
        let said = earlier.iter().chain(&last).filter_map(|message| match message {
            Message::User(text) => Some(text.as_str()),
            _ => None,
        });
        assert_eq!(said.collect::<Vec<_>>(), ["Send 5", "Send 50", "to Ann"]);
    }
}
