//! A call as a two-channel WAV file: the caller on the left, and on the right what the caller heard.

use hound::{SampleFormat, WavSpec, WavWriter};
use maestro_voice::audio::Format;
use std::collections::VecDeque;
use std::fs::{DirBuilder, OpenOptions};
use std::io::BufWriter;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, timeout};

/// Each is about a second of audio. A disk that is further behind ends the recording.
const WAITING_BATCHES: usize = 16;
/// 1 GiB: nine hours of telephone audio.
const MAX_SAMPLES: usize = 1 << 29;
/// The caller's audio keeps the time while it is no later, and no earlier, than this.
const LATE: Duration = Duration::from_millis(400);
const EARLY: Duration = Duration::from_secs(2);
/// A longer time without any audio is shortened to this.
const LONGEST_GAP: Duration = Duration::from_secs(60);
const FINISH_DEADLINE: Duration = Duration::from_secs(5);

pub struct Recorder {
    format: Format,
    /// The moment that the recording has reached.
    reached: Instant,
    /// Sent to the carrier, and not played yet.
    unheard: VecDeque<i16>,
    privacy: Privacy,
    batch: Vec<i16>,
    room: usize,
    batches: Option<mpsc::Sender<Vec<i16>>>,
    writer: JoinHandle<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Privacy {
    Open,
    Answering,
    /// The reply to a private answer may read it back.
    Replying,
}

impl Recorder {
    pub fn start(path: PathBuf, format: Format) -> Self {
        let (batches, queue) = mpsc::channel(WAITING_BATCHES);
        let writer = tokio::spawn(async move {
            if let Err(error) = write(path.clone(), format.rate, queue).await {
                tracing::error!("cannot record to {}: {error}", path.display());
            }
        });
        let (reached, privacy, batches) = (Instant::now(), Privacy::Open, Some(batches));
        let (unheard, batch) = Default::default();
        Self { format, reached, unheard, privacy, batch, room: MAX_SAMPLES, batches, writer }
    }

    pub fn hear(&mut self, audio: &[u8]) {
        self.catch_up();
        if self.reached < Instant::now() + EARLY {
            self.add(audio);
        }
    }

    pub fn play(&mut self, audio: &[u8]) {
        self.catch_up();
        self.unheard.extend(self.samples(audio));
    }

    pub fn clear(&mut self) {
        self.catch_up();
        self.unheard.clear();
    }

    /// A turn has ended, and `is_private` says whether the next answer is.
    pub fn expect(&mut self, is_private: bool) {
        self.catch_up();
        self.privacy = match self.privacy {
            _ if is_private => Privacy::Answering,
            Privacy::Answering => Privacy::Replying,
            Privacy::Open | Privacy::Replying => Privacy::Open,
        };
    }

    /// The agent has nothing left to say. A gap in its audio does not show that, since a reply that a cough
    /// or a slow voice has stopped goes on.
    pub fn rest(&mut self) {
        self.catch_up();
        if self.privacy == Privacy::Replying && self.unheard.is_empty() {
            self.privacy = Privacy::Open;
        }
    }

    /// Returns once the file is whole.
    pub async fn finish(mut self) {
        self.catch_up();
        self.ship();
        self.batches = None;
        _ = timeout(FINISH_DEADLINE, self.writer).await;
    }

    fn samples(&self, audio: &[u8]) -> Vec<i16> {
        let mut samples = Vec::new();
        self.format.decode(audio, &mut samples);
        samples
    }

    /// Takes a carrier that sends nothing to mean silence.
    fn catch_up(&mut self) {
        let (now, gap) = (Instant::now(), self.reached.elapsed());
        if gap > LATE {
            self.add(&vec![self.format.silence(); self.format.bytes_in(gap.min(LONGEST_GAP))]);
            self.reached = now;
        }
    }

    fn add(&mut self, audio: &[u8]) {
        self.reached += self.format.duration_of(audio.len());
        for caller in self.samples(audio) {
            let pair = [caller, self.unheard.pop_front().unwrap_or(0)];
            self.batch.extend(if self.privacy == Privacy::Open { pair } else { [0, 0] });
        }
        if self.batch.len() >= 2 * self.format.rate as usize {
            self.ship();
        }
    }

    fn ship(&mut self) {
        let batch = std::mem::take(&mut self.batch);
        let Some(batches) = &self.batches else { return };
        self.room = self.room.saturating_sub(batch.len());
        if self.room == 0 || batches.try_send(batch).is_err() {
            tracing::warn!("a recording ends early, since it is full or the disk does not keep up");
            self.batches = None;
        }
    }
}

/// The header is brought up to date with each batch, so a crash leaves a file that plays.
async fn write(path: PathBuf, rate: u32, mut batches: mpsc::Receiver<Vec<i16>>) -> hound::Result<()> {
    let spec =
        WavSpec { channels: 2, sample_rate: rate, bits_per_sample: 16, sample_format: SampleFormat::Int };
    let mut wav = off_thread(move || {
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(Path::new("")))?;
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
        WavWriter::new(BufWriter::new(file), spec)
    })
    .await?;
    while let Some(batch) = batches.recv().await {
        wav = off_thread(move || {
            batch.into_iter().try_for_each(|sample| wav.write_sample(sample))?;
            wav.flush().map(|()| wav)
        })
        .await?;
    }
    off_thread(|| wav.finalize()).await
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> hound::Result<T> + Send + 'static,
) -> hound::Result<T> {
    spawn_blocking(work).await.map_err(std::io::Error::other)?
}

#[cfg(test)]
mod tests {
    use super::*;
    use maestro_voice::audio::Encoding;

    const FORMAT: Format = Format { encoding: Encoding::Linear16, rate: 10 };

    fn audio(samples: &[u8]) -> Vec<u8> {
        samples.iter().flat_map(|&sample| [sample, 0]).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn it_holds_what_was_heard_and_neither_what_was_cleared_nor_a_private_exchange() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("call.wav");
        let mut recorder = Recorder::start(path.clone(), FORMAT);
        recorder.play(&audio(&[11, 12, 13, 14]));
        recorder.hear(&audio(&[1, 2]));
        recorder.clear();
        recorder.hear(&audio(&[3]));
        recorder.expect(true);
        recorder.hear(&audio(&[4]));
        recorder.expect(false);
        // A cough stops the reply, which then goes on.
        recorder.play(&audio(&[15]));
        recorder.clear();
        recorder.hear(&audio(&[5]));
        recorder.play(&audio(&[15]));
        recorder.hear(&audio(&[6]));
        recorder.rest();
        recorder.hear(&audio(&[7]));
        // The carrier sends nothing for the last half second.
        recorder.play(&audio(&[16]));
        tokio::time::advance(Duration::from_millis(1200)).await;
        recorder.finish().await;

        let samples: Vec<i16> = hound::WavReader::open(path).unwrap().samples().map(Result::unwrap).collect();
        let side = |first| samples.iter().copied().skip(first).step_by(2).collect::<Vec<_>>();
        assert_eq!(side(0), [1, 2, 3, 0, 0, 0, 7, 0, 0, 0, 0, 0]);
        assert_eq!(side(1), [11, 12, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0]);
    }
}
