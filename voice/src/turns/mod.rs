//! Turn taking: who has the floor, what was heard, and when a turn begins and ends.
//!
//! It owns no socket, task or clock. Give [`TurnTaking::handle`] one event with the time, take every command
//! from [`TurnTaking::poll_command`], and send [`Event::Time`] by [`TurnTaking::poll_timeout`].

mod keypad;
mod listening;
mod messages;
mod piece;
mod playout;
mod script;
#[cfg(test)]
mod tests;
mod timers;
mod typed;
mod utterance;

use crate::audio::{Clip, Format};
use keypad::Entry;
use listening::QUESTION_TAIL;
pub use messages::*;
use playout::Playout;
use script::Unspeakable;
use std::collections::VecDeque;
use std::time::Instant;
use timers::Timer;
use utterance::Utterance;

/// "Sorry, we are having technical trouble. Please call again later.", in Piper's ljspeech voice. It is
/// stored, as telephone audio, because it is needed when no voice works.
const APOLOGY: &[u8] = include_bytes!("apology.ulaw");
/// In bytes.
const APOLOGY_FIRST_SENTENCE: usize = 20_800;

pub struct TurnTaking {
    policy: Policy,
    format: Format,
    now: Instant,
    phase: Phase,
    commands: VecDeque<Command>,

    reply: Reply,
    playout: Playout,
    /// Reported once their turn is over, since more of it may yet arrive.
    cuts: Vec<(u64, usize)>,
    /// The messages that an interrupted turn has made since.
    unplayed: Vec<Message>,
    expected: Expected,
    /// The recognizer's hint when no particular answer is expected.
    vocabulary: String,

    sound_since: Option<Instant>,
    /// The latest sounds came with some of the bot's own words.
    line_echoes: bool,
    utterance: Option<Utterance>,
    entry: Option<Entry>,
    typed: VecDeque<String>,
    /// That of the last spoken turn.
    pub speech_ended: Instant,
    last_turn: Option<(String, Instant)>,
    quiet_since: Instant,
    /// Less the real interruptions.
    false_alarms: u32,
    has_misheard: bool,
    /// A provider is near a limit, so no work is begun that may be thrown away.
    is_sparing: bool,
    apology: &'static [u8],
    has_given_up: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Talking,
    /// The caller is no longer listened to, and the call ends when all has been heard.
    Parting,
    Over,
}

/// The conversation's turn that is under way.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reply {
    None,
    Proposed,
    Running,
    /// Its messages are no longer played.
    Interrupted,
}

impl TurnTaking {
    pub fn new(policy: Policy, format: Format, abilities: Abilities, now: Instant) -> Self {
        Self {
            policy,
            format,
            now,
            phase: Phase::Talking,
            commands: [Command::Act(Action::Submit(Input::Start))].into(),
            reply: Reply::Running,
            playout: Playout::new(policy, format, abilities, now),
            cuts: Vec::new(),
            unplayed: Vec::new(),
            expected: Expected::default(),
            vocabulary: String::new(),
            sound_since: None,
            line_echoes: false,
            utterance: None,
            entry: None,
            typed: VecDeque::new(),
            speech_ended: now,
            last_turn: None,
            quiet_since: now,
            false_alarms: 0,
            has_misheard: false,
            is_sparing: false,
            apology: APOLOGY,
            has_given_up: false,
        }
    }

    /// Follows the engines that now serve the call.
    pub fn adapt(&mut self, is_near_limit: bool, voice_streams: bool) {
        (self.is_sparing, self.playout.script.policy.joins_clauses) = (is_near_limit, voice_streams);
    }

    pub fn listen_for(&mut self, vocabulary: &str) {
        // Skills are often named in English whatever the callers speak, and Whisper would follow that.
        if self.policy.is_english {
            self.vocabulary = vocabulary.into();
        }
    }

    pub fn transfer_on_outage(&mut self) {
        self.apology = &APOLOGY[..APOLOGY_FIRST_SENTENCE];
    }

    pub fn has_given_up(&self) -> bool {
        self.has_given_up
    }

    pub fn poll_command(&mut self) -> Option<Command> {
        self.commands.pop_front()
    }

    /// Some of what the bot has to say is still to be heard, though it may be paused or not synthesized yet.
    pub fn has_more_to_say(&self) -> bool {
        !self.playout.is_idle()
    }

    pub fn handle(&mut self, event: Event, now: Instant) {
        self.now = now;
        if self.phase == Phase::Over {
            return;
        }
        if let Err(Unspeakable) = self.apply(event) {
            self.give_up();
        }
        self.playout.retire(now);
        if self.phase == Phase::Talking {
            self.listen();
            self.take_keys();
            self.take_typed();
        }
        if self.is_due(Timer::Silence) {
            self.submit(Input::Silence);
        }
        self.playout.advance(now, &mut self.commands);
        if self.phase == Phase::Parting && self.reply == Reply::None && self.playout.is_idle() {
            self.phase = Phase::Over;
            self.act(Action::HangUp);
        }
    }

    fn apply(&mut self, event: Event) -> Result<(), Unspeakable> {
        let script = &mut self.playout.script;
        match event {
            Event::Time => {}
            Event::Mark(mark) => self.playout.handle_mark(mark, self.now),
            Event::CallerLeft => {
                self.part();
                self.interrupt();
            }
            Event::Synthesized(audio) => script.handle_audio(&audio)?,
            Event::Timed(timings) => script.handle_timings(timings),
            Event::SynthesisDone => script.handle_done(),
            Event::SynthesisFailed => script.handle_failure(),
            Event::NoVoiceLeft => return Err(Unspeakable),

            Event::Delta { .. } | Event::Message(_) | Event::Done(_) | Event::Closed
                if self.reply == Reply::None => {}
            Event::Delta { id, .. } if self.reply == Reply::Interrupted => self.skip(id),
            Event::Message(message) if self.reply == Reply::Interrupted => {
                self.skip(message.id);
                self.unplayed.push(message);
            }
            Event::Delta { id, text } => script.add_delta(id, &text),
            Event::Message(message) => script.add_message(&message),
            Event::Done(expected) => self.finish_reply(expected),
            Event::Closed => {
                self.play_last_words();
                self.finish_reply(None);
                self.part();
            }
            Event::Refused => {
                self.finish_reply(None);
                self.give_up();
            }

            _ if self.phase == Phase::Parting => {}
            Event::Activity(activity) => self.handle_activity(activity),
            Event::Transcript { text, is_settled } => self.handle_transcript(&text, is_settled),
            Event::RecognitionFailed { is_lasting: true } => self.give_up(),
            Event::RecognitionFailed { is_lasting: false } => self.handle_mishearing(),
            Event::Key(key) => self.handle_key(key),
            Event::Typed(text) => self.handle_typed(text),
        }
        Ok(())
    }

    fn act(&mut self, action: Action) {
        self.commands.push_back(Command::Act(action));
    }

    fn submit(&mut self, input: Input) {
        self.act(Action::Submit(input));
        self.reply = Reply::Running;
    }

    fn skip(&mut self, id: u64) {
        if self.cuts.iter().all(|(cut, _)| *cut != id) {
            self.cuts.push((id, 0));
        }
    }

    /// No turn follows the last one, so what the caller talked over before it began is said now or never.
    fn play_last_words(&mut self) {
        for message in self.unplayed.iter().filter(|_| self.phase == Phase::Talking) {
            if let Some(at) = self.cuts.iter().position(|cut| *cut == (message.id, 0)) {
                self.cuts.remove(at);
                self.playout.script.add_message(message);
            }
        }
    }

    fn finish_reply(&mut self, expected: Option<Expected>) {
        self.unplayed.clear();
        // A proposal ends before its commit only by failing.
        self.abandon();
        self.playout.script.finish_draft();
        (self.reply, self.quiet_since) = (Reply::None, self.now);
        self.report_cuts();
        if let Some(expected) = expected {
            self.commands.push_back(Command::Cue(Cue::Expect(expected.answer.hint(&self.vocabulary))));
            self.utterance.iter_mut().for_each(|utterance| utterance.choose_wait(&expected));
            self.expected = expected;
        }
    }

    fn bot_has_floor(&self) -> bool {
        self.reply == Reply::Running || !self.playout.is_within(QUESTION_TAIL, self.now)
    }

    /// The settings protect the bot's speech. While it only thinks, the caller is always heard.
    fn may_interrupt(&self) -> bool {
        self.playout.is_idle() || self.policy.interruptions && self.playout.is_interruptible(self.now)
    }

    fn min_words(&self) -> usize {
        self.policy.min_words.filter(|_| !self.playout.is_idle()).unwrap_or(1)
    }

    /// Drops what the caller has not heard, and stops the turn that it came from.
    fn interrupt(&mut self) {
        self.cuts.extend(self.playout.discard(self.now, &mut self.commands));
        if self.reply == Reply::Running {
            self.reply = Reply::Interrupted;
            self.act(Action::Interrupt);
        }
        self.report_cuts();
    }

    fn report_cuts(&mut self) {
        if self.reply == Reply::None {
            self.commands
                .extend(self.cuts.drain(..).map(|(id, heard)| Command::Act(Action::Cut { id, heard })));
        }
    }

    fn part(&mut self) {
        self.drop_utterance();
        (self.phase, self.entry) = (Phase::Parting, None);
    }

    /// The call cannot go on, and the caller is told so.
    fn give_up(&mut self) {
        self.part();
        self.interrupt();
        self.has_given_up = true;
        self.playout
            .script
            .add_recording(Clip::decoded(Format::TELEPHONE, self.apology).encoded(self.format));
    }

    fn handle_key(&mut self, key: char) {
        match &mut self.entry {
            Some(entry) => entry.push(key, self.now),
            None => self.entry = Entry::begin(key, &self.expected.answer, self.now),
        }
        if self.entry.is_some() {
            self.drop_utterance();
        }
    }

    /// Keys that are pressed while the bot may not be interrupted wait until it has finished.
    fn take_keys(&mut self) {
        if self.entry.is_some() && self.bot_has_floor() && self.may_interrupt() {
            self.interrupt();
        }
        if self.reply == Reply::None
            && !self.bot_has_floor()
            && self.is_due(Timer::Keypad)
            && let Some(entry) = self.entry.take()
        {
            self.has_misheard = false;
            self.submit(Input::Keypad(entry.into_digits(&self.expected.answer)));
        }
    }
}
