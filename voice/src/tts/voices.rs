//! One call's voices. After a failure the script asks again for what is unspoken, and the next voice gets that.

use super::cache::{Cache, Key};
use super::remote::Remote;
use super::{Engine, Local, Synthesizer, http, socket};
use crate::alarm::Alarm;
use crate::audio::Format;
use crate::chain::{Chain, Seating, patience};
use crate::turns::Event;
use maestro_providers::{Failure, Permit, Route};
use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

pub struct Voices {
    chain: Arc<Chain<Engine>>,
    route: Route,
    seating: Seating,
    cache: Arc<Cache>,
    format: Format,
    engine: Option<Box<dyn Synthesizer>>,
    text: Option<Text>,
    is_pausing: bool,
    pause: Alarm,
    ready: VecDeque<Event>,
    /// Given to voices since it was last taken.
    characters: u64,
}

struct Text {
    key: Key,
    /// Its audio so far, if it is fixed wording.
    recording: Option<Vec<u8>>,
    has_audio: bool,
    _permit: Option<Permit>,
}

impl Voices {
    /// Begins to connect, so that the first words do not wait for that.
    pub fn new(chain: Arc<Chain<Engine>>, seating: Seating, cache: Arc<Cache>, format: Format) -> Self {
        let route = Route::new(chain.lineup.clone());
        let (engine, text, is_pausing, pause, ready, characters) = Default::default();
        let mut voices =
            Self { chain, route, seating, cache, format, engine, text, is_pausing, pause, ready, characters };
        voices.engine = voices.open().ok();
        voices
    }

    pub fn is_near_limit(&self) -> bool {
        self.route.provider().is_near_limit()
    }

    /// Whether a longer text leaves the present voice's first audio no later. Piper first encodes all of it.
    pub fn streams(&self) -> bool {
        !matches!(self.chain.engines[self.route.position()], Engine::Piper(_))
    }

    pub fn take_used(&mut self) -> u64 {
        std::mem::take(&mut self.characters)
    }

    pub fn say(&mut self, text: String, is_fixed: bool) {
        let key = Key { voice: self.route.position(), format: self.format, text };
        if let Some(audio) = is_fixed.then(|| self.cache.get(&key)).flatten() {
            return self.ready.extend([Event::Synthesized(audio), Event::SynthesisDone]);
        }
        self.text = Some(Text { key, recording: is_fixed.then(Vec::new), has_audio: false, _permit: None });
        if !self.is_pausing {
            self.start();
        }
    }

    pub fn cancel(&mut self) {
        self.engine.iter_mut().for_each(|engine| engine.cancel());
        self.ready.clear();
        self.text = None;
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        if self.pause.rings(cx) {
            self.is_pausing = false;
            self.start();
        }
        loop {
            if let Some(event) = self.ready.pop_front() {
                return Poll::Ready(event);
            }
            let Some(engine) = &mut self.engine else { return Poll::Pending };
            let (event, failure) = (ready!(engine.poll(cx)), engine.take_failure());
            self.handle(event, failure);
        }
    }

    fn open(&self) -> Result<Box<dyn Synthesizer>, Failure> {
        let format = self.format;
        Ok(match &self.chain.engines[self.route.position()] {
            Engine::Piper(piper) => {
                self.seating.claim()?;
                Box::new(Local::new(piper.clone(), format))
            }
            Engine::Socket(connect) => {
                Box::new(Remote::new(socket::Socket::new(connect(format)), format, patience(&self.route)))
            }
            Engine::Http(request) => {
                Box::new(Remote::new(http::Http::new(request.clone(), format), format, patience(&self.route)))
            }
        })
    }

    fn start(&mut self) {
        if let Some(text) = self.text.take()
            && let Err(failure) = self.try_start(text)
        {
            self.move_on(&failure);
        }
    }

    fn try_start(&mut self, text: Text) -> Result<(), Failure> {
        let permit = self.route.provider().admit()?;
        let engine = self.engine.take().map_or_else(|| self.open(), Ok)?;
        self.engine.insert(engine).say(&text.key.text);
        self.characters += text.key.text.chars().count() as u64;
        self.text = Some(Text { _permit: Some(permit), ..text });
        Ok(())
    }

    fn handle(&mut self, event: Event, failure: Option<Failure>) {
        let Some(text) = &mut self.text else { return };
        match &event {
            Event::Synthesized(audio) => {
                text.has_audio |= !audio.is_empty();
                text.recording.iter_mut().for_each(|recording| recording.extend_from_slice(audio));
            }
            Event::SynthesisDone if !text.has_audio => {
                return self.move_on(&Failure::declined("it finished without any audio"));
            }
            Event::SynthesisDone => {
                self.route.succeeded();
                if let Some(Text { key, recording: Some(audio), .. }) = self.text.take() {
                    self.cache.insert(key, audio.into_boxed_slice().into());
                }
            }
            Event::SynthesisFailed => {
                return self.move_on(&failure.unwrap_or_else(|| Failure::declined("it could not speak")));
            }
            _ => {}
        }
        self.ready.push_back(event);
    }

    fn move_on(&mut self, failure: &Failure) {
        (self.engine, self.text) = (None, None);
        let Some(pause) = self.route.failed(failure) else { return self.ready.push_back(Event::NoVoiceLeft) };
        self.is_pausing = true;
        self.pause.set(pause);
        self.ready.push_back(Event::SynthesisFailed);
    }
}
