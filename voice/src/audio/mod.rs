//! Mono audio: its wire formats, sample rates and files.

mod clip;
mod resample;

pub use clip::Clip;
pub use resample::Resampler;
use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// G.711 mu-law.
    Mulaw,
    /// Signed, 16 bits, little-endian.
    Linear16,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Format {
    pub encoding: Encoding,
    pub rate: u32,
}

impl Format {
    pub const TELEPHONE: Self = Self { encoding: Encoding::Mulaw, rate: 8000 };

    pub fn sample_bytes(self) -> usize {
        match self.encoding {
            Encoding::Mulaw => 1,
            Encoding::Linear16 => 2,
        }
    }

    /// Always a whole number of samples.
    pub fn bytes_in(self, duration: Duration) -> usize {
        (duration.as_nanos() * u128::from(self.rate) / 1_000_000_000) as usize * self.sample_bytes()
    }

    pub fn duration_of(self, bytes: usize) -> Duration {
        Duration::from_nanos((bytes / self.sample_bytes()) as u64 * 1_000_000_000 / u64::from(self.rate))
    }

    /// The byte that silence is made of.
    pub fn silence(self) -> u8 {
        match self.encoding {
            Encoding::Mulaw => 0xff,
            Encoding::Linear16 => 0,
        }
    }

    /// Appends to `samples`.
    pub fn decode(self, bytes: &[u8], samples: &mut Vec<i16>) {
        match self.encoding {
            Encoding::Mulaw => samples.extend(bytes.iter().map(|&byte| expand(byte))),
            Encoding::Linear16 => samples.extend(bytes.as_chunks().0.iter().copied().map(i16::from_le_bytes)),
        }
    }

    /// Appends to `bytes`.
    pub fn encode(self, samples: &[i16], bytes: &mut Vec<u8>) {
        match self.encoding {
            Encoding::Mulaw => bytes.extend(samples.iter().map(|&sample| compress(sample))),
            Encoding::Linear16 => bytes.extend(samples.iter().flat_map(|sample| sample.to_le_bytes())),
        }
    }
}

/// Added to a magnitude, it puts mu-law's segment boundaries on powers of two.
const MULAW_BIAS: u16 = 132;

fn compress(sample: i16) -> u8 {
    let biased = (sample.unsigned_abs() + MULAW_BIAS).min(0x7fff);
    let segment = 8 - biased.leading_zeros() as u16;
    let step = (biased >> (segment + 3)) & 0xf;
    let sign = if sample < 0 { 0x80 } else { 0 };
    !(sign | segment << 4 | step) as u8
}

fn expand(byte: u8) -> i16 {
    let code = u16::from(!byte);
    let (segment, step) = (code >> 4 & 7, code & 0xf);
    let magnitude = (((step * 8 + MULAW_BIAS) << segment) - MULAW_BIAS) as i16;
    if code & 0x80 == 0 { magnitude } else { -magnitude }
}

pub(crate) fn to_float(sample: i16) -> f32 {
    f32::from(sample) / 32768.0
}

/// Saturates.
pub(crate) fn from_float(sample: f32) -> i16 {
    (sample * 32768.0).round() as i16
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::run;

    #[test]
    fn mulaw_decodes_as_sox_does() {
        let codes: Vec<u8> = (0..=255).collect();
        let by_sox = run("sox", "-t ul -r 8000 -c 1 - -t s16 -L -", &codes);
        let linear = Format { encoding: Encoding::Linear16, rate: 8000 };
        assert_eq!(Clip::decoded(Format::TELEPHONE, &codes).encoded(linear), by_sox);
    }

    #[test]
    fn mulaw_keeps_every_sample_within_half_a_step() {
        for sample in i16::MIN..=i16::MAX {
            let error = (i32::from(expand(compress(sample))) - i32::from(sample)).abs();
            assert!(error <= (i32::from(sample).abs() + 132) / 32, "{sample} is off by {error}");
        }
    }
}
