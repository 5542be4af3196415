//! A channel's handle on one conversation.

mod driver;
mod jobs;
mod overheard;

pub(crate) use driver::Driver;
pub use overheard::Overheard;

use crate::event::{Consumption, Event, VoiceTiming};
use crate::store::Origin;
use crate::{Agent, ConversationId, Medium, MessageId, Reply, Turn};
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};

/// In one conversation, the running one included.
const MAX_WAITING_TURNS: usize = 16;

/// Turns run one at a time, in the order given.
#[derive(Clone)]
pub struct Conversation {
    pub(crate) agent: Agent,
    pub(crate) id: ConversationId,
    pub(crate) medium: Medium,
    /// Shared by the handle's clones.
    pub(crate) origin: Origin,
}

/// Too many turns are already waiting.
#[derive(Debug, thiserror::Error)]
#[error("too many messages are waiting in this conversation")]
pub struct Busy;

/// The way to a conversation's task. `places` bounds the turns in it, and the messages sent bound the cuts.
pub(crate) struct Inbox {
    requests: mpsc::UnboundedSender<Request>,
    places: Arc<Semaphore>,
}

pub(crate) enum Request {
    /// Boxed, since a queue holds room for 32 requests from the start.
    Turn(Box<QueuedTurn>),
    Cut {
        message: MessageId,
        heard: usize,
    },
    News(Box<Event>),
}

pub(crate) struct QueuedTurn {
    conversation: Conversation,
    turn: Turn,
    /// Where the log must end for it to run.
    log_end: Option<u64>,
    /// The limits on a turn bound it. A reader that stalls must not hold up a tool.
    replies: mpsc::UnboundedSender<Reply>,
    control: watch::Receiver<Control>,
    _place: OwnedSemaphorePermit,
}

#[derive(Clone, Copy)]
struct Control {
    committed: bool,
    interrupted: bool,
}

impl Inbox {
    pub(crate) fn new() -> (Self, mpsc::UnboundedReceiver<Request>) {
        let (requests, queue) = mpsc::unbounded_channel();
        (Self { requests, places: Arc::new(Semaphore::new(MAX_WAITING_TURNS)) }, queue)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.requests.is_closed()
    }
}

impl Conversation {
    pub fn id(&self) -> &ConversationId {
        &self.id
    }

    /// The handles of one origin do not overhear each other's turns.
    pub fn through(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    /// Runs a turn to its end, whether or not the replies are read.
    pub fn submit(&self, turn: Turn) -> Result<Replies, Busy> {
        self.enqueue(turn, true, None)
    }

    /// As [`Self::submit`], if the log still ends just before `log_end`. Else nothing runs, and no reply comes.
    pub fn submit_at(&self, turn: Turn, log_end: u64) -> Result<Replies, Busy> {
        self.enqueue(turn, true, Some(log_end))
    }

    /// Starts a turn on a copy of the state. Its replies may be prepared but not played, and it runs no tool
    /// and stores nothing until [`Replies::commit`]. Dropping the replies before that abandons it.
    pub fn propose(&self, turn: Turn) -> Result<Replies, Busy> {
        self.enqueue(turn, false, None)
    }

    /// Reports that the caller heard only the first `heard` bytes of a message. A message counts as heard
    /// otherwise, so report each one that was cut off or dropped before giving the next turn.
    pub fn cut(&self, message: MessageId, heard: usize) {
        self.agent.with_inbox(self, |inbox| drop(inbox.requests.send(Request::Cut { message, heard })));
    }

    /// Adds to the log what providers did for this conversation.
    pub fn used(&self, consumption: Consumption) {
        if consumption != Consumption::default() {
            self.tell(Event::Used(consumption));
        }
    }

    pub fn answered(&self, timing: VoiceTiming) {
        self.tell(Event::Answered(timing));
    }

    fn tell(&self, news: Event) {
        self.agent.with_inbox(self, |inbox| drop(inbox.requests.send(Request::News(news.into()))));
    }

    /// Whether a call that can no longer be served is transferred.
    pub fn transfers_on_outage(&self) -> bool {
        self.agent.project().integrations.outage_destination().is_some()
    }

    fn enqueue(&self, turn: Turn, committed: bool, log_end: Option<u64>) -> Result<Replies, Busy> {
        let (sender, replies) = mpsc::unbounded_channel();
        let (control, watcher) = watch::channel(Control { committed, interrupted: false });
        self.agent.with_inbox(self, |inbox| {
            let _place = inbox.places.clone().try_acquire_owned().map_err(|_| Busy)?;
            let queued = QueuedTurn {
                conversation: self.clone(),
                turn,
                log_end,
                replies: sender,
                control: watcher,
                _place,
            };
            inbox.requests.send(Request::Turn(Box::new(queued))).map_err(|_| Busy)
        })?;
        Ok(Replies { replies, control })
    }
}

/// The replies to one turn.
pub struct Replies {
    replies: mpsc::UnboundedReceiver<Reply>,
    control: watch::Sender<Control>,
}

impl Replies {
    /// Cancel safe. A proposed turn yields `Done` only after its commit. `None` without a `Done` means that
    /// the turn could not be stored, and its last message was an apology.
    pub async fn next(&mut self) -> Option<Reply> {
        self.replies.recv().await
    }

    pub fn commit(&mut self) {
        self.control.send_modify(|control| control.committed = true);
    }

    /// Stops the model. A running tool finishes and its result is kept. Read on to `Done`: messages that
    /// still arrive must be played or reported with [`Conversation::cut`].
    pub fn interrupt(&mut self) {
        self.control.send_modify(|control| control.interrupted = true);
    }
}
