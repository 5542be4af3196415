//! Between plain text and Slack's markup.

use maestro_core::Button;
use regex::{Captures, Regex};
use serde_json::{Value, json};
use std::sync::LazyLock;

/// Slack's limits: a section's text, a button's label and value, and the buttons in one block.
const MAX_SECTION: usize = 3000;
const MAX_LABEL: usize = 75;
const MAX_VALUE: usize = 2000;
const MAX_BUTTONS: usize = 25;

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"<([^<>|]*)(?:\|([^<>]*))?>"));
static BOLD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\*\*([^*\n]+)\*\*"));
static LINK: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[([^\[\]\n]+)\]\((https?://[^\s()]+)\)"));

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns above are valid")
}

/// What the user typed, without the mention of `own_id`.
pub fn to_plain(text: &str, own_id: Option<&str>) -> String {
    let typed = REFERENCE.replace_all(text, |found: &Captures| match found[1].strip_prefix('@') {
        Some(user) if Some(user) == own_id => String::new(),
        _ => found.get(2).map_or(&found[1], |label| label.as_str()).to_owned(),
    });
    typed.trim().replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

/// With these three escaped, no text can mention anybody. A link shows its address, so none can be disguised.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// The `text` and `blocks` of each post that a message takes.
pub fn posts(text: &str, buttons: &[Button]) -> Vec<Value> {
    let text = LINK.replace_all(text, "$1 ($2)");
    let mut posts: Vec<_> =
        sections(&BOLD.replace_all(&text, "*$1*")).into_iter().map(|text| json!({"text": text})).collect();
    let button = |(at, button): (usize, &Button)| {
        let label =
            json!({"type": "plain_text", "text": String::from_iter(button.title.chars().take(MAX_LABEL))});
        json!({"type": "button", "action_id": at.to_string(), "text": label, "value": button.payload})
    };
    let fits = |button: &&Button| {
        !button.title.is_empty() && (1..=MAX_VALUE).contains(&button.payload.chars().count())
    };
    let buttons: Vec<_> = buttons.iter().filter(fits).take(4 * MAX_BUTTONS).enumerate().map(button).collect();
    if let Some(last) = posts.last_mut().filter(|_| !buttons.is_empty()) {
        // Without `verbatim`, Slack would make a mention of a bare "@here".
        let section =
            json!({"type": "section", "text": {"type": "mrkdwn", "text": last["text"], "verbatim": true}});
        let rows = buttons.chunks(MAX_BUTTONS).map(|row| json!({"type": "actions", "elements": row}));
        last["blocks"] = [section].into_iter().chain(rows).collect();
    }
    posts
}

/// Escaped pieces that each fit a section, cut between words where there are any.
fn sections(text: &str) -> Vec<String> {
    let mut sections = vec![String::new()];
    for word in text.split_inclusive(char::is_whitespace) {
        // Escaping makes a character five bytes at most.
        let characters: Vec<char> = word.chars().collect();
        for piece in characters.chunks(MAX_SECTION / 5).map(|piece| escape(&String::from_iter(piece))) {
            match sections.last_mut() {
                Some(last) if last.len() + piece.len() <= MAX_SECTION => last.push_str(&piece),
                _ => sections.push(piece),
            }
        }
    }
    sections.retain(|section| !section.trim().is_empty());
    sections
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_typed_comes_back() {
        let sent = "<@UBOT> mail <mailto:a@example.com|a@example.com> or <https://example.com?a&amp;b>, 1 &lt; 2 &amp;lt;";
        assert_eq!(to_plain(sent, Some("UBOT")), "mail a@example.com or https://example.com?a&b, 1 < 2 &lt;");
    }

    #[test]
    fn text_stays_text_and_long_text_is_split_whole() {
        let expected = "*Hi* &lt;!channel&gt; &amp; docs (https://example.com)";
        assert_eq!(
            posts("**Hi** <!channel> & [docs](https://example.com)", &[]),
            [json!({"text": expected})]
        );
        let long = "é<".repeat(4000) + &" word".repeat(2000);
        let pieces = sections(&long);
        assert!(pieces.iter().all(|piece| piece.len() <= MAX_SECTION));
        assert_eq!(pieces.concat(), escape(&long));
    }
}
