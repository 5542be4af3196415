use super::{Format, Resampler, from_float};
use crate::Error;
use hound::{SampleFormat, WavReader, WavSpec, WavWriter};
use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::path::Path;
use std::time::Duration;

/// A whole recording.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Clip {
    pub rate: u32,
    pub samples: Vec<i16>,
}

impl Clip {
    pub fn decoded(format: Format, bytes: &[u8]) -> Self {
        let mut samples = Vec::new();
        format.decode(bytes, &mut samples);
        Self { rate: format.rate, samples }
    }

    pub fn encoded(&self, format: Format) -> Vec<u8> {
        let mut bytes = Vec::new();
        format.encode(&self.resampled(format.rate).samples, &mut bytes);
        bytes
    }

    pub fn duration(&self) -> Duration {
        Duration::from_secs_f64(self.samples.len() as f64 / f64::from(self.rate))
    }

    pub fn resampled(&self, rate: u32) -> Self {
        if rate == self.rate {
            return self.clone();
        }
        let length = (self.samples.len() as u64 * u64::from(rate) / u64::from(self.rate)) as usize;
        let (mut resampler, mut samples) = (Resampler::new(self.rate, rate), Vec::new());
        resampler.push(&self.samples, &mut samples);
        while samples.len() < length {
            resampler.push(&[0; 256], &mut samples);
        }
        samples.truncate(length);
        Self { rate, samples }
    }

    /// Reads integer or floating-point samples, and mixes the channels.
    pub fn read_wav(path: &Path) -> Result<Self, Error> {
        let unreadable = |error| match error {
            hound::Error::IoError(error) => Error::file(path, error),
            error => Error::file(path, format!("{error}; save it as a PCM WAV file")),
        };
        let mut reader = WavReader::open(path).map_err(unreadable)?;
        let spec = reader.spec();
        if !(4000..=384_000).contains(&spec.sample_rate) {
            return Err(Error::file(path, format!("{} Hz is not a rate for speech", spec.sample_rate)));
        }
        let full_scale = 2f32.powi(i32::from(spec.bits_per_sample) - 1);
        let samples: Box<dyn Iterator<Item = hound::Result<f32>>> = match spec.sample_format {
            SampleFormat::Float => Box::new(reader.samples()),
            SampleFormat::Int => Box::new(reader.samples::<i32>().map(|read| Ok(read? as f32 / full_scale))),
        };
        let mut interleaved = Vec::new();
        for sample in samples {
            match sample {
                Ok(sample) => interleaved.push(sample),
                // A file that was written through a pipe claims more samples than it has.
                Err(hound::Error::IoError(_)) if !interleaved.is_empty() => break,
                Err(error) => return Err(unreadable(error)),
            }
        }
        let mix = |frame: &[f32]| from_float(frame.iter().sum::<f32>() / frame.len() as f32);
        let samples = interleaved.chunks_exact(spec.channels.into()).map(mix).collect();
        Ok(Self { rate: spec.sample_rate, samples })
    }

    pub fn write_wav(&self, path: &Path) -> Result<(), Error> {
        let file = File::create(path).map_err(|error| Error::file(path, error))?;
        self.write_wav_to(BufWriter::new(file)).map_err(|error| Error::file(path, error))
    }

    pub(crate) fn write_wav_to(&self, file: impl Write + Seek) -> hound::Result<()> {
        let spec = WavSpec {
            channels: 1,
            sample_rate: self.rate,
            bits_per_sample: 16,
            sample_format: SampleFormat::Int,
        };
        let mut writer = WavWriter::new(file, spec)?;
        self.samples.iter().try_for_each(|&sample| writer.write_sample(sample))?;
        writer.finalize()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{run, tones};

    #[test]
    fn a_tone_reads_the_same_from_every_kind_of_wav() {
        let folder = tempfile::tempdir().unwrap();
        let (plain, converted) = (folder.path().join("plain.wav"), folder.path().join("converted.wav"));
        let tone = tones(&[440.0], 500);
        tone.write_wav(&plain).unwrap();
        assert_eq!(Clip::read_wav(&plain).unwrap(), tone);
        for options in ["-r 44100 -c 2", "-r 48000 -b 24", "-r 22050 -e float", "-r 16000 -b 8"] {
            run("sox", &format!("{} {options} {}", plain.display(), converted.display()), &[]);
            let read = Clip::read_wav(&converted).unwrap().resampled(8000);
            assert_eq!(read.samples.len(), tone.samples.len(), "{options}");
            let errors = read.samples.iter().zip(&tone.samples).map(|(a, b)| a.abs_diff(*b));
            let worst = errors.skip(200).take(3600).max().unwrap();
            assert!(worst < 1000, "{options}: off by {worst}");
        }
    }

    #[test]
    fn another_kind_of_file_is_named_with_the_fix() {
        let error = Clip::read_wav(Path::new("Cargo.toml")).unwrap_err().to_string();
        assert!(error.starts_with("Cargo.toml: ") && error.ends_with("save it as a PCM WAV file"), "{error}");
    }
}
