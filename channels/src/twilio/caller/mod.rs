//! Twilio's side of a call, for trying and testing a daemon without a telephone.

mod dial;
mod line;
mod speaker;
mod twiml;

pub use dial::{Dial, DialError, Transferred};
use line::Command;
use maestro_voice::audio::{Clip, Format};
use speaker::Recording;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

/// A bot that talks on is listened to in pieces of this length.
const LONGEST_SPEECH: Duration = Duration::from_secs(120);

/// A call in progress. It sends audio in real time, and silence whenever nothing is being said.
pub struct Caller {
    commands: mpsc::Sender<Command>,
    heard: watch::Sender<Recording>,
    line: JoinHandle<Option<Result<Transferred, DialError>>>,
    /// When the caller last finished speaking or keying, or else dialled.
    spoke_at: Instant,
}

/// A stretch of the bot's speech, as it was played.
#[derive(Debug)]
pub struct Speech {
    pub audio: Clip,
    /// From the end of the caller's turn to its first audible sample. Zero if it began earlier.
    pub delay: Duration,
    /// The bot cleared the rest of it.
    pub was_cut: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoSpeech {
    #[error("the agent hung up")]
    HungUp,
    #[error("the agent said nothing for {0:?}")]
    Silent(Duration),
}

impl Caller {
    /// Returns once it has been said. Saying it while the bot speaks is a barge-in.
    pub async fn say(&mut self, clip: &Clip) -> Result<(), NoSpeech> {
        self.perform(|done| Command::Say(clip.encoded(Format::TELEPHONE), done)).await
    }

    pub async fn press(&mut self, keys: &str) -> Result<(), NoSpeech> {
        self.perform(|done| Command::Press(keys.into(), done)).await
    }

    /// Whether the bot has said anything that [`Caller::listen`] has yet to return.
    pub fn has_news(&self) -> bool {
        self.heard.borrow().began_at.is_some()
    }

    /// Returns as soon as [`Caller::has_news`].
    pub async fn wait_for_speech(&self, patience: Duration) -> Result<(), NoSpeech> {
        let begun = timeout(patience, self.until(|heard| heard.began_at.is_some())).await;
        begun.map_err(|_| NoSpeech::Silent(patience))?;
        self.has_news().then_some(()).ok_or(NoSpeech::HungUp)
    }

    /// Waits for the bot to speak and then to be quiet for `pause`, or to hang up.
    pub async fn listen(&mut self, patience: Duration, pause: Duration) -> Result<Speech, NoSpeech> {
        self.wait_for_speech(patience).await?;
        let finished = self.until(|heard| heard.quiet_for() >= pause);
        _ = timeout(LONGEST_SPEECH, finished).await;
        let mut taken = Recording::default();
        self.heard.send_modify(|heard| taken = std::mem::take(heard));
        let delay = taken.began_at.unwrap_or(self.spoke_at).saturating_duration_since(self.spoke_at);
        Ok(Speech { audio: Clip::decoded(Format::TELEPHONE, taken.speech()), delay, was_cut: taken.was_cut })
    }

    /// Gives the transfer with which the agent had ended the call, if it had.
    pub async fn hang_up(self) -> Option<Result<Transferred, DialError>> {
        drop(self.commands);
        self.line.await.ok()?
    }

    /// Also returns when the call is over.
    async fn until(&self, condition: impl Fn(&Recording) -> bool) {
        let mut heard = self.heard.subscribe();
        tokio::select! {
            _ = heard.wait_for(condition) => {}
            () = self.commands.closed() => {}
        }
    }

    async fn perform(
        &mut self,
        command: impl FnOnce(oneshot::Sender<Instant>) -> Command,
    ) -> Result<(), NoSpeech> {
        let (done, finished) = oneshot::channel();
        self.commands.send(command(done)).await.map_err(|_| NoSpeech::HungUp)?;
        self.spoke_at = finished.await.map_err(|_| NoSpeech::HungUp)?;
        Ok(())
    }
}
