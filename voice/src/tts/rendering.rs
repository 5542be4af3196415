//! A Piper clause, turned into sound a stretch at a time. So its first words wait for no more than themselves, and
//! a long clause takes no more working memory than a short one.

use crate::audio::from_float;
use rten::{Model, NodeId, RunOptions, ThreadPool, Value, ValueOrView};
use std::error::Error;
use std::sync::Arc;

/// From here on the network is convolutions alone, which are most of its work and see only nearby frames.
const SEAM: &str = "/dec/LeakyRelu_output_0";
/// A frame is 256 samples, or about 12 ms.
const FIRST_FRAMES: usize = 64;
const LATER_FRAMES: usize = 96;
/// How far the convolutions see to either side.
const MARGIN: usize = 10;
/// No sample is scaled past this, which leaves room for resampling to overshoot.
const PEAK: f32 = 0.7;
/// Samples over which the gain falls when a louder stretch comes, since a step would click.
const RAMP: f32 = 128.0;

pub struct Rendering {
    model: Arc<Model>,
    /// `None` for a voice that was exported without names, whose `frames` are its finished samples.
    seam: Option<NodeId>,
    /// One row for each channel.
    frames: Vec<f32>,
    length: usize,
    done: usize,
    gain: Option<f32>,
}

impl Rendering {
    pub fn begin(
        model: Arc<Model>,
        inputs: Vec<(NodeId, ValueOrView)>,
        threads: &Arc<ThreadPool>,
    ) -> Result<Self, Box<dyn Error>> {
        let seam = model.find_node(SEAM);
        let wanted = seam.map_or_else(|| model.node_id("output"), Ok)?;
        let [frames] = threads.run(|| {
            // The voice draws its noise from this thread's generator. Seeded, a text always sounds the same.
            fastrand::seed(0);
            model.run_n(inputs, [wanted], on(threads))
        })?;
        let (length, frames) = match seam {
            Some(_) => frames.into_shape_vec::<f32, 3>().map(|([.., length], frames)| (length, frames))?,
            None => (1, frames.into_shape_vec::<f32, 4>()?.1),
        };
        Ok(Self { model, seam, frames, length, done: 0, gain: None })
    }

    pub fn is_done(&self) -> bool {
        self.done == self.length
    }

    pub fn next_stretch(&mut self, threads: &Arc<ThreadPool>) -> Result<Vec<i16>, Box<dyn Error>> {
        let audio = self.advance(if self.done == 0 { FIRST_FRAMES } else { LATER_FRAMES }, threads)?;
        let allowed = PEAK / audio.iter().fold(0.1, |peak: f32, sample| peak.max(sample.abs()));
        let from = self.gain.unwrap_or(allowed);
        let to = *self.gain.insert(from.min(allowed));
        let gain_at = |at: usize| from + (to - from) * (at as f32 / RAMP).min(1.0);
        Ok(audio.iter().enumerate().map(|(at, sample)| from_float(sample * gain_at(at))).collect())
    }

    fn advance(&mut self, frames: usize, threads: &Arc<ThreadPool>) -> Result<Vec<f32>, Box<dyn Error>> {
        let start = self.done;
        // A short rest would be mostly margin.
        self.done = if start + frames + 2 * MARGIN < self.length { start + frames } else { self.length };
        let Some(seam) = self.seam else { return Ok(std::mem::take(&mut self.frames)) };
        let seen = start.saturating_sub(MARGIN)..(self.done + MARGIN).min(self.length);
        let rows = self.frames.chunks_exact(self.length);
        let shape = [1, rows.len(), seen.len()];
        let window = Value::from_shape(shape, rows.flat_map(|row| &row[seen.clone()]).copied().collect())?;
        let [audio] =
            self.model.run_n(vec![(seam, window.into())], [self.model.node_id("output")?], on(threads))?;
        let (_, audio) = audio.into_shape_vec::<f32, 4>()?;
        let sample_at = |frame: usize| (frame - seen.start) * audio.len() / seen.len();
        Ok(audio[sample_at(start)..sample_at(self.done)].to_vec())
    }
}

fn on(threads: &Arc<ThreadPool>) -> Option<RunOptions> {
    Some(RunOptions::default().with_thread_pool(Some(threads.clone())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::piper;

    #[test]
    fn stretches_join_into_the_sound_of_the_whole() {
        let threads = &Arc::new(ThreadPool::with_num_threads(1));
        let begin = || {
            piper().begin("jʊɹ kˈɑːɹd ɪz nˈaʊ blˈɑːkt, ænd ɐ nˈuː wˈʌn ɪz ˈɑːn ɪts wˈeɪ.", threads).unwrap()
        };
        let (mut rendering, mut stretches) = (begin(), Vec::new());
        let whole = begin().advance(rendering.length, threads).unwrap();
        while !rendering.is_done() {
            stretches.push(rendering.advance(FIRST_FRAMES, threads).unwrap());
        }
        let joined = stretches.concat();
        let worst = joined.iter().zip(&whole).fold(0.0, |worst: f32, (a, b)| worst.max((a - b).abs()));
        assert!(stretches.len() > 2 && joined.len() == whole.len() && worst < 1e-3, "off by {worst}");
    }
}
