//! Sends the script's audio, and knows how much of it the caller has heard.
//!
//! Generated, sent and heard are three positions, in bytes of audio. Heard follows our own clock, which the
//! carrier's marks correct.

use super::messages::{Abilities, Action, Command, Policy};
use super::script::Script;
use crate::audio::Format;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

const fn ms(ms: u64) -> Duration {
    Duration::from_millis(ms)
}

/// How long past our own clock a mark is waited for.
const MARK_GRACE: Duration = ms(1000);
/// Enough to repeat the word that a stop broke into.
const REWIND: Duration = ms(300);
/// A mark's name is a generation above a position.
const POSITION_BITS: u32 = 40;
/// Bytes of text that are remembered, to recognize their echo.
const ECHO_MEMORY: usize = 400;

pub struct Playout {
    pub script: Script,
    format: Format,
    abilities: Abilities,
    /// The position of the script's first piece.
    base: usize,
    sent: usize,
    marked: usize,
    confirmed: usize,
    /// When all that was sent will have been played.
    drained_at: Instant,
    /// Rises with each clear, because a carrier also echoes the marks that it discards.
    generation: u64,
    is_paused: bool,
    said: String,
}

impl Playout {
    pub fn new(policy: Policy, format: Format, abilities: Abilities, now: Instant) -> Self {
        Self {
            script: Script::new(policy, format),
            format,
            abilities,
            base: 0,
            sent: 0,
            marked: 0,
            confirmed: 0,
            drained_at: now,
            generation: 0,
            is_paused: false,
            said: String::new(),
        }
    }

    /// Nothing that may be played is left unheard.
    pub fn is_idle(&self) -> bool {
        self.script.playable().next().is_none()
    }

    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    /// In the future while the bot is audible.
    pub fn silent_since(&self) -> Instant {
        self.drained_at
    }

    fn lead(&self, now: Instant) -> Duration {
        self.drained_at.saturating_duration_since(now)
    }

    fn heard(&self, now: Instant) -> usize {
        self.sent.saturating_sub(self.format.bytes_in(self.lead(now))).max(self.base)
    }

    fn generated(&self) -> usize {
        let bytes: usize = self.script.playable().map(|piece| piece.audio.len()).sum();
        self.base + bytes - bytes % self.format.sample_bytes()
    }

    /// Whether the caller is hearing the last `tail` of all there is to say, or has heard it.
    pub fn is_within(&self, tail: Duration, now: Instant) -> bool {
        let is_flowing = !self.is_paused && self.sent > self.base;
        let left = self.format.duration_of(self.generated() - self.heard(now));
        self.is_idle()
            || is_flowing && left <= tail && self.script.playable().all(|piece| piece.is_complete())
    }

    pub fn is_interruptible(&self, now: Instant) -> bool {
        let (heard, mut end) = (self.heard(now), self.base);
        let current = self.script.playable().find(|piece| {
            end += piece.audio.len();
            end > heard || !piece.is_complete()
        });
        current.is_none_or(|piece| piece.source.is_interruptible)
    }

    /// The last words played, including any that are sounding now.
    pub fn recent_text(&self, now: Instant) -> String {
        let mut left = self.heard(now) - self.base + self.format.bytes_in(2 * REWIND);
        let mut text = self.said.clone();
        for piece in self.script.playable() {
            text = format!("{text} {}", piece.words_in(left.min(piece.audio.len()), self.format));
            left = left.saturating_sub(piece.audio.len());
        }
        text
    }

    pub fn handle_mark(&mut self, mark: u64, now: Instant) {
        let (generation, position) = (mark >> POSITION_BITS, (mark & ((1 << POSITION_BITS) - 1)) as usize);
        if generation == self.generation && self.confirmed < position && position <= self.marked {
            self.confirmed = position;
            self.drained_at = now + self.format.duration_of(self.sent - position);
        }
    }

    pub fn pause(&mut self, now: Instant, out: &mut VecDeque<Command>) {
        if std::mem::replace(&mut self.is_paused, true) {
            return;
        }
        if self.sent > self.base && self.abilities.clear {
            out.push_back(Command::Act(Action::Clear));
        }
        self.generation += 1;
        self.seek(self.heard(now));
        self.drained_at = self.drained_at.min(now);
        self.retire(now);
    }

    pub fn resume(&mut self) {
        if std::mem::take(&mut self.is_paused) {
            self.seek(self.sent.saturating_sub(self.format.bytes_in(REWIND)).max(self.base));
        }
    }

    fn seek(&mut self, position: usize) {
        (self.sent, self.marked, self.confirmed) = (position, position, position);
    }

    /// Drops all that is unheard. Returns each message that this cuts, with the bytes of it that were heard.
    pub fn discard(&mut self, now: Instant, out: &mut VecDeque<Command>) -> Vec<(u64, usize)> {
        self.pause(now, out);
        let mut heard = self.sent - self.base;
        let mut cuts: Vec<(u64, usize)> = Vec::new();
        for piece in &self.script.pieces {
            let words = piece.words_in(std::mem::take(&mut heard), self.format);
            cuts.extend(piece.source.message.map(|id| (id, piece.clause.start + words.len())));
        }
        cuts.extend(self.script.draft());
        cuts.dedup_by_key(|(id, _)| *id);
        self.script.truncate(0, out);
        (self.base, self.is_paused) = (self.sent, false);
        cuts
    }

    /// When the first piece counts as heard if no mark says so.
    pub fn heard_deadline(&self) -> Option<Instant> {
        let first = self.script.playable().next().filter(|piece| piece.is_complete())?;
        let sent_after = self.sent.checked_sub(self.base + first.audio.len())?;
        let grace = if self.abilities.mark { MARK_GRACE } else { Duration::ZERO };
        (self.drained_at + grace).checked_sub(self.format.duration_of(sent_after))
    }

    pub fn retire(&mut self, now: Instant) {
        while let Some(due) = self.heard_deadline()
            && let end = self.base + self.script.pieces[0].audio.len()
            && (end <= self.confirmed || due <= now)
            && let Some(piece) = self.script.pieces.pop_front()
        {
            (self.base, self.confirmed, self.marked) = (end, self.confirmed.max(end), self.marked.max(end));
            self.said = format!("{} {}", self.said, piece.clause.text);
            self.said.drain(..self.said.floor_char_boundary(self.said.len().saturating_sub(ECHO_MEMORY)));
        }
    }

    /// The least and the most audio that the carrier should hold.
    fn lead_bounds(&self) -> (Duration, Duration) {
        if self.abilities.clear { (ms(200), ms(2000)) } else { (ms(60), ms(120)) }
    }

    /// Small pieces of audio are left to add up for as long as the carrier has enough to play.
    pub fn send_deadline(&self) -> Option<Instant> {
        let unsent = self.format.duration_of(self.generated() - self.sent);
        let (least, most) = self.lead_bounds();
        let at = self.drained_at.checked_sub(unsent.clamp(least, most / 2)).unwrap_or(self.drained_at);
        (!self.is_paused && !unsent.is_zero()).then_some(at)
    }

    /// Asks for the next synthesis, and sends the audio and marks that are due.
    pub fn advance(&mut self, now: Instant, out: &mut VecDeque<Command>) {
        self.script.synthesize_next(self.heard(now) - self.base, out);
        if self.is_paused {
            return;
        }
        let is_due = self.send_deadline().is_some_and(|due| due <= now);
        let room = self.format.bytes_in(self.lead_bounds().1.saturating_sub(self.lead(now)));
        let limit = if is_due { self.generated().min(self.sent + room) } else { self.sent };
        let mut start = self.base;
        for piece in self.script.playable() {
            let end = start + piece.audio.len();
            if self.sent < end.min(limit) {
                let audio = &piece.audio[self.sent - start..end.min(limit) - start];
                self.sent += audio.len();
                self.drained_at = self.drained_at.max(now) + self.format.duration_of(audio.len());
                out.push_back(Command::Act(Action::Play(audio.to_vec())));
            }
            if self.abilities.mark && piece.is_complete() && self.sent == end && self.marked < end {
                self.marked = end;
                out.push_back(Command::Act(Action::Mark(self.generation << POSITION_BITS | end as u64)));
            }
            start = end;
        }
    }
}
