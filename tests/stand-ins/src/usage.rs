//! What a process has cost so far.

use std::time::Duration;

/// Linux reports CPU time in these, whatever its clock.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub struct Usage {
    pub cpu: Duration,
    pub peak_mebibytes: f64,
}

impl Usage {
    /// Known only on Linux.
    pub fn of(process: u32) -> Option<Self> {
        let read = |file| std::fs::read_to_string(format!("/proc/{process}/{file}")).ok();
        let (stat, status) = (read("stat")?, read("status")?);
        let user_and_system = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
        let ticks: u32 = user_and_system.map(|ticks| ticks.parse::<u32>().ok()).sum::<Option<_>>()?;
        let peak: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
        Some(Self { cpu: TICK * ticks, peak_mebibytes: peak / 1024.0 })
    }
}
