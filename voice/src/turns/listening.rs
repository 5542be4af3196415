//! The caller's side: when their turn is over, and whether they have taken the floor from the bot.

use super::messages::{Action, Answer, Command, Cue, Input};
use super::timers::Timer;
use super::utterance::{Transcript, Utterance};
use super::{Reply, TurnTaking};
use crate::detect::{Activity, PAUSE};
use crate::text::{is_hesitation, words};
use std::time::Duration;

/// An answer that comes during this much of a question's end has heard the question.
pub const QUESTION_TAIL: Duration = Duration::from_millis(500);
/// The longest that a line takes to bring the bot's voice back.
const ECHO_DELAY: Duration = Duration::from_millis(300);
/// How long ago the speech ended, when only the recognizer noticed it.
const RECOGNIZER_LAG: Duration = Duration::from_millis(400);
/// Words that come this soon after a commit, with no new speech, are the end of that turn.
const LATE_WORDS: Duration = Duration::from_secs(1);
const MOST_DOUBTS: u8 = 2;
const MISHEARD: &str = "Sorry, I did not catch that. Could you say it again?";

impl TurnTaking {
    fn takes_speech(&self) -> bool {
        self.entry.is_none() && !matches!(self.expected.answer, Answer::Digits { allows_speech: false, .. })
    }

    pub(super) fn handle_activity(&mut self, activity: Activity) {
        match activity {
            Activity::Sound => {
                self.sound_since = Some(self.now);
                self.line_echoes &= self.utterance.is_some();
            }
            Activity::Speech if !self.takes_speech() => {}
            Activity::Speech => {
                self.abandon();
                let fresh = Utterance::new(self.sound_since.unwrap_or(self.now), self.bot_has_floor());
                let utterance = self.utterance.get_or_insert(fresh);
                utterance.has_early_part |= utterance.is_out_of_turn && utterance.ended.is_some();
                (utterance.ended, utterance.transcript) = (None, Transcript::Open(self.now));
                utterance.doubts = 0;
                self.commands.push_back(Command::Cue(Cue::Speech));
            }
            Activity::OverEcho => self.line_echoes = true,
            Activity::Pause { masked } => {
                self.follow_speech();
                let had_sound = self.sound_since.take().is_some();
                let Some(utterance) = &mut self.utterance else { return };
                if utterance.ended.is_some() {
                    // Inside a turn, a sound in which no voice was found is often a short or faint word.
                    if !had_sound || utterance.doubts == MOST_DOUBTS {
                        return;
                    }
                    utterance.doubts += 1;
                }
                utterance.masked = masked;
                utterance.ended = self.now.checked_sub(PAUSE).or(Some(self.now));
                utterance.transcript = Transcript::Wanted;
            }
        }
    }

    fn finalize(&mut self) {
        if let Some(utterance) = &mut self.utterance {
            let paused = utterance.ended.filter(|_| utterance.transcript == Transcript::Wanted);
            let quiet = paused.map_or(PAUSE, |ended| self.now - (ended + utterance.masked));
            utterance.transcript = Transcript::Asked(self.now);
            self.commands.push_back(Command::Cue(Cue::Finalize(quiet)));
        }
    }

    pub(super) fn handle_transcript(&mut self, text: &str, is_settled: bool) {
        let spoken_at = self.now.checked_sub(RECOGNIZER_LAG).unwrap_or(self.now);
        if self.utterance.is_none() && !words(text).is_empty() {
            if !self.takes_speech() {
                return self.commands.push_back(Command::Cue(Cue::NextTurn));
            }
            let late = self.last_turn.take().filter(|(_, at)| self.now < *at + LATE_WORDS);
            self.utterance = Some(Utterance {
                ended: Some(spoken_at),
                outlasted_bot: spoken_at > self.playout.silent_since() + ECHO_DELAY,
                continues: late.map(|(text, _)| text),
                ..Utterance::new(spoken_at, self.bot_has_floor())
            });
        }
        let Some(utterance) = &mut self.utterance else { return };
        let has_changed = utterance.set_text(text);
        utterance.choose_wait(&self.expected);
        if let Some(ended) = &mut utterance.ended {
            if has_changed && !matches!(utterance.transcript, Transcript::Wanted | Transcript::Asked(_)) {
                (*ended, utterance.transcript) = (spoken_at.max(*ended), Transcript::Open(self.now));
            }
            // It may be the answer to an earlier pause.
            if is_settled && utterance.transcript != Transcript::Wanted {
                utterance.transcript = Transcript::Settled;
            }
        }
        if has_changed {
            self.abandon();
        }
    }

    /// The caller's words are lost. They are asked once to say them again.
    pub(super) fn handle_mishearing(&mut self) {
        let was_in_turn = self.utterance.as_ref().is_some_and(|utterance| !utterance.is_out_of_turn);
        self.drop_utterance();
        // Over the bot's speech it may have been a mere noise, and the bot goes on.
        if !was_in_turn {
            return;
        }
        if std::mem::replace(&mut self.has_misheard, true) || !self.policy.is_english {
            self.give_up();
        } else {
            self.playout.script.add_apology(MISHEARD);
        }
    }

    /// Notes how the speech that is going on stands to the bot's.
    fn follow_speech(&mut self) {
        let bot_has_floor = self.bot_has_floor();
        if let Some(utterance) = self.utterance.as_mut().filter(|utterance| utterance.ended.is_none()) {
            utterance.is_out_of_turn &= bot_has_floor;
            // Until its pause is reported, speech may already have ended.
            utterance.outlasted_bot |= self.now > self.playout.silent_since() + ECHO_DELAY + PAUSE;
        }
    }

    pub(super) fn listen(&mut self) {
        self.follow_speech();
        if self.is_due(Timer::Sound) {
            self.sound_since = None;
        }
        if self.is_due(Timer::Monologue) {
            self.sound_since = None;
            if let Some(utterance) = self.utterance.as_mut().filter(|utterance| utterance.ended.is_none()) {
                utterance.ended = Some(utterance.began);
                self.finalize();
            }
        }
        if self.is_due(Timer::Finalize) {
            self.finalize();
        }
        if self.is_due(Timer::Transcript) {
            self.handle_mishearing();
        }
        self.judge_interruption();
        self.judge_turn();
    }

    /// Stops at once, then decides: real words take the floor, and after anything else the bot goes on.
    fn judge_interruption(&mut self) {
        let Some(utterance) = self.utterance.as_ref().filter(|utterance| utterance.is_out_of_turn) else {
            return self.playout.resume();
        };
        let may_interrupt = self.may_interrupt();
        let is_real = utterance.words.len() >= self.min_words()
            && utterance.claims_floor(&self.playout.recent_text(self.now), self.line_echoes);
        if may_interrupt && is_real {
            self.false_alarms = self.false_alarms.saturating_sub(1);
            self.interrupt();
            self.utterance.iter_mut().for_each(|utterance| utterance.is_out_of_turn = false);
        } else if utterance.transcript == Transcript::Settled {
            if utterance.stopped_bot {
                self.false_alarms += 1;
                self.commands.push_back(Command::CountFalseAlarm);
            }
            self.drop_utterance();
        } else if !may_interrupt || self.is_due(Timer::Resume) {
            self.playout.resume();
        } else if self.is_due(Timer::BargeIn) {
            let was_audible = self.playout.silent_since() > self.now;
            self.utterance.iter_mut().for_each(|utterance| utterance.stopped_bot |= was_audible);
            self.playout.pause(self.now, &mut self.commands);
        }
    }

    /// Works early, and commits late.
    fn judge_turn(&mut self) {
        let Some(utterance) = self.utterance.as_ref().filter(|utterance| !utterance.is_out_of_turn) else {
            return;
        };
        if utterance.transcript != Transcript::Settled || self.sound_since.is_some() {
            return;
        }
        // Elsewhere the same sounds are words: "um" is Portuguese for "one".
        let says_nothing =
            utterance.words.is_empty() || self.policy.is_english && is_hesitation(&utterance.words);
        if says_nothing
            || utterance.may_be_early_consent(&self.expected)
            || utterance.is_echo_of(|| self.playout.recent_text(self.now))
        {
            return self.drop_utterance();
        }
        match self.reply {
            Reply::Running | Reply::Interrupted => {}
            Reply::None | Reply::Proposed if self.is_due(Timer::Commit) => {
                self.commit(utterance.whole_text())
            }
            Reply::None if self.is_due(Timer::Propose) && utterance.may_propose() && !self.is_sparing => {
                self.act(Action::Propose(utterance.whole_text()));
                self.reply = Reply::Proposed;
                self.playout.script.withhold();
            }
            Reply::None | Reply::Proposed => {}
        }
    }

    fn commit(&mut self, text: String) {
        self.speech_ended = self.utterance.as_ref().and_then(|utterance| utterance.ended).unwrap_or(self.now);
        if self.reply == Reply::Proposed {
            self.act(Action::Commit);
            self.reply = Reply::Running;
            self.playout.script.release();
        } else {
            self.submit(Input::Speech(text.clone()));
        }
        (self.last_turn, self.has_misheard) = (Some((text, self.now)), false);
        self.drop_utterance();
    }

    pub(super) fn abandon(&mut self) {
        if self.reply == Reply::Proposed {
            self.act(Action::Abandon);
            self.reply = Reply::None;
            self.playout.script.drop_withheld(&mut self.commands);
            self.utterance.iter_mut().for_each(|utterance| utterance.abandoned += 1);
        }
    }

    pub(super) fn drop_utterance(&mut self) {
        self.abandon();
        if self.utterance.take().is_some() {
            self.commands.push_back(Command::Cue(Cue::NextTurn));
            self.quiet_since = self.now;
            self.playout.resume();
        }
    }
}
