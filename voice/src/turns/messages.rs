//! What goes into turn taking and what comes out.

use crate::detect::Activity;
use bytes::Bytes;
use std::time::Duration;

/// What a carrier can do besides carrying audio.
#[derive(Debug, Clone, Copy)]
pub struct Abilities {
    /// It can discard audio that it holds. If not, audio is sent only just ahead of playback.
    pub clear: bool,
    /// It reports when playback reaches a mark.
    pub mark: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Policy {
    pub interruptions: bool,
    pub min_words: Option<usize>,
    pub silence_timeout: Duration,
    pub is_english: bool,
    /// The voice streams, so all that follows a message's first clause may be asked for at once.
    pub joins_clauses: bool,
}

#[derive(Debug)]
pub enum Event {
    /// Nothing happened but the passing of time.
    Time,

    Key(char),
    Typed(String),
    Mark(u64),
    CallerLeft,

    /// The next piece of a message that is being generated.
    Delta {
        id: u64,
        text: String,
    },
    Message(Message),
    /// The turn is over. `None` leaves the expectation as it was.
    Done(Option<Expected>),
    /// The turn is over, and the conversation with it.
    Closed,
    /// The conversation could not take the turn.
    Refused,

    Activity(Activity),
    /// All the words of the present turn. Settled: the recognizer has nothing to add for the speech so far.
    Transcript {
        text: String,
        is_settled: bool,
    },
    RecognitionFailed {
        is_lasting: bool,
    },
    Synthesized(Bytes),
    /// For the next words of the text that is being synthesized.
    Timed(Vec<Timing>),
    SynthesisDone,
    /// What is unspoken should be asked for again.
    SynthesisFailed,
    NoVoiceLeft,
}

/// When a voice has said a word or a character. Letters are counted, since each voice has its own idea of a word.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Timing {
    pub(crate) letters: usize,
    pub(crate) end: Duration,
}

impl Timing {
    pub(crate) fn new(text: &str, end: Duration) -> Self {
        Self { letters: super::piece::letters(text), end }
    }
}

/// A whole message, which begins with its deltas if it had any.
#[derive(Debug)]
pub struct Message {
    pub id: u64,
    pub text: String,
    pub is_interruptible: bool,
    /// Its audio may be shared between calls.
    pub is_fixed: bool,
}

/// The answer that the conversation waits for.
pub struct Expected {
    pub answer: Answer,
    /// Whether a transcript is, as a whole, such an answer.
    pub is_complete: Box<dyn Fn(&str) -> bool + Send>,
}

impl std::fmt::Debug for Expected {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.answer.fmt(f)
    }
}

impl Default for Expected {
    fn default() -> Self {
        Self { answer: Answer::Anything, is_complete: Box::new(|_| false) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    Anything,
    /// A yes that has consequences.
    Confirmation,
    YesOrNo,
    Choice(Vec<String>),
    /// Of unknown length, so no transcript is known to be all of it.
    Number,
    Digits {
        length: Option<usize>,
        finish_key: Option<char>,
        allows_speech: bool,
    },
}

impl Answer {
    /// Whether a transcript can be known to hold all of it.
    pub(crate) fn is_closed(&self) -> bool {
        matches!(self, Self::YesOrNo | Self::Choice(_) | Self::Digits { length: Some(_), .. })
    }

    /// Text that inclines a recognizer to this kind of answer, and to no one answer.
    pub(crate) fn hint(&self, vocabulary: &str) -> String {
        match self {
            Self::YesOrNo => "Yes or no?".into(),
            Self::Choice(choices) => Self::choice_hint(choices),
            Self::Anything => vocabulary.into(),
            // Whisper reads digits best with no hint, and consent must not be suggested to it.
            Self::Confirmation | Self::Number | Self::Digits { .. } => String::new(),
        }
    }

    /// As a question, which Whisper answers. A statement it would often repeat.
    pub fn choice_hint(choices: &[String]) -> String {
        format!("{}?", choices.join(" or ").replace('_', " "))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Input {
    Start,
    Speech(String),
    Keypad(String),
    Typed(String),
    Silence,
}

/// For the carrier and the conversation. At most one turn is under way at a time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    Play(Vec<u8>),
    Mark(u64),
    Clear,
    /// Always the last action. No turn is under way, and every cut has been reported.
    HangUp,

    Submit(Input),
    /// Begins a turn with these words that has no effect before its commit.
    Propose(String),
    Commit,
    /// Forgets the proposed turn. Nothing more of it may be passed on.
    Abandon,
    /// Stops the committed turn, whose events must still be passed on to its end.
    Interrupt,
    /// The caller heard only the first `heard` bytes of a message.
    Cut {
        id: u64,
        heard: usize,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Command {
    Act(Action),
    Cue(Cue),
    Say { text: String, is_fixed: bool },
    CancelSynthesis,
    CountFalseAlarm,
}

/// For the recognizer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Cue {
    /// The caller is speaking, so an earlier `Finalize` no longer matters.
    Speech,
    /// The caller has been quiet for this long: settle the transcript.
    Finalize(Duration),
    /// The words so far have been dealt with.
    NextTurn,
    /// A hint for what follows.
    Expect(String),
}
