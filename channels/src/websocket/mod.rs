//! `websocket`: chat with streamed text, resumed by a token.

mod connection;
mod protocol;

use crate::refusal::{Code, Refusal};
use crate::text::TextChannel;
use crate::{admission, wire};
use axum::Router;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::{State, WebSocketUpgrade};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use connection::Connection;
use std::sync::Arc;

pub const NAME: &str = "websocket";
pub const PATH: &str = "/webhooks/websocket/websocket";

type Upgrade = Result<WebSocketUpgrade, WebSocketUpgradeRejection>;

pub fn routes(channel: TextChannel) -> Router {
    let router = Router::new().route(PATH, get(connect));
    let router = router.route("/webhooks/websocket", get(root)).route("/webhooks/websocket/", get(root));
    router.with_state(Arc::new(channel))
}

async fn root(chat: State<Arc<TextChannel>>, upgrade: Upgrade, request: Parts) -> Response {
    match upgrade {
        Ok(_) => connect(chat, upgrade, request).await,
        Err(_) => crate::status().await.into_response(),
    }
}

async fn connect(State(chat): State<Arc<TextChannel>>, upgrade: Upgrade, request: Parts) -> Response {
    accept(chat, upgrade, &request).unwrap_or_else(|refusal| refusal.logged(NAME).into_response())
}

fn accept(chat: Arc<TextChannel>, upgrade: Upgrade, request: &Parts) -> Result<Response, Refusal> {
    chat.admit(request)?;
    let upgrade =
        upgrade.map_err(|_| Refusal::new(Code::BadRequest, "this path takes a WebSocket connection"))?;
    // The token may stand in a page for all to read, so it lifts no limit here.
    let address = admission::peer(request);
    chat.latest.limiter().request(address)?;
    let tracked = chat.sockets.token();
    Ok(wire::bounded(upgrade).on_upgrade(async move |socket| {
        Connection::serve(chat, socket, address).await;
        drop(tracked);
    }))
}
