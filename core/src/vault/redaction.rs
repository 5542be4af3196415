//! Keeps the values of secrets out of text. The values are the process's, so a reload forgets none.

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use indexmap::IndexSet;
use maestro_config::Env;
use parking_lot::RwLock;
use serde_json::Value;
use std::borrow::Cow;
use std::sync::LazyLock;

const MARK: &str = "[secret]";
const TELLTALE_NAMES: [&str; 4] = ["KEY", "TOKEN", "SECRET", "PASSWORD"];
/// As the last word of a name, these mark a variable that is only about a secret, such as `PASSWORD_RESET_URL`.
const PLACE_NAMES: [&str; 6] = ["URL", "URI", "PATH", "FILE", "DIR", "NAME"];
const MAX_REASON_BYTES: usize = 1000;
/// Shorter values would be found everywhere.
pub const MIN_HIDDEN_BYTES: usize = 4;
/// Shorter values are hidden only where they are a whole word.
const DISTINCTIVE_BYTES: usize = 8;
/// Each refresh brings new tokens, so the oldest, long expired, are forgotten.
const MAX_TOKENS: usize = 256;

static KNOWN: LazyLock<RwLock<Known>> = LazyLock::new(RwLock::default);

#[derive(Default)]
struct Known {
    lasting: IndexSet<String>,
    tokens: IndexSet<String>,
    finder: Option<AhoCorasick>,
}

/// `text` with `[secret]` in place of every known secret, plain or encoded. One pass, and no copy if there is none.
pub fn redact(text: &str) -> Cow<'_, str> {
    KNOWN.read().redact(text)
}

/// An error's text, which is cut only after it is redacted, so that no secret is left in part.
pub fn redact_reason(reason: &str) -> String {
    let reason = redact(reason);
    reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].to_owned()
}

/// Redacts strings, keys and numbers, and leaves valid JSON.
pub fn redact_json(value: &mut Value) {
    let changed = |text: &str| match redact(text) {
        Cow::Owned(redacted) => Some(redacted),
        Cow::Borrowed(_) => None,
    };
    let replacement = match value {
        Value::String(text) => changed(text),
        Value::Number(number) => changed(&number.to_string()),
        Value::Array(items) => return items.iter_mut().for_each(redact_json),
        Value::Object(fields) => {
            if fields.keys().any(|key| changed(key).is_some()) {
                *fields = std::mem::take(fields)
                    .into_iter()
                    .map(|(key, item)| (redact(&key).into(), item))
                    .collect();
            }
            return fields.values_mut().for_each(redact_json);
        }
        Value::Null | Value::Bool(_) => None,
    };
    if let Some(text) = replacement {
        *value = text.into();
    }
}

/// From now on, [`redact`] hides `value`. Of an OAuth bundle, it hides the tokens.
pub fn hide(value: &str) {
    let bundle = value.starts_with('{').then(|| serde_json::from_str::<Value>(value).ok()).flatten();
    match bundle.filter(|bundle| bundle["access_token"].is_string() || bundle["refresh_token"].is_string()) {
        Some(bundle) => {
            for name in ["access_token", "refresh_token", "id_token", "client_secret"] {
                remember(bundle[name].as_str().unwrap_or_default(), true);
            }
        }
        None => remember(value, false),
    }
}

/// Hides a credential that may be replaced later. A short one is taken for a placeholder, such as `none`.
pub fn hide_token(token: &str) {
    if token.len() >= DISTINCTIVE_BYTES {
        remember(token, true);
    }
}

/// Hides systemd's credentials, and the variables whose names suggest a secret.
pub fn hide_variables(env: &Env) {
    let exported = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let names = exported.chain(env.additions().map(|(name, _)| name.to_owned()));
    let names = names.filter(|name| suggests_secret(name));
    // A name is weak evidence, and its value may be such as `true`.
    let values =
        names.filter_map(|name| env.variable(&name)).filter(|value| value.len() >= DISTINCTIVE_BYTES);
    values.for_each(|value| hide(&value));
    env.credentials().for_each(hide);
}

fn suggests_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    let words = Vec::from_iter(name.split(|c: char| !c.is_ascii_alphabetic()));
    let is_telltale =
        |word: &&str| TELLTALE_NAMES.iter().any(|end| word.trim_end_matches('S').ends_with(end));
    let is_place = words.last().is_some_and(|last| PLACE_NAMES.contains(last));
    words.contains(&"SECRET") || !is_place && words.iter().any(is_telltale)
}

fn remember(value: &str, is_token: bool) {
    let value = value.trim();
    let is_in = |known: &Known| known.lasting.contains(value) || is_token && known.tokens.contains(value);
    if value.len() >= MIN_HIDDEN_BYTES && !is_in(&KNOWN.read()) {
        KNOWN.write().add(value, is_token);
    }
}

impl Known {
    fn add(&mut self, value: &str, is_token: bool) {
        if is_token { &mut self.tokens } else { &mut self.lasting }.insert(value.into());
        if self.tokens.len() > MAX_TOKENS {
            self.tokens.shift_remove_index(0);
        }
        let all: IndexSet<_> =
            self.lasting.iter().chain(&self.tokens).flat_map(|value| spellings(value)).collect();
        self.finder = Some(AhoCorasick::new(all).expect("its limit is billions of states"));
    }

    fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let Some(finder) = self.finder.as_ref().filter(|finder| finder.is_match(text)) else {
            return text.into();
        };
        // Overlapping, since hiding one secret must not leave the rest of another.
        let found = finder.find_overlapping_iter(text).map(|found| found.range());
        let mut spans = Vec::from_iter(found.filter(|span| {
            let in_word = text[..span.start].ends_with(char::is_alphanumeric)
                || text[span.end..].starts_with(char::is_alphanumeric);
            span.len() >= DISTINCTIVE_BYTES || !in_word
        }));
        spans.sort_by_key(|span| span.start);
        let (mut redacted, mut done) = (String::new(), 0);
        for span in spans {
            if span.start >= done {
                redacted.extend([&text[done..span.start], MARK]);
            }
            done = done.max(span.end);
        }
        if done == 0 { text.into() } else { (redacted + &text[done..]).into() }
    }
}

/// As it appears in JSON, in a URL, in base64 at any offset, and in a log that takes it line by line.
fn spellings(value: &str) -> Vec<String> {
    let quoted = Value::from(value).to_string();
    let in_json = &quoted[1..quoted.len() - 1];
    let in_form = String::from_iter(url::form_urlencoded::byte_serialize(value.as_bytes()));
    let in_url = in_form.replace('+', "%20").replace("%7E", "~").replace('*', "%2A");
    let mut spellings = vec![
        value.into(),
        in_json.into(),
        in_json.replace('/', "\\/"),
        in_url.replace("%2F", "/"),
        in_url,
        in_form,
    ];
    for alphabet in [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD] {
        let groups = (0..3).map(|skipped| value.as_bytes()[skipped..].as_chunks::<3>().0.as_flattened());
        spellings.extend(
            groups.map(|bytes| alphabet.encode(bytes)).filter(|text| text.len() >= DISTINCTIVE_BYTES),
        );
    }
    spellings.extend(
        value.lines().map(str::trim).filter(|line| line.len() >= 2 * DISTINCTIVE_BYTES).map(Into::into),
    );
    spellings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_suggests_a_secret_only_by_a_whole_words_end() {
        for name in "SHOP_API_KEY apikey TOKEN2 ACCESS_KEYS PGPASSWORD KEY_FOR_EU SECRET_HOOK_URL".split(' ')
        {
            assert!(suggests_secret(name), "{name}");
        }
        for name in "KEYCLOAK_REALM TOKENIZER SECRETARY PASSWORD_RESET_URL KEY_FILE HOME".split(' ') {
            assert!(!suggests_secret(name), "{name}");
        }
    }

    #[test]
    fn secrets_are_found_overlapping_encoded_and_as_short_words() {
        let mut known = Known::default();
        for value in ["abcd-efgh", "efgh-ijkl", "4821", "p@ss \"wörd\"/1", "sk-0123456789abcdefg"] {
            known.add(value, false);
        }
        assert_eq!(known.redact("<abcd-efgh-ijkl>"), "<[secret]>");
        assert_eq!(known.redact("pin 4821, order 148213"), "pin [secret], order 148213");
        assert_eq!(known.redact(r#""p@ss \"wörd\"/1" p%40ss+%22w%C3%B6rd%22%2F1"#), r#""[secret]" [secret]"#);
        for user in ["a:", "an:", "ann:"] {
            let header = BASE64_STANDARD_NO_PAD.encode(format!("{user}sk-0123456789abcdefg"));
            assert!(known.redact(&header).len() <= MARK.len() + 11, "{}", known.redact(&header));
        }
        assert!(matches!(known.redact("nothing here"), Cow::Borrowed(_)));
    }
}
