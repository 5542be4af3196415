//! `maestro call`

use crate::models::{self, Model};
use anyhow::{Context, Result, ensure};
use maestro_channels::twilio::caller::{Caller, Dial, Transferred};
use maestro_config::Env;
use maestro_voice::audio::{Clip, Format};
use maestro_voice::{LocalModel, Piper, Whisper};
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(30);
/// An agent need not greet.
const GREETING_PATIENCE: Duration = Duration::from_secs(6);
/// Half a second between replies in the saved file.
const GAP: [i16; 4000] = [0; 4000];

#[derive(clap::Args)]
pub struct Arguments {
    /// The daemon's address, or that of its Twilio webhook
    #[arg(default_value = "http://127.0.0.1:5005")]
    url: String,
    #[command(flatten)]
    turns: Turns,
    /// Save what the agent says
    #[arg(long, value_name = "OUT.wav")]
    out: Option<PathBuf>,
    /// Signs the webhook's request
    #[arg(long, env = "TWILIO_AUTH_TOKEN", hide_env_values = true)]
    auth_token: Option<String>,
    /// The caller's number
    #[arg(long, default_value = "+15555550100")]
    from: String,
    /// The agent has finished once it is quiet for this many milliseconds
    #[arg(long, value_name = "MS", default_value_t = 1200)]
    pause: u64,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Turns {
    /// Recordings to play, one a turn
    #[arg(long, num_args = 1.., value_name = "FILE")]
    wav: Vec<PathBuf>,
    /// Sentences to speak, one a turn
    #[arg(long, num_args = 1.., value_name = "TEXT")]
    say: Vec<String>,
}

struct Listener {
    caller: Caller,
    whisper: Whisper,
    pause: Duration,
    heard: Clip,
}

pub async fn run(Arguments { url, turns, out, auth_token, from, pause }: Arguments) -> Result<()> {
    let env = Env::default();
    let dial = Dial::new(&url, auth_token.filter(|token| !token.is_empty()))?;
    let turns = prepare(turns, &env).await?;
    let whisper = Whisper::load(&fetched(LocalModel::default_whisper(), &env).await?, "en")?;
    let caller = dial.call(&from).await?;
    let heard = Clip { rate: Format::TELEPHONE.rate, samples: Vec::new() };
    let mut listener = Listener { caller, whisper, pause: Duration::from_millis(pause), heard };
    let result = listener.converse(&turns).await;
    if let Some(transfer) = listener.caller.hang_up().await {
        let Transferred { to, summary } = transfer.context("the transfer failed")?;
        writeln!(stdout(), "Transferred to {to}, who is told: {summary}")?;
    }
    if let Some(out) = out {
        listener.heard.write_wav(&out)?;
        writeln!(stdout(), "Saved what the agent said in {}", out.display())?;
    }
    result
}

/// Each turn's label and audio, made before dialling so that the agent is not kept waiting.
async fn prepare(Turns { wav, say }: Turns, env: &Env) -> Result<Vec<(String, Clip)>> {
    let mut turns = Vec::new();
    for file in wav {
        turns.push((file.display().to_string(), Clip::read_wav(&file)?));
    }
    if !say.is_empty() {
        let piper = Piper::load(&fetched(LocalModel::default_piper(), env).await?)?;
        for text in say {
            let clip = piper.speak(&text).await?;
            turns.push((text, clip));
        }
    }
    for (label, clip) in &mut turns {
        ensure!(!clip.samples.is_empty(), "there is nothing to say in `{label}`");
        *clip = clip.resampled(Format::TELEPHONE.rate);
    }
    Ok(turns)
}

async fn fetched(model: LocalModel, env: &Env) -> Result<PathBuf> {
    let path = model.path(env);
    models::ensure(&[Model::Local(model)], env).await?;
    Ok(path)
}

impl Listener {
    async fn converse(&mut self, turns: &[(String, Clip)]) -> Result<()> {
        if self.caller.wait_for_speech(GREETING_PATIENCE).await.is_ok() {
            self.hear().await?;
        }
        for (label, clip) in turns {
            writeln!(stdout(), "you> {label}")?;
            let turn = async {
                self.caller.say(clip).await?;
                self.hear().await
            };
            turn.await.with_context(|| format!("no answer to `{label}`"))?;
        }
        Ok(())
    }

    /// Returns once the agent has finished. It may go on while its first words are being transcribed.
    async fn hear(&mut self) -> Result<()> {
        let mut is_first = true;
        while is_first || self.caller.has_news() {
            let speech = self.caller.listen(PATIENCE, self.pause).await?;
            self.heard.samples.extend(speech.audio.samples.iter().chain(&GAP));
            let words = self.whisper.transcribe(speech.audio, "").await?;
            let delay =
                if is_first { format!("  [after {} ms]", speech.delay.as_millis()) } else { String::new() };
            writeln!(stdout(), "bot> {words}{delay}")?;
            is_first = false;
        }
        Ok(())
    }
}
