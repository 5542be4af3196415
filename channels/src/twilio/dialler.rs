//! Outbound calls, through Twilio's REST API.

use super::{NAME, Twilio};
use crate::carriers::webhook::{self, Dialect, RING_SECONDS, Verb, Webhook};
use crate::carriers::{is_id, unfit};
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
use maestro_core::store::Store;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

const ANSWERED: &str = "/webhooks/twilio_media_streams/answered";
const ENDED: &str = "/webhooks/twilio_media_streams/call_ended";
const API_DEADLINE: Duration = Duration::from_secs(10);
/// Twilio queues calls, and by default begins one a second.
const ANSWER_DEADLINE: Duration = Duration::from_secs(600);
const LOOK_EVERY: Duration = Duration::from_secs(1);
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
    slots: Arc<Slots>,
}

/// By a token of ours, since a callback may come before the API has answered with the call's id. A note in the
/// store has each call's metadata, for whichever node the callback reaches.
#[derive(Default)]
struct Slots(Mutex<HashMap<String, CallSlot>>);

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
        let slots = webhook.channel.hub.kept();
        Ok(Self(Arc::new(Account { webhook, server_url, client, calls_url, sid, from_number, slots })))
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
        let _holds_a_stop = hub.sockets.token();
        if hub.stopping.is_cancelled() {
            return Err(Refusal::stopping());
        }
        metadata.retain(|key, _| !CALL_ENTRIES.contains(&key.as_str()));
        let slot = self.webhook.channel.with_engines(hub.limiter.call(Some(&to), None)?)?;
        let token = secret::random_token();
        self.store().put_note(&note_key(&token), json!(metadata).to_string(), ANSWER_DEADLINE).await?;
        self.slots.0.lock().insert(token.clone(), slot);
        hub.sockets.spawn(self.clone().keep_slot(token.clone()));
        Ok(match self.ask_twilio(&to, machine_detection, &token).await {
            Ok(call_id) => (StatusCode::CREATED, Json(json!({"call_id": call_id}))).into_response(),
            Err(Failure { problem, may_be_placed }) => {
                if !may_be_placed {
                    self.take(&token).await?;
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
        let (channel, call_id) = (&self.webhook.channel, notice.call.call_id.clone());
        let admit = async {
            let (slot, metadata) = self.take(&webhook::query(&request, "token")).await?;
            let reserve = || slot.map_or_else(|| channel.hub.limiter.slot(), Ok);
            channel.admit_with(notice.call, metadata.ok_or_else(unknown)?, reserve)
        };
        Ok(self.webhook.accept(&server_url, &call_id, admit).await.unwrap_or_else(|refusal| {
            refusal.logged(NAME);
            self.webhook.dialect.write(Verb::HangUp)
        }))
    }

    async fn ended(&self, request: Request) -> Result<StatusCode, Refusal> {
        let (request, _, notice) = self.webhook.read_callback(request).await?;
        if self.take(&webhook::query(&request, "token")).await?.1.is_some() {
            tracing::info!(call_id = notice.call.call_id, "an outbound call was not answered");
        }
        Ok(StatusCode::NO_CONTENT)
    }

    /// Until some node has heard of the call. A drain waits for it, or whoever picks up would find nobody there.
    async fn keep_slot(self: Arc<Self>, token: String) {
        let is_awaited = async || !matches!(self.store().note(&note_key(&token)).await, Ok(None));
        let heard_of = async {
            while is_awaited().await {
                tokio::time::sleep(LOOK_EVERY).await;
            }
        };
        let heard_of = self.webhook.channel.hub.dismissing.run_until_cancelled(heard_of);
        if tokio::time::timeout(ANSWER_DEADLINE - 2 * LOOK_EVERY, heard_of).await.is_err() {
            tracing::warn!("nothing was heard of an outbound call; check that Twilio can reach `server_url`");
        }
        self.slots.0.lock().remove(&token);
    }

    /// The slot, if this node keeps it, and the metadata, if the token is good.
    async fn take(&self, token: &str) -> Result<(Option<CallSlot>, Option<Map<String, Value>>), Refusal> {
        let slot = self.slots.0.lock().remove(token);
        let note = self.store().take_note(&note_key(token)).await?;
        Ok((slot, note.and_then(|note| serde_json::from_str(&note).ok())))
    }

    fn store(&self) -> &Store {
        self.webhook.channel.hub.agent.store()
    }
}

fn note_key(token: &str) -> String {
    format!("placed {}", secret::fingerprint(token))
}
