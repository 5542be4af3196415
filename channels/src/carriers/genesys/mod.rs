//! `genesys`: AudioHook version 2, as Genesys Cloud's Audio Connector speaks it.

mod session;
mod signature;

pub use session::Session;
pub use signature::Verifier;

use super::stream::Stream;
use super::{CallInfo, VoiceChannel};
use crate::call::Carrier;
use crate::refusal::{Code, Refusal};
use crate::{admission, secret};
use axum::Router;
use axum::extract::WebSocketUpgrade;
use axum::extract::ws::WebSocket;
use axum::http::request::Parts;
use axum::routing::get;
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;

pub const NAME: &str = "genesys";
pub const PATH: &str = "/webhooks/genesys/websocket";
/// The conversation id of a connection test.
const PROBE: &str = "00000000-0000-0000-0000-000000000000";
const PROBE_DEADLINE: Duration = Duration::from_secs(10);

pub struct Genesys {
    pub channel: Arc<VoiceChannel>,
    pub api_key: String,
    pub verifier: Option<Verifier>,
}

impl Genesys {
    pub fn routes(self) -> Router {
        let genesys = Arc::new(self);
        let connect = async move |upgrade: WebSocketUpgrade, request: Parts| {
            genesys.authenticate(&request).map_err(|refusal| refusal.logged(NAME))?;
            let channel = genesys.channel.clone();
            Ok::<_, Refusal>(genesys.channel.upgrade(upgrade, |socket| serve(channel, socket)))
        };
        Router::new().route(PATH, get(connect))
    }

    fn authenticate(&self, request: &Parts) -> Result<(), Refusal> {
        self.channel.gate.admit(&self.channel.hub, request)?;
        let refuse = |problem| Refusal::new(Code::Unauthorized, problem);
        if !admission::header_text(request, "x-api-key")
            .is_some_and(|key| secret::matches(&self.api_key, key))
        {
            return Err(refuse("the X-API-KEY is missing, or is not this channel's `api_key`"));
        }
        let Some(verifier) = &self.verifier else { return Ok(()) };
        let target = request.uri.path_and_query().map_or(PATH, |target| target.as_str());
        let url = self.channel.server_url(request)?.socket(target);
        verifier.check(request, &url, super::unix_time()).map_err(refuse)
    }
}

async fn serve(channel: Arc<VoiceChannel>, socket: WebSocket) {
    let mut stream = Stream::new(&channel, socket, Session::new());
    let open = match stream.opening(|session| session.open.take()).await {
        Ok(open) => open,
        Err(refusal) => return stream.refuse(refusal).await,
    };
    let media = open["media"].as_array().into_iter().flatten().find(|media| {
        media["format"] == "PCMU" && media["rate"] == 8000 && media["channels"] == json!(["external"])
    });
    let opened = json!({"startPaused": false, "media": Vec::from_iter(media)});
    let call_id = open["conversationId"].as_str().unwrap_or_default().to_owned();
    if call_id == PROBE {
        stream.outbox.push_back(stream.codec.frame("opened", opened));
        _ = stream.until(PROBE_DEADLINE, |_| None::<()>).await;
        return stream.close().await;
    }
    let phone = |name| Some(open["participant"][name].as_str()?.trim_start_matches("tel:").to_owned());
    let call =
        CallInfo { call_id, user_phone: phone("ani"), bot_phone: phone("dnis"), ..CallInfo::default() };
    let no_media =
        || Refusal::new(Code::BadRequest, "the caller's channel is not offered as PCMU at 8000 Hz");
    match media.ok_or_else(no_media).and_then(|_| channel.admit(call, None)) {
        Ok(admitted) => {
            stream.outbox.push_back(stream.codec.frame("opened", opened));
            admitted.run(stream).await;
        }
        Err(refusal) => {
            stream.codec.disconnect = json!({"reason": "error", "info": refusal.logged(NAME).message});
            stream.close().await;
        }
    }
}
