//! Kills and freezes the first provider of each kind under load. Arguments: the calls, then `asr:NAME`,
//! `tts:NAME` or `model` for each provider to fail.

use maestro_core::Service;
use maestro_tests::outage::Outage;
use std::process::ExitCode;
use std::time::Duration;

const TARGET: Duration = Duration::from_secs(2);

#[tokio::main]
async fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let (calls, mut is_met) = (arguments.next().expect("a number of calls").parse().unwrap(), true);
    for provider in arguments {
        let (service, engine) = match provider.leak().split_once(':') {
            Some(("asr", engine)) => (Service::Asr, engine),
            Some(("tts", engine)) => (Service::Tts, engine),
            _ => (Service::Model, "deepgram"),
        };
        for freezes in [false, true] {
            let report = Outage { service, freezes, engine, calls }.run().await;
            println!("{report}");
            is_met &= report.is_flawless() && report.longest_dead_air() < TARGET;
        }
    }
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
