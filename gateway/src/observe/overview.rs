//! The last day's figures, minute by minute, for the console's plots.

use super::Fact;
use maestro_core::event::Consumption;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const MINUTES_KEPT: i64 = 24 * 60;
const MOST_POINTS: i64 = 60;
/// Between the bounds of two bins, so a percentile is within 2.5% of the true one.
const BIN_RATIO: f64 = 1.05;

#[derive(Default)]
pub struct Overview {
    /// By minutes since the Unix epoch.
    minutes: BTreeMap<i64, Period>,
    refusals: u64,
}

#[derive(Default, Serialize)]
struct Period {
    peak_calls: usize,
    sessions: u64,
    turns: u64,
    refusals: u64,
    transfers: u64,
    failed_transfers: u64,
    failed_tools: u64,
    usage: Consumption,
    voice_latency_ms: Latencies,
    text_latency_ms: Latencies,
}

/// Counts by bin.
#[derive(Default)]
struct Latencies(BTreeMap<i32, u64>);

impl Overview {
    pub fn take(&mut self, fact: Fact) {
        let period = self.present();
        match fact {
            Fact::Session => period.sessions += 1,
            Fact::UserTurn => period.turns += 1,
            Fact::TextLatency(took) => period.text_latency_ms.add(took),
            Fact::VoiceLatency(took) => period.voice_latency_ms.add(took),
            Fact::Tool { status, .. } => period.failed_tools += u64::from(status != "succeeded"),
            Fact::Transfer { connected: true } => period.transfers += 1,
            Fact::Transfer { connected: false } => period.failed_transfers += 1,
            Fact::Used(used) => period.usage += used,
            Fact::Model(_) => {}
        }
    }

    /// `refusals` counts from the start.
    pub fn sample(&mut self, calls: usize, refusals: u64) {
        // Two versions sample during a reload, so a count may come late.
        let new = refusals.saturating_sub(self.refusals);
        self.refusals += new;
        let period = self.present();
        (period.peak_calls, period.refusals) = (period.peak_calls.max(calls), period.refusals + new);
        self.minutes = self.minutes.split_off(&(minute() - MINUTES_KEPT));
    }

    pub fn of_last(&self, minutes: u32) -> Value {
        let (minutes, end) = (i64::from(minutes).clamp(1, MINUTES_KEPT), minute() + 1);
        let step = (minutes + MOST_POINTS - 1) / MOST_POINTS;
        let sum = |start: i64, end: i64| {
            let mut sum =
                json!(self.minutes.range(start..end).fold(Period::default(), |sum, (_, it)| sum.and(it)));
            sum["at"] = (start * 60_000).into();
            sum
        };
        let points = (end - minutes..end).step_by(step as usize).map(|start| sum(start, start + step));
        json!({"step_ms": step * 60_000, "total": sum(end - minutes, end), "points": Value::from_iter(points)})
    }

    fn present(&mut self) -> &mut Period {
        self.minutes.entry(minute()).or_default()
    }
}

fn minute() -> i64 {
    jiff::Timestamp::now().as_second() / 60
}

impl Period {
    fn and(mut self, other: &Self) -> Self {
        self.peak_calls = self.peak_calls.max(other.peak_calls);
        self.sessions += other.sessions;
        self.turns += other.turns;
        self.refusals += other.refusals;
        self.transfers += other.transfers;
        self.failed_transfers += other.failed_transfers;
        self.failed_tools += other.failed_tools;
        self.usage += other.usage;
        self.voice_latency_ms.merge(&other.voice_latency_ms);
        self.text_latency_ms.merge(&other.text_latency_ms);
        self
    }
}

impl Latencies {
    fn add(&mut self, milliseconds: i64) {
        *self.0.entry((milliseconds.max(1) as f64).log(BIN_RATIO).round() as i32).or_default() += 1;
    }

    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(bin, count)| *self.0.entry(*bin).or_default() += count);
    }

    fn percentile(&self, percent: u64) -> Option<u64> {
        let (wanted, mut seen) = ((self.0.values().sum::<u64>() * percent).div_ceil(100), 0);
        let (bin, _) = self.0.iter().find(|(_, count)| {
            seen += **count;
            seen >= wanted
        })?;
        Some(BIN_RATIO.powi(*bin).round() as u64)
    }
}

impl Serialize for Latencies {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([50, 95, 99].map(|percent| (format!("p{percent}"), self.percentile(percent))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_near_the_true_ones() {
        let mut overview = Overview::default();
        (1..=1000).for_each(|took| overview.take(Fact::VoiceLatency(took)));
        let shown = overview.of_last(24 * 60);
        for (name, truth) in [("p50", 500.0), ("p95", 950.0), ("p99", 990.0)] {
            let found = shown["total"]["voice_latency_ms"][name].as_f64().unwrap();
            assert!((found / truth - 1.0).abs() < 0.026, "{name}: {found}");
        }
        assert_eq!(
            (shown["points"].as_array().unwrap().len(), &shown["total"]["text_latency_ms"]["p50"]),
            (60, &Value::Null)
        );
    }
}
