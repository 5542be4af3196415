//! The one driver that joins a call to a conversation, whatever carries it.
//!
//! One task runs each call. It moves bytes and events between the carrier, the voice crate's [`Line`] and the
//! conversation, and decides nothing. Its one rule: carry out every action before waiting again.

mod carrier;
mod recording;
mod translate;

pub use carrier::*;
use maestro_core::{
    BotMessage, Conversation, ConversationId, MessageId, Outcome, Replies, Reply, Turn, UserInput,
};
use maestro_voice::{Action, Engines, Event, Input, Line};
use recording::Recorder;
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;
use tokio::time::timeout;

/// A carrier that takes no data for this long is gone.
const WRITE_DEADLINE: Duration = Duration::from_secs(5);

/// What the calls of one channel share.
pub struct Setup {
    pub engines: Engines,
    /// What to dial for each name under `transfers`.
    pub destinations: HashMap<String, String>,
    /// The folder, if calls are recorded.
    pub recordings: Option<PathBuf>,
}

impl Setup {
    /// The sender must be fit for a file's name.
    pub fn recording_path(&self, ConversationId { channel, sender }: &ConversationId) -> Option<PathBuf> {
        let now = || jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
        self.recordings.as_ref().map(|folder| folder.join(format!("{}-{channel}-{sender}.wav", now())))
    }
}

/// Runs a call to its end, and returns once the end of its session is stored. `metadata` describes the call.
pub async fn run(
    carrier: impl Carrier,
    conversation: Conversation,
    setup: &Setup,
    metadata: Map<String, Value>,
    recording: Option<PathBuf>,
) {
    let (format, abilities) = (carrier.format(), carrier.abilities());
    let open_line = || Line::open(&setup.engines, format, abilities);
    let mut recorder = recording.map(|path| Recorder::start(path, format));
    let (mut carrier, mut opening) = (Some(carrier), Turn { input: UserInput::SessionStart, metadata });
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
        };
        call.drive().await;
        call.announce_again(open_line).await;
        // The providers' connections are not kept while a destination rings.
        drop(call.line);
        carrier = call.carrier;
        let (Some(carrier), Some((destination, summary))) = (&mut carrier, call.transfer) else {
            break UserInput::SessionEnd;
        };
        let handover = match setup.destinations.get(&destination).cloned() {
            Some(to) => carrier.transfer(&Transfer { destination: destination.clone(), to, summary }).await,
            None => Handover::Unable,
        };
        tracing::info!(destination, outcome = ?handover, "a transfer ended");
        opening = match handover {
            Handover::Connected => break UserInput::TransferEnded { connected: true },
            Handover::CallerLeft => break UserInput::SessionEnd,
            Handover::Failed | Handover::Unable => UserInput::TransferEnded { connected: false }.into(),
        };
    };
    close(carrier).await;
    if let Ok(mut replies) = conversation.submit(last.into()) {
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
}

impl<C: Carrier> Call<'_, C> {
    async fn drive(&mut self) {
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
                    }
                    self.note(reply.as_ref());
                    self.line.handle(translate::reply(reply));
                }
                () = self.line.work() => {}
            }
        }
    }

    fn note(&mut self, reply: Option<&Reply>) {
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
            self.drive().await;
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
                    Action::Play(audio) => self.write(Some(Outbound::Audio(&audio))).await,
                    Action::Mark(mark) => self.write(Some(Outbound::Mark(mark))).await,
                    Action::Clear => self.write(Some(Outbound::Clear)).await,
                    Action::HangUp => return false,
                    Action::Submit(input) => self.begin(Conversation::submit, input),
                    Action::Propose(text) => self.begin(Conversation::propose, Input::Speech(text)),
                    Action::Commit => self.replies.iter_mut().for_each(Replies::commit),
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
        let turn = self.opening.take().unwrap_or_else(|| translate::input(input).into());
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
