//! The operating system's sound devices: finding them by name, and their two streams.

use super::{FORMAT, FRAME, Frame, Shared};
use crate::Error;
use crate::audio::{Resampler, from_float, to_float};
use cpal::traits::{DeviceTrait, HostTrait, StreamTrait};
use cpal::{BufferSize, ErrorKind, FromSample, SampleFormat, SizedSample};
use cpal::{SupportedBufferSize, SupportedStreamConfig};
use rodio::{ChannelCount, DeviceSinkBuilder, DeviceSinkError, MixerDeviceSink, SampleRate};
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::Duration;

/// Shorter blocks run dry while inference has the cores, and each gap makes the echo canceller start over.
const BLOCKS_A_SECOND: u32 = 32;
const OPEN_DEADLINE: Duration = Duration::from_secs(5);
const CHOOSE: &str = "choose one that `maestro talk --list-devices` shows";

#[derive(Debug, serde::Serialize)]
pub struct Device {
    /// It stays the same across restarts and replugging.
    pub name: String,
    pub description: String,
    pub is_input: bool,
    pub is_output: bool,
}

/// What the devices' own threads report.
pub enum Report {
    /// Mono, at the device's rate.
    Captured(Vec<i16>),
    Played(Box<Frame>, Vec<u64>),
    /// The speaker ran dry, or the microphone overflowed.
    Gap,
    Gone,
}

/// Dropping it closes both devices.
pub struct Streams {
    pub input_rate: u32,
    _input: cpal::Stream,
    _output: MixerDeviceSink,
}

pub fn devices() -> Vec<Device> {
    hush_alsa();
    let describe = |device: cpal::Device| {
        let (name, about) = (device.id().ok()?.id().to_owned(), device.description().ok()?);
        // A card's number depends on the order of plugging in, and `null` is no device.
        let is_numbered =
            name.split_once("CARD=").is_some_and(|(_, card)| card.starts_with(char::is_numeric));
        let (description, is_input, is_output) =
            (about.name().to_owned(), about.supports_input(), about.supports_output());
        (!is_numbered && name != "null").then_some(Device { name, description, is_input, is_output })
    };
    cpal::default_host().devices().into_iter().flatten().filter_map(describe).collect()
}

/// ALSA prints several lines of its own for each failure. From now on this thread's are dropped.
fn hush_alsa() {
    #[cfg(target_os = "linux")]
    drop(alsa::Output::local_error_handler());
}

impl Streams {
    /// `None` is the system's default device.
    pub fn open(
        [input, output]: [Option<&str>; 2],
        shared: &Arc<Shared>,
        reports: &SyncSender<Report>,
    ) -> Result<Self, Error> {
        hush_alsa();
        let host = cpal::default_host();
        let (_input, input_rate) = find(&host, input, host.default_input_device())
            .and_then(|device| capture(&device, reports))
            .map_err(|error| unusable("microphone", input, &error))?;
        let _output = find(&host, output, host.default_output_device())
            .and_then(|device| play(device, shared, reports))
            .map_err(|error| unusable("speaker", output, &error))?;
        Ok(Self { input_rate, _input, _output })
    }
}

/// Whether both devices are there, though they may be in use.
pub fn check_present([input, output]: [Option<&str>; 2]) -> Result<(), Error> {
    hush_alsa();
    let host = cpal::default_host();
    let microphone = find(&host, input, host.default_input_device()).and_then(|it| it.default_input_config());
    let speaker = find(&host, output, host.default_output_device()).and_then(|it| it.default_output_config());
    for (role, name, found) in [("microphone", input, microphone), ("speaker", output, speaker)] {
        if let Some(error) = found.err().filter(|error| error.kind() != ErrorKind::DeviceBusy) {
            return Err(unusable(role, name, &error));
        }
    }
    Ok(())
}

fn find(
    host: &cpal::Host,
    name: Option<&str>,
    default: Option<cpal::Device>,
) -> Result<cpal::Device, cpal::Error> {
    let id = |name| cpal::DeviceId::new(host.id(), name);
    let named = name.filter(|name| *name != "default").map(|name| host.device_by_id(&id(name)));
    named.unwrap_or(default).ok_or(cpal::Error::new(ErrorKind::DeviceNotAvailable))
}

fn unusable(role: &'static str, name: Option<&str>, error: &cpal::Error) -> Error {
    let advice = match error.kind() {
        ErrorKind::DeviceBusy => format!("another program is using it; close that program, or {CHOOSE}"),
        ErrorKind::PermissionDenied => "permission is denied; add this user to the group `audio`".into(),
        ErrorKind::DeviceNotAvailable => format!("there is no such device; plug it in, or {CHOOSE}"),
        _ => format!("{}; check that it is plugged in, or {CHOOSE}", error.to_string().trim_end_matches('.')),
    };
    Error::engine(role, format!("cannot open `{}`: {advice}", name.unwrap_or("default")))
}

fn block_size(config: &SupportedStreamConfig) -> BufferSize {
    match *config.buffer_size() {
        SupportedBufferSize::Range { min, max } => {
            BufferSize::Fixed((config.sample_rate() / BLOCKS_A_SECOND).min(max).max(min))
        }
        SupportedBufferSize::Unknown => BufferSize::Default,
    }
}

/// Other errors pass, or else show as a stream that has stopped.
fn report_loss(reports: &SyncSender<Report>) -> impl FnMut(cpal::Error) + Send + 'static {
    let reports = reports.clone();
    move |error| match error.kind() {
        ErrorKind::DeviceNotAvailable | ErrorKind::StreamInvalidated => _ = reports.try_send(Report::Gone),
        ErrorKind::Xrun => _ = reports.try_send(Report::Gap),
        _ => {}
    }
}

fn capture(device: &cpal::Device, reports: &SyncSender<Report>) -> Result<(cpal::Stream, u32), cpal::Error> {
    let config = device.default_input_config()?;
    let build = match config.sample_format() {
        SampleFormat::F32 => capture_as::<f32>,
        SampleFormat::F64 => capture_as::<f64>,
        SampleFormat::I16 => capture_as::<i16>,
        SampleFormat::I24 => capture_as::<cpal::I24>,
        SampleFormat::I32 => capture_as::<i32>,
        SampleFormat::U8 => capture_as::<u8>,
        _ => return Err(cpal::Error::new(ErrorKind::UnsupportedConfig)),
    };
    let stream = build(device, &config, reports)?;
    stream.play()?;
    Ok((stream, config.sample_rate()))
}

fn capture_as<Sample: SizedSample>(
    device: &cpal::Device,
    supported: &SupportedStreamConfig,
    reports: &SyncSender<Report>,
) -> Result<cpal::Stream, cpal::Error>
where
    f32: FromSample<Sample>,
{
    let config = cpal::StreamConfig { buffer_size: block_size(supported), ..supported.config() };
    let (channels, captured) = (usize::from(config.channels), reports.clone());
    let take = move |block: &[Sample], _: &_| {
        let sum = |frame: &[Sample]| frame.iter().map(|sample| sample.to_sample::<f32>()).sum::<f32>();
        let mono = block.chunks_exact(channels).map(|frame| from_float(sum(frame) / channels as f32));
        _ = captured.try_send(Report::Captured(mono.collect()));
    };
    device.build_input_stream(config, take, report_loss(reports), Some(OPEN_DEADLINE))
}

fn play(
    device: cpal::Device,
    shared: &Arc<Shared>,
    reports: &SyncSender<Report>,
) -> Result<MixerDeviceSink, cpal::Error> {
    let config = device.default_output_config()?;
    let builder = DeviceSinkBuilder::default().with_device(device).with_supported_config(&config);
    let builder = builder.with_buffer_size(block_size(&config)).with_error_callback(report_loss(reports));
    let mut sink = builder.open_stream().map_err(|error| match error {
        DeviceSinkError::BuildError(cause) | DeviceSinkError::PlayError(cause) => cause,
        _ => cpal::Error::new(ErrorKind::UnsupportedConfig),
    })?;
    sink.log_on_drop(false);
    let rate = sink.config().sample_rate();
    let (shared, reports, resampler) =
        (shared.clone(), reports.clone(), Resampler::new(FORMAT.rate, rate.get()));
    sink.mixer().add(Playback { shared, reports, rate, resampler, ready: Vec::new(), taken: 0 });
    Ok(sink)
}

/// The queued audio, or else silence, without end. The echo canceller is told of all of it.
struct Playback {
    shared: Arc<Shared>,
    reports: SyncSender<Report>,
    rate: SampleRate,
    resampler: Resampler,
    ready: Vec<i16>,
    taken: usize,
}

impl Iterator for Playback {
    type Item = rodio::Sample;

    fn next(&mut self) -> Option<Self::Item> {
        while self.taken == self.ready.len() {
            let (mut frame, marks) = self.shared.queue.lock().take_frame();
            if self.shared.is_button_down() == Some(true) {
                frame = [0; FRAME];
            }
            self.ready.clear();
            self.taken = 0;
            self.resampler.push(&frame, &mut self.ready);
            _ = self.reports.try_send(Report::Played(Box::new(frame), marks));
        }
        self.taken += 1;
        Some(to_float(self.ready[self.taken - 1]))
    }
}

impl rodio::Source for Playback {
    fn current_span_len(&self) -> Option<usize> {
        None
    }

    fn channels(&self) -> ChannelCount {
        ChannelCount::MIN
    }

    fn sample_rate(&self) -> SampleRate {
        self.rate
    }

    fn total_duration(&self) -> Option<Duration> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_or_forbidden_device_is_named_with_the_fix() {
        for (kind, fix) in
            [(ErrorKind::DeviceBusy, "close that program"), (ErrorKind::PermissionDenied, "`audio`")]
        {
            let error = unusable("speaker", Some("hw:CARD=USB"), &cpal::Error::new(kind)).to_string();
            assert!(
                error.starts_with("speaker: cannot open `hw:CARD=USB`: ") && error.contains(fix),
                "{error}"
            );
        }
    }
}
