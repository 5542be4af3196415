use super::{from_float, to_float};
use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler as _};

/// Changes the sample rate of one stream, which may arrive in pieces of any size.
pub struct Resampler {
    fft: Fft<f32>,
    input: Vec<f32>,
    output: Vec<f32>,
    /// The filter's delay, left out so that the output lines up with the input.
    skip: usize,
}

impl Resampler {
    /// Neither rate may be zero.
    pub fn new(from: u32, to: u32) -> Self {
        let chunk = (from as usize).div_ceil(50);
        let fft =
            Fft::new(from as usize, to as usize, chunk, 1, FixedSync::Both).expect("rates are not zero");
        let output = vec![0.0; fft.output_frames_max()];
        Self { skip: fft.output_delay(), input: Vec::new(), output, fft }
    }

    /// Appends to `resampled`. Some 30 ms stay behind until more samples push them out.
    pub fn push(&mut self, samples: &[i16], resampled: &mut Vec<i16>) {
        const SIZED: &str = "the buffers have the sizes that the resampler asked for";
        let (needed, room) = (self.fft.input_frames_next(), self.output.len());
        for &sample in samples {
            self.input.push(to_float(sample));
            if self.input.len() < needed {
                continue;
            }
            let input = InterleavedSlice::new(&self.input, 1, needed).expect(SIZED);
            let mut output = InterleavedSlice::new_mut(&mut self.output, 1, room).expect(SIZED);
            let (_, written) = self.fft.process_into_buffer(&input, &mut output, None).expect(SIZED);
            let skipped = self.skip.min(written);
            resampled.extend(self.output[skipped..written].iter().copied().map(from_float));
            self.skip -= skipped;
            self.input.clear();
        }
    }
}
