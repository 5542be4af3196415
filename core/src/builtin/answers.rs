//! Answers to closed questions, read by rule. Yes, no and negation never go by embeddings, which cannot tell them apart.

use super::numbers::{digit_strings, numbers};
use crate::Awaited;
use crate::phrases::{contains_any, opens_with, words};
use serde_json::Value;
use std::ops::Range;

/// "Mm-hm" and "right" are left out: a listener says them without agreeing to anything.
const YES: &[&str] = &[
    "yes",
    "yeah",
    "yea",
    "yep",
    "yup",
    "y",
    "sure",
    "sure thing",
    "ok",
    "okay",
    "correct",
    "confirm",
    "confirmed",
    "i confirm",
    "affirmative",
    "absolutely",
    "definitely",
    "certainly",
    "of course",
    "go ahead",
    "do it",
    "please do",
    "do that",
    "do so",
    "that's right",
    "that is right",
    "that's correct",
    "that is correct",
    "sounds good",
    "i do",
    "i am",
    "i would",
    "i'm sure",
    "i am sure",
    "no problem",
    "why not",
    "all right",
    "alright",
];
const NO: &[&str] = &[
    "no",
    "nope",
    "nah",
    "n",
    "negative",
    "not now",
    "not really",
    "not yet",
    "don't",
    "do not",
    "don't do it",
    "do not do it",
    "don't do that",
    "i don't",
    "i do not",
    "no way",
    "absolutely not",
    "definitely not",
    "certainly not",
    "of course not",
    "that's wrong",
    "that's not right",
    "incorrect",
    "that's all",
    "that is all",
    "that will be all",
    "that'll be all",
    "no that's it",
    "that's everything",
    "nothing",
    "nothing else",
    "i'm good",
    "i'm done",
];
const COURTESIES: &[&str] = &[
    "please",
    "pls",
    "plz",
    "thx",
    "thanks",
    "thank you",
    "thank you very much",
    "um",
    "uh",
    "er",
    "oh",
    "well",
];
/// What may surround a value without adding to it.
const CARRIERS: &[&str] = &["the", "my", "it's", "it is", "it was", "that's", "that is", "just", "one"];
const PREPOSITIONS: &[&str] = &["to", "into", "from", "in", "on", "for", "by", "with"];
const NEGATIONS: &[&str] = &[
    "not",
    "don't",
    "never",
    "isn't",
    "wasn't",
    "won't",
    "shouldn't",
    "didn't",
    "doesn't",
    "neither",
    "no need",
    "no longer",
    "without",
    "except",
];

/// The longest of `phrases` that `words` open with, in words.
fn longest(words: &[String], phrases: &[&str]) -> usize {
    phrases.iter().filter_map(|phrase| opens_with(words, phrase)).max().unwrap_or(0)
}

/// What is left after any number of `phrases` and courtesies.
pub fn after<'a>(mut words: &'a [String], phrases: &[&str]) -> &'a [String] {
    while let length @ 1.. = longest(words, phrases).max(longest(words, COURTESIES)) {
        words = &words[length..];
    }
    words
}

/// Whether `words` are one or more of `phrases` and nothing else but courtesies.
pub fn only(words: &[String], phrases: &[&str]) -> bool {
    after(words, phrases).is_empty() && contains_any(words, phrases)
}

/// The yes or no that `words` open with, and the words after it. Mixed cues give neither.
pub fn opening_answer(words: &[String]) -> (Option<bool>, &[String]) {
    let (mut rest, mut yes, mut no) = (after(words, &[]), false, false);
    loop {
        let (as_yes, as_no) = (longest(rest, YES), longest(rest, NO));
        // "Don't block it" and "I do have a question" are sentences, not answers with something after them.
        let length = as_yes.max(as_no);
        let is_sentence = length > 0
            && ["i", "don't", "dont", "do", "nothing"].contains(&rest[0].as_str())
            && !after(&rest[length..], &[]).is_empty();
        if length == 0 || is_sentence {
            return ((yes != no).then_some(yes), rest);
        }
        (yes, no, rest) = (yes || as_yes > as_no, no || as_no > as_yes, after(&rest[length..], &[]));
    }
}

pub fn bare_yes_or_no(text: &str) -> Option<bool> {
    let words = words(text);
    let (answer, rest) = opening_answer(&words);
    // "Sure?" asks.
    answer.filter(|yes| rest.is_empty() && !(*yes && text.contains('?')))
}

/// A no, whatever follows it, unless that is a yes.
pub fn is_refusal(text: &str) -> bool {
    let words = words(text);
    let (answer, rest) = opening_answer(&words);
    answer == Some(false) && !contains_any(rest, &["yes", "go ahead", "that's fine", "that's right"])
}

pub fn is_negated(words: &[String]) -> bool {
    contains_any(words, NEGATIONS)
}

impl Awaited {
    /// Whether `text` is a whole answer, so that a caller who said it has probably finished.
    pub fn is_answered_by(&self, text: &str) -> bool {
        self.bare_answer(text).is_some() || self.is_chosen_in(text) || self.ends_in_all_digits(text)
    }

    /// "My PIN is 4821".
    fn ends_in_all_digits(&self, text: &str) -> bool {
        let words = words(text);
        matches!(self, Self::Digits(_) | Self::Keypad { .. })
            && self.mention(text, &words).is_some_and(|(_, at)| at.end == words.len())
    }

    /// "To savings, please" or "the debit card": a choice, with no more than a word that says what it is.
    fn is_chosen_in(&self, text: &str) -> bool {
        let words = words(text);
        let mention = self.mention(text, &words).filter(|_| matches!(self, Self::Choice(_)));
        mention.is_some_and(|(_, at)| {
            let (before, rest) = (after(&words[..at.start], PREPOSITIONS), &words[at.end..]);
            let has_noun = !before.is_empty() && rest.first().is_some_and(|word| word.len() > 3);
            after(before, CARRIERS).is_empty() && after(&rest[usize::from(has_noun)..], &[]).is_empty()
        })
    }

    /// The answer, if `text` is that and nothing more.
    pub(crate) fn bare_answer(&self, text: &str) -> Option<Value> {
        if matches!(self, Self::YesOrNo | Self::Confirmation) {
            return bare_yes_or_no(text).map(Value::from);
        }
        if let Self::Choice(choices) = self {
            // Also for choices that are not words, such as "A+" and "A-".
            let mut exact = choices.iter().filter(|choice| choice.eq_ignore_ascii_case(text.trim()));
            let as_word = bare_yes_or_no(text).map(|yes| if yes { "yes" } else { "no" });
            if let Some(choice) =
                exact.next().or_else(|| choices.iter().find(|choice| Some(choice.as_str()) == as_word))
            {
                return Some(choice.as_str().into());
            }
        }
        let words = words(text);
        let (value, at) = self.mention(text, &words)?;
        let is_bare =
            after(&words[..at.start], CARRIERS).is_empty() && after(&words[at.end..], &["one"]).is_empty();
        (is_bare && !text.contains('?')).then_some(value)
    }

    /// The one value of this kind that `text` mentions, and where in its `words`.
    pub(crate) fn mention(&self, text: &str, words: &[String]) -> Option<(Value, Range<usize>)> {
        let mut mentions: Vec<(Value, Range<usize>)> = match self {
            Self::Choice(choices) => choice_mentions(choices, words),
            // `words` has dropped these signs, and they change what a number means.
            Self::Number if text.contains(['%', '/', '+', '<', '>']) || has_bare_prefix(text) => Vec::new(),
            Self::Number => numbers(words).into_iter().map(|(number, at)| (number.into(), at)).collect(),
            Self::Digits(count) | Self::Keypad { length: Some(count), .. } => {
                let runs = digit_strings(words).into_iter().filter(|(digits, _)| digits.len() == *count);
                runs.map(|(digits, at)| (digits.into(), at)).collect()
            }
            _ => Vec::new(),
        };
        mentions.dedup_by(|a, b| a.0 == b.0);
        mentions.pop().filter(|_| mentions.is_empty() && !is_negated(words))
    }
}

/// "-5" or ".5"
fn has_bare_prefix(text: &str) -> bool {
    let signed = |token: &str| {
        token
            .replace('$', "")
            .strip_prefix(['-', '−', '.'])
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    text.split_whitespace().any(signed)
}

fn choice_mentions(choices: &[String], said: &[String]) -> Vec<(Value, Range<usize>)> {
    let same = |said: &String, listed: &String| {
        said.trim_end_matches('s') == listed.trim_end_matches('s') && listed.len() > 3 || said == listed
    };
    let mut mentions = Vec::new();
    for choice in choices {
        let listed = words(choice);
        let windows = said.windows(listed.len().max(1)).enumerate();
        let found = windows
            .filter(|(_, window)| !listed.is_empty() && window.iter().zip(&listed).all(|(a, b)| same(a, b)));
        mentions.extend(found.map(|(at, _)| (choice.as_str(), at..at + listed.len())));
        if let Ok(listed) = choice.parse::<f64>() {
            let spoken = numbers(said).into_iter().filter(|(number, _)| *number == listed);
            mentions.extend(spoken.map(|(_, at)| (choice.as_str(), at)));
        }
    }
    // "Business savings" mentions that choice and not "savings".
    let is_inside = |at: &Range<usize>| {
        mentions.iter().any(|(_, wider)| wider.len() > at.len() && wider.contains(&at.start))
    };
    mentions
        .iter()
        .filter(|(_, at)| !is_inside(at))
        .map(|(choice, at)| ((*choice).into(), at.clone()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn yes_and_no_are_read_only_when_bare() {
        for yes in [
            "Yes.",
            "yeah, go ahead",
            "Yes please!",
            "OK, do it",
            "Yes, please do that.",
            "no problem",
            "Yes, I do.",
            "yes pls",
        ] {
            assert_eq!(bare_yes_or_no(yes), Some(true), "{yes}");
        }
        for no in [
            "No.",
            "no thanks",
            "Absolutely not",
            "No, that's all, thank you.",
            "please don't",
            "I do not",
            "nope im good",
            "no thats it",
            "dont",
        ] {
            assert_eq!(bare_yes_or_no(no), Some(false), "{no}");
        }
        for neither in
            ["yes, but make it fifty", "no, yes I mean", "yes no", "mm-hm", "sure?", "thanks", "", "not sure"]
        {
            assert_eq!(bare_yes_or_no(neither), None, "{neither}");
        }
        assert!(
            is_refusal("No, make it fifty")
                && !is_refusal("No changes, go ahead")
                && !is_refusal("no problem")
        );
    }

    #[test]
    fn a_choice_in_a_short_phrase_is_a_whole_answer() {
        let sizes = Awaited::Choice(vec!["small".into(), "large".into()]);
        for whole in ["The large size.", "In small, please.", "for my large order, thanks"] {
            assert!(sizes.is_answered_by(whole), "{whole}");
        }
        for open in
            ["The large is", "Large, although", "the large size but", "not the small box", "I think small"]
        {
            assert!(!sizes.is_answered_by(open), "{open}");
        }
    }

    #[test]
    fn digits_are_a_whole_answer_once_all_have_been_said() {
        let whole = |text| Awaited::Digits(4).is_answered_by(text);
        assert!(whole("My PIN is four, eight, two, one.") && whole("I think it's 4821"));
        assert!(
            !whole("My PIN is four, eight, two") && !whole("It was 4821 but") && !whole("It is not 4821")
        );
    }

    #[test]
    fn values_are_read_only_when_bare() {
        let accounts = Awaited::Choice(["savings", "business_savings", "checking"].map(String::from).into());
        let cases = [
            (&accounts, "Savings, please.", json!("savings")),
            (&accounts, "the business savings one", json!("business_savings")),
            (&accounts, "not savings", Value::Null),
            (&accounts, "savings or checking", Value::Null),
            (&accounts, "savings, and block my card", Value::Null),
            (&Awaited::Choice(vec!["1".into(), "2".into()]), "two", json!("2")),
            (&Awaited::Number, "Fifty dollars.", json!(50.0)),
            (&Awaited::Number, "fifty to Ann", Value::Null),
            (&Awaited::Number, "-5", Value::Null),
            (&Awaited::Number, "$.50", Value::Null),
            (&Awaited::Number, "50%", Value::Null),
            (&Awaited::Digits(4), "it's oh one two three", json!("0123")),
            (&Awaited::Digits(4), "1 2 3", Value::Null),
            (&Awaited::Anything, "yes", Value::Null),
        ];
        for (awaited, text, expected) in cases {
            assert_eq!(awaited.bare_answer(text).unwrap_or_default(), expected, "{text}");
        }
    }
}
