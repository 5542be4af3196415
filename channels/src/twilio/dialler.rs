//! Outbound calls, through Twilio's REST API.

use super::{NAME, Twilio};
use crate::carriers::webhook::{self, Dialect, RING_SECONDS, Verb, Webhook};
use crate::carriers::{is_id, lock, unfit};
use crate::limits::CallSlot;
use crate::open::{OpenError, credential, service};
use crate::refusal::{Code, Refusal};
use crate::server_url::ServerUrl;
use crate::{secret, wire};
use axum::body::Body;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use maestro_config::{CALL_ENTRIES, Destination, Env, OutboundCalls};
use maestro_core::model::http;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

const ANSWERED: &str = "/webhooks/twilio_media_streams/answered";
const ENDED: &str = "/webhooks/twilio_media_streams/call_ended";
const API_DEADLINE: Duration = Duration::from_secs(10);
/// Twilio queues calls, and by default begins one a second.
const ANSWER_DEADLINE: Duration = Duration::from_secs(600);
const SHAPE: &str = r#"{"to": "+15555550100"}, optionally with `metadata` and `machine_detection`"#;

#[derive(Clone)]
pub struct Dialler(Arc<Account>);

struct Account {
    webhook: Arc<Webhook<Twilio>>,
    server_url: ServerUrl,
    client: reqwest::Client,
    calls_url: String,
    sid: String,
    from_number: String,
    /// By a token of ours, since a callback may come before the API has answered with the call's id.
    placed: Mutex<HashMap<String, Placed>>,
}

struct Placed {
    slot: CallSlot,
    metadata: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Order {
    to: String,
    #[serde(default)]
    metadata: Map<String, Value>,
    #[serde(default)]
    machine_detection: bool,
}

struct Failure {
    problem: String,
    may_be_placed: bool,
}

impl Dialler {
    pub(crate) fn new(
        webhook: Arc<Webhook<Twilio>>,
        server_url: Option<ServerUrl>,
        settings: &OutboundCalls,
        env: &Env,
    ) -> Result<Self, OpenError> {
        let lacking =
            || unfit(&settings.account_sid, "outbound calls need `server_url` and `auth_token` too");
        let server_url = server_url.filter(|_| webhook.dialect.auth_token.is_some()).ok_or_else(lacking)?;
        let sid = Some(credential(&settings.account_sid, env)?).filter(|sid| is_id(sid));
        let sid =
            sid.ok_or_else(|| unfit(&settings.account_sid, "`account_sid` must be letters and digits"))?;
        let from_number = Some(settings.from_number.resolve(env)?).filter(|it| Destination::is_dialable(it));
        let from_number = from_number.ok_or_else(|| {
            unfit(&settings.from_number, "`from_number` must be a number such as \"+15555550199\"")
        })?;
        let (api, client) = service(&settings.api_base, env)?;
        let calls_url =
            format!("{}/2010-04-01/Accounts/{sid}/Calls.json", api.as_str().trim_end_matches('/'));
        let placed = Mutex::default();
        Ok(Self(Arc::new(Account { webhook, server_url, client, calls_url, sid, from_number, placed })))
    }

    pub(crate) fn routes(&self) -> Router {
        let [answering, ending] = [self.0.clone(), self.0.clone()];
        let logged = |refusal: Refusal| refusal.logged(NAME);
        let answered = async move |request: Request| answering.answered(request).await.map_err(logged);
        let ended = async move |request: Request| ending.ended(request).await.map_err(logged);
        Router::new().route(ANSWERED, post(answered)).route(ENDED, post(ended))
    }

    /// Answers a request for a call, whose sender must have been authenticated.
    pub async fn place(&self, body: Body) -> Response {
        self.0.place(body).await.unwrap_or_else(|refusal| refusal.logged(NAME).into_response())
    }
}

impl Account {
    async fn place(self: &Arc<Self>, body: Body) -> Result<Response, Refusal> {
        let hub = &self.webhook.channel.hub;
        let Order { to, mut metadata, machine_detection } =
            wire::parse_json(&wire::read_body(body).await?, SHAPE)?;
        if !Destination::is_dialable(&to) {
            return Err(Refusal::new(Code::BadRequest, "`to` must be a number or a `sip:` address"));
        }
        if hub.stopping.is_cancelled() {
            return Err(Refusal::stopping());
        }
        metadata.retain(|key, _| !CALL_ENTRIES.contains(&key.as_str()));
        let (slot, token) = (hub.limiter.call(Some(&to), None)?, secret::random_token());
        lock(&self.placed).insert(token.clone(), Placed { slot, metadata });
        tokio::spawn(self.clone().expire(token.clone()));
        Ok(match self.ask_twilio(&to, machine_detection, &token).await {
            Ok(call_id) => (StatusCode::CREATED, Json(json!({"call_id": call_id}))).into_response(),
            Err(Failure { problem, may_be_placed }) => {
                if !may_be_placed {
                    self.take(&token);
                }
                let error = if may_be_placed { "outcome_unknown" } else { "not_placed" };
                (StatusCode::BAD_GATEWAY, Json(json!({"error": error, "message": problem}))).into_response()
            }
        })
    }

    /// Never tried twice, since that could ring somebody twice.
    async fn ask_twilio(&self, to: &str, detects_machines: bool, token: &str) -> Result<String, Failure> {
        let [answered, ended] =
            [ANSWERED, ENDED].map(|path| self.server_url.http(&format!("{path}?token={token}")));
        let ring = RING_SECONDS.to_string();
        let mut form = vec![
            ("To", to),
            ("From", &self.from_number),
            ("Url", &answered),
            ("StatusCallback", &ended),
            ("Timeout", &ring),
        ];
        form.extend(detects_machines.then_some(("MachineDetection", "Enable")));
        let request = self.client.post(&self.calls_url).timeout(API_DEADLINE).form(&form);
        let sent = request.basic_auth(&self.sid, self.webhook.dialect.auth_token.as_ref()).send().await;
        let response = sent.map_err(|error| Failure {
            may_be_placed: !error.is_connect(),
            problem: format!("Twilio did not answer: {}", http::describe(error)),
        })?;
        let status = response.status();
        let body = http::body(response, wire::MAX_BYTES).await.unwrap_or_default();
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let call_id = body["sid"].as_str().filter(|_| status.is_success());
        call_id.map(String::from).ok_or_else(|| Failure {
            problem: format!("Twilio answered {status}: {}", body["message"].as_str().unwrap_or("no reason")),
            may_be_placed: !status.is_client_error(),
        })
    }

    async fn answered(&self, request: Request) -> Result<Response, Refusal> {
        let (request, server_url, notice) = self.webhook.read_callback(request).await?;
        let unknown =
            || Refusal::new(Code::Forbidden, "an outbound call's token is unknown, used or expired");
        let accepted = self.webhook.accept(&server_url, notice.call, |call| {
            let Placed { slot, metadata } =
                self.take(&webhook::query(&request, "token")).ok_or_else(unknown)?;
            self.webhook.channel.admit_with(call, metadata, || Ok(slot))
        });
        Ok(accepted.unwrap_or_else(|refusal| {
            refusal.logged(NAME);
            self.webhook.dialect.write(Verb::HangUp)
        }))
    }

    async fn ended(&self, request: Request) -> Result<StatusCode, Refusal> {
        let (request, _, notice) = self.webhook.read_callback(request).await?;
        if self.take(&webhook::query(&request, "token")).is_some() {
            tracing::info!(call_id = notice.call.call_id, "an outbound call was not answered");
        }
        Ok(StatusCode::NO_CONTENT)
    }

    async fn expire(self: Arc<Self>, token: String) {
        tokio::time::sleep(ANSWER_DEADLINE).await;
        if self.take(&token).is_some() {
            tracing::warn!("nothing was heard of an outbound call; check that Twilio can reach `server_url`");
        }
    }

    fn take(&self, token: &str) -> Option<Placed> {
        lock(&self.placed).remove(token)
    }
}
