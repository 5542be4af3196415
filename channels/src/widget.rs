//! Serves the chat and voice widget. Its files are public; the channels that it connects to admit or refuse.

use crate::wire;
use axum::http::header;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;

pub const PATH: &str = "/widget/";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 7] = [
    ("/widget.js", SCRIPT, include_str!("../widget/widget.js")),
    ("/widget/panel.js", SCRIPT, include_str!("../widget/panel.js")),
    ("/widget/chat.js", SCRIPT, include_str!("../widget/chat.js")),
    ("/widget/voice.js", SCRIPT, include_str!("../widget/voice.js")),
    ("/widget/capture.js", SCRIPT, include_str!("../widget/capture.js")),
    ("/widget/panel.css", "text/css; charset=utf-8", include_str!("../widget/panel.css")),
    (PATH, "text/html; charset=utf-8", include_str!("../widget/index.html")),
];

/// The console plays and captures audio with these too.
pub fn widget_file(name: &str) -> Option<&'static str> {
    FILES.into_iter().find(|(path, ..)| path.strip_prefix(PATH) == Some(name)).map(|(.., body)| body)
}

pub fn routes(has_chat: bool, has_voice: bool) -> Router {
    let channels = get(async move || Json(json!({"chat": has_chat, "voice": has_voice})));
    let router = FILES.into_iter().fold(Router::new(), |router, (path, kind, body)| {
        let headers = [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "no-cache")];
        router.route(path, get(async move || (headers, body)))
    });
    router.route("/widget/channels.json", channels).layer(wire::any_origin())
}
