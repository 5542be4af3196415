//! `twilio_media_streams`: a webhook that admits a call, then a socket that carries it.

pub mod caller;
mod frames;
mod signature;
mod stream;
mod twiml;

use crate::admission::{self, Gate};
use crate::hub::Hub;
use crate::refusal::{Code, Refusal};
use crate::server_url::ServerUrl;
use crate::tickets::Tickets;
use crate::{call, secret, wire};
use axum::Router;
use axum::extract::ws::{WebSocket, close_code};
use axum::extract::{Request, State, WebSocketUpgrade};
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::{get, post};
use base64::prelude::*;
use maestro_core::{ConversationId, Medium};
use maestro_voice::Engines;
use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;
use stream::Stream;

pub(crate) const NAME: &str = "twilio_media_streams";
pub(crate) const PATH: &str = "/webhooks/twilio_media_streams/webhook";
const STREAM_PATH: &str = "/webhooks/twilio_media_streams/websocket";
const START_DEADLINE: Duration = Duration::from_secs(5);
/// A call's metadata, and the webhook's field that gives each.
const METADATA: [(&str, &str); 4] =
    [("call_id", "CallSid"), ("user_phone", "From"), ("bot_phone", "To"), ("direction", "Direction")];
/// What Twilio gives for a withheld number. The digits spell such words on a keypad.
const WITHHELD: [&str; 10] = [
    "",
    "anonymous",
    "restricted",
    "unavailable",
    "unknown",
    "+266696687",
    "+7378742833",
    "+86282452253",
    "+8656696",
    "+2562533",
];

type Form<'a> = [(Cow<'a, str>, Cow<'a, str>)];

pub(crate) struct Twilio {
    pub hub: Arc<Hub>,
    pub gate: Gate,
    pub auth_token: Option<String>,
    pub basic_auth: Option<(String, String)>,
    pub server_url: Option<ServerUrl>,
    pub engines: Engines,
    pub tickets: Tickets,
}

pub(crate) fn routes(twilio: Twilio) -> Router {
    let webhook = async |State(twilio): State<Arc<Twilio>>, request: Request| {
        twilio.answer(request).await.map_err(|refusal| refusal.logged(NAME))
    };
    let router = Router::new().route(PATH, post(webhook)).route(STREAM_PATH, get(connect));
    router.with_state(Arc::new(twilio)).merge(crate::status_route(NAME))
}

/// The stream's credential is the token in its `start` frame.
async fn connect(
    State(twilio): State<Arc<Twilio>>,
    upgrade: WebSocketUpgrade,
    request: Parts,
) -> Result<Response, Refusal> {
    twilio.gate.admit(&twilio.hub, &request).map_err(|refusal| refusal.logged(NAME))?;
    let tracked = twilio.hub.sockets.token();
    Ok(wire::bounded(upgrade).on_upgrade(async move |socket| {
        twilio.carry(socket).await;
        drop(tracked);
    }))
}

impl Twilio {
    async fn answer(&self, request: Request) -> Result<Response, Refusal> {
        let (request, body) = request.into_parts();
        self.gate.admit(&self.hub, &request)?;
        self.check_password(&request)?;
        let server_url = self.server_url(&request)?;
        let body = wire::read_body(body).await?;
        let form: Vec<_> = url::form_urlencoded::parse(&body).collect();
        self.check_signature(&request, &server_url, &form)?;

        let field = |name| form.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_ref());
        let no_id = || Refusal::new(Code::BadRequest, "the form has no valid `CallSid`");
        let call_id = field("CallSid").filter(|id| frames::is_id(id)).ok_or_else(no_id)?;
        let metadata = METADATA.iter().filter_map(|&(key, name)| Some((key.into(), field(name)?.into())));
        // Those who withhold their numbers are not one caller.
        let caller = field("From").filter(|from| !WITHHELD.contains(&from.to_lowercase().as_str()));
        // All of a carrier's calls come from a few addresses.
        let address = (!self.gate.has_credential).then(|| admission::peer(&request));
        Ok(match self.tickets.issue(call_id, metadata.collect(), || self.hub.limiter.call(caller, address)) {
            Ok(token) => twiml::connect(&server_url.socket(STREAM_PATH), &token),
            Err(refusal) => {
                refusal.logged(NAME);
                twiml::busy()
            }
        })
    }

    fn server_url(&self, request: &Parts) -> Result<ServerUrl, Refusal> {
        self.server_url.clone().or_else(|| self.gate.local_url(request).ok()).ok_or_else(|| {
            let message = format!(
                "a call from elsewhere needs the public address; add `server_url` under `channels.{NAME}`"
            );
            Refusal::new(Code::Forbidden, message)
        })
    }

    /// Twilio sends the password only after a challenge.
    fn check_password(&self, request: &Parts) -> Result<(), Refusal> {
        let Some((username, password)) = &self.basic_auth else { return Ok(()) };
        let problem = match admission::authorization(request, "Basic") {
            Some(given)
                if secret::matches(&BASE64_STANDARD.encode(format!("{username}:{password}")), given) =>
            {
                return Ok(());
            }
            Some(_) => "the Basic credentials are not this channel's `username` and `password`",
            None => "send this channel's `username` and `password` by HTTP Basic authentication",
        };
        Err(Refusal::unauthorized(r#"Basic realm="maestro""#, problem))
    }

    fn check_signature(&self, request: &Parts, server_url: &ServerUrl, form: &Form) -> Result<(), Refusal> {
        let Some(auth_token) = &self.auth_token else { return Ok(()) };
        let urls = server_url.spellings(request.uri.path_and_query().map_or(PATH, |target| target.as_str()));
        let problem = match admission::header_text(request, signature::HEADER) {
            Some(given)
                if urls.iter().any(|url| secret::matches(&signature::sign(auth_token, url, form), given)) =>
            {
                return Ok(());
            }
            Some(_) => format!(
                "the X-Twilio-Signature is not that of {}; check `auth_token` and `server_url`",
                server_url.http(PATH)
            ),
            None => "there is no X-Twilio-Signature, which `auth_token` requires".into(),
        };
        Err(Refusal::new(Code::Forbidden, problem))
    }

    async fn carry(&self, mut socket: WebSocket) {
        let start = tokio::time::timeout(START_DEADLINE, stream::start(&mut socket)).await;
        let admitted =
            start.ok().flatten().ok_or("a stream did not begin with a valid `start` in time").and_then(
                |start| {
                    let ticket = self.tickets.redeem(&start.call_sid, &start.custom_parameters.token);
                    Ok((
                        start.stream_sid,
                        ticket.ok_or("a stream's token is unknown, used, expired or another call's")?,
                    ))
                },
            );
        let (stream_sid, (live, metadata)) = match admitted {
            Ok(admitted) => admitted,
            Err(problem) => {
                Refusal::new(Code::Forbidden, problem).logged(NAME);
                return wire::close(socket, close_code::POLICY).await;
            }
        };
        let id = ConversationId { channel: NAME.into(), sender: live.call_id.clone() };
        let stream = Stream { socket, stream_sid, hanging_up: self.hub.hanging_up.child_token() };
        tracing::info!(call_id = live.call_id, "a call began");
        // Boxed, so that a socket that is never admitted costs little.
        Box::pin(call::run(stream, self.hub.agent.conversation(id, Medium::Voice), &self.engines, metadata))
            .await;
        let call_id = live.call_id.clone();
        drop(live);
        tracing::info!(call_id, "a call ended");
    }
}
