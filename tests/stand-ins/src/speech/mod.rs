//! Stand-ins for the speech vendors, all on one port. Each enforces its vendor's rules, and notes every breach.

mod azure;
mod cartesia;
mod deepgram;
mod ears;
mod elevenlabs;
mod openai;
mod rime;
mod session;
mod voice;

use axum::Router;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::{broadcast, watch};
pub use voice::Fault;

/// Each sound that follows a pause is heard as the script's next phrase, and every text is spoken as a tone.
#[derive(Clone)]
pub struct SpeechVendors {
    pub address: SocketAddr,
    /// Before each result, and before a text's first audio.
    delay: Duration,
    state: Arc<Mutex<State>>,
    unprompted: broadcast::Sender<String>,
    spoken: watch::Sender<Vec<String>>,
    idle_closes: watch::Sender<usize>,
}

#[derive(Default)]
struct State {
    script: VecDeque<String>,
    counts_frames: bool,
    faults: VecDeque<Fault>,
    idle_limit: Option<Duration>,
    breaches: Vec<String>,
    refused_keys: usize,
    key_terms: Vec<String>,
    language: Option<String>,
}

impl SpeechVendors {
    /// The tone's length for each byte of text.
    pub const PACE: Duration = Duration::from_millis(60);
    pub const KEY: &str = "stand-in-key";
    /// The reason that goes with [`Fault::NoCredit`].
    pub const NO_CREDIT: &str = "No credit is left";
    pub const RECOGNIZERS: [&str; 4] = ["deepgram", "deepgram_flux", "azure", "openai"];
    /// `azure_rest` is `azure` with an HTTP endpoint.
    pub const VOICES: [&str; 7] =
        ["deepgram", "cartesia", "azure", "azure_rest", "elevenlabs", "rime", "openai"];

    pub async fn start(delay: Duration) -> Self {
        let (listener, address) = crate::listen().await;
        let (state, spoken, idle_closes) = Default::default();
        let vendors =
            Self { address, delay, state, unprompted: broadcast::Sender::new(16), spoken, idle_closes };
        let routes = [
            deepgram::routes,
            azure::routes,
            cartesia::routes,
            elevenlabs::routes,
            rime::routes,
            openai::routes,
        ];
        let router = routes.into_iter().fold(Router::new(), |router, routes| router.merge(routes()));
        crate::serve(listener, router.with_state(vendors.clone()));
        vendors
    }

    /// The keys of an `asr` or `tts` entry, for a flow mapping.
    pub fn engine(name: &str, address: SocketAddr) -> String {
        let reach = match name {
            "openai" => format!("openai, model: stand-in, endpoint: 'http://{address}/v1'"),
            "elevenlabs" => format!("elevenlabs, voice: stand-in, endpoint: 'ws://{address}'"),
            "azure_rest" => format!("azure, endpoint: 'http://{address}'"),
            _ => format!("{name}, endpoint: 'ws://{address}'"),
        };
        format!("name: {reach}, api_key: {}", Self::KEY)
    }

    /// A voice channel's `asr` and `tts`, for a flow mapping. The voice is Deepgram's.
    pub fn settings(&self, asr: &str) -> String {
        self.settings_with_voice(asr, "deepgram")
    }

    pub fn settings_with_voice(&self, asr: &str, tts: &str) -> String {
        format!("asr: {{{}}}, tts: {{{}}}", Self::engine(asr, self.address), Self::engine(tts, self.address))
    }

    /// Replaces the script, whose last phrase is repeated. An empty one is a sound with no words.
    pub fn will_hear(&self, phrases: &[&str]) {
        self.state().script = phrases.iter().map(|&phrase| phrase.into()).collect();
    }

    /// In the place of a script, a word is heard for every loud 20 ms, so audio that is lost or read twice shows.
    /// Returns the number of words in `clip`.
    pub fn will_count_frames(&self, clip: &maestro_voice::audio::Clip) -> usize {
        self.state().counts_frames = true;
        clip.samples.chunks_exact(clip.rate as usize / 50).filter(|frame| ears::is_loud(frame)).count()
    }

    /// Each of the next texts meets one.
    pub fn will_fail(&self, faults: impl IntoIterator<Item = Fault>) {
        self.state().faults = faults.into_iter().collect();
    }

    /// In the place of the vendors' own limits, for the connections to come.
    pub fn close_idle_after(&self, limit: Option<Duration>) {
        self.state().idle_limit = limit;
    }

    pub async fn wait_for_idle_closes(&self, count: usize) {
        let mut closes = self.idle_closes.subscribe();
        crate::in_time("idle connections to close", closes.wait_for(|closes| *closes >= count))
            .await
            .unwrap();
    }

    /// Every open recognizer of Deepgram's reports these words now, whatever its audio holds.
    pub fn report(&self, words: &str) {
        self.unprompted.send(words.into()).expect("a call is open");
    }

    /// The texts that it was asked to speak.
    pub fn spoken(&self) -> Vec<String> {
        self.spoken.borrow().clone()
    }

    pub async fn wait_until_asked_for(&self, words: &str) {
        let mut spoken = self.spoken.subscribe();
        let asked = spoken.wait_for(|texts| texts.iter().any(|text| text.contains(words)));
        crate::in_time(words, asked).await.unwrap();
    }

    /// What clients did that their vendor does not allow.
    pub fn breaches(&self) -> Vec<String> {
        self.state().breaches.clone()
    }

    pub fn refused_keys(&self) -> usize {
        self.state().refused_keys
    }

    /// Those that a recognizer was given last.
    pub fn key_terms(&self) -> Vec<String> {
        self.state().key_terms.clone()
    }

    /// The one that Deepgram's or OpenAI's recognizer was told of last.
    pub fn language(&self) -> Option<String> {
        self.state().language.clone()
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn next_phrase(&self) -> String {
        let script = &mut self.state().script;
        if script.len() > 1 { script.pop_front() } else { script.front().cloned() }.unwrap_or_default()
    }
}
