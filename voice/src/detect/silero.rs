//! The second stage: Silero says whether a sound is a voice.

use super::{RATE, WINDOW};
use crate::Error;
use crate::audio::to_float;
use crate::workers::{Pending, Workers, cores};
use rten::{Model, RunOptions, ThreadPool, Value, ValueView};
use std::path::Path;
use std::sync::Arc;

/// The model sees this many samples from before each window.
const CONTEXT: usize = 32;
const STATE_SHAPE: [usize; 3] = [2, 1, 128];
const THRESHOLD: f32 = 0.5;

#[derive(Clone)]
pub struct Silero(Arc<Workers<Runner>>);

/// What the model remembers of one sound.
pub struct Memory {
    state: Vec<f32>,
    input: Vec<f32>,
}

impl Default for Memory {
    fn default() -> Self {
        Self { state: vec![0.0; STATE_SHAPE.iter().product()], input: vec![0.0; CONTEXT + WINDOW] }
    }
}

struct Runner {
    model: Arc<Model>,
    /// Of one thread: the model is too small to share out, and must not queue behind Piper.
    pool: Arc<ThreadPool>,
}

impl Silero {
    pub fn load(path: &Path) -> Result<Self, Error> {
        let model = Arc::new(Model::load_file(path).map_err(|error| Error::model(path, error))?);
        let runner = |_| Runner { model: model.clone(), pool: Arc::new(ThreadPool::with_num_threads(1)) };
        let runners: Vec<_> = (0..cores().div_ceil(4)).map(runner).collect();
        // Fails now, not in a call, if the file is some other model.
        runners[0].step(&mut Memory::default(), &[0; WINDOW]).map_err(|error| Error::model(path, error))?;
        Ok(Self(Arc::new(Workers::start("silero", runners, 512)?)))
    }

    /// Gives `None` as soon as a window holds speech, else the memory with which to go on.
    pub fn search(&self, mut memory: Memory, samples: Vec<i16>) -> Pending<Option<Memory>> {
        self.0.run(move |runner| {
            runner.pool.run(|| {
                for window in samples.as_chunks().0 {
                    if runner.step(&mut memory, window).map_err(|e| Error::engine("silero", e))? > THRESHOLD {
                        return Ok(None);
                    }
                }
                Ok(Some(memory))
            })
        })
    }
}

impl Runner {
    fn step(&self, memory: &mut Memory, window: &[i16; WINDOW]) -> Result<f32, Box<dyn std::error::Error>> {
        memory.input.drain(..WINDOW);
        memory.input.extend(window.iter().copied().map(to_float));
        let id = |name| self.model.node_id(name);
        let inputs = vec![
            (id("input")?, ValueView::from_shape([1, CONTEXT + WINDOW], &memory.input)?.into()),
            (id("state")?, ValueView::from_shape(STATE_SHAPE, &memory.state)?.into()),
            (id("sr")?, Value::from_shape([0; 0], vec![RATE as i32])?.into()),
        ];
        let options = RunOptions::default().with_thread_pool(Some(self.pool.clone()));
        let [probability, state] = self.model.run_n(inputs, [id("output")?, id("stateN")?], Some(options))?;
        memory.state = state.into_shape_vec::<f32, 3>()?.1;
        Ok(*probability.into_shape_vec::<f32, 2>()?.1.first().ok_or("no output")?)
    }
}
