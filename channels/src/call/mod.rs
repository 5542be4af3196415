//! The one driver that joins a call to a conversation, whatever carries it.
//!
//! One task runs each call. It moves bytes and events between the carrier, the voice crate's [`Line`] and the
//! conversation, and decides nothing. Its one rule: carry out every action before waiting again.

mod carrier;
mod translate;

pub use carrier::*;
use maestro_core::{Conversation, Replies, Reply, Turn, UserInput};
use maestro_voice::{Action, Engines, Event, Input, Line};
use serde_json::{Map, Value};
use std::time::Duration;
use tokio::time::timeout;

/// A carrier that takes no data for this long is gone.
const WRITE_DEADLINE: Duration = Duration::from_secs(5);

/// Runs a call to its end, and returns once the end of its session is stored. `metadata` describes the call.
pub async fn run(
    carrier: impl Carrier,
    conversation: Conversation,
    engines: &Engines,
    metadata: Map<String, Value>,
) {
    let line = Line::open(engines, carrier.format(), carrier.abilities());
    let mut call = Call { carrier: Some(carrier), line, conversation, replies: None, metadata };
    call.drive().await;
    call.hang_up().await;
    drop(call.line);
    if let Ok(mut replies) = call.conversation.submit(UserInput::SessionEnd.into()) {
        while replies.next().await.is_some() {}
    }
}

struct Call<C> {
    /// `None` once the caller has left, while the turn under way comes to its end.
    carrier: Option<C>,
    line: Line,
    conversation: Conversation,
    replies: Option<Replies>,
    metadata: Map<String, Value>,
}

impl<C: Carrier> Call<C> {
    async fn drive(&mut self) {
        let mut audio = Vec::new();
        while self.act().await {
            tokio::select! {
                inbound = receive(&mut self.carrier, &mut audio) => match inbound {
                    Inbound::Audio => {
                        self.line.hear(&audio);
                        audio.clear();
                    }
                    Inbound::Key(key) => self.line.handle(Event::Key(key)),
                    Inbound::Mark(mark) => self.line.handle(Event::Mark(mark)),
                    Inbound::Stop => self.hang_up().await,
                },
                reply = next_reply(&mut self.replies) => {
                    if matches!(reply, None | Some(Reply::Done(_))) {
                        self.replies = None;
                    }
                    self.line.handle(translate::reply(reply));
                }
                () = self.line.work() => {}
            }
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
                    Action::Cut { id, heard } => self.conversation.cut(id, heard),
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
        let turn = Turn { input: translate::input(input), metadata: std::mem::take(&mut self.metadata) };
        self.replies = start(&self.conversation, turn).ok();
        if self.replies.is_none() {
            self.line.handle(Event::Refused);
        }
    }

    /// Queues a message, or with `None` sends what is queued.
    async fn write(&mut self, message: Option<Outbound<'_>>) {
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
        if let Some(carrier) = self.carrier.take() {
            self.line.handle(Event::CallerLeft);
            // The call is over whether or not the other side acknowledges it.
            let _ = timeout(WRITE_DEADLINE, carrier.close()).await;
        }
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
