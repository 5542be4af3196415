//! What the callers heard, and what it cost.

use maestro_channels::twilio::caller::Speech;
use maestro_stand_ins::Usage;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

#[derive(Default)]
pub struct Call {
    pub delays: Vec<Duration>,
    pub underruns: usize,
    pub length: Duration,
    pub failure: Option<String>,
}

impl Call {
    /// The stand-in voice has no silent sample, so each silence inside a reply is an underrun.
    pub fn add(&mut self, reply: &Speech) {
        let stretches = reply.audio.samples.split(|&sample| sample == 0).filter(|sound| !sound.is_empty());
        self.underruns += stretches.count().saturating_sub(1);
        self.delays.push(reply.delay);
    }
}

pub struct Report {
    /// How many calls failed for each reason.
    pub failures: BTreeMap<String, usize>,
    calls: Vec<Call>,
    /// Before the first call and after the last.
    usage: Option<(Usage, Usage)>,
}

impl Report {
    pub fn new(calls: Vec<Call>, usage: Option<(Usage, Usage)>) -> Self {
        let mut failures = BTreeMap::new();
        for failure in calls.iter().filter_map(|call| call.failure.clone()) {
            *failures.entry(failure).or_default() += 1;
        }
        Self { failures, calls, usage }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut delays: Vec<_> = self.calls.iter().flat_map(|call| &call.delays).collect();
        delays.sort_unstable();
        writeln!(f, "Turns answered: {}", delays.len())?;
        if !delays.is_empty() {
            let [p50, p95, most] =
                [50, 95, 100].map(|percent| delays[(delays.len() * percent).div_ceil(100) - 1].as_millis());
            writeln!(f, "Voice to voice: p50 {p50} ms, p95 {p95} ms, at most {most} ms")?;
        }
        writeln!(f, "Underruns: {}", self.calls.iter().map(|call| call.underruns).sum::<usize>())?;
        if let Some((idle, after)) = self.usage {
            let length: Duration = self.calls.iter().map(|call| call.length).sum();
            let cpu = (after.cpu - idle.cpu).div_duration_f64(length);
            writeln!(f, "CPU: {:.2} ms for each second of a call", cpu * 1000.0)?;
            let each = (after.peak_mebibytes - idle.peak_mebibytes) / self.calls.len() as f64;
            writeln!(
                f,
                "Memory: {:.0} MiB at the start, and {each:.2} MiB more a call",
                idle.peak_mebibytes
            )?;
        }
        self.failures
            .iter()
            .try_for_each(|(reason, count)| writeln!(f, "Failed calls: {count}, since {reason}"))
    }
}
