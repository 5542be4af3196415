//! One chat socket, from its opening to its close.

use super::NAME;
use super::protocol::{Earlier, FromClient, SHAPE, ToClient};
use crate::refusal::{Code, Refusal};
use crate::text::{self, Party, TextChannel};
use crate::{secret, wire};
use axum::extract::ws::{Message, WebSocket, close_code};
use maestro_core::store::StoreError;
use maestro_core::{BotMessage, MessageId, Overheard, Replies, Reply, Turn, UserInput};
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
    chat: Arc<TextChannel>,
    socket: WebSocket,
    address: IpAddr,
    /// Set by the first frame.
    joined: Option<Joined>,
    /// Oldest first. The conversation bounds their number.
    turns: VecDeque<Replies>,
    owes_pong: bool,
    last_used: Instant,
}

struct Joined {
    party: Party,
    overheard: Overheard,
    /// The last message that the client was given when it resumed.
    resumed_at: Option<MessageId>,
}

enum Ending {
    /// There is nobody left to tell.
    Gone,
    Close(u16),
    Refused(Refusal, u16),
}

impl Connection {
    pub async fn serve(chat: Arc<TextChannel>, socket: WebSocket, address: IpAddr) {
        let (turns, last_used) = (VecDeque::new(), Instant::now());
        let mut connection = Self { chat, socket, address, joined: None, turns, owes_pong: false, last_used };
        let code = match connection.converse().await {
            Ok(()) => Some(close_code::AWAY),
            Err(Ending::Gone) => None,
            Err(Ending::Close(code)) => Some(code),
            Err(Ending::Refused(refusal, code)) => connection.refuse(refusal).await.ok().map(|()| code),
        };
        if let Some(code) = code {
            wire::close(connection.socket, code).await;
        }
    }

    /// Returns `Ok` once the daemon is stopping and every turn has been answered.
    async fn converse(&mut self) -> Result<(), Ending> {
        let (stopping, revoked) = (self.chat.stopping.child_token(), self.chat.revoked.child_token());
        let mut pings = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let is_idle = self.turns.is_empty();
            tokio::select! {
                biased;
                reply = async { self.turns[0].next().await }, if !is_idle => self.pass_on(reply).await?,
                () = stopping.cancelled(), if is_idle => return Ok(()),
                () = revoked.cancelled(), if is_idle => {
                    return Err(Ending::Refused(text::revoked(), close_code::POLICY));
                }
                Some(messages) = async { Some(self.joined.as_mut()?.overheard.next().await) }, if is_idle => {
                    self.pass_on_overheard(messages).await?
                }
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

    async fn pass_on_overheard(&mut self, messages: Vec<BotMessage>) -> Result<(), Ending> {
        let resumed_at = self.joined.as_ref().and_then(|joined| joined.resumed_at);
        for message in messages.into_iter().filter(|message| Some(message.id) > resumed_at) {
            self.send(Reply::Message(message).into()).await?;
        }
        Ok(())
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
        if let Err(refusal) = self.chat.refuse_if_stopping() {
            return self.refuse(refusal).await;
        }
        if self.chat.revoked.is_cancelled() {
            return self.refuse(text::revoked()).await;
        }
        let joined = match self.joined.take() {
            Some(joined) => joined,
            None => {
                let token = secret::random_token();
                self.send(ToClient::Session { token: token.clone(), messages: Vec::new() }).await?;
                self.join(&token)
            }
        };
        let submitted = self.chat.submit(&joined.party, Some(self.address), turn);
        self.joined = Some(joined);
        match submitted {
            Ok(replies) => self.turns.push_back(replies),
            Err(refusal) => self.refuse(refusal).await?,
        }
        Ok(())
    }

    async fn resume(&mut self, token: String) -> Result<(), Ending> {
        if self.joined.is_some() {
            return Err(misuse("`resume` must be a connection's first frame"));
        }
        let joined = self.join(&token);
        // The claim waits for a turn that is under way, on whichever node.
        let claimed = self.chat.latest.agent().store().claim(&joined.party.id, None).await;
        let refused = |error: StoreError| Ending::Refused(error.into(), close_code::ERROR);
        let log = claimed.map(|(_, log)| log.unwrap_or_default()).map_err(refused)?;
        if log.is_empty() {
            let message = "no conversation has this token; connect again and send `start`";
            return Err(Ending::Refused(Refusal::new(Code::UnknownToken, message), close_code::POLICY));
        }
        let messages: Vec<_> = log.into_iter().filter_map(Earlier::of).collect();
        self.joined = Some(Joined { resumed_at: messages.iter().filter_map(Earlier::id).max(), ..joined });
        self.send(ToClient::Session { token, messages }).await
    }

    /// Whoever can read the store or a log still cannot resume a conversation.
    fn join(&self, token: &str) -> Joined {
        let party = self.chat.party(secret::fingerprint(token));
        Joined { overheard: self.chat.conversation(&party).overhear(), party, resumed_at: None }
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
