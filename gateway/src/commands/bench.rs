//! `maestro bench`

use crate::bench::{self, Daemon, Load, Turns};
use anyhow::{Result, ensure};
use maestro_stand_ins::{Answer, Model, SpeechVendors};
use std::time::Duration;

const ENGINE_DELAY: Duration = Duration::from_millis(100);
const FIRST_TOKEN: Duration = Duration::from_millis(300);
const NEXT_TOKEN: Duration = Duration::from_millis(15);
/// Its first sentence is seven tokens long.
const REPLY: &str = "Your order left us on Monday morning. Shall I track it?";

#[derive(clap::Args)]
pub struct Arguments {
    /// How many calls run at once
    #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=5000))]
    calls: u16,
    /// How many times each caller speaks
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=100))]
    turns: u16,
    /// What the callers say
    #[arg(long, value_enum, default_value_t = Turns::Sentences)]
    say: Turns,
    /// The recognizer to imitate
    #[arg(long, default_value = "deepgram", value_parser = SpeechVendors::RECOGNIZERS)]
    asr: String,
    /// The voice to imitate
    #[arg(long, default_value = "deepgram", value_parser = SpeechVendors::VOICES)]
    tts: String,
}

pub async fn run(Arguments { calls, turns, say, asr, tts }: Arguments) -> Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let (model, vendors) =
        (Model::with_delays(FIRST_TOKEN, NEXT_TOKEN).await, SpeechVendors::start(ENGINE_DELAY).await);
    // Each turn may abandon two requests.
    model.will(vec![Answer::text(REPLY); 3 * usize::from(calls) * usize::from(turns)]);
    vendors.will_hear(&[say.words()]);
    let channel = format!(
        "twilio_media_streams: {{auth_token: {}, {}}}",
        bench::AUTH_TOKEN,
        vendors.settings_with_voice(&asr, &tts)
    );
    let rest = format!("channels: {{{channel}}}\nlimits: {{concurrent_calls: {calls}}}");
    let daemon = Daemon::start(&model.integrations(&rest), say).await?;

    let providers = match say {
        Turns::Sentences => 2 * ENGINE_DELAY + FIRST_TOKEN + 6 * NEXT_TOKEN,
        Turns::Choices => ENGINE_DELAY,
    };
    println!("Calls: {calls}, of {turns} turns each. Stand-in providers take {providers:?} of every reply.");
    let report = Load { calls, turns, say }.run(&daemon).await?;
    print!("{report}");
    println!("Model requests: {}", model.requests().len());
    ensure!(report.failures.is_empty(), "some calls failed");
    Ok(())
}
