//! Keeps the bot from hearing itself.
//!
//! An echo canceller needs time to learn a room, and some rooms it never learns. So the microphone is muted
//! while the bot speaks, until the canceller has been seen to leave nothing of the bot's voice.

use super::{FORMAT, FRAME, Frame};
use crate::detect::power;
use sonora::config::EchoCanceller;
use sonora::{AudioProcessing, Config, StreamConfig};
use std::collections::VecDeque;

/// All lengths are in frames of 10 ms.
const HISTORY: usize = 400;
/// The longest delay from speaker to microphone, as with a wireless one.
const LONGEST_DELAY: usize = 100;
/// Assumed until an echo has been timed.
const USUAL_DELAY: usize = 25;
const REVERBERATION: usize = 15;
/// A verdict covers this much of the bot's speech, and the first comes once the latest echo would fill half of it.
const TRIAL: usize = 100;
const FIRST_VERDICT: usize = LONGEST_DELAY + TRIAL / 2;
/// Longer than the bot's pauses between sentences.
const LONGEST_GAP: usize = 60;
/// With more than this played and nothing heard, the microphone's thread has been held up.
const LONGEST_LAG: usize = 12;
/// Of a trial, with a sound left in them.
const FEW_LEAKS: usize = 3;
const MANY_LEAKS: usize = 12;
/// Powers are mean squares. These are -47 and -50 dBFS.
const AUDIBLE: f32 = 150.0 * 150.0;
const FAINTEST_LEAK: f32 = 100.0 * 100.0;
/// The canceller costs more than all the rest of listening, so it rests once the bot has been silent this long.
const REST_AFTER: usize = 2000;
const TONE_LENGTH: usize = 30;
const HALF_DUPLEX: &str = "so the agent does not listen while it speaks";

pub struct Room {
    canceller: Option<AudioProcessing>,
    /// The loudest frame played since the last that was heard.
    playing: f32,
    /// Frames played since then.
    unanswered: usize,
    /// Frames to come that were captured a while ago, and the loudest that was played in that time.
    backlog: (usize, f32),
    history: VecDeque<Powers>,
    delay: usize,
    /// Since the bot was last audible, and since it began to speak.
    silent_for: usize,
    speaking_for: usize,
    is_trusted: bool,
    failures_in_a_row: u32,
    has_warned: bool,
    /// The room's own quiet, which stands in for what is muted. The detector would take the noise that follows
    /// true silence for a sound.
    tone: VecDeque<Frame>,
}

struct Powers {
    played: f32,
    heard: f32,
    left: f32,
}

impl Room {
    pub fn new(cancels_echo: bool) -> Self {
        let canceller = cancels_echo.then(|| {
            let config = Config { echo_canceller: Some(EchoCanceller::default()), ..Config::default() };
            let stream = StreamConfig::new(FORMAT.rate, 1);
            AudioProcessing::builder().config(config).capture_config(stream).render_config(stream).build()
        });
        if !cancels_echo {
            tracing::warn!("echo cancellation is off, {HALF_DUPLEX}");
        }
        Self {
            canceller,
            playing: 0.0,
            unanswered: 0,
            backlog: (0, 0.0),
            history: VecDeque::new(),
            delay: USUAL_DELAY,
            silent_for: REST_AFTER,
            speaking_for: 0,
            is_trusted: false,
            failures_in_a_row: 0,
            has_warned: !cancels_echo,
            tone: VecDeque::new(),
        }
    }

    /// A gap in either stream moves the echo, which comes through until the canceller has found it again.
    pub fn lose_track(&mut self) {
        if std::mem::take(&mut self.is_trusted) {
            tracing::debug!("the sound had a gap, so for a moment the agent cannot be interrupted");
        }
        self.speaking_for = 0;
        self.delay = self.delay.max(USUAL_DELAY);
    }

    pub fn play(&mut self, frame: &Frame) {
        self.unanswered += 1;
        self.playing = self.playing.max(power(frame));
        if let Some(canceller) = self.working_canceller() {
            canceller.process_render_i16(frame, &mut [0; FRAME]).expect("the frame has the stream's size");
        }
    }

    /// `button` is that of push-to-talk, if there is one.
    pub fn hear(&mut self, frame: &Frame, button: Option<bool>) -> Frame {
        let lag = std::mem::take(&mut self.unanswered);
        if lag > LONGEST_LAG {
            self.backlog = (lag, self.playing);
            self.lose_track();
        }
        let mut left = *frame;
        if let Some(canceller) = self.working_canceller() {
            canceller.process_capture_i16(frame, &mut left).expect("the frame has the stream's size");
        }
        let played = if self.backlog.0 > 0 { self.playing.max(self.backlog.1) } else { self.playing };
        self.backlog.0 = self.backlog.0.saturating_sub(1);
        self.follow(Powers { played, heard: power(frame), left: power(&left) });
        // The two streams come in blocks of several frames, so one's level is carried over the other's block.
        self.playing /= 2.0;
        let may_echo = self.silent_for < self.delay + REVERBERATION;
        if !may_echo && power(&left) <= 4.0 * self.noise() {
            self.tone.truncate(TONE_LENGTH - 1);
            self.tone.push_front(left);
        }
        if button.unwrap_or(self.is_trusted || !may_echo) {
            return left;
        }
        self.tone.rotate_right(self.tone.len().min(1));
        self.tone.front().copied().unwrap_or([0; FRAME])
    }

    fn working_canceller(&mut self) -> Option<&mut AudioProcessing> {
        self.canceller.as_mut().filter(|_| self.silent_for < REST_AFTER || self.playing > AUDIBLE)
    }

    fn follow(&mut self, powers: Powers) {
        self.silent_for = if powers.played > AUDIBLE { 0 } else { self.silent_for.saturating_add(1) };
        self.speaking_for = if self.silent_for < LONGEST_GAP { self.speaking_for + 1 } else { 0 };
        // A canceller that has rested must find the delay again.
        self.is_trusted &= self.silent_for < REST_AFTER;
        self.history.truncate(HISTORY - 1);
        self.history.push_front(powers);
        if self.speaking_for.is_multiple_of(TRIAL / 4) && self.speaking_for > 0 {
            self.time_the_echo();
            // Once the bot has stopped, a sound is more likely an answer.
            if self.speaking_for >= FIRST_VERDICT && self.silent_for < REVERBERATION {
                self.judge();
            }
        }
    }

    fn noise(&self) -> f32 {
        let mut powers: Vec<f32> = self.history.iter().step_by(4).map(|powers| powers.left).collect();
        let tenth = powers.len() / 10;
        *powers.select_nth_unstable_by(tenth, f32::total_cmp).1
    }

    fn judge(&mut self) {
        let limit = FAINTEST_LEAK.max(10.0 * self.noise());
        let leaks = self.history.iter().take(TRIAL).filter(|powers| powers.left > limit).count();
        self.failures_in_a_row = if leaks >= MANY_LEAKS { self.failures_in_a_row + 1 } else { 0 };
        if leaks <= FEW_LEAKS && self.canceller.is_some() && !std::mem::replace(&mut self.is_trusted, true) {
            tracing::info!("no echo is left, so the agent can be interrupted");
        }
        // A person who interrupts fails fewer verdicts than this, since the bot then stops.
        if self.failures_in_a_row >= 4 {
            self.is_trusted = false;
            if !std::mem::replace(&mut self.has_warned, true) {
                tracing::warn!(
                    "the speaker's echo is not cancelled, {HALF_DUPLEX}; turn it down, or use a headset"
                );
            }
        }
    }

    /// Finds the delay at which the microphone's level follows the speaker's.
    fn time_the_echo(&mut self) {
        let levels = |of: fn(&Powers) -> f32| self.history.iter().map(|it| of(it).sqrt()).collect::<Vec<_>>();
        let (played, heard) = (levels(|it| it.played), levels(|it| it.heard));
        let delays = 0..LONGEST_DELAY.min(played.len() / 2);
        let matches =
            delays.map(|delay| (correlation(&heard[..heard.len() - delay], &played[delay..]), delay));
        if let Some((0.7.., delay)) = matches.max_by(|a, b| a.0.total_cmp(&b.0)) {
            self.delay = delay;
        }
    }
}

fn correlation(a: &[f32], b: &[f32]) -> f32 {
    let [mean_a, mean_b] = [a, b].map(|values| values.iter().sum::<f32>() / values.len() as f32);
    let (mut both, mut of_a, mut of_b) = (0.0, 1.0, 1.0);
    for (a, b) in a.iter().zip(b).map(|(a, b)| (a - mean_a, b - mean_b)) {
        (both, of_a, of_b) = (both + a * b, of_a + a * a, of_b + b * b);
    }
    both / (f32::sqrt(of_a) * f32::sqrt(of_b))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{joined, noise, prompt, rms};

    fn speech(names: &[&str]) -> Vec<i16> {
        joined(names.iter().map(|name| prompt(name))).resampled(FORMAT.rate).samples
    }

    /// The bot speaks for some seconds, and a person over the last of them. Returns the loudest frame let
    /// through before that, and the share of the person's level that is.
    fn play_scene(room: &mut Room, delay_ms: usize, has_person: bool) -> (f32, f32) {
        let mut bot = vec![0; 8000];
        bot.extend(speech(&["conf-onlyperson", "agent-pass", "conf-invalid"]));
        let person = speech(&["queue-thankyou"]);
        let begins = bot.len() - person.len() - 8000;
        bot.resize(bot.len() + 24_000, 0);
        let mut heard = noise(30.0, bot.len() / 16 + 1).resampled(FORMAT.rate).samples;
        for (echo_ms, divisor) in [(delay_ms, 2), (delay_ms + 7, -5), (delay_ms + 23, 9)] {
            heard[echo_ms * 16..].iter_mut().zip(&bot).for_each(|(heard, bot)| *heard += bot / divisor);
        }
        for (heard, person) in heard[begins..].iter_mut().zip(&person).filter(|_| has_person) {
            *heard = heard.saturating_add(*person);
        }
        let mut passed = Vec::new();
        for (played, heard) in bot.as_chunks().0.iter().zip(heard.as_chunks().0) {
            room.play(played);
            passed.extend(room.hear(heard, None));
        }
        let alone = if has_person { &passed[..begins] } else { &passed };
        (
            alone.chunks(4 * FRAME).map(rms).fold(0.0, f32::max),
            rms(&passed[begins..][..person.len()]) / rms(&person),
        )
    }

    #[test]
    fn a_cancelled_echo_is_not_heard_and_a_person_over_it_is() {
        let (echo, person) = play_scene(&mut Room::new(true), 120, true);
        assert!(echo < 150.0 && person > 0.4, "{echo} {person}");
    }

    #[test]
    fn the_canceller_rests_in_a_long_silence_and_the_bot_is_not_heard_after_it() {
        let mut room = Room::new(true);
        play_scene(&mut room, 120, false);
        for heard in noise(30.0, 10 * REST_AFTER).resampled(FORMAT.rate).samples.as_chunks().0 {
            room.play(&[0; FRAME]);
            room.hear(heard, None);
        }
        assert!(room.working_canceller().is_none());
        let (echo, _) = play_scene(&mut room, 180, false);
        assert!(echo < 150.0 && room.is_trusted, "{echo}");
    }

    /// At a point in the bot's speech the speaker runs dry, or the microphone's frames come late.
    #[test]
    fn the_bot_is_not_heard_after_either_stream_has_stalled() {
        let mut bot = speech(&["conf-onlyperson", "agent-pass"]);
        bot.truncate(bot.iter().rposition(|sample| sample.abs() > 2000).unwrap());
        let end = bot.len() / FRAME;
        bot.resize(bot.len() + 32_000, 0);
        for (stall, runs_dry) in [(end - 80..end - 72, true), (end - 30..end + 40, false)] {
            let mut heard: Vec<i16> = [&[0; 12 * FRAME], &bot[..]].concat();
            if runs_dry {
                let at = (stall.start + 12) * FRAME;
                heard.splice(at..at, vec![0; stall.len() * FRAME]);
            }
            let (mut room, mut waiting, mut loudest) = (Room::new(true), Vec::new(), 0.0);
            for (at, (played, heard)) in bot.as_chunks().0.iter().zip(heard.as_chunks().0).enumerate() {
                assert!(at != stall.start || room.is_trusted);
                if runs_dry && at == stall.end {
                    room.lose_track();
                }
                room.play(played);
                waiting.push(heard);
                if runs_dry || !stall.contains(&at) {
                    loudest = waiting.drain(..).map(|it| rms(&room.hear(it, None))).fold(loudest, f32::max);
                }
            }
            assert!(loudest < 150.0, "{loudest} {runs_dry}");
        }
    }

    #[test]
    fn a_microphone_with_long_blocks_is_heard_again_after_the_bot() {
        let (mut room, sound) = (Room::new(true), speech(&["agent-pass"]));
        let mut passed = Vec::new();
        for block in 0..8 {
            for frame in &sound.as_chunks().0[20..40] {
                room.play(if block == 0 { frame } else { &[0; FRAME] });
            }
            passed = sound.as_chunks().0[20..40].iter().flat_map(|frame| room.hear(frame, None)).collect();
        }
        assert!(rms(&passed) > 150.0);
    }

    #[test]
    fn an_echo_that_cannot_be_cancelled_is_muted_to_its_end() {
        for (cancels_echo, delay_ms) in [(true, 850), (false, 120)] {
            let (echo, _) = play_scene(&mut Room::new(cancels_echo), delay_ms, false);
            assert!(echo < 150.0, "{echo} after {delay_ms} ms");
        }
    }
}
