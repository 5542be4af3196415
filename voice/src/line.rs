//! One call's turn taking, joined to its detector, recognizer and voice.

use crate::alarm::Alarm;
use crate::asr::Recognizer;
use crate::audio::Format;
use crate::detect::Detector;
use crate::tts::Cached;
use crate::turns::{Command, Event, TurnTaking};
use crate::{Abilities, Action, Engines};
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::time::{Instant, Sleep, sleep};

/// A carrier that sends nothing for this long is taken to mean silence. Detectors and providers keep time by
/// audio, so otherwise a turn would stay open and a connection would go idle.
const GAP: Duration = Duration::from_millis(400);

/// After each call of any other method, take every action from [`Line::next_action`].
pub struct Line {
    engines: Engines,
    format: Format,
    turns: TurnTaking,
    detector: Detector,
    recognizer: Box<dyn Recognizer>,
    synthesizer: Cached,
    actions: VecDeque<Action>,
    wake_at: Option<Instant>,
    timer: Pin<Box<Sleep>>,
    gap: Alarm,
    has_heard: bool,
}

impl Line {
    /// Begins to connect to the providers. The first action opens the conversation.
    pub fn open(engines: &Engines, format: Format, abilities: Abilities) -> Self {
        let mut line = Self {
            engines: engines.clone(),
            format,
            turns: TurnTaking::new(engines.policy(), format, abilities, Instant::now().into_std()),
            detector: engines.detector(format),
            recognizer: engines.recognizer(format),
            synthesizer: engines.synthesizer(format),
            actions: VecDeque::new(),
            wake_at: None,
            timer: Box::pin(sleep(GAP)),
            gap: Alarm::default(),
            has_heard: false,
        };
        line.gap.set(GAP);
        line.handle(Event::Time);
        line
    }

    /// Takes the caller's audio, in pieces of any number of samples.
    pub fn hear(&mut self, audio: &[u8]) {
        self.has_heard = true;
        self.detector.hear(audio);
        self.recognizer.hear(audio);
    }

    pub fn handle(&mut self, event: Event) {
        let counters = self.engines.counters();
        match event {
            Event::RecognitionFailed { .. } => counters.recognition_failures.fetch_add(1, Relaxed),
            Event::SynthesisFailed => counters.synthesis_failures.fetch_add(1, Relaxed),
            _ => 0,
        };
        self.turns.handle(event, Instant::now().into_std());
        while let Some(command) = self.turns.poll_command() {
            match command {
                Command::Act(action) => {
                    if action == Action::Abandon {
                        counters.abandoned_proposals.fetch_add(1, Relaxed);
                    }
                    self.actions.push_back(action);
                }
                Command::Cue(cue) => self.recognizer.cue(cue),
                Command::Say { text, is_fixed } => self.synthesizer.say(text, is_fixed),
                Command::CancelSynthesis => self.synthesizer.cancel(),
                Command::CountFalseAlarm => _ = counters.false_interruptions.fetch_add(1, Relaxed),
            }
        }
        // Waking early does no harm, so the timer is only ever brought forward.
        if let Some(due) = self.turns.poll_timeout().map(Instant::from_std)
            && self.wake_at.is_none_or(|wake_at| due < wake_at)
        {
            self.wake_at = Some(due);
            self.timer.as_mut().reset(due);
        }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Runs the engines and the timers until there is an action. Cancel safe.
    pub async fn work(&mut self) {
        std::future::poll_fn(|cx| {
            while self.actions.is_empty() {
                let event = std::task::ready!(self.poll_event(cx));
                self.handle(event);
            }
            Poll::Ready(())
        })
        .await;
    }

    /// The detector comes first, so that no timer ends a turn that the caller has already resumed.
    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        while self.gap.rings(cx) {
            if !self.has_heard {
                self.hear(&vec![self.format.silence(); self.format.bytes_in(GAP)]);
            }
            self.has_heard = false;
            self.gap.set(GAP);
        }
        if let Poll::Ready(activity) = self.detector.poll(cx) {
            return Poll::Ready(Event::Activity(activity));
        }
        if let Poll::Ready(event) = self.recognizer.poll(cx) {
            return Poll::Ready(event);
        }
        if let Poll::Ready(event) = self.synthesizer.poll(cx) {
            return Poll::Ready(event);
        }
        let due = self.wake_at.take_if(|_| self.timer.as_mut().poll(cx).is_ready());
        due.map_or(Poll::Pending, |_| Poll::Ready(Event::Time))
    }
}
