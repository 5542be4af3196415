//! From what a voice sent to audio that can be played: without containers, split samples or text, and in the
//! call's format.

use crate::audio::{Encoding, Format, Resampler};
use maestro_providers::Failure;
use std::ops::RangeInclusive;
use std::time::Duration;

pub const RATES: RangeInclusive<u32> = 4000..=192_000;
/// Enough of a stream's start to tell what it is.
const SNIFFED: usize = 16;
const OTHER_CONTAINERS: [&[u8]; 8] =
    [b"ID3\x03", b"ID3\x04", b"OggS", b"fLaC", b".snd", b"FORM", b"\x1a\x45\xdf\xa3", b"????ftyp"];
const WAV: &[u8] = b"RIFF????WAVE";
/// A streamed WAV's lengths mean nothing, so what follows its audio is known by its name and its small size.
const TRAILERS: [&[u8]; 5] = [b"LIST??\0\0", b"id3 ??\0\0", b"ID3 ??\0\0", b"cue ??\0\0", b"JUNK??\0\0"];

pub struct Decoder {
    wire: Format,
    call: Format,
    /// Bytes whose meaning depends on those to come.
    held: Vec<u8>,
    is_sniffed: bool,
    is_in_header: bool,
    to_skip: usize,
    /// Audio that is not converted yet. Between two pushes, half a sample at most.
    raw: Vec<u8>,
    resampler: Option<Resampler>,
    received: Duration,
    given: usize,
}

impl Decoder {
    pub fn new(wire: Format, call: Format) -> Self {
        let (held, is_sniffed, is_in_header, to_skip, raw, resampler, received, given) = Default::default();
        Self { wire, call, held, is_sniffed, is_in_header, to_skip, raw, resampler, received, given }
    }

    /// The voice has named a format, which need not be the one asked for.
    pub fn expect(&mut self, wire: Format) {
        if std::mem::replace(&mut self.wire, wire) != wire {
            self.resampler = None;
        }
    }

    pub fn received(&self) -> Duration {
        self.received
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<u8>, Failure> {
        if bytes.starts_with(b"{")
            && serde_json::from_slice::<serde_json::Value>(bytes).is_ok()
            && bytes.len() > 2
        {
            return Err(text_failure(bytes));
        }
        let (mut held, mut audio) = (std::mem::take(&mut self.held), Vec::new());
        held.extend_from_slice(bytes);
        if !self.is_sniffed && held.len() >= SNIFFED {
            sniff(&held)?;
            self.is_sniffed = true;
        }
        let mut at = 0;
        while self.is_sniffed
            && at < held.len()
            && let Some(taken) = self.step(&held[at..])?
        {
            at += taken;
            self.convert(&mut audio);
        }
        held.drain(..at);
        self.held = held;
        Ok(audio)
    }

    /// The audio that was held back.
    pub fn finish(&mut self) -> Result<Vec<u8>, Failure> {
        let mut audio = Vec::new();
        if !self.is_sniffed {
            sniff(&self.held)?;
        }
        if !self.is_in_header {
            self.raw.append(&mut self.held);
            self.convert(&mut audio);
        }
        if let Some(resampler) = &mut self.resampler {
            let owed =
                self.call.bytes_in(self.received).saturating_sub(self.given) / self.call.sample_bytes();
            let mut tail = Vec::new();
            while tail.len() < owed {
                resampler.push(&[0; 256], &mut tail);
            }
            self.call.encode(&tail[..owed], &mut audio);
        }
        Ok(audio)
    }

    /// How many bytes of `rest` have been dealt with. `None`: more must come first.
    fn step(&mut self, rest: &[u8]) -> Result<Option<usize>, Failure> {
        if self.to_skip > 0 {
            let skipped = self.to_skip.min(rest.len());
            self.to_skip -= skipped;
            return Ok(Some(skipped));
        }
        if !self.is_in_header {
            let audible = (0..rest.len()).find(|&at| marker(&rest[at..]).is_some()).unwrap_or(rest.len());
            self.raw.extend_from_slice(&rest[..audible]);
            match marker(rest) {
                None => return Ok(Some(audible)),
                Some(marker) if rest.len() < marker.len() => return Ok(None),
                Some(WAV) => {
                    self.is_in_header = true;
                    return Ok(Some(WAV.len()));
                }
                Some(_) => {}
            }
        }
        let Some((head, body)) = rest.split_first_chunk::<8>() else { return Ok(None) };
        let size = u32::from_le_bytes([head[4], head[5], head[6], head[7]]) as usize;
        match (&head[..4], body.get(..size.min(26))) {
            (b"data", _) => self.is_in_header = false,
            (b"fmt ", None) => return Ok(None),
            (b"fmt ", Some(description)) => self.expect(wav_format(description)?),
            _ => {}
        }
        self.to_skip = if head.starts_with(b"data") { 0 } else { size.saturating_add(size % 2) };
        Ok(Some(head.len()))
    }

    fn convert(&mut self, audio: &mut Vec<u8>) {
        let (whole, before) = (self.raw.len() - self.raw.len() % self.wire.sample_bytes(), audio.len());
        self.received += self.wire.duration_of(whole);
        if self.wire == self.call {
            audio.extend_from_slice(&self.raw[..whole]);
        } else if whole > 0 {
            let (mut samples, (from, to)) = (Vec::new(), (self.wire.rate, self.call.rate));
            self.wire.decode(&self.raw[..whole], &mut samples);
            if from != to {
                let resampler = self.resampler.get_or_insert_with(|| Resampler::new(from, to));
                resampler.push(&std::mem::take(&mut samples), &mut samples);
            }
            self.call.encode(&samples, audio);
        }
        self.raw.drain(..whole);
        self.given += audio.len() - before;
    }
}

/// Whether they agree as far as both go. `?` stands for any byte.
fn agrees(bytes: &[u8], pattern: &[u8]) -> bool {
    bytes.iter().zip(pattern).all(|(byte, wanted)| byte == wanted || *wanted == b'?')
}

/// The header or trailer that `bytes` begin with, or may once more have come.
fn marker(bytes: &[u8]) -> Option<&'static [u8]> {
    if !matches!(bytes[0], b'R' | b'L' | b'i' | b'I' | b'c' | b'J') {
        return None;
    }
    TRAILERS.into_iter().chain([WAV]).find(|pattern| agrees(bytes, pattern))
}

fn sniff(start: &[u8]) -> Result<(), Failure> {
    if OTHER_CONTAINERS.iter().any(|magic| start.len() >= magic.len() && agrees(start, magic)) {
        return Err(Failure::lasting("it sent compressed audio, and not raw or WAV audio"));
    }
    // Quiet mu-law is also made of braces, but holds no quotation mark.
    let text = start[..start.len().min(SNIFFED)].trim_ascii_start();
    let is_printable = text.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    let opens_markup = match text {
        [b'{', rest @ ..] => rest.trim_ascii_start().starts_with(b"\""),
        [b'<', next, ..] => next.is_ascii_alphabetic() || b"!?".contains(next),
        _ => false,
    };
    if is_printable && opens_markup { Err(text_failure(start)) } else { Ok(()) }
}

fn text_failure(text: &[u8]) -> Failure {
    Failure::lasting(format!("it sent text in the place of audio: {}", String::from_utf8_lossy(text)))
}

/// From a `fmt ` chunk.
fn wav_format(description: &[u8]) -> Result<Format, Failure> {
    const EXTENSIBLE: u32 = 0xfffe;
    let field = |at: usize, length| {
        let bytes = description.get(at..at + length).unwrap_or_default();
        bytes.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte))
    };
    let kind = if field(0, 2) == EXTENSIBLE { field(24, 2) } else { field(0, 2) };
    match (kind, field(2, 2), field(14, 2), field(4, 4)) {
        (1, 1, 16, rate) if RATES.contains(&rate) => Ok(Format { encoding: Encoding::Linear16, rate }),
        (7, 1, 8, rate) if RATES.contains(&rate) => Ok(Format { encoding: Encoding::Mulaw, rate }),
        (_, channels, bits, rate) => Err(Failure::lasting(format!(
            "it sent WAV audio of {channels} channels, {bits} bits and {rate} Hz, and not 16-bit or mu-law mono"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audio::Clip;
    use crate::testing::{prompt, run};

    const ASKED: Format = Format { encoding: Encoding::Linear16, rate: 24_000 };

    fn decode(bytes: &[u8], piece: usize, wire: Format) -> Result<Vec<u8>, Failure> {
        let (mut decoder, mut audio) = (Decoder::new(wire, Format::TELEPHONE), Vec::new());
        for piece in bytes.chunks(piece) {
            audio.extend(decoder.push(piece)?);
        }
        Ok([audio, decoder.finish()?].concat())
    }

    /// Through a pipe, so that its lengths are wrong.
    fn wav_by_sox(clip: &Clip, options: &str) -> Vec<u8> {
        let raw = clip.encoded(Format { rate: 8000, ..ASKED });
        run("sox", &format!("-V1 -t s16 -r 8000 -c 1 - -D {options} -t wav -"), &raw)
    }

    #[test]
    fn the_same_sound_comes_out_whatever_wraps_it_and_wherever_it_is_split() {
        let mut clip = prompt("vm-no");
        clip.samples.truncate(4000);
        let trailer = b"LIST\x0e\0\0\0INFOISFT\x02\0\0\0x\0";
        let streams = [
            clip.encoded(ASKED),
            [&wav_by_sox(&clip, "-r 22050"), &trailer[..]].concat(),
            [&wav_by_sox(&clip, "-e mu-law"), &trailer[..]].concat(),
        ];
        for (case, stream) in streams.iter().enumerate() {
            for piece in [1, 7, 4096] {
                let heard = Clip::decoded(Format::TELEPHONE, &decode(stream, piece, ASKED).unwrap()).samples;
                assert!(heard.len().abs_diff(4000) <= 1, "{case}: {}", heard.len());
                let worst = heard.iter().zip(&clip.samples).map(|(a, b)| a.abs_diff(*b)).max().unwrap();
                assert!(worst < 2500, "case {case} in pieces of {piece} is off by {worst}");
            }
        }
    }

    #[test]
    fn speech_in_the_calls_format_passes_unchanged() {
        for (name, _) in crate::testing::PROMPTS {
            let audio = prompt(name).encoded(Format::TELEPHONE);
            assert!(decode(&audio, 3, Format::TELEPHONE).unwrap() == audio, "{name}");
        }
    }

    #[test]
    fn what_is_not_audio_is_refused_before_any_of_it_is_played() {
        let clip = Clip { rate: 8000, samples: vec![100; 400] };
        let cases = [
            (br#"{ "error": "No credit is left"}"#.to_vec(), "text"),
            (br#"{"e":1}"#.to_vec(), "text"),
            (b"\n<!DOCTYPE html><title>Bad gateway".to_vec(), "text"),
            (b"ID3\x04\0\0\0\0\0\x23TSSE\0\0\0\x0f".to_vec(), "compressed"),
            (wav_by_sox(&clip, "-c 2"), "2 channels"),
            (wav_by_sox(&clip, "-e float -b 32"), "32 bits"),
        ];
        for (bytes, cause) in cases {
            let mut decoder = Decoder::new(Format::TELEPHONE, Format::TELEPHONE);
            let played =
                bytes.chunks(5).try_for_each(|piece| decoder.push(piece).map(|it| assert!(it.is_empty())));
            assert!(played.and_then(|()| decoder.finish()).unwrap_err().reason.contains(cause), "{cause}");
        }
    }
}
