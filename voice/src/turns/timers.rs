//! Every deadline of a call. Each is worked out from the state, so none can be left running by mistake.

use super::utterance::{Transcript, USUAL_WAIT};
use super::{Phase, Reply, TurnTaking};
use crate::detect::PAUSE;
use std::time::{Duration, Instant};

/// After this many false alarms in a row, only words stop the bot.
const FALSE_ALARMS_ENDURED: u32 = 4;
/// Added to the speech needed for a stop by each false alarm after the first.
const PROOF_STEP: Duration = Duration::from_millis(250);
/// Speech any longer is unlikely to be a backchannel, so the bot waits for its words.
const LONGEST_MURMUR: Duration = Duration::from_millis(600);
/// With a murmur of 400 ms, this keeps the hole in the bot's speech under 700 ms.
const RESUME_WAIT: Duration = Duration::from_millis(300);
/// Longer than the second between interim results.
const UNDETECTED_WAIT: Duration = Duration::from_millis(1200);
/// Where no reply can be prepared early, or an echo may hide a faint word, the transcript is left open for this long.
const UNHURRIED_PAUSE: Duration = Duration::from_millis(400);
/// About what a model and a voice need before the first sound.
const REPLY_TIME: Duration = Duration::from_millis(500);
/// Time for a recognizer to reconnect, or for a busy machine to run Whisper.
const TRANSCRIPT_DEADLINE: Duration = Duration::from_secs(15);
const LONGEST_TURN: Duration = Duration::from_secs(60);
/// The detector gives its verdict on a sound well within this.
const LONGEST_SOUND: Duration = Duration::from_millis(1200);

#[derive(Clone, Copy)]
pub enum Timer {
    /// The caller has spoken for long enough to stop the bot.
    BargeIn,
    /// The bot goes on after a murmur whose words are not known yet.
    Resume,
    /// A sound without a voice no longer holds up the end of the turn.
    Sound,
    /// The turn ends although the caller has not paused.
    Monologue,
    /// A pause is worth a transcript, or words have stopped coming from a speaker whom the detector missed.
    Finalize,
    Transcript,
    Propose,
    Commit,
    Keypad,
    Silence,
    Send,
    Heard,
}

impl TurnTaking {
    pub fn poll_timeout(&self) -> Option<Instant> {
        use Timer::*;
        let all = [
            BargeIn, Resume, Sound, Monologue, Finalize, Transcript, Propose, Commit, Keypad, Silence, Send,
            Heard,
        ];
        all.into_iter().filter_map(|timer| self.deadline(timer)).filter(|&at| at > self.now).min()
    }

    pub(super) fn is_due(&self, timer: Timer) -> bool {
        self.deadline(timer).is_some_and(|at| at <= self.now)
    }

    fn deadline(&self, timer: Timer) -> Option<Instant> {
        let utterance = self.utterance.as_ref();
        match timer {
            Timer::BargeIn => {
                let speech = utterance.filter(|speech| speech.is_out_of_turn && speech.ended.is_none())?;
                let needs_words = self.min_words() > 1 || self.false_alarms >= FALSE_ALARMS_ENDURED;
                (!needs_words).then(|| speech.began + PROOF_STEP * self.false_alarms.saturating_sub(1))
            }
            Timer::Resume => {
                let (began, ended) = (utterance?.began, utterance?.ended?);
                (self.playout.is_paused() && ended <= began + LONGEST_MURMUR).then(|| ended + RESUME_WAIT)
            }
            Timer::Sound => Some(self.sound_since? + LONGEST_SOUND),
            Timer::Monologue => Some(utterance?.began + LONGEST_TURN),
            Timer::Finalize => match (utterance?.transcript, utterance?.ended) {
                // Each request cuts the recognizer's context, so none is made inside a faint word.
                (Transcript::Wanted, Some(ended)) if self.sound_since.is_none() => {
                    let is_useful =
                        utterance?.may_propose() && !self.is_sparing || self.expected.answer.is_closed();
                    let is_hurried = is_useful && !(self.line_echoes && utterance?.is_out_of_turn);
                    Some(ended + utterance?.masked + if is_hurried { PAUSE } else { UNHURRIED_PAUSE })
                }
                (Transcript::Open(latest), Some(_)) => Some(latest + UNDETECTED_WAIT),
                _ => None,
            },
            Timer::Transcript => match utterance?.transcript {
                Transcript::Asked(at) => Some(at + TRANSCRIPT_DEADLINE),
                _ => None,
            },
            // Words that lead on are likely to be followed, and work on them to be wasted.
            Timer::Propose if utterance?.wait > USUAL_WAIT => {
                Some(utterance?.ended? + utterance?.wait - REPLY_TIME)
            }
            Timer::Propose => utterance?.ended,
            Timer::Commit => Some(utterance?.ended? + utterance?.wait + utterance?.masked),
            Timer::Keypad => Some(self.entry.as_ref()?.ends_at(&self.expected.answer)),
            Timer::Silence => {
                let is_waiting = self.phase == Phase::Talking && self.reply == Reply::None;
                let is_quiet = utterance.is_none() && self.entry.is_none() && self.playout.is_idle();
                let since = self.quiet_since.max(self.playout.silent_since());
                since.checked_add(self.policy.silence_timeout).filter(|_| is_waiting && is_quiet)
            }
            Timer::Send => self.playout.send_deadline(),
            Timer::Heard => self.playout.heard_deadline(),
        }
    }
}
