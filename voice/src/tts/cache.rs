//! Audio for fixed wording, shared between the calls of a channel.

use crate::audio::Format;
use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use std::collections::HashMap;

/// Seventeen minutes of telephone audio.
const CAPACITY: usize = 8 << 20;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    /// Its place in the channel's list.
    pub voice: usize,
    pub format: Format,
    pub text: String,
}

/// When it is full, what was used longest ago goes first.
#[derive(Default)]
pub struct Cache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    audio: HashMap<Key, (Bytes, u64)>,
    bytes: usize,
    clock: u64,
}

impl Cache {
    fn lock(&self) -> MutexGuard<'_, Entries> {
        let mut entries = self.0.lock();
        entries.clock += 1;
        entries
    }

    pub fn get(&self, key: &Key) -> Option<Bytes> {
        let entries = &mut *self.lock();
        let (audio, used) = entries.audio.get_mut(key)?;
        *used = entries.clock;
        Some(audio.clone())
    }

    pub fn insert(&self, key: Key, audio: Bytes) {
        let entries = &mut *self.lock();
        entries.bytes += audio.len();
        entries.bytes -= entries.audio.insert(key, (audio, entries.clock)).map_or(0, |(old, _)| old.len());
        while entries.bytes > CAPACITY
            && let Some(stalest) =
                entries.audio.iter().min_by_key(|(_, (_, used))| used).map(|(key, _)| key.clone())
        {
            entries.bytes -= entries.audio.remove(&stalest).map_or(0, |(old, _)| old.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_drops_what_was_used_longest_ago() {
        let (cache, key) =
            (Cache::default(), |text: &str| Key { voice: 0, format: Format::TELEPHONE, text: text.into() });
        let half = Bytes::from(vec![0; CAPACITY / 2]);
        for text in ["a", "a", "b"] {
            cache.insert(key(text), half.clone());
        }
        assert!(cache.get(&key("a")).is_some());
        cache.insert(key("c"), half);
        assert_eq!(["a", "b", "c"].map(|text| cache.get(&key(text)).is_some()), [true, false, true]);
    }
}
