//! What the text channels have in common.

use crate::admission::{self, Gate};
use crate::hub::Hub;
use crate::refusal::{Code, Refusal};
use axum::http::request::Parts;
use maestro_core::{Conversation, ConversationId, MAX_MESSAGE_BYTES, Medium, Replies, Turn, UserInput};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

const MAX_SENDER_BYTES: usize = 256;

pub struct TextChannel {
    pub hub: Arc<Hub>,
    pub gate: Gate,
    pub token: Option<String>,
    pub medium: Medium,
}

impl TextChannel {
    pub fn admit(&self, request: &Parts) -> Result<(), Refusal> {
        self.gate.admit(&self.hub, request)?;
        self.token.as_ref().map_or(Ok(()), |token| admission::check_token(request, token))
    }

    pub fn conversation(&self, sender: String) -> Conversation {
        self.hub.agent.conversation(ConversationId { channel: self.gate.channel.into(), sender }, self.medium)
    }

    /// Starts a turn if the limits allow it. Without an `address`, only the sender's limit applies.
    pub fn submit(
        &self,
        conversation: &mut Conversation,
        address: Option<IpAddr>,
        turn: Turn,
    ) -> Result<Replies, Refusal> {
        if matches!(&turn.input, UserInput::Text(text) if text.len() > MAX_MESSAGE_BYTES) {
            return Err(Refusal::new(
                Code::TooLarge,
                format!("the message is over {MAX_MESSAGE_BYTES} bytes"),
            ));
        }
        self.hub.limiter.message(conversation.id(), address)?;
        conversation.move_to(self.hub.latest_agent());
        conversation.submit(turn).map_err(|busy| Refusal::rate_limited(busy.to_string(), Duration::ZERO))
    }
}

/// For a turn whose replies ended without `Done`.
pub fn not_stored() -> Refusal {
    Refusal::new(Code::Unavailable, "the turn could not be stored; the daemon's log says why")
}

/// `key` is where the client gave it.
pub fn valid_sender<'a>(sender: &'a str, key: &str) -> Result<&'a str, Refusal> {
    if sender.is_empty() || sender.len() > MAX_SENDER_BYTES || sender.contains(char::is_control) {
        let message = format!("`{key}` must be 1 to {MAX_SENDER_BYTES} bytes, without control characters");
        return Err(Refusal::new(Code::BadRequest, message));
    }
    Ok(sender)
}
