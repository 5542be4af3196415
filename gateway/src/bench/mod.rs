//! A load test: simulated callers phone a daemon of our own, whose providers are stand-ins.

mod daemon;
mod report;

pub use daemon::Daemon;

use anyhow::Result;
use futures_util::future::join_all;
use maestro_channels::twilio::caller::Dial;
use maestro_voice::audio::Clip;
use report::{Call, Report};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep};

pub const AUTH_TOKEN: &str = "bench";
/// The calls begin this far apart, and all within [`LONGEST_RAMP`].
const SPACING: Duration = Duration::from_millis(137);
const LONGEST_RAMP: Duration = Duration::from_secs(8);
const PATIENCE: Duration = Duration::from_secs(15);
/// A shorter hole in a reply is an underrun.
const REPLY_IS_OVER: Duration = Duration::from_millis(700);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Turns {
    /// Open questions, which the model answers
    Sentences,
    /// Answers to a closed question, which need no model
    Choices,
}

impl Turns {
    pub fn words(self) -> &'static str {
        match self {
            Self::Sentences => "Where is my order now?",
            Self::Choices => "Large.",
        }
    }

    fn clip(self) -> Clip {
        match self {
            Self::Sentences => maestro_stand_ins::sentence(),
            Self::Choices => maestro_stand_ins::word(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Load {
    pub calls: u16,
    pub turns: u16,
    pub say: Turns,
}

impl Load {
    pub async fn run(self, daemon: &Daemon) -> Result<Report> {
        let dial = Arc::new(Dial::new(&daemon.address, Some(AUTH_TOKEN.into()))?);
        let (spacing, idle) = (SPACING.min(LONGEST_RAMP / u32::from(self.calls)), daemon.usage());
        let place = |index: u16| {
            let dial = dial.clone();
            tokio::spawn(async move {
                sleep(spacing * index.into()).await;
                let (began, mut call) = (Instant::now(), Call::default());
                call.failure = self.call(&dial, index, &mut call).await.err().map(|error| error.to_string());
                Call { length: began.elapsed(), ..call }
            })
        };
        let calls = join_all((0..self.calls).map(place)).await.into_iter().collect::<Result<_, _>>()?;
        Ok(Report::new(calls, idle.zip(daemon.usage())))
    }

    async fn call(self, dial: &Dial, index: u16, call: &mut Call) -> Result<()> {
        let (mut caller, clip) = (dial.call(&format!("+1555{index:07}")).await?, self.say.clip());
        caller.listen(PATIENCE, REPLY_IS_OVER).await?;
        for _ in 0..self.turns {
            caller.say(&clip).await?;
            call.add(&caller.listen(PATIENCE, REPLY_IS_OVER).await?);
        }
        caller.hang_up().await;
        Ok(())
    }
}
