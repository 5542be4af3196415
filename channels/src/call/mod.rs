//! The one driver that joins a call to a conversation, whatever carries it.
//!
//! One task runs each call. It moves bytes and events between the carrier, the voice crate's [`Line`] and the
//! conversation, and decides nothing. Its one rule: carry out every action before waiting again.

mod carrier;
mod recording;
mod stopwatch;
mod translate;

pub use carrier::*;
use futures_util::FutureExt;
use maestro_core::event::Consumption;
use maestro_core::{
    BotMessage, Conversation, ConversationId, Dismissal, MessageId, Outcome, Replies, Reply, Turn, UserInput,
};
use maestro_voice::{Action, Engines, Event, Input, Line, Used};
use recording::Recorder;
use std::collections::HashMap;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;
use stopwatch::Stopwatch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
pub use translate::vocabulary;

/// A carrier that takes no data for this long is gone.
const WRITE_DEADLINE: Duration = Duration::from_secs(5);

/// What the calls of one channel share.
pub struct Setup {
    pub engines: Engines,
    pub vocabulary: String,
    /// What to dial for each name under `transfers`.
    pub destinations: HashMap<String, String>,
    /// The folder, if calls are recorded.
    pub recordings: Option<PathBuf>,
    /// From then on, callers are told that the service stops.
    pub dismissing: CancellationToken,
    pub longest: Duration,
}

impl Setup {
    async fn dismissal(&self) -> Dismissal {
        match timeout(self.longest, self.dismissing.child_token().cancelled()).await {
            Ok(()) => Dismissal::ServiceStops,
            Err(_) => Dismissal::CallTooLong,
        }
    }

    /// The sender must be fit for a file's name.
    pub fn recording_path(&self, ConversationId { channel, sender }: &ConversationId) -> Option<PathBuf> {
        let now = || jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
        self.recordings.as_ref().map(|folder| folder.join(format!("{}-{channel}-{sender}.wav", now())))
    }
}

/// Runs a call to its end, and returns once the end of its session is stored.
pub async fn run(
    carrier: impl Carrier,
    conversation: Conversation,
    setup: &Setup,
    mut opening: Turn,
    recording: Option<PathBuf>,
) {
    let (format, abilities) = (carrier.format(), carrier.abilities());
    let open_line = || Line::open(&setup.engines, format, abilities);
    let mut recorder = recording.map(|path| Recorder::start(path, format));
    let (mut carrier, mut dismissal) = (Some(carrier), pin!(setup.dismissal().fuse()));
    let last = loop {
        let mut call = Call {
            carrier,
            line: open_line(),
            conversation: &conversation,
            replies: None,
            latest: Vec::new(),
            opening: Some(opening),
            recorder: &mut recorder,
            transfer: None,
            announcement: None,
            is_unannounced: false,
            dismissal: None,
            stopwatch: Stopwatch::default(),
        };
        call.line.listen_for(&setup.vocabulary);
        if conversation.transfers_on_outage() {
            call.line.transfer_on_outage();
        }
        call.drive(&mut dismissal).await;
        let is_outage = call.line.has_given_up();
        if is_outage {
            call.ask_for_outage_transfer().await;
        }
        call.announce_again(open_line).await;
        // The providers' connections are not kept while a destination rings.
        drop(call.line);
        carrier = call.carrier;
        let (Some(carrier), Some((destination, summary))) = (&mut carrier, call.transfer) else {
            break Some(UserInput::SessionEnd);
        };
        let handover = match setup.destinations.get(&destination).cloned() {
            Some(to) => carrier.transfer(&Transfer { destination: destination.clone(), to, summary }).await,
            None => Handover::Unable,
        };
        tracing::info!(destination, outcome = ?handover, "a transfer ended");
        opening = match handover {
            Handover::Connected => break Some(UserInput::TransferEnded { connected: true }),
            Handover::CallerLeft => break Some(UserInput::SessionEnd),
            Handover::Moved => break None,
            Handover::Failed | Handover::Unable if is_outage => break Some(UserInput::SessionEnd),
            Handover::Failed | Handover::Unable => UserInput::TransferEnded { connected: false }.into(),
        };
    };
    close(carrier).await;
    if let Some(Ok(mut replies)) = last.map(|last| conversation.submit(last.into())) {
        while replies.next().await.is_some() {}
    }
    if let Some(recorder) = recorder {
        recorder.finish().await;
    }
}

/// A call up to its end or its next transfer.
struct Call<'a, C> {
    /// `None` once the caller has left, while the turn under way comes to its end.
    carrier: Option<C>,
    line: Line,
    conversation: &'a Conversation,
    replies: Option<Replies>,
    /// The messages of the latest turn.
    latest: Vec<MessageId>,
    /// It stands for the line's first turn.
    opening: Option<Turn>,
    recorder: &'a mut Option<Recorder>,
    /// The destination and the summary.
    transfer: Option<(String, String)>,
    /// The latest message that may not be interrupted.
    announcement: Option<BotMessage>,
    is_unannounced: bool,
    /// It stands for the next typed turn.
    dismissal: Option<Dismissal>,
    stopwatch: Stopwatch,
}

impl<C: Carrier> Call<'_, C> {
    async fn drive(&mut self, mut dismissal: impl Future<Output = Dismissal> + Unpin) {
        let mut audio = Vec::new();
        while self.act().await {
            tokio::select! {
                inbound = receive(&mut self.carrier, &mut audio) => match inbound {
                    Inbound::Audio => {
                        if !self.line.has_more_to_say() {
                            self.record(Recorder::rest);
                        }
                        self.line.hear(&audio);
                        self.record(|recorder| recorder.hear(&audio));
                        audio.clear();
                    }
                    Inbound::Key(key) => self.line.handle(Event::Key(key)),
                    Inbound::Text(text) => self.line.handle(Event::Typed(text)),
                    Inbound::Mark(mark) => self.line.handle(Event::Mark(mark)),
                    // How much was heard is unknown. Any cut has notices and questions said again.
                    Inbound::Gap => self.latest.iter().for_each(|&id| self.conversation.cut(id, 1)),
                    Inbound::Stop => self.hang_up().await,
                },
                reply = next_reply(&mut self.replies) => {
                    if matches!(reply, None | Some(Reply::Done(_))) {
                        self.replies = None;
                        self.report_use();
                    }
                    self.note(reply.as_ref());
                    self.line.handle(translate::reply(reply));
                }
                () = self.line.work() => {}
                reason = &mut dismissal => {
                    // Like typed words, it waits for the turn under way, and then takes the floor.
                    self.dismissal = Some(reason);
                    self.line.handle(Event::Typed(String::new()));
                }
            }
        }
        self.report_use();
    }

    fn report_use(&mut self) {
        let Used { audio, characters } = self.line.take_used();
        self.conversation.used(Consumption {
            audio_seconds: audio.as_secs_f64(),
            characters,
            ..Default::default()
        });
    }

    /// No voice is left for an announcement, and the caller has heard the apology.
    async fn ask_for_outage_transfer(&mut self) {
        self.is_unannounced = false;
        if self.transfer.is_none()
            && self.carrier.is_some()
            && self.conversation.transfers_on_outage()
            && let Ok(mut replies) = self.conversation.submit(UserInput::Outage.into())
        {
            while let Some(reply) = replies.next().await {
                self.note(Some(&reply));
            }
        }
    }

    fn note(&mut self, reply: Option<&Reply>) {
        if matches!(reply, Some(Reply::Delta { .. } | Reply::Message(_))) {
            self.stopwatch.note_text();
        }
        match reply {
            Some(Reply::Message(message)) => {
                self.latest.push(message.id);
                if !message.interruptible {
                    self.announcement = Some(message.clone());
                }
            }
            Some(Reply::Done(Outcome::Transfer { destination, summary })) => {
                self.transfer = Some((destination.clone(), summary.clone()));
            }
            Some(Reply::Done(Outcome::Awaiting { is_private, .. })) => {
                self.record(|it| it.expect(*is_private))
            }
            _ => {}
        }
    }

    fn record(&mut self, change: impl FnOnce(&mut Recorder)) {
        if let Some(recorder) = self.recorder {
            change(recorder);
        }
    }

    /// A caller who talked over the turn that began a transfer has not been played its announcement.
    async fn announce_again(&mut self, open_line: impl Fn() -> Line) {
        if let Some(announcement) = self.announcement.take().filter(|_| self.is_unannounced) {
            self.line = open_line();
            self.line.next_action();
            self.line.handle(translate::reply(Some(Reply::Message(announcement))));
            self.line.handle(Event::Closed);
            self.drive(std::future::pending()).await;
        }
    }

    fn cut(&mut self, id: u64, heard: usize) {
        let is_announcement = self.announcement.as_ref().is_some_and(|message| message.id == id);
        if is_announcement && self.transfer.is_some() && self.carrier.is_some() {
            self.is_unannounced = true;
        } else {
            self.conversation.cut(id, heard);
        }
    }

    /// Returns whether the call goes on.
    async fn act(&mut self) -> bool {
        while let Some(first) = self.line.next_action() {
            let (mut next, mut has_written) = (Some(first), false);
            while let Some(action) = next {
                has_written |= matches!(action, Action::Play(_) | Action::Mark(_) | Action::Clear);
                match action {
                    Action::Play(audio) => {
                        self.stopwatch.note_audio().into_iter().for_each(|it| self.conversation.answered(it));
                        self.write(Some(Outbound::Audio(&audio))).await;
                    }
                    Action::Mark(mark) => self.write(Some(Outbound::Mark(mark))).await,
                    Action::Clear => self.write(Some(Outbound::Clear)).await,
                    Action::HangUp => return false,
                    Action::Submit(input) => {
                        self.begin(Conversation::submit, input);
                        self.stopwatch.commit(self.line.since_speech());
                    }
                    Action::Propose(text) => self.begin(Conversation::propose, Input::Speech(text)),
                    Action::Commit => {
                        self.replies.iter_mut().for_each(Replies::commit);
                        self.stopwatch.commit(self.line.since_speech());
                    }
                    Action::Abandon => self.replies = None,
                    Action::Interrupt => self.replies.iter_mut().for_each(Replies::interrupt),
                    Action::Cut { id, heard } => self.cut(id, heard),
                }
                next = self.line.next_action();
            }
            if has_written {
                self.write(None).await;
            }
        }
        true
    }

    fn begin<Busy>(&mut self, start: impl Fn(&Conversation, Turn) -> Result<Replies, Busy>, input: Input) {
        self.stopwatch.begin(matches!(input, Input::Speech(_)));
        let dismissal =
            self.dismissal.take_if(|_| matches!(input, Input::Typed(_))).map(UserInput::Dismissed);
        let turn = self
            .opening
            .take()
            .unwrap_or_else(|| dismissal.unwrap_or_else(|| translate::input(input)).into());
        self.latest.clear();
        self.replies = start(self.conversation, turn).ok();
        if self.replies.is_none() {
            self.line.handle(Event::Refused);
        }
    }

    /// Queues a message, or with `None` sends what is queued.
    async fn write(&mut self, message: Option<Outbound<'_>>) {
        match message {
            Some(Outbound::Audio(audio)) => self.record(|recorder| recorder.play(audio)),
            Some(Outbound::Clear) => self.record(Recorder::clear),
            Some(Outbound::Mark(_)) | None => {}
        }
        let Some(carrier) = &mut self.carrier else { return };
        let written = match message {
            Some(message) => timeout(WRITE_DEADLINE, carrier.send(message)).await,
            None => timeout(WRITE_DEADLINE, carrier.flush()).await,
        };
        if let Err(error) = written.unwrap_or_else(|late| Err(late.into())) {
            tracing::debug!("cannot write to the carrier: {error}");
            self.carrier = None;
            self.line.handle(Event::CallerLeft);
        }
    }

    async fn hang_up(&mut self) {
        self.line.handle(Event::CallerLeft);
        close(self.carrier.take()).await;
    }
}

async fn close(carrier: Option<impl Carrier>) {
    if let Some(carrier) = carrier {
        // The call is over whether or not the other side acknowledges it.
        let _ = timeout(WRITE_DEADLINE, carrier.close()).await;
    }
}

async fn receive(carrier: &mut Option<impl Carrier>, audio: &mut Vec<u8>) -> Inbound {
    match carrier {
        Some(carrier) => carrier.receive(audio).await,
        None => std::future::pending().await,
    }
}

async fn next_reply(replies: &mut Option<Replies>) -> Option<Reply> {
    match replies {
        Some(replies) => replies.next().await,
        None => std::future::pending().await,
    }
}
