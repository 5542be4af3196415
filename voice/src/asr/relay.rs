//! One call's recognizers. When one fails, the next takes over its words and the audio that it had not read.

use super::{Engine, Handover, Local, Recognizer, Streaming, Upload, join};
use crate::alarm::Alarm;
use crate::audio::Format;
use crate::chain::{Chain, Seating, patience};
use crate::turns::{Cue, Event};
use maestro_providers::{Failure, Permit, Route};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::time::Instant;

/// The end of a connection that has lasted this long is no sign that earlier trouble goes on.
const STEADY: Duration = Duration::from_secs(10);

pub struct Relay {
    chain: Arc<Chain<Engine>>,
    route: Route,
    seating: Seating,
    format: Format,
    state: State,
    pause: Alarm,
    /// This turn's words, from recognizers that have gone.
    earlier: String,
    stage: Stage,
    hint: Option<Cue>,
    /// Bytes given to recognizers since it was last taken.
    used: usize,
}

enum State {
    Listening {
        engine: Box<dyn Recognizer>,
        since: Instant,
        _permit: Option<Permit>,
    },
    /// For a few seconds at most, with the audio for the next recognizer.
    Pausing(Vec<u8>),
    Deaf {
        is_reported: bool,
    },
}

/// What a new recognizer must be told.
#[derive(Clone, Copy)]
enum Stage {
    BetweenTurns,
    InTurn,
    /// With how long the caller has been quiet.
    Asked(Duration),
}

impl Relay {
    pub fn new(chain: Arc<Chain<Engine>>, seating: Seating, format: Format) -> Self {
        let mut relay = Self {
            route: Route::new(chain.lineup.clone()),
            chain,
            seating,
            format,
            state: State::Pausing(Vec::new()),
            pause: Alarm::default(),
            earlier: String::new(),
            stage: Stage::BetweenTurns,
            hint: None,
            used: 0,
        };
        relay.take_over();
        relay
    }

    /// A stream's limits are not spent by early work, but those of uploads are.
    pub fn is_near_limit(&self) -> bool {
        matches!(self.chain.engines[self.route.position()], Engine::Upload(_))
            && self.route.provider().is_near_limit()
    }

    pub fn take_used(&mut self) -> Duration {
        self.format.duration_of(std::mem::take(&mut self.used))
    }

    fn open(&self) -> Result<(Box<dyn Recognizer>, Option<Permit>), Failure> {
        let (provider, patience, format) = (self.route.provider(), patience(&self.route), self.format);
        Ok(match &self.chain.engines[self.route.position()] {
            Engine::Whisper(whisper) => {
                self.seating.claim()?;
                (Box::new(Local::new(whisper.clone(), format)), None)
            }
            Engine::Socket(connect) => {
                let (permit, (target, dialect)) = (provider.admit()?, connect(format));
                (Box::new(Streaming::new(target, dialect, format, patience)), Some(permit))
            }
            Engine::Upload(request) => {
                (Box::new(Upload::new(request.clone(), provider.clone(), format, patience)), None)
            }
        })
    }

    fn take_over(&mut self) {
        let State::Pausing(audio) = &mut self.state else { return };
        let audio = std::mem::take(audio);
        let (mut engine, _permit) = match self.open() {
            Ok(opened) => opened,
            Err(failure) => return self.move_on(&failure, audio),
        };
        self.hint.iter().for_each(|hint| engine.cue(hint.clone()));
        if !matches!(self.stage, Stage::BetweenTurns) {
            engine.cue(Cue::Speech);
        }
        engine.hear(&audio, false);
        if let Stage::Asked(quiet) = self.stage {
            engine.cue(Cue::Finalize(quiet));
        }
        self.used += engine.take_uploaded().unwrap_or(audio.len());
        self.state = State::Listening { engine, since: Instant::now(), _permit };
    }

    fn move_on(&mut self, failure: &Failure, audio: Vec<u8>) {
        let pause = self.route.failed(failure);
        pause.into_iter().for_each(|pause| self.pause.set(pause));
        self.state = pause.map_or(State::Deaf { is_reported: false }, |_| State::Pausing(audio));
    }
}

impl Recognizer for Relay {
    fn hear(&mut self, audio: &[u8], is_quiet: bool) {
        if let Stage::Asked(quiet) = &mut self.stage {
            *quiet += self.format.duration_of(audio.len());
        }
        match &mut self.state {
            State::Listening { engine, .. } => {
                engine.hear(audio, is_quiet);
                self.used += engine.take_uploaded().unwrap_or(audio.len());
            }
            State::Pausing(held) => held.extend_from_slice(audio),
            State::Deaf { .. } => {}
        }
    }

    fn cue(&mut self, cue: Cue) {
        match cue {
            Cue::Speech => self.stage = Stage::InTurn,
            Cue::Finalize(quiet) => self.stage = Stage::Asked(quiet),
            Cue::NextTurn => (self.stage, self.earlier) = (Stage::BetweenTurns, String::new()),
            Cue::Expect(_) => self.hint = Some(cue.clone()),
        }
        match &mut self.state {
            State::Listening { engine, .. } => engine.cue(cue),
            State::Pausing(held) if cue == Cue::NextTurn => held.clear(),
            State::Pausing(_) | State::Deaf { .. } => {}
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        loop {
            let (engine, since) = match &mut self.state {
                State::Listening { engine, since, .. } => (engine, *since),
                State::Pausing(_) if self.pause.rings(cx) => {
                    self.take_over();
                    continue;
                }
                State::Deaf { is_reported: is_reported @ false } => {
                    *is_reported = true;
                    return Poll::Ready(Event::RecognitionFailed { is_lasting: true });
                }
                State::Pausing(_) | State::Deaf { .. } => return Poll::Pending,
            };
            match (ready!(engine.poll(cx)), engine.take_handover()) {
                (_, Some(Handover { failure, words, audio })) => {
                    if since.elapsed() > STEADY {
                        self.route.forgive();
                    }
                    self.earlier = join(&self.earlier, &words);
                    self.move_on(&failure, audio);
                }
                (Event::Transcript { text, is_settled }, None) => {
                    if is_settled {
                        self.route.succeeded();
                        if let Stage::Asked(_) = self.stage {
                            self.stage = Stage::InTurn;
                        }
                    }
                    return Poll::Ready(Event::Transcript { text: join(&self.earlier, &text), is_settled });
                }
                (event, None) => return Poll::Ready(event),
            }
        }
    }
}
