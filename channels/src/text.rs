//! What the text channels have in common.

use crate::admission::{self, Gate};
use crate::hub::{Hub, Latest};
use crate::refusal::{Code, Refusal};
use axum::http::request::Parts;
use maestro_config::Project;
use maestro_core::store::Origin;
use maestro_core::{Conversation, ConversationId, MAX_MESSAGE_BYTES, Medium, Replies, Turn, UserInput};
use serde_json::{Map, Value};
use std::net::IpAddr;
use std::time::Duration;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

const MAX_SENDER_BYTES: usize = 256;
/// In metadata. Export and erasure find a person by it.
pub const USER_ID: &str = "user_id";

/// It has no hub, since a socket would then keep an old version's Python workers for as long as it is open.
pub struct TextChannel {
    pub latest: Latest,
    pub stopping: CancellationToken,
    /// From then on, the sockets that it admitted have to connect again.
    pub revoked: CancellationToken,
    pub sockets: TaskTracker,
    gate: Gate,
    pub token: Option<String>,
    /// The `seed` entries that a client may fill. `None`: its clients are trusted with all.
    client_seeds: Option<Vec<String>>,
    medium: Medium,
}

/// One client of one conversation.
#[derive(Clone)]
pub struct Party {
    pub id: ConversationId,
    /// What its signed token says of it.
    pub claims: Map<String, Value>,
    origin: Origin,
}

impl TextChannel {
    pub fn new(
        hub: &Hub,
        gate: Gate,
        token: Option<String>,
        jwt_key: Option<String>,
        client_seeds: Option<Vec<String>>,
        medium: Medium,
    ) -> Self {
        let (latest, stopping, sockets) = (hub.latest.clone(), hub.stopping.clone(), hub.sockets.clone());
        let is_shut = gate.is_proxied && !gate.has_credential;
        let terms = format!("{:?}", (&token, jwt_key, &client_seeds, gate.public, is_shut));
        let revoked = hub.revocation(gate.channel, terms);
        Self { latest, stopping, revoked, sockets, gate, token, client_seeds, medium }
    }

    /// What the start-up log says of the `seed` entries that clients cannot fill.
    pub fn seed_notice(&self, project: &Project) -> Option<String> {
        let (channel, withheld) = (
            self.gate.channel,
            Vec::from_iter(project.seeds().filter(|name| !self.trusts_client_with(name))),
        );
        let fix = format!("list those that any visitor may choose in `channels.{channel}.client_seeds`");
        (!withheld.is_empty())
            .then(|| format!("{channel}'s clients cannot seed {}; {fix}", withheld.join(", ")))
    }

    fn trusts_client_with(&self, seed: &str) -> bool {
        self.client_seeds.as_ref().is_none_or(|names| names.iter().any(|name| name == seed))
    }

    pub fn refuse_if_stopping(&self) -> Result<(), Refusal> {
        if self.stopping.is_cancelled() { Err(Refusal::stopping()) } else { Ok(()) }
    }

    /// Whatever its token.
    pub fn pass_gate(&self, request: &Parts) -> Result<(), Refusal> {
        self.refuse_if_stopping()?;
        self.gate.admit_under_way(request)
    }

    pub fn admit(&self, request: &Parts) -> Result<(), Refusal> {
        self.pass_gate(request)?;
        self.token.as_ref().map_or(Ok(()), |token| admission::check_token(request, token))
    }

    pub fn party(&self, sender: String) -> Party {
        let id = ConversationId { channel: self.gate.channel.into(), sender };
        Party { id, claims: Map::new(), origin: Origin::unique() }
    }

    pub fn conversation(&self, Party { id, origin, .. }: &Party) -> Conversation {
        self.latest.agent().conversation(id.clone(), self.medium).through(*origin)
    }

    /// Starts a turn if the limits allow it. Without an `address`, only the sender's limit applies.
    pub fn submit(&self, party: &Party, address: Option<IpAddr>, mut turn: Turn) -> Result<Replies, Refusal> {
        if matches!(&turn.input, UserInput::Text(text) if text.len() > MAX_MESSAGE_BYTES) {
            return Err(Refusal::new(
                Code::TooLarge,
                format!("the message is over {MAX_MESSAGE_BYTES} bytes"),
            ));
        }
        self.latest.limiter().message(&party.id, address)?;
        self.vet(&mut turn.metadata, &party.claims);
        let submitted = self.conversation(party).submit(turn);
        submitted.map_err(|busy| Refusal::rate_limited(busy.to_string(), Duration::ZERO))
    }

    /// A `seed` entry often says who the user is, so a visitor's own word does not fill it.
    fn vet(&self, metadata: &mut Map<String, Value>, claims: &Map<String, Value>) {
        let agent = self.latest.agent();
        metadata.retain(|name, _| self.trusts_client_with(name) || !agent.project().is_seed(name));
        let signed = claims.iter().filter(|(name, _)| *name == USER_ID || agent.project().is_seed(name));
        metadata.extend(signed.map(|(name, value)| (name.clone(), value.clone())));
    }
}

pub fn revoked() -> Refusal {
    Refusal::new(Code::Unauthorized, "this channel's credential has changed, or it is off; connect again")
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
