//! `socketio`: Rasa's web chat protocol, over long polling and web sockets.

use crate::hub::Hub;
use crate::open::{OpenError, credential};
use crate::refusal::{Code, Refusal};
use crate::text::{self, Party, TextChannel};
use crate::{admission, secret, wire};
use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::any_service;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use maestro_config::SocketIoChannel;
use maestro_core::{BotMessage, Replies, Reply, Turn, UserInput};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use socketioxide::SocketIo;
use socketioxide::extract::{Extension, SocketRef, TryData};
use socketioxide::handler::ConnectHandler;
use socketioxide::socket::Sid;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

pub const NAME: &str = "socketio";
/// Rasa's widget raises an error on a `bot_uttered` that it cannot classify, so refusals have their own event.
const ERROR_EVENT: &str = "maestro_error";
/// A client that has not joined the namespace by then is dropped.
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);

struct Chat {
    channel: TextChannel,
    settings: SocketIoChannel,
    jwt: Option<(DecodingKey, Validation)>,
}

/// By path and namespace. They outlast a reload, since they hold the clients' sessions.
#[derive(Default)]
struct Services(Mutex<HashMap<(String, String), (Router, Current)>>);

/// The settings that apply now.
type Current = watch::Sender<Arc<Chat>>;

/// The conversation that a socket last named. It overhears it, so replies reach it after a reconnect too.
#[derive(Clone)]
struct Joined {
    party: Party,
    _stops_overhearing: Arc<DropGuard>,
}

/// A socket's admission lasts until one of these.
#[derive(Clone)]
struct Admitted {
    revoked: CancellationToken,
    left: CancellationToken,
}

/// Those of a socket's token, with whom it names as `user_id`.
#[derive(Clone)]
struct Claims(Map<String, Value>);

/// The library tells a client that it is connected a moment before the socket can answer. What the client sends
/// meanwhile waits here. `None` from then on.
#[derive(Clone)]
struct Early(Arc<Mutex<Option<Vec<Handling>>>>);

type Handling = Box<dyn FnOnce(&SocketRef) + Send>;

pub fn open(hub: &Hub, channel: TextChannel, settings: &SocketIoChannel) -> Result<Router, OpenError> {
    let jwt = settings.jwt_key.as_ref().map(|key| {
        let unfit = || OpenError::Setting {
            at: key.at.clone(),
            problem: "`jwt_key` is not a public key in PEM for this `jwt_method`",
        };
        verifier(&credential(key, &hub.agent.project().env)?, settings.jwt_method).ok_or_else(unfit)
    });
    let chat = Arc::new(Chat { channel, settings: settings.clone(), jwt: jwt.transpose()? });
    let place = (settings.path.clone(), settings.namespace.clone());
    let (router, current) =
        hub.kept::<Services>().0.lock().entry(place).or_insert_with(|| serve(&chat)).clone();
    hub.spawn_on_duty(async move { drop(current.send_replace(chat)) });
    Ok(router)
}

fn serve(chat: &Arc<Chat>) -> (Router, Current) {
    let (settings, current, turns) = (&chat.settings, Current::new(chat.clone()), TaskTracker::new());
    let (service, io) = SocketIo::builder()
        .req_path(settings.path.clone())
        .max_payload(wire::MAX_BYTES as u64)
        .ws_read_buffer_size(wire::READ_BUFFER_BYTES)
        .ws_max_message_size(wire::MAX_BYTES)
        .ws_max_frame_size(wire::MAX_BYTES)
        .connect_timeout(CONNECT_DEADLINE)
        .build_svc();
    let listening = (current.clone(), turns.clone());
    let admit = move |socket: SocketRef, TryData(auth): TryData<Value>| {
        let admitted = listening.0.borrow().admit(&socket, &auth.unwrap_or_default());
        let admitted = admitted.map(|()| listen(&socket, &listening.0, &listening.1));
        std::future::ready(admitted.map_err(|refusal| refusal.logged(NAME).message))
    };
    let connect = |socket: SocketRef| {
        connected(&socket);
        std::future::ready(())
    };
    io.ns(settings.namespace.clone(), connect.with(admit));

    let stopping = chat.channel.stopping.clone();
    chat.channel.sockets.spawn(async move {
        stopping.cancelled().await;
        turns.close();
        turns.wait().await;
        io.close().await;
    });
    let route = any_service(service).layer(from_fn_with_state(current.clone(), guard));
    let router =
        Router::new().route(&settings.path, route.clone()).route(&format!("{}/", settings.path), route);
    (router.layer(wire::any_origin()).merge(crate::status_route(NAME)), current)
}

fn verifier(key: &str, method: &str) -> Option<(DecodingKey, Validation)> {
    let key = match &method[..2] {
        "HS" => DecodingKey::from_secret(key.as_bytes()).ok()?,
        "ES" => DecodingKey::from_ec_pem(key.as_bytes()).ok()?,
        _ => DecodingKey::from_rsa_pem(key.as_bytes()).ok()?,
    };
    let mut validation = Validation::new(method.parse::<Algorithm>().ok()?);
    // `exp` and `nbf` are checked where a token has them. One meant for some audience is refused.
    (validation.required_spec_claims, validation.validate_nbf) = (Default::default(), true);
    Some((key, validation))
}

async fn guard(State(current): State<Current>, request: Request, next: Next) -> Result<Response, Refusal> {
    let (request, body) = request.into_parts();
    let sid =
        request.uri.query().and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("sid=")));
    // An open session's id is its credential, and it may go on polling for its last replies during a stop.
    if sid.is_none_or(|sid| sid.parse::<Sid>().is_err()) {
        let channel = &current.borrow().channel;
        let admitted = channel
            .pass_gate(&request)
            .and_then(|()| channel.latest.limiter().request(admission::peer(&request)));
        admitted.map_err(|refusal| refusal.logged(NAME))?;
    }
    Ok(next.run(Request::from_parts(request, body)).await)
}

impl Chat {
    fn admit(&self, socket: &SocketRef, auth: &Value) -> Result<(), Refusal> {
        self.channel.admit(socket.req_parts())?;
        socket
            .extensions
            .insert(Admitted { revoked: self.channel.revoked.clone(), left: CancellationToken::new() });
        let Some((key, validation)) = &self.jwt else { return Ok(()) };
        let refused = |problem: String| Refusal::new(Code::Unauthorized, problem);
        let token = auth["token"]
            .as_str()
            .ok_or_else(|| refused("send a JWT as `token` in the `auth` option".into()))?;
        let claims = jsonwebtoken::decode::<Value>(token, key, validation);
        let claims =
            claims.map_err(|error| refused(format!("the JWT does not pass `jwt_key`: {error}")))?.claims;
        let subject = [&claims["sub"], &claims["user"]["username"]].into_iter().find(|it| !it.is_null());
        let named = subject.map(|subject| (text::USER_ID.into(), subject.clone()));
        let claims = claims.as_object().cloned().into_iter().flatten().chain(named);
        socket.extensions.insert(Claims(claims.collect()));
        Ok(())
    }

    fn join(&self, socket: &SocketRef, session_id: Option<&str>) -> Result<Party, Refusal> {
        // Its packets may come before the task that closes it has run.
        if socket.extensions.get().is_some_and(|Admitted { revoked, .. }| revoked.is_cancelled()) {
            return Err(text::revoked());
        }
        let session = match self.settings.session_persistence {
            true => text::valid_sender(session_id.unwrap_or_default(), "session_id")?.to_owned(),
            false => socket.id.to_string(),
        };
        let claims = socket.extensions.get().map_or_default(|Claims(claims)| claims);
        // With tokens, knowing a session's id is not enough to join it.
        let subject = claims.get(text::USER_ID).map(|name| secret::fingerprint(&name.to_string()));
        let subject = self.jwt.as_ref().map(|_| subject.unwrap_or_default());
        let sender = subject.map_or_else(|| session.clone(), |subject| format!("{subject}:{session}"));
        if let Some(Joined { party, .. }) = socket.extensions.get()
            && party.id.sender == sender
        {
            return Ok(party);
        }
        let (mut party, stop) = (self.channel.party(sender), CancellationToken::new());
        party.claims = claims;
        let (mut overheard, listener) = (self.channel.conversation(&party).overhear(), socket.clone());
        let event = self.settings.bot_message_event.clone();
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            loop {
                overheard.next().await.into_iter().for_each(|message| utter(&listener, &event, message));
            }
        }));
        let _stops_overhearing = stop.drop_guard().into();
        socket.extensions.insert(Joined { party: party.clone(), _stops_overhearing });
        // Its task would keep the socket for ever.
        if !socket.connected() {
            leave(socket);
        }
        Ok(party)
    }

    fn submit(&self, socket: &SocketRef, data: &Value) -> Result<Replies, Refusal> {
        self.channel.refuse_if_stopping()?;
        let text = data["message"]
            .as_str()
            .ok_or_else(|| Refusal::new(Code::BadRequest, r#"send {"message": "TEXT"}"#))?;
        let metadata = match &data[&self.settings.metadata_key] {
            Value::String(encoded) => serde_json::from_str(encoded).ok(),
            other => other.as_object().cloned(),
        };
        let party = self.join(socket, data["session_id"].as_str())?;
        let turn = Turn { input: UserInput::Text(text.into()), metadata: metadata.unwrap_or_default() };
        self.channel.submit(&party, Some(admission::peer(socket.req_parts())), turn)
    }
}

fn connected(socket: &SocketRef) {
    socket.on_disconnect(async |socket: SocketRef| leave(&socket));
    if let Some(Admitted { revoked, left }) = socket.extensions.get().filter(|_| socket.connected()) {
        let socket = socket.clone();
        tokio::spawn(left.run_until_cancelled_owned(async move {
            revoked.cancelled().await;
            report(&socket, Err(text::revoked()));
            _ = socket.disconnect();
        }));
    }
    if let Some(Early(waiting)) = socket.extensions.get() {
        // The lock is kept, so that no later event overtakes these.
        let mut waiting = waiting.lock();
        waiting.take().into_iter().flatten().for_each(|handle| handle(socket));
    }
}

/// `handle` has run before the next event is read, which keeps a socket's messages in order.
fn on(socket: &SocketRef, event: String, handle: impl Fn(&SocketRef, Value) + Clone + Send + Sync + 'static) {
    socket.on(event, move |socket: SocketRef, Extension(Early(waiting)), TryData(data): TryData<Value>| {
        let (handle, data) = (handle.clone(), data.unwrap_or_default());
        match &mut *waiting.lock() {
            Some(waiting) => waiting.push(Box::new(move |socket| handle(socket, data))),
            None => handle(&socket, data),
        }
        std::future::ready(())
    });
}

fn listen(socket: &SocketRef, current: &Current, turns: &TaskTracker) {
    socket.extensions.insert(Early(Arc::new(Mutex::new(Some(Vec::new())))));
    let chat = current.clone();
    on(socket, "session_request".into(), move |socket, data| {
        let id = data["session_id"].as_str().map_or_else(secret::random_token, String::from);
        let joined = chat.borrow().join(socket, Some(&id));
        report(socket, joined.map(|_| drop(socket.emit("session_confirm", &id))));
    });
    let (chat, turns, event) =
        (current.clone(), turns.clone(), current.borrow().settings.user_message_event.clone());
    let last_relay = Arc::new(Mutex::new(None));
    on(socket, event, move |socket, data| {
        let chat = chat.borrow().clone();
        let started = chat.submit(socket, &data);
        let event = chat.settings.bot_message_event.clone();
        let start_relay = |replies| {
            let mut last = last_relay.lock();
            *last = Some(turns.spawn(relay(last.take(), socket.clone(), event, replies)));
        };
        report(socket, started.map(start_relay));
    });
}

fn leave(socket: &SocketRef) {
    socket.extensions.remove::<Joined>();
    if let Some(Admitted { left, .. }) = socket.extensions.get() {
        left.cancel();
    }
}

/// Waits for the `earlier` turn's, since tasks may run in any order.
async fn relay(earlier: Option<JoinHandle<()>>, socket: SocketRef, event: String, mut replies: Replies) {
    if let Some(earlier) = earlier {
        _ = earlier.await;
    }
    while let Some(reply) = replies.next().await {
        if let Reply::Message(message) = reply {
            utter(&socket, &event, message);
        }
    }
}

fn utter(socket: &SocketRef, name: &str, BotMessage { text, buttons, .. }: BotMessage) {
    let mut event = json!({"text": text});
    if !buttons.is_empty() {
        let reply = |button: maestro_core::Button| json!({"content_type": "text", "title": button.title, "payload": button.payload});
        event["quick_replies"] = buttons.into_iter().map(reply).collect();
    }
    // A client that has gone or stopped reading misses it.
    _ = socket.emit(name, &event);
}

fn report(socket: &SocketRef, outcome: Result<(), Refusal>) {
    if let Err(refusal) = outcome {
        _ = socket.emit(ERROR_EVENT, &refusal.logged(NAME));
    }
}
