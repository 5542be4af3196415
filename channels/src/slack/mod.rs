//! `slack`: each message is stored, then acknowledged, then answered.

mod answering;
mod api;
mod events;
mod mrkdwn;
mod socket_mode;

use crate::admission::header_text;
use crate::hub::Hub;
use crate::open::{OpenError, credential, service};
use crate::refusal::{Code, Refusal};
use crate::{secret, wire};
use api::Api;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use events::Incoming;
use maestro_config::SlackChannel;
use maestro_core::ConversationId;
use maestro_core::store::Receipt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

pub const NAME: &str = "slack";
pub const PATH: &str = "/webhooks/slack/webhook";
/// An event carries its text twice, and a message may have 40,000 characters.
const MAX_PAYLOAD_BYTES: usize = 1024 * 1024;
const MAX_CLOCK_SKEW_SECONDS: u64 = 300;
/// In one conversation. Slack delivers a refused message again later.
const MOST_WAITING: u32 = 100;
const SWEEP_EVERY: Duration = Duration::from_secs(5);

struct Slack {
    hub: Arc<Hub>,
    settings: SlackChannel,
    api: Api,
    bot_token: String,
    signing_secret: Option<String>,
    listens_in: Option<String>,
    /// The senders who have a task, and whether more has come since it last looked.
    answering: Mutex<HashMap<String, bool>>,
    /// False while Socket Mode has no connection.
    is_up: AtomicBool,
}

pub fn open(hub: Arc<Hub>, settings: &SlackChannel) -> Result<Router, OpenError> {
    let env = &hub.agent.project().env;
    let optional = |setting: &Option<_>| setting.as_ref().map(|setting| credential(setting, env)).transpose();
    let app_token = optional(&settings.app_token)?;
    let slack = Arc::new(Slack {
        api: Api::new(service(&settings.api_base, env)?),
        bot_token: credential(&settings.bot_token, env)?,
        signing_secret: optional(&settings.signing_secret)?,
        listens_in: optional(&settings.channel)?,
        is_up: app_token.is_none().into(),
        settings: settings.clone(),
        answering: Mutex::default(),
        hub: hub.clone(),
    });
    hub.spawn_on_duty(slack.clone().sweep());
    if let Some(app_token) = app_token {
        hub.spawn_on_duty(slack.clone().keep_connected(app_token));
    }
    let webhook = async |State(slack): State<Arc<Slack>>, request: Request| {
        slack.take_request(request).await.map_err(|refusal| refusal.logged(NAME))
    };
    Ok(Router::new().route(PATH, post(webhook)).route("/webhooks/slack/", get(status)).with_state(slack))
}

async fn status(State(slack): State<Arc<Slack>>) -> Response {
    match slack.is_up.load(Relaxed) {
        true => crate::status().await.into_response(),
        false => (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"status": "down"}))).into_response(),
    }
}

impl Slack {
    /// Takes up what an earlier run, or another node, acknowledged and did not answer.
    async fn sweep(self: Arc<Self>) {
        loop {
            match self.hub.agent.store().waiting_senders(NAME).await {
                Ok(senders) => senders.into_iter().for_each(|sender| self.wake(sender)),
                Err(error) => tracing::error!("slack's unanswered messages cannot be read: {error}"),
            }
            tokio::time::sleep(SWEEP_EVERY).await;
        }
    }

    async fn take_request(self: &Arc<Self>, request: Request) -> Result<Response, Refusal> {
        let (request, body) = request.into_parts();
        let body = wire::read_body_within(body, MAX_PAYLOAD_BYTES).await?;
        self.check_signature(&request, &body).map_err(|problem| Refusal::new(Code::Forbidden, problem))?;
        let is_form = header_text(&request, "content-type").is_some_and(|kind| kind.contains("urlencoded"));
        let in_form = url::form_urlencoded::parse(&body).find(|(name, _)| is_form && name == "payload");
        let payload: Value =
            wire::parse_json(in_form.as_ref().map_or(&body, |(_, json)| json.as_bytes()), "a Slack event")?;
        if payload["type"] == "url_verification" {
            return Ok(Json(json!({"challenge": payload["challenge"]})).into_response());
        }
        self.accept(&payload).await.map(IntoResponse::into_response)
    }

    fn check_signature(&self, request: &Parts, body: &[u8]) -> Result<(), &'static str> {
        let key = self
            .signing_secret
            .as_ref()
            .ok_or("the webhook is closed; add `slack_signing_secret` under `channels.slack`")?;
        let given = header_text(request, "x-slack-signature").ok_or("there is no X-Slack-Signature")?;
        let timestamp = header_text(request, "x-slack-request-timestamp").unwrap_or_default();
        let skew = timestamp.parse().map(|then: i64| then.abs_diff(jiff::Timestamp::now().as_second()));
        if !skew.is_ok_and(|skew| skew <= MAX_CLOCK_SKEW_SECONDS) {
            return Err(
                "the X-Slack-Request-Timestamp is missing or over five minutes off; check this machine's clock",
            );
        }
        let signature = secret::sign(key, &[format!("v0:{timestamp}:").as_bytes(), body]);
        let is_genuine = secret::matches(&format!("v0={}", hex::encode(signature)), given);
        is_genuine.ok_or("the X-Slack-Signature does not match; check `slack_signing_secret`")
    }

    /// Once this returns `Ok`, the payload may be acknowledged.
    async fn accept(self: &Arc<Self>, payload: &Value) -> Result<(), Refusal> {
        let Some(incoming) = Incoming::of(payload, &self.settings, self.listens_in.as_deref()) else {
            return Ok(());
        };
        let id = ConversationId { channel: NAME.into(), sender: incoming.sender(self.settings.granularity) };
        let store = self.hub.agent.store();
        match store.receive(&id, incoming.key.clone(), json!(incoming).to_string(), MOST_WAITING).await? {
            Receipt::New => self.wake(id.sender),
            Receipt::Known => {}
            Receipt::Full => {
                return Err(Refusal::rate_limited(
                    "too many of this user's messages are waiting",
                    Duration::ZERO,
                ));
            }
        }
        Ok(())
    }
}
