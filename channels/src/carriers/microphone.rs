//! `microphone`: this machine's sound card, on which one conversation follows another.

use super::{CallInfo, VoiceChannel};
use crate::call::{Carrier, Inbound, Outbound};
use crate::secret;
use maestro_core::ConversationId;
use maestro_voice::audio::Format;
use maestro_voice::device::{self, Controls, Heard, Settings, SoundCard, Watch};
use maestro_voice::{Abilities, Pulse, Whisper};
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Mutex, MutexGuard, watch};

pub const NAME: &str = "microphone";
/// Long enough to open a device again, or to store the end of a conversation.
const DEAF_AT_MOST: Duration = Duration::from_secs(10);
const OPEN_AGAIN_AFTER: Duration = Duration::from_secs(2);

/// After a reload, the new channel waits here for the old one's last conversation.
static DEVICES: Mutex<()> = Mutex::const_new(());

/// What a terminal shows of the channel.
#[derive(Clone)]
pub struct Microphone {
    pub controls: Arc<Controls>,
    /// The conversation under way. It is also sent again whenever the agent says more.
    pub conversation: watch::Receiver<Option<ConversationId>>,
}

pub struct Room {
    pub channel: Arc<VoiceChannel>,
    pub devices: Settings,
    /// It hears the words that begin a conversation.
    pub whisper: Whisper,
    pub wake_phrase: Option<String>,
    pub begins_at_once: bool,
}

/// The sound card, with the proof that it is being listened to.
struct Ears {
    card: SoundCard,
    pulse: Pulse,
    news: watch::Sender<Option<ConversationId>>,
}

impl Room {
    /// Blocks until the devices are open, unless an earlier channel still has them.
    pub fn open(self) -> Result<Microphone, maestro_voice::Error> {
        let (controls, (news, conversation)) = (Arc::<Controls>::default(), watch::channel(None));
        let opened = DEVICES
            .try_lock()
            .ok()
            .map(|turn| SoundCard::open(self.devices.clone(), controls.clone()).map(|card| (turn, card)));
        let (hub, opened) = (self.channel.hub.clone(), opened.transpose()?);
        if opened.is_none() {
            // Or a reload with a mistyped name would leave the box deaf, and the watchdog would end every call.
            self.devices.check_present()?;
        }
        let (sockets, serve) = (hub.sockets.clone(), self.serve(opened, controls.clone(), news));
        // A task of its own, since a conversation outlasts its version's duty.
        hub.spawn_on_duty(async move { _ = sockets.spawn(serve) });
        Ok(Microphone { controls, conversation })
    }

    async fn serve(
        self,
        opened: Option<(MutexGuard<'static, ()>, SoundCard)>,
        controls: Arc<Controls>,
        news: watch::Sender<Option<ConversationId>>,
    ) {
        let (pulse, retired) = (Pulse::new(NAME), &self.channel.hub.retired);
        let opened = match opened {
            None => retired.run_until_cancelled(self.take_over(controls, &pulse)).await,
            opened => opened,
        };
        let Some((_turn, card)) = opened else { return pulse.retire() };
        pulse.beat(DEAF_AT_MOST);
        let mut ears = Ears { card, pulse, news };
        if self.begins_at_once {
            self.converse(&mut ears, String::new()).await;
        }
        while let Some(request) = retired.run_until_cancelled(self.next_speaker(&mut ears)).await {
            self.converse(&mut ears, request).await;
        }
        ears.pulse.retire();
    }

    async fn take_over(
        &self,
        controls: Arc<Controls>,
        pulse: &Pulse,
    ) -> (MutexGuard<'static, ()>, SoundCard) {
        let turn = DEVICES.lock().await;
        pulse.beat(DEAF_AT_MOST);
        let mut reported = String::new();
        loop {
            let (devices, controls) = (self.devices.clone(), controls.clone());
            let opened = tokio::task::spawn_blocking(|| SoundCard::open(devices, controls)).await;
            match opened.expect("opening does not panic").map_err(|error| error.to_string()) {
                Ok(card) => return (turn, card),
                Err(error) if error == reported => {}
                Err(error) => {
                    tracing::warn!("{error}");
                    reported = error;
                }
            }
            tokio::time::sleep(OPEN_AGAIN_AFTER).await;
        }
    }

    /// Gives what they asked for, if anything.
    async fn next_speaker(&self, ears: &mut Ears) -> String {
        let mut watch =
            Watch::new(&self.channel.setup.engines, self.whisper.clone(), self.wake_phrase.clone());
        loop {
            tokio::select! {
                request = watch.woken() => return request,
                heard = ears.next() => match heard {
                    Some(Heard::Audio(audio)) => watch.hear(&audio),
                    Some(Heard::Mark(_) | Heard::Lost) => {}
                    // The pulse stops, and the supervisor sees to the rest.
                    None => std::future::pending().await,
                }
            }
        }
    }

    /// Each conversation has an id of its own, so nothing of one speaker's reaches the next.
    async fn converse(&self, ears: &mut Ears, request: String) {
        let call_id = format!("room-{}", secret::random_token());
        let id = self.channel.conversation_id(&call_id);
        let call = CallInfo { call_id, direction: Some("inbound"), ..CallInfo::default() };
        let admitted = match self.channel.admit(call, None) {
            Ok(admitted) => admitted,
            Err(refusal) => return drop(refusal.logged(NAME)),
        };
        ears.news.send_replace(Some(id));
        let request = Some(request).filter(|request| !request.is_empty());
        admitted.run(Visit { channel: &self.channel, ears, request }).await;
        ears.news.send_replace(None);
    }
}

impl Ears {
    async fn next(&mut self) -> Option<Heard> {
        let heard = self.card.next().await;
        if matches!(heard, Some(Heard::Audio(_))) {
            self.pulse.beat(DEAF_AT_MOST);
        }
        heard
    }
}

struct Visit<'a> {
    channel: &'a VoiceChannel,
    ears: &'a mut Ears,
    /// The words that began it.
    request: Option<String>,
}

impl Carrier for Visit<'_> {
    fn format(&self) -> Format {
        device::FORMAT
    }

    fn abilities(&self) -> Abilities {
        Abilities { clear: true, mark: true }
    }

    async fn receive(&mut self, audio: &mut Vec<u8>) -> Inbound {
        if let Some(request) = self.request.take() {
            return Inbound::Text(request);
        }
        match self.channel.hub.hanging_up.run_until_cancelled(self.ears.next()).await.flatten() {
            Some(Heard::Audio(heard)) => {
                audio.extend(heard);
                Inbound::Audio
            }
            Some(Heard::Mark(mark)) => Inbound::Mark(mark),
            // By the time that the device is back, somebody else may stand there.
            Some(Heard::Lost) | None => Inbound::Stop,
        }
    }

    async fn send(&mut self, message: Outbound<'_>) -> io::Result<()> {
        match message {
            Outbound::Audio(audio) => self.ears.card.play(audio),
            Outbound::Mark(mark) => self.ears.card.mark(mark),
            Outbound::Clear => self.ears.card.clear(),
        }
        Ok(())
    }

    async fn flush(&mut self) -> io::Result<()> {
        self.ears.news.send_modify(|_| {});
        Ok(())
    }

    async fn close(self) {
        self.ears.card.clear();
    }
}
