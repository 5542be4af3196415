//! A microphone and a speaker in one room.
//!
//! One thread owns both devices. It takes the speaker's sound out of the microphone's, and opens them again
//! if either stops.

mod room;
mod streams;
mod wake;

use crate::Error;
use crate::audio::{Encoding, Format, Resampler};
use parking_lot::Mutex;
use room::Room;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};
pub use streams::{Device, devices};
use streams::{Report, Streams};
use tokio::sync::mpsc;
pub use wake::Watch;

/// Of the audio in both directions, whatever the devices' own rates.
pub const FORMAT: Format = Format { encoding: Encoding::Linear16, rate: 16_000 };
/// The echo canceller's 10 ms.
const FRAME: usize = 160;
type Frame = [i16; FRAME];

/// A stream that delivers nothing for this long is opened again.
const STALL: Duration = Duration::from_secs(3);
const REOPEN_EVERY: Duration = Duration::from_secs(1);
const OPEN_DEADLINE: Duration = Duration::from_secs(20);
/// Some seconds' worth.
const QUEUE_LENGTH: usize = 512;

#[derive(Debug, Clone)]
pub struct Settings {
    /// `None` is the system's default device.
    pub input: Option<String>,
    pub output: Option<String>,
    pub cancels_echo: bool,
}

pub enum Heard {
    Audio(Vec<u8>),
    /// The speaker has reached a mark.
    Mark(u64),
    /// A device has stopped. Audio follows once it is back.
    Lost,
}

/// Dropping it closes the devices.
pub struct SoundCard {
    shared: Arc<Shared>,
    heard: mpsc::Receiver<Heard>,
}

/// What a person at the machine sees and presses.
#[derive(Default)]
pub struct Controls {
    peak: AtomicU16,
    has_button: AtomicBool,
    is_down: AtomicBool,
}

struct Shared {
    controls: Arc<Controls>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    samples: VecDeque<i16>,
    played: usize,
    /// Each with the value of `played` at which it is reached.
    marks: VecDeque<(usize, u64)>,
}

impl Settings {
    /// For devices that an earlier [`SoundCard`] may still have.
    pub fn check_present(&self) -> Result<(), Error> {
        streams::check_present(self.names())
    }

    fn names(&self) -> [Option<&str>; 2] {
        [&self.input, &self.output].map(Option::as_deref)
    }
}

impl Controls {
    /// The microphone's peak since the last call, in dBFS.
    pub fn take_level(&self) -> f32 {
        20.0 * (f32::from(self.peak.swap(0, Relaxed).max(1)) / 32768.0).log10()
    }

    /// From the first call on, the microphone is heard only while the button is down, and the speaker only
    /// while it is up.
    pub fn set_button(&self, is_down: bool) {
        self.is_down.store(is_down, Relaxed);
        self.has_button.store(true, Relaxed);
    }
}

impl Shared {
    /// `None` without push-to-talk.
    fn is_button_down(&self) -> Option<bool> {
        self.controls.has_button.load(Relaxed).then(|| self.controls.is_down.load(Relaxed))
    }
}

impl Queue {
    /// With the marks that it reaches.
    fn take_frame(&mut self) -> (Frame, Vec<u64>) {
        self.played += self.samples.len().min(FRAME);
        let frame = std::array::from_fn(|_| self.samples.pop_front().unwrap_or(0));
        let reached = std::iter::from_fn(|| self.marks.pop_front_if(|(at, _)| *at <= self.played));
        (frame, reached.map(|(_, mark)| mark).collect())
    }
}

impl SoundCard {
    /// Blocks until both devices are open.
    pub fn open(settings: Settings, controls: Arc<Controls>) -> Result<Self, Error> {
        let shared = Arc::new(Shared { controls, queue: Mutex::default() });
        let ((sender, heard), (tell, told)) = (mpsc::channel(QUEUE_LENGTH), sync_channel(1));
        let owner = Owner { settings, shared: shared.clone(), heard: sender };
        let own = move || match owner.open() {
            Ok(opened) => {
                _ = tell.send(Ok(()));
                owner.keep_open(opened);
            }
            Err(error) => _ = tell.send(Err(error)),
        };
        std::thread::Builder::new().name("sound".into()).spawn(own).map_err(|e| Error::engine("sound", e))?;
        let hangs =
            |_| Error::engine("sound", "the devices do not open; restart the sound server, or replug them");
        told.recv_timeout(OPEN_DEADLINE).map_err(hangs)??;
        Ok(Self { shared, heard })
    }

    /// Cancel safe. `None` if the devices' thread has died.
    pub async fn next(&mut self) -> Option<Heard> {
        self.heard.recv().await
    }

    pub fn play(&self, audio: &[u8]) {
        let mut samples = Vec::new();
        FORMAT.decode(audio, &mut samples);
        self.shared.queue.lock().samples.extend(samples);
    }

    pub fn mark(&self, mark: u64) {
        let queue = &mut *self.shared.queue.lock();
        queue.marks.push_back((queue.played + queue.samples.len(), mark));
    }

    pub fn clear(&self) {
        *self.shared.queue.lock() = Queue::default();
    }
}

struct Owner {
    settings: Settings,
    shared: Arc<Shared>,
    heard: mpsc::Sender<Heard>,
}

type Opened = (Streams, Receiver<Report>);

impl Owner {
    fn open(&self) -> Result<Opened, Error> {
        let (reports, reported) = sync_channel(QUEUE_LENGTH);
        Ok((Streams::open(self.settings.names(), &self.shared, &reports)?, reported))
    }

    fn keep_open(&self, mut opened: Opened) {
        loop {
            self.relay(&opened);
            if self.heard.blocking_send(Heard::Lost).is_err() {
                return;
            }
            tracing::warn!("a sound device has stopped; it is opened again as soon as it is back");
            drop(opened);
            opened = loop {
                std::thread::sleep(REOPEN_EVERY);
                match self.open() {
                    _ if self.heard.is_closed() => return,
                    Ok(opened) => break opened,
                    Err(error) => tracing::debug!("{error}"),
                }
            };
            tracing::warn!("the sound devices are open again");
        }
    }

    /// Returns when either stream has stopped, or nobody listens.
    fn relay(&self, (streams, reports): &Opened) {
        let mut room = Room::new(self.settings.cancels_echo);
        let (mut resampler, mut samples) = (Resampler::new(streams.input_rate, FORMAT.rate), Vec::new());
        let (mut captured_at, mut played_at) = (Instant::now(), Instant::now());
        while !self.heard.is_closed() && captured_at.min(played_at).elapsed() < STALL {
            match reports.recv_timeout(STALL) {
                Ok(Report::Captured(block)) => {
                    captured_at = Instant::now();
                    let peak = block.iter().map(|sample| sample.unsigned_abs()).max();
                    self.shared.controls.peak.fetch_max(peak.unwrap_or(0), Relaxed);
                    resampler.push(&block, &mut samples);
                    let (mut audio, button) = (Vec::new(), self.shared.is_button_down());
                    for frame in samples.as_chunks().0 {
                        FORMAT.encode(&room.hear(frame, button), &mut audio);
                    }
                    samples.drain(..samples.len() - samples.len() % FRAME);
                    _ = self.heard.try_send(Heard::Audio(audio));
                }
                Ok(Report::Played(frame, marks)) => {
                    played_at = Instant::now();
                    room.play(&frame);
                    marks.into_iter().for_each(|mark| _ = self.heard.try_send(Heard::Mark(mark)));
                }
                Ok(Report::Gap) => room.lose_track(),
                Ok(Report::Gone) | Err(_) => return,
            }
        }
    }
}
