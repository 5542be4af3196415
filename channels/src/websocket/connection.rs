//! One chat socket, from its opening to its close.

use super::in_hand::InHand;
use super::protocol::{Earlier, FromClient, SHAPE, ToClient};
use super::{Chat, NAME};
use crate::refusal::{Code, Refusal};
use crate::{secret, text, wire};
use axum::extract::ws::{Message, WebSocket, close_code};
use maestro_core::{ConversationId, Replies, Reply, Turn, UserInput};
use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};
use tokio_tungstenite::tungstenite;

/// Under the minute after which common proxies drop a quiet connection.
const PING_EVERY: Duration = Duration::from_secs(25);
const MAX_IDLE: Duration = Duration::from_secs(30 * 60);
const WRITE_DEADLINE: Duration = Duration::from_secs(10);

pub struct Connection {
    chat: Arc<Chat>,
    socket: WebSocket,
    address: IpAddr,
    /// Set by the first frame.
    id: Option<ConversationId>,
    /// Oldest first. The conversation bounds their number.
    turns: VecDeque<(Replies, InHand)>,
    owes_pong: bool,
    last_used: Instant,
}

enum Ending {
    /// There is nobody left to tell.
    Gone,
    Close(u16),
    Refused(Refusal, u16),
}

impl Connection {
    pub async fn serve(chat: Arc<Chat>, socket: WebSocket, address: IpAddr) {
        let (turns, last_used) = (VecDeque::new(), Instant::now());
        let mut connection = Self { chat, socket, address, id: None, turns, owes_pong: false, last_used };
        let code = match connection.converse().await {
            Ok(()) => Some(close_code::AWAY),
            Err(Ending::Gone) => None,
            Err(Ending::Close(code)) => Some(code),
            Err(Ending::Refused(refusal, code)) => connection.refuse(refusal).await.ok().map(|()| code),
        };
        let Self { socket, turns, .. } = connection;
        if let Some(code) = code {
            wire::close(socket, code).await;
        }
        for (mut replies, _in_hand) in turns {
            while replies.next().await.is_some() {}
        }
    }

    /// Returns `Ok` once the daemon is stopping and every turn has been answered.
    async fn converse(&mut self) -> Result<(), Ending> {
        let stopping = self.chat.channel.hub.stopping.child_token();
        let mut pings = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let is_idle = self.turns.is_empty();
            tokio::select! {
                biased;
                reply = async { self.turns[0].0.next().await }, if !is_idle => self.pass_on(reply).await?,
                () = stopping.cancelled(), if is_idle => return Ok(()),
                frame = self.socket.recv() => self.read(frame.ok_or(Ending::Gone)?.map_err(broken)?).await?,
                _ = pings.tick() => self.ping().await?,
            }
        }
    }

    async fn pass_on(&mut self, reply: Option<Reply>) -> Result<(), Ending> {
        if matches!(reply, None | Some(Reply::Done(_))) {
            self.turns.pop_front();
        }
        match reply {
            Some(reply) => self.send(reply.into()).await,
            None => self.refuse(text::not_stored()).await,
        }
    }

    async fn read(&mut self, frame: Message) -> Result<(), Ending> {
        self.owes_pong = false;
        let text = match frame {
            Message::Text(text) => text,
            Message::Ping(_) | Message::Pong(_) => return Ok(()),
            Message::Close(_) => return Err(Ending::Close(close_code::NORMAL)),
            Message::Binary(_) => return Err(misuse("frames must be JSON text, not binary")),
        };
        self.last_used = Instant::now();
        let frame = wire::parse_json(text.as_bytes(), SHAPE);
        let (input, metadata) = match frame.map_err(|refusal| Ending::Refused(refusal, close_code::POLICY))? {
            FromClient::Resume { token } => return self.resume(token).await,
            FromClient::Start { metadata } => (UserInput::SessionStart, metadata),
            FromClient::Message { text, metadata } => (UserInput::Text(text), metadata),
        };
        self.submit(Turn { input, metadata: metadata.unwrap_or_default() }).await
    }

    async fn submit(&mut self, turn: Turn) -> Result<(), Ending> {
        if self.chat.channel.hub.stopping.is_cancelled() {
            return self.refuse(Refusal::stopping()).await;
        }
        let id = match self.id.clone() {
            Some(id) => id,
            None => self.open(secret::random_token(), Vec::new()).await?,
        };
        let sender = id.sender.clone();
        match self.chat.channel.submit(id, Some(self.address), turn) {
            Ok(replies) => self.turns.push_back((replies, self.chat.turns.add(sender))),
            Err(refusal) => self.refuse(refusal).await?,
        }
        Ok(())
    }

    async fn resume(&mut self, token: String) -> Result<(), Ending> {
        if self.id.is_some() {
            return Err(misuse("`resume` must be a connection's first frame"));
        }
        let id = self.id_of(&token);
        self.chat.turns.finished(&id.sender).await;
        let log = self.chat.channel.hub.agent.session_log(&id).await.map_err(|error| {
            let message = format!("the conversation cannot be read: {error}");
            Ending::Refused(Refusal::new(Code::Unavailable, message), close_code::ERROR)
        })?;
        if log.is_empty() {
            let message = "no conversation has this token; connect again and send `start`";
            return Err(Ending::Refused(Refusal::new(Code::UnknownToken, message), close_code::POLICY));
        }
        self.open(token, log.into_iter().filter_map(Earlier::of).collect()).await.map(drop)
    }

    async fn open(&mut self, token: String, messages: Vec<Earlier>) -> Result<ConversationId, Ending> {
        let id = self.id_of(&token);
        self.send(ToClient::Session { token, messages }).await?;
        Ok(self.id.insert(id).clone())
    }

    /// Whoever can read the store or a log still cannot resume a conversation.
    fn id_of(&self, token: &str) -> ConversationId {
        self.chat.channel.conversation_id(secret::fingerprint(token))
    }

    async fn ping(&mut self) -> Result<(), Ending> {
        if std::mem::replace(&mut self.owes_pong, true) {
            return Err(Ending::Gone);
        }
        if self.last_used.elapsed() > MAX_IDLE {
            return Err(Ending::Close(close_code::NORMAL));
        }
        self.write(Message::Ping(Default::default())).await
    }

    async fn refuse(&mut self, refusal: Refusal) -> Result<(), Ending> {
        self.send(ToClient::Error(refusal.logged(NAME))).await
    }

    async fn send(&mut self, frame: ToClient) -> Result<(), Ending> {
        self.write(Message::text(serde_json::to_string(&frame).expect("frames are plain data"))).await
    }

    async fn write(&mut self, message: Message) -> Result<(), Ending> {
        timeout(WRITE_DEADLINE, self.socket.send(message)).await.ok().and_then(Result::ok).ok_or(Ending::Gone)
    }
}

fn misuse(message: &str) -> Ending {
    Ending::Refused(Refusal::new(Code::BadRequest, message), close_code::POLICY)
}

fn broken(error: axum::Error) -> Ending {
    match error.into_inner().downcast_ref() {
        Some(tungstenite::Error::Capacity(_)) => {
            let message = format!("the frame is over {} bytes", wire::MAX_BYTES);
            Ending::Refused(Refusal::new(Code::TooLarge, message), close_code::SIZE)
        }
        Some(tungstenite::Error::Utf8(_)) => misuse("the frame is not UTF-8"),
        _ => Ending::Gone,
    }
}
