//! Collects keys into entries.

use super::messages::Answer;
use std::time::{Duration, Instant};

/// Between the keys of a number that was asked for, which people read off a card.
const AWAITED_GAP: Duration = Duration::from_secs(5);
const USUAL_GAP: Duration = Duration::from_secs(2);
const LONGEST_ENTRY: usize = 64;

pub struct Entry {
    keys: String,
    last_key_at: Instant,
}

fn finish_key(answer: &Answer) -> char {
    match answer {
        Answer::Digits { finish_key: Some(key), .. } => *key,
        _ => '#',
    }
}

impl Entry {
    /// A finish key alone begins nothing: callers press it after an entry that its length has ended.
    pub fn begin(key: char, answer: &Answer, now: Instant) -> Option<Self> {
        (key != finish_key(answer)).then(|| Self { keys: key.into(), last_key_at: now })
    }

    pub fn push(&mut self, key: char, now: Instant) {
        if self.keys.len() < LONGEST_ENTRY {
            self.keys.push(key);
            self.last_key_at = now;
        }
    }

    pub fn ends_at(&self, answer: &Answer) -> Instant {
        let wait = match answer {
            _ if self.keys.contains(finish_key(answer)) => Duration::ZERO,
            Answer::Digits { length: Some(length), .. } if self.keys.len() >= *length => Duration::ZERO,
            Answer::Digits { .. } | Answer::Number => AWAITED_GAP,
            _ => USUAL_GAP,
        };
        self.last_key_at + wait
    }

    pub fn into_digits(self, answer: &Answer) -> String {
        self.keys.split(finish_key(answer)).next().unwrap_or_default().to_owned()
    }
}
