//! `maestro talk`

use super::chat::printable;
use crate::startup::{Source, open_channels, start_agent};
use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use maestro_channels::{Channels, Microphone};
use maestro_config::{CarrierSettings, Integrations, Location, MicrophoneSettings, Setting};
use maestro_core::event::Event;
use maestro_core::{Agent, ConversationId};
use std::io::{Write, stdin, stdout};
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

/// In decibels below full scale.
const METER_RANGE: f32 = 60.0;
const METER_EVERY: Duration = Duration::from_millis(100);
const STOP_DEADLINE: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// Show the sound devices' names, and exit
    #[arg(long)]
    list_devices: bool,
    /// The microphone, if not the system's default
    #[arg(long, value_name = "NAME")]
    input: Option<String>,
    /// The speaker, if not the system's default
    #[arg(long, value_name = "NAME")]
    output: Option<String>,
    /// Listen only from one press of Enter to the next
    #[arg(long)]
    push_to_talk: bool,
    /// Begin a conversation only on these words
    #[arg(long, value_name = "WORDS", value_parser = wake_phrase)]
    wake_phrase: Option<String>,
    /// Do not listen while the agent speaks
    #[arg(long)]
    no_echo_cancellation: bool,
}

fn wake_phrase(text: &str) -> Result<String, String> {
    MicrophoneSettings::wake_phrase(text).ok_or_else(|| format!("give {}", MicrophoneSettings::WAKE_PHRASE))
}

pub async fn run(arguments: Arguments) -> Result<()> {
    if arguments.list_devices {
        return list_devices();
    }
    let mut loaded = arguments.source.load().await?;
    arguments.apply_to(&mut loaded.project.integrations);
    let agent = start_agent(loaded, true).await?;
    let channels = open_channels(agent.clone(), Channels::open).await?;
    let microphone = channels.microphone().context("the microphone channel did not open")?.clone();
    let mut terminal = Terminal { agent: &agent, meter: meter()?, shown: None };
    let result = terminal.follow(microphone, arguments.push_to_talk).await;
    terminal.meter.finish_and_clear();
    let stop = async {
        channels.hang_up().await;
        agent.shutdown().await;
    };
    tokio::time::timeout(STOP_DEADLINE, stop).await.context("stopped with work still in hand")?;
    result
}

impl Arguments {
    fn apply_to(&self, integrations: &mut Integrations) {
        integrations.end_webhook = None;
        integrations.channels = std::mem::take(&mut integrations.channels).only_microphone();
        let carrier = integrations.channels.voice.first_mut().map(|channel| &mut channel.carrier);
        let Some(CarrierSettings::Microphone(settings)) = carrier else { return };
        let setting =
            |name: &Option<String>| Some(Setting::new(name.clone()?, Location::start_of("arguments")));
        settings.input = setting(&self.input).or(settings.input.take());
        settings.output = setting(&self.output).or(settings.output.take());
        settings.wake_phrase = self.wake_phrase.clone().or(settings.wake_phrase.take());
        settings.echo_cancellation &= !self.no_echo_cancellation;
        settings.begins_at_once = settings.wake_phrase.is_none();
    }
}

fn list_devices() -> Result<()> {
    let devices = maestro_voice::device::devices();
    ensure!(!devices.is_empty(), "there is no sound device; plug one in, or use `maestro chat`");
    let width = devices.iter().map(|device| device.name.len()).max().unwrap_or(0);
    for device in devices {
        let (input, output) =
            (if device.is_input { "in" } else { "" }, if device.is_output { "out" } else { "" });
        writeln!(stdout(), "{:width$}  {input:2} {output:3}  {}", device.name, device.description)?;
    }
    Ok(())
}

/// Hidden unless standard error is a terminal.
fn meter() -> Result<ProgressBar> {
    Ok(ProgressBar::new(METER_RANGE as u64).with_style(ProgressStyle::with_template("{bar:30.green} {msg}")?))
}

struct Terminal<'a> {
    agent: &'a Agent,
    meter: ProgressBar,
    /// The conversation, and how many of its records have been shown.
    shown: Option<(ConversationId, usize)>,
}

impl Terminal<'_> {
    /// Returns on a signal.
    async fn follow(
        &mut self,
        Microphone { controls, mut conversation }: Microphone,
        has_button: bool,
    ) -> Result<()> {
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let (press, mut presses) = mpsc::channel(1);
        let mut is_down = false;
        if has_button {
            controls.set_button(is_down);
            std::thread::spawn(move || {
                stdin().lines().map_while(Result::ok).try_for_each(|_| press.blocking_send(()))
            });
        }
        let how =
            if has_button { "Press Enter to talk, and again when you have finished" } else { "Listening" };
        self.print(&format!("({how}. Ctrl-C quits.)"))?;
        let mut ticks = tokio::time::interval(METER_EVERY);
        loop {
            tokio::select! {
                _ = interrupt.recv() => return Ok(()),
                _ = terminate.recv() => return Ok(()),
                _ = ticks.tick(), if !self.meter.is_hidden() => {
                    self.meter.set_position((controls.take_level() + METER_RANGE) as u64);
                }
                Some(()) = presses.recv() => {
                    is_down = !is_down;
                    controls.set_button(is_down);
                    self.print(if is_down { "(The microphone is on.)" } else { "(The microphone is off.)" })?;
                }
                changed = conversation.changed() => {
                    changed.context("the microphone channel has ended")?;
                    let current = conversation.borrow_and_update().clone();
                    self.show(current).await?;
                }
            }
        }
    }

    /// The transcript comes from the stored log, so a turn that was begun early and dropped never shows.
    async fn show(&mut self, current: Option<ConversationId>) -> Result<()> {
        self.catch_up().await?;
        if self.shown.as_ref().map(|(id, _)| id) != current.as_ref() {
            if self.shown.is_some() {
                self.print("(The conversation is over. The next speaker begins another.)")?;
            }
            self.shown = current.map(|id| (id, 0));
            self.catch_up().await?;
        }
        Ok(())
    }

    async fn catch_up(&mut self) -> Result<()> {
        let Some((id, count)) = &mut self.shown else { return Ok(()) };
        let log = self.agent.session_log(id).await?;
        for record in log.iter().skip(std::mem::replace(count, log.len())) {
            match &record.event {
                Event::User { text } => self.print(&format!("you> {text}"))?,
                Event::Bot { message, .. } => self.print(&format!("bot> {}", message.text))?,
                Event::Cut { heard: 1.., .. } => self.print("(The agent was interrupted.)")?,
                _ => {}
            }
        }
        Ok(())
    }

    fn print(&self, line: &str) -> Result<()> {
        Ok(self.meter.suspend(|| writeln!(stdout(), "{}", printable(line)))?)
    }
}
