//! One call's turn taking, joined to its detector, recognizer and voice.

use crate::alarm::Alarm;
use crate::asr::{Recognizer, Relay};
use crate::audio::Format;
use crate::detect::Detector;
use crate::tts::Voices;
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
/// Audio that runs further ahead of the clock is dropped, since each second of it costs work and money.
const LONGEST_BURST: Duration = Duration::from_secs(30);

/// What the engines were given.
pub struct Used {
    pub audio: Duration,
    pub characters: u64,
}

/// After each call of any other method, take every action from [`Line::next_action`].
pub struct Line {
    engines: Engines,
    format: Format,
    turns: TurnTaking,
    detector: Detector,
    recognizer: Relay,
    synthesizer: Voices,
    actions: VecDeque<Action>,
    wake_at: Option<Instant>,
    timer: Pin<Box<Sleep>>,
    gap: Alarm,
    has_heard: bool,
    /// When the audio so far would have ended, had none of it come early.
    heard_until: Instant,
}

impl Line {
    /// Begins to connect to the providers. The first action opens the conversation.
    pub fn open(engines: &Engines, format: Format, abilities: Abilities) -> Self {
        let (recognizer, synthesizer) = engines.open(format);
        let mut line = Self {
            engines: engines.clone(),
            format,
            turns: TurnTaking::new(engines.policy(), format, abilities, Instant::now().into_std()),
            detector: engines.detector(format),
            recognizer,
            synthesizer,
            actions: VecDeque::new(),
            wake_at: None,
            timer: Box::pin(sleep(GAP)),
            gap: Alarm::default(),
            has_heard: false,
            heard_until: Instant::now(),
        };
        line.gap.set(GAP);
        line.handle(Event::Time);
        line
    }

    /// Takes the caller's audio, in pieces of any number of samples.
    pub fn hear(&mut self, audio: &[u8]) {
        let now = Instant::now();
        let heard_until = self.heard_until.max(now) + self.format.duration_of(audio.len());
        if heard_until <= now + LONGEST_BURST {
            (self.heard_until, self.has_heard) = (heard_until, true);
            self.analyze(audio);
        }
    }

    fn analyze(&mut self, audio: &[u8]) {
        let audio = self.detector.hear(audio);
        self.recognizer.hear(&audio, self.detector.is_quiet());
    }

    pub fn handle(&mut self, event: Event) {
        let counters = self.engines.counters();
        match event {
            Event::RecognitionFailed { .. } => counters.recognition_failures.fetch_add(1, Relaxed),
            Event::SynthesisFailed | Event::NoVoiceLeft => counters.synthesis_failures.fetch_add(1, Relaxed),
            _ => 0,
        };
        let is_near_limit = self.recognizer.is_near_limit() || self.synthesizer.is_near_limit();
        self.turns.adapt(is_near_limit, self.synthesizer.streams());
        self.turns.handle(event, Instant::now().into_std());
        while let Some(command) = self.turns.poll_command() {
            match command {
                Command::Act(action) => {
                    match &action {
                        Action::Play(audio) => self.detector.play(audio),
                        Action::Clear => self.detector.clear_playback(),
                        Action::Abandon => _ = counters.abandoned_proposals.fetch_add(1, Relaxed),
                        _ => {}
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

    /// Since the last sound of the caller's last spoken turn.
    pub fn since_speech(&self) -> Duration {
        Instant::from_std(self.turns.speech_ended).elapsed()
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Since it was last taken.
    pub fn take_used(&mut self) -> Used {
        Used { audio: self.recognizer.take_used(), characters: self.synthesizer.take_used() }
    }

    /// Words that callers are likely to use, for a recognizer that takes hints.
    pub fn listen_for(&mut self, vocabulary: &str) {
        self.turns.listen_for(vocabulary);
    }

    /// If the call cannot go on it will be transferred, so the apology does not ask the caller to call again.
    pub fn transfer_on_outage(&mut self) {
        self.turns.transfer_on_outage();
    }

    /// Whether the call ends because it could not go on.
    pub fn has_given_up(&self) -> bool {
        self.turns.has_given_up()
    }

    pub fn has_more_to_say(&self) -> bool {
        self.turns.has_more_to_say()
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
                self.analyze(&vec![self.format.silence(); self.format.bytes_in(GAP)]);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audio::{Clip, Encoding};
    use crate::testing::provider::engine;
    use crate::testing::{joined, noise, piper, prompt, tones, whisper, word_errors};
    use crate::{Answer, Expected, Input, Message};
    use maestro_config::VoiceSettings;

    /// A line on the local engines, whose first turn is under way.
    fn open(format: Format, silence_timeout: Duration) -> Line {
        let (asr, tts) = (vec![engine("whisper")], vec![engine("piper")]);
        let settings = VoiceSettings { asr, tts, interruptions: true, min_words: None, silence_timeout };
        let engines = Engines::load(&settings, &Default::default()).unwrap();
        assert_eq!(engines.to_string(), "asr whisper, tts piper, detector silero");
        let mut line = Line::open(&engines, format, Abilities { clear: true, mark: true });
        assert_eq!(line.next_action(), Some(Action::Submit(Input::Start)));
        line
    }

    async fn next(line: &mut Line) -> Action {
        line.work().await;
        line.next_action().unwrap()
    }

    /// The clip comes in one burst of odd pieces, and then the carrier sends nothing.
    async fn words_of(line: &mut Line, clip: Clip, answer: Answer) -> String {
        line.handle(Event::Done(Some(Expected { answer, ..Expected::default() })));
        joined([noise(30.0, 1000), clip]).encoded(line.format).chunks(202).for_each(|audio| line.hear(audio));
        match next(line).await {
            Action::Submit(Input::Speech(words)) => words,
            Action::Propose(words) => {
                assert_eq!(next(line).await, Action::Commit);
                words
            }
            other => panic!("{other:?}"),
        }
    }

    #[tokio::test]
    async fn a_call_hears_short_answers_and_speaks_at_any_rate() {
        for format in [Format::TELEPHONE, Format { encoding: Encoding::Linear16, rate: 24_000 }] {
            let mut line = open(format, Duration::MAX);
            let pin = joined(["4", "0", "7", "2"].map(|digit| prompt(&format!("digits/{digit}"))));
            let heard = words_of(&mut line, pin, Answer::Number).await;
            assert_eq!(heard.replace(|c: char| !c.is_alphanumeric(), ""), "4072");
            let choice = Answer::Choice(vec!["lost".into(), "stolen".into()]);
            let stolen = piper().speak("It was stolen.").await.unwrap();
            for (clip, answer, said) in
                [(prompt("vm-no"), Answer::Confirmation, "no"), (stolen, choice, "it was stolen")]
            {
                let heard = words_of(&mut line, clip, answer).await;
                assert!(word_errors(said, &heard) <= said.matches(' ').count() / 2, "{heard}");
            }

            let text = "Your balance is $12.40. Thank you for calling.".to_owned();
            line.handle(Event::Message(Message { id: 1, text, is_interruptible: true, is_fixed: false }));
            line.handle(Event::Closed);
            let mut played = Vec::new();
            loop {
                match next(&mut line).await {
                    Action::Play(audio) => played.extend(audio),
                    Action::Mark(mark) => line.handle(Event::Mark(mark)),
                    Action::HangUp => break,
                    other => panic!("{other:?}"),
                }
            }
            let heard = whisper().transcribe(Clip::decoded(format, &played), "").await.unwrap();
            assert!(heard.contains("12") && heard.contains("40") && heard.contains("calling"), "{heard}");
        }
    }

    #[tokio::test]
    async fn audio_far_ahead_of_the_clock_is_dropped() {
        let mut line = open(Format::TELEPHONE, Duration::from_secs(2));
        line.handle(Event::Done(None));
        line.hear(&joined([noise(30.0, 30_000), prompt("auth-thankyou")]).encoded(line.format));
        assert_eq!(next(&mut line).await, Action::Submit(Input::Silence));
    }

    #[tokio::test]
    async fn noise_makes_no_turn_and_a_real_thank_you_does() {
        let mut line = open(Format::TELEPHONE, Duration::from_secs(2));
        line.handle(Event::Done(None));
        line.hear(
            &joined([noise(30.0, 500), tones(&[440.0, 480.0], 400), noise(800.0, 2000)]).encoded(line.format),
        );
        assert_eq!(next(&mut line).await, Action::Submit(Input::Silence));
        let heard = words_of(&mut line, prompt("auth-thankyou"), Answer::Anything).await;
        assert_eq!(word_errors("thank you", &heard), 0, "{heard}");
    }
}
