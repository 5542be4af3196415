//! Carriers that ask a webhook what to do with a call, and then open the stream that it names.

mod relay;

use super::stream::{Codec, Stream};
use super::{Admitted, CallInfo, VoiceChannel};
use crate::refusal::{Code, Refusal};
use crate::server_url::ServerUrl;
use crate::tickets::{Arrival, Order, Report, Stage, Tickets};
use crate::{admission, secret, wire};
use axum::Router;
use axum::extract::{Request, State, WebSocketUpgrade};
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::{get, post};
use base64::prelude::*;
use maestro_core::{Turn, UserInput};
use std::sync::Arc;

/// How long a transfer's destination, or the person whom we call, may take to pick up.
pub const RING_SECONDS: u64 = 30;

/// A carrier's way to sign and word the exchange.
pub trait Dialect: Send + Sync + 'static {
    type Codec: Codec;
    const SUBPROTOCOL: Option<&str>;

    /// Checks the request's signature first.
    fn read(&self, request: &Parts, server_url: &ServerUrl, body: &[u8]) -> Result<Notice, Refusal>;

    fn write(&self, verb: Verb<'_>) -> Response;

    fn codec(&self) -> Self::Codec;

    /// The call's id and the token, once the stream has given them.
    fn credentials(codec: &mut Self::Codec) -> Option<(String, String)>;
}

/// What a webhook's or a callback's body says.
pub struct Notice {
    pub call: CallInfo,
    pub has_caller_left: bool,
    pub has_dial_failed: bool,
}

/// Each `then` is the URL to ask once it is over.
pub enum Verb<'a> {
    Busy,
    Stream {
        url: &'a str,
        token: &'a str,
        then: Option<&'a str>,
    },
    Dial {
        call: &'a CallInfo,
        to: &'a str,
        whisper: &'a str,
        then: &'a str,
    },
    /// To whoever picked up, before the caller is put through. It may be empty.
    Whisper(&'a str),
    HangUp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Callback {
    StreamEnded,
    PickedUp,
    DialEnded,
}

pub struct Webhook<D: Dialect> {
    pub channel: Arc<VoiceChannel>,
    pub dialect: D,
    basic_auth: Option<(String, String)>,
    tickets: Arc<Tickets<Stream<D::Codec>>>,
}

impl Notice {
    /// `field` gives the call's id, its two ends, its direction, its status, that of its last dial, and who
    /// answered it, each by the name at the same place in `names`.
    pub fn read(names: [&str; 7], field: impl Fn(&str) -> Option<String>) -> Result<Self, Refusal> {
        let [call_id, from, to, direction, status, dial_status, answered_by] = names.map(field);
        let no_id = || Refusal::new(Code::BadRequest, format!("the request has no valid `{}`", names[0]));
        let call_id = call_id.filter(|id| super::is_id(id)).ok_or_else(no_id)?;
        let (user_phone, bot_phone, direction) = match direction {
            Some(direction) if direction.starts_with("outbound") => (to, from, Some("outbound")),
            _ => (from, to, Some("inbound")),
        };
        Ok(Self {
            call: CallInfo { call_id, user_phone, bot_phone, direction, answered_by },
            has_caller_left: status.as_deref() == Some("completed"),
            has_dial_failed: !matches!(
                dial_status.as_deref(),
                Some("completed" | "answered" | "in-progress")
            ),
        })
    }
}

impl Callback {
    fn leaf(self) -> &'static str {
        match self {
            Self::StreamEnded => "stream_ended",
            Self::PickedUp => "picked_up",
            Self::DialEnded => "dial_ended",
        }
    }
}

impl<D: Dialect> Webhook<D> {
    pub fn new(channel: Arc<VoiceChannel>, dialect: D, basic_auth: Option<(String, String)>) -> Arc<Self> {
        let tickets = Tickets::new(channel.hub.agent.store().clone(), channel.name(), channel.hub.kept());
        Arc::new(Self { channel, dialect, basic_auth, tickets })
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        let name = self.channel.name();
        let answer = async move |State(webhook): State<Arc<Self>>, request: Request| {
            webhook.answer(request).await.map_err(|refusal| refusal.logged(name))
        };
        let connect =
            async move |State(webhook): State<Arc<Self>>, upgrade: WebSocketUpgrade, request: Parts| {
                webhook.connect(upgrade, &request).map_err(|refusal| refusal.logged(name))
            };
        let mut router = Router::new()
            .route(&self.path("webhook"), post(answer))
            .route(&self.path("websocket"), get(connect));
        for callback in [Callback::StreamEnded, Callback::PickedUp, Callback::DialEnded] {
            let follow = async move |State(webhook): State<Arc<Self>>, request: Request| {
                webhook.follow(callback, request).await.map_err(|refusal| refusal.logged(name))
            };
            router = router.route(&self.path(callback.leaf()), post(follow));
        }
        router.with_state(self.clone())
    }

    pub fn path(&self, leaf: &str) -> String {
        format!("/webhooks/{}/{leaf}", self.channel.name())
    }

    /// For a request about a call that is under way, which a stop lets through. The token in its URL stands
    /// for the Basic credentials, which would otherwise have to be written there.
    pub async fn read_callback(&self, request: Request) -> Result<(Parts, ServerUrl, Notice), Refusal> {
        let (request, body) = request.into_parts();
        self.channel.gate.admit_under_way(&request)?;
        let server_url = self.channel.server_url(&request)?;
        let notice = self.dialect.read(&request, &server_url, &wire::read_body(body).await?)?;
        Ok((request, server_url, notice))
    }

    /// Has the carrier stream a call, if `admit` lets it in. It is not asked about a repeated webhook.
    pub async fn accept(
        &self,
        server_url: &ServerUrl,
        call_id: &str,
        admit: impl Future<Output = Result<Admitted, Refusal>>,
    ) -> Result<Response, Refusal> {
        let _holds_a_stop = self.channel.hub.sockets.token();
        let token = match self.tickets.reissue(call_id).await? {
            Some(token) => token,
            None => {
                let admitted = admit.await?;
                let token = self.tickets.issue(call_id, admitted.opening.metadata.clone()).await?;
                self.channel.hub.sockets.spawn(relay::attend(admitted, self.tickets.hold(call_id)));
                token
            }
        };
        Ok(self.stream(server_url, call_id, &token))
    }

    async fn answer(&self, request: Request) -> Result<Response, Refusal> {
        let (request, body) = request.into_parts();
        // Before the gate, so that a drain waits for each call that has passed it.
        let _holds_a_stop = self.channel.hub.sockets.token();
        self.channel.gate.admit(&self.channel.hub, &request)?;
        self.check_password(&request)?;
        let (request, server_url, Notice { call, .. }) =
            self.read_callback(Request::from_parts(request, body)).await?;
        self.check_novelty(&call.call_id).await?;
        let call_id = call.call_id.clone();
        let admit = async { self.channel.admit(call, self.channel.address(&request)) };
        Ok(self.accept(&server_url, &call_id, admit).await.unwrap_or_else(|refusal| {
            refusal.logged(self.channel.name());
            self.dialect.write(Verb::Busy)
        }))
    }

    /// Twilio sends the password only after a challenge.
    fn check_password(&self, request: &Parts) -> Result<(), Refusal> {
        let Some((username, password)) = &self.basic_auth else { return Ok(()) };
        let expected = BASE64_STANDARD.encode(format!("{username}:{password}"));
        let problem = match admission::authorization(request, "Basic") {
            Some(given) if secret::matches(&expected, given) => return Ok(()),
            Some(_) => "the Basic credentials are not this channel's `username` and `password`",
            None => "send this channel's `username` and `password` by HTTP Basic authentication",
        };
        Err(Refusal::unauthorized(r#"Basic realm="maestro""#, problem))
    }

    /// The store remembers across restarts. Without a credential, a replay gains nothing over a forgery.
    async fn check_novelty(&self, call_id: &str) -> Result<(), Refusal> {
        let VoiceChannel { hub, gate, .. } = &*self.channel;
        // A store that cannot be read fails the first turn too, and the caller is then told.
        if gate.has_credential
            && let Ok(log) = hub.agent.store().session(&self.channel.conversation_id(call_id)).await
            && !log.is_empty()
        {
            let problem = "the webhook is a replay: this call has been answered before";
            return Err(Refusal::new(Code::Forbidden, problem));
        }
        Ok(())
    }

    fn stream(&self, server_url: &ServerUrl, call_id: &str, token: &str) -> Response {
        let url = server_url.socket(&self.path("websocket"));
        let then = self.callback_url(server_url, Callback::StreamEnded, call_id, token);
        let may_transfer = !self.channel.setup.destinations.is_empty();
        self.dialect.write(Verb::Stream { url: &url, token, then: may_transfer.then_some(&then) })
    }

    fn callback_url(&self, server_url: &ServerUrl, callback: Callback, call_id: &str, token: &str) -> String {
        server_url.http(&format!("{}?call={call_id}&token={token}", self.path(callback.leaf())))
    }

    async fn follow(&self, callback: Callback, request: Request) -> Result<Response, Refusal> {
        let (request, server_url, notice) = self.read_callback(request).await?;
        let [call_id, token] = ["call", "token"].map(|name| query(&request, name));
        let call_id = Some(call_id).filter(|id| super::is_id(id)).unwrap_or_default();
        let report = match callback {
            Callback::PickedUp => Report::PickedUp,
            Callback::DialEnded if !notice.has_dial_failed => Report::Connected,
            _ if notice.has_caller_left => Report::CallerLeft,
            Callback::DialEnded => Report::NotConnected,
            Callback::StreamEnded => Report::StreamEnded,
        };
        let stale = |_| Refusal::new(Code::Forbidden, "a callback's token is not its call's present one");
        let url = |callback| self.callback_url(&server_url, callback, &call_id, &token);
        Ok(match self.tickets.report(&call_id, &token, report).await?.map_err(stale)? {
            Order::Dial(to) => {
                let (whisper, then) = (url(Callback::PickedUp), url(Callback::DialEnded));
                self.dialect.write(Verb::Dial { call: &notice.call, to: &to, whisper: &whisper, then: &then })
            }
            Order::Whisper(summary) => self.dialect.write(Verb::Whisper(&summary)),
            Order::Stream(token) => self.stream(&server_url, &call_id, &token),
            Order::Nothing if callback == Callback::PickedUp => self.dialect.write(Verb::Whisper("")),
            Order::Nothing => self.dialect.write(Verb::HangUp),
        })
    }

    /// The stream's credential is the token in its first frames.
    fn connect(self: Arc<Self>, upgrade: WebSocketUpgrade, request: &Parts) -> Result<Response, Refusal> {
        let channel = self.channel.clone();
        channel.gate.admit_under_way(request)?;
        Ok(channel.upgrade(upgrade.protocols(D::SUBPROTOCOL), async move |socket| {
            let mut stream = Box::new(Stream::new(&self.channel, socket, self.dialect.codec()));
            let redeemed = async {
                let (call_id, token) = stream.opening(D::credentials).await?;
                Ok((self.redeem(&call_id, &token).await?, call_id, token))
            };
            match redeemed.await {
                Ok((opening, call_id, token)) => {
                    self.take_stream(call_id, opening, Arrival { stream, token }).await
                }
                Err(refusal) => stream.refuse(refusal).await,
            }
        }))
    }

    /// Gives the turn that the stream opens with.
    async fn redeem(&self, call_id: &str, token: &str) -> Result<Turn, Refusal> {
        let stage = if super::is_id(call_id) { self.tickets.redeem(call_id, token).await? } else { None };
        match stage {
            Some(Stage::Expected(metadata)) => Ok(Turn { input: UserInput::SessionStart, metadata }),
            Some(_) => Ok(UserInput::TransferEnded { connected: false }.into()),
            None => Err(Refusal::new(
                Code::Forbidden,
                "a stream's token is unknown, used, expired or another call's",
            )),
        }
    }

    /// A call that another node admitted goes on here.
    async fn take_stream(&self, call_id: String, opening: Turn, arrival: Arrival<Stream<D::Codec>>) {
        let Err(arrival) = self.tickets.hand_over(&call_id, arrival) else { return };
        match self.channel.seat(call_id.clone(), opening, || self.channel.hub.limiter.slot()) {
            // Boxed, so that a socket that is handed over costs little.
            Ok(admitted) => Box::pin(relay::run(admitted, self.tickets.hold(&call_id), arrival)).await,
            Err(refusal) => arrival.stream.refuse(refusal).await,
        }
    }
}

/// Empty if it is absent.
pub fn query(request: &Parts, name: &str) -> String {
    let mut pairs = url::form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.into()).unwrap_or_default()
}
