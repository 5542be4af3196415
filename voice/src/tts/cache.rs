//! Audio for fixed wording, shared between the calls that use one voice.

use super::Synthesizer;
use crate::audio::Format;
use crate::turns::Event;
use bytes::Bytes;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

/// Seventeen minutes of telephone audio.
const CAPACITY: usize = 8 << 20;

type Key = (Format, String);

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
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        entries.clock += 1;
        entries
    }

    fn get(&self, key: &Key) -> Option<Bytes> {
        let entries = &mut *self.lock();
        let (audio, used) = entries.audio.get_mut(key)?;
        *used = entries.clock;
        Some(audio.clone())
    }

    fn insert(&self, key: Key, audio: Bytes) {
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

/// A synthesizer behind its voice's cache.
pub struct Cached {
    engine: Box<dyn Synthesizer>,
    cache: Arc<Cache>,
    format: Format,
    recording: Option<(Key, Vec<u8>)>,
    ready: VecDeque<Event>,
}

impl Cached {
    pub fn new(engine: Box<dyn Synthesizer>, cache: Arc<Cache>, format: Format) -> Self {
        Self { engine, cache, format, recording: None, ready: VecDeque::new() }
    }

    pub fn say(&mut self, text: String, is_fixed: bool) {
        let key = (self.format, text);
        match is_fixed.then(|| self.cache.get(&key)).flatten() {
            Some(audio) => self.ready.extend([Event::Synthesized(audio), Event::SynthesisDone]),
            None => {
                self.engine.say(&key.1);
                self.recording = is_fixed.then(|| (key, Vec::new()));
            }
        }
    }

    pub fn cancel(&mut self) {
        self.engine.cancel();
        self.ready.clear();
        self.recording = None;
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        if let Some(event) = self.ready.pop_front() {
            return Poll::Ready(event);
        }
        let event = ready!(self.engine.poll(cx));
        match (&event, self.recording.take()) {
            (Event::Synthesized(more), Some((key, mut audio))) => {
                audio.extend_from_slice(more);
                self.recording = Some((key, audio));
            }
            (Event::SynthesisDone, Some((key, audio))) if !audio.is_empty() => {
                self.cache.insert(key, audio.into_boxed_slice().into());
            }
            _ => {}
        }
        Poll::Ready(event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_drops_what_was_used_longest_ago() {
        let (cache, key) = (Cache::default(), |text: &str| (Format::TELEPHONE, text.to_owned()));
        let half = Bytes::from(vec![0; CAPACITY / 2]);
        for text in ["a", "a", "b"] {
            cache.insert(key(text), half.clone());
        }
        assert!(cache.get(&key("a")).is_some());
        cache.insert(key("c"), half);
        assert_eq!(["a", "b", "c"].map(|text| cache.get(&key(text)).is_some()), [true, false, true]);
    }
}
