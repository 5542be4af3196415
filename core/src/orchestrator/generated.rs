//! A model's text as it arrives: how much of it may go out yet, and what must never go out.

use super::Time;
use crate::MessageId;

/// Where a tool call that was written as text could begin.
const MARKUP_OPENERS: [char; 4] = ['{', '[', '<', '`'];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Streaming {
    Off,
    /// The first sentence could be a filler that is not wanted, so it waits for a second one.
    FromSecondSentence,
    On,
}

#[derive(Debug, Clone)]
pub struct Generated {
    pub id: MessageId,
    pub holding_line_at: Option<Time>,
    text: String,
    sent: usize,
    streaming: Streaming,
}

impl Generated {
    pub fn new(id: MessageId, streaming: Streaming) -> Self {
        Self { id, holding_line_at: None, text: String::new(), sent: 0, streaming }
    }

    /// For a new reply in the place of this one.
    pub fn afresh(&self) -> Self {
        Self { text: String::new(), sent: 0, ..*self }
    }

    /// Returns the text that may now be sent.
    pub fn push(&mut self, piece: &str) -> Option<&str> {
        self.text += if self.text.is_empty() { piece.trim_start() } else { piece };
        let unsent = &self.text[self.sent..];
        if self.streaming == Streaming::FromSecondSentence && has_second_sentence(unsent) {
            self.streaming = Streaming::On;
        }
        let safe = &unsent[..unsent.find(MARKUP_OPENERS).unwrap_or(unsent.len())];
        // An unfinished word may turn out to be a tool's name.
        let whole_words = safe.trim_end_matches(|c: char| is_name_part(c) && c != '.' || c == '(');
        // The space before a new sentence goes at once, because it lets a voice begin on the last one.
        let is_new_sentence = whole_words.len() < safe.len()
            && self.text[..self.sent + whole_words.len()].trim_end().ends_with(['.', '!', '?']);
        let safe = if is_new_sentence { whole_words } else { whole_words.trim_end() };
        let (start, length) = (self.sent, safe.len());
        (self.streaming == Streaming::On && length > 0).then(|| {
            self.sent += length;
            &self.text[start..self.sent]
        })
    }

    pub fn sent(&self) -> &str {
        &self.text[..self.sent]
    }

    /// All that is fit to send, which begins with what has been sent.
    pub fn message(&self, is_tool: impl Fn(&str) -> bool) -> &str {
        &self.text[..without_tool_markup(&self.text, is_tool).len().max(self.sent)]
    }
}

fn has_second_sentence(text: &str) -> bool {
    let ends = text.match_indices(['.', '!', '?', '\n']);
    ends.map(|(at, _)| &text[at + 1..])
        .any(|rest| rest.starts_with(char::is_whitespace) && !rest.trim().is_empty())
}

fn is_name_part(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_' || character == '.'
}

/// Cuts `text` where a tool call, whole or broken, begins. Other JSON and brackets stay.
pub fn without_tool_markup(text: &str, is_tool: impl Fn(&str) -> bool) -> &str {
    const TAGS: [&str; 5] = ["<tool_call", "<function", "<invoke", "<|", "[TOOL_CALLS]"];
    const KEYS: [&str; 8] = [
        "arguments",
        "parameters",
        "tool_calls",
        "tool_call",
        "tool_name",
        "function",
        "target_id",
        "confirmed",
    ];
    let names_a_call =
        |json: &str| json.split(['"', '\'']).any(|quoted| KEYS.contains(&quoted) || is_tool(quoted));
    let last_json_call = text
        .rmatch_indices('{')
        .map(|(at, _)| at)
        .scan(text.len(), |end, at| Some((at, names_a_call(&text[at..std::mem::replace(end, at)]))));
    let last_json_call = last_json_call.filter(|(_, is_call)| *is_call).map(|(at, _)| at).next();
    let start = text.match_indices(MARKUP_OPENERS).find_map(|(at, _)| {
        let (before, rest) = text.split_at(at);
        let caller = before.trim_end_matches('(');
        let name_at = caller.trim_end_matches(is_name_part).len();
        let opens_json = rest
            .trim_start_matches(['`', '['])
            .trim_start_matches("json")
            .trim_start()
            .starts_with(['{', '[']);
        if opens_json && is_tool(caller[name_at..].rsplit('.').next().unwrap_or_default()) {
            return Some(name_at);
        }
        let is_call = opens_json && last_json_call.is_some_and(|last| last >= at);
        (is_call || TAGS.iter().any(|tag| rest.starts_with(tag))).then_some(at)
    });
    text[..start.unwrap_or(text.len())].trim_end()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_tool(name: &str) -> bool {
        ["activate", "block_card"].contains(&name)
    }

    const CASES: [(&str, &str); 9] = [
        (r#"Sure. {"name": "block_card", "arguments": {}}"#, "Sure."),
        ("Sure.\n```json\n{\"tool\": \"activate\"", "Sure."),
        (r#"[{"function": {"name": "x"}}]"#, ""),
        ("One moment. <tool_call>block_card", "One moment."),
        (r#"Okay. activate({"id": 1})"#, "Okay."),
        ("Use {braces} and [links](x) and 3 < 4.", "Use {braces} and [links](x) and 3 < 4."),
        (r#"The body is {"amount": 5}."#, r#"The body is {"amount": 5}."#),
        ("  It costs $12.40, José.  ", "It costs $12.40, José."),
        ("You can activate it online.", "You can activate it online."),
    ];

    #[test]
    fn tool_calls_never_go_out_however_the_stream_is_split() {
        for (written, fit) in CASES {
            for size in 1..=written.len() {
                let mut generated = Generated::new(0, Streaming::On);
                let pieces: Vec<char> = written.chars().collect();
                let pieces = pieces.chunks(size).map(String::from_iter);
                let streamed: String =
                    pieces.filter_map(|piece| generated.push(&piece).map(str::to_owned)).collect();
                assert!(fit.starts_with(streamed.trim_end()), "{streamed:?} went out of {written:?}");
                assert_eq!(generated.message(is_tool).trim_end(), fit);
            }
        }
    }

    #[test]
    fn a_sentence_goes_out_with_its_full_stop_unless_it_could_be_an_unwanted_filler() {
        assert_eq!(Generated::new(0, Streaming::On).push("It has shipped."), Some("It has shipped."));
        assert_eq!(Generated::new(0, Streaming::On).push("It has. Shall"), Some("It has. "));
        let mut held = Generated::new(0, Streaming::FromSecondSentence);
        assert_eq!(held.push("It has shipped. "), None);
        assert_eq!(held.push("Shall I"), Some("It has shipped. Shall"));
    }
}
