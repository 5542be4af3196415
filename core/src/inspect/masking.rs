//! Finds private values and card numbers in a text, whatever their case and spacing.

use crate::builtin::digit_of;
use crate::vault::redact;
use indexmap::IndexSet;
use parking_lot::RwLock;
use std::ops::Range;
use std::sync::LazyLock;

pub const MASK: &str = "[private]";
/// Shorter values would be found everywhere.
const SHORTEST_VALUE: usize = 3;
const CARD_DIGITS: Range<usize> = 13..20;
const MOST_REMEMBERED: usize = 2048;

/// The latest private values of all conversations, since a tool's print does not say whose it is.
static RECENT: LazyLock<RwLock<Values>> = LazyLock::new(RwLock::default);

/// Each in its bare form.
#[derive(Default)]
pub struct Values(IndexSet<String>);

/// A text's letters and digits in lower case, with spoken digits as figures.
struct Bare {
    text: String,
    /// For each byte, the part of the original that it came from.
    sources: Vec<Range<usize>>,
}

pub fn remember(value: &str) {
    let mut recent = RECENT.write();
    recent.add(value);
    if recent.0.len() > MOST_REMEMBERED {
        recent.0.drain(..MOST_REMEMBERED / 2);
    }
}

pub fn mask_for_log(text: &str) -> String {
    RECENT.read().mask(text, text.len())
}

impl Values {
    pub fn add(&mut self, value: &str) {
        let bare = Bare::of(value).text;
        if bare.len() >= SHORTEST_VALUE {
            // The latest goes last.
            self.0.shift_remove(&bare);
            self.0.insert(bare);
        }
    }

    /// Each run of digits in it, however they were said.
    pub fn add_digits_of(&mut self, utterance: &str) {
        Bare::of(utterance).text.split(|c: char| !c.is_ascii_digit()).for_each(|digits| self.add(digits));
    }

    /// The text up to `end`, without secrets either. A value that `end` cuts through is masked too.
    pub fn mask(&self, text: &str, end: usize) -> String {
        let (mut spans, end) = (self.spans_in(text), text.floor_char_boundary(end));
        // In a quoted string, the letter of an escape would join the word that follows it.
        if text.contains('\\') {
            let spaced =
                ["\\n", "\\r", "\\t"].iter().fold(text.to_owned(), |text, it| text.replace(it, "  "));
            spans.extend(self.spans_in(&spaced));
        }
        spans.retain(|span| span.start < end);
        spans.sort_by_key(|span| span.start);
        let (mut masked, mut done) = (String::new(), 0);
        for span in spans {
            if span.start >= done {
                masked.extend([&text[done..span.start], MASK]);
            }
            done = done.max(span.end);
        }
        masked += &text[done.min(end)..end];
        redact(&masked).into()
    }

    fn spans_in(&self, text: &str) -> Vec<Range<usize>> {
        let bare = Bare::of(text);
        let values = self.0.iter().flat_map(|value| bare.places_of(value));
        let found = values.chain(bare.cards(text)).map(|found| bare.source_of(found));
        found.filter(|span| stands_alone(text, span)).collect()
    }
}

impl Bare {
    fn of(original: &str) -> Self {
        let mut bare = Self { text: String::new(), sources: Vec::new() };
        for word in original.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
            let start = word.as_ptr().addr() - original.as_ptr().addr();
            match digit_of(word) {
                Some(digit) => bare.push(digit, start..start + word.len()),
                None => word.char_indices().for_each(|(at, character)| {
                    let source = start + at..start + at + character.len_utf8();
                    character.to_lowercase().for_each(|lower| bare.push(lower, source.clone()));
                }),
            }
        }
        bare
    }

    fn push(&mut self, character: char, source: Range<usize>) {
        self.text.push(character);
        self.sources.resize(self.text.len(), source);
    }

    /// Overlapping ones too, since the first may be inside a longer word.
    fn places_of<'a>(&'a self, value: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        let after = move |at: &usize| {
            let from = self.text.ceil_char_boundary(at + 1);
            self.text[from..].find(value).map(|found| from + found)
        };
        std::iter::successors(self.text.find(value), after).map(|at| at..at + value.len())
    }

    /// Digits that pass the Luhn check, begin as a card's do, and have only spaces, commas or dashes between them.
    fn cards<'a>(&'a self, original: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        let bytes = self.text.as_bytes();
        let starts = (0..bytes.len()).filter(move |&at| {
            matches!(bytes[at], b'2'..=b'6') && !original[..self.sources[at].start].ends_with('+')
        });
        let is_joined = move |pair: &[Range<usize>]| {
            original[pair[0].end..pair[1].start].chars().all(|c| c.is_whitespace() || matches!(c, '-' | ','))
        };
        starts.flat_map(|at| CARD_DIGITS.map(move |length| at..at + length)).filter(move |run| {
            bytes
                .get(run.clone())
                .is_some_and(|digits| digits.iter().all(u8::is_ascii_digit) && passes_luhn(digits))
                && self.sources[run.clone()].windows(2).all(is_joined)
        })
    }

    fn source_of(&self, found: Range<usize>) -> Range<usize> {
        self.sources[found.start].start..self.sources[found.end - 1].end
    }
}

fn passes_luhn(digits: &[u8]) -> bool {
    const DOUBLED: [usize; 10] = [0, 2, 4, 6, 8, 1, 3, 5, 7, 9];
    let digits = digits.iter().rev().map(|digit| usize::from(digit - b'0')).enumerate();
    digits.map(|(place, digit)| if place % 2 == 1 { DOUBLED[digit] } else { digit }).sum::<usize>() % 10 == 0
}

/// Whether it is not part of a longer number or word. Scripts without spaces give no such sign.
fn stands_alone(text: &str, span: &Range<usize>) -> bool {
    let joins = |at: usize| {
        let Some(&[before, after]) = text.as_bytes().get(at.wrapping_sub(1)..=at) else { return false };
        [u8::is_ascii_digit, u8::is_ascii_alphabetic].iter().any(|is| is(&before) && is(&after))
    };
    !joins(span.start) && !joins(span.end)
}
