//! Wire protocols, admission and rate limits.

mod admission;
pub mod call;
mod carriers;
mod end_webhook;
mod hub;
mod limits;
mod load;
mod open;
mod proxies;
mod refusal;
mod rest;
pub mod secret;
mod server_url;
mod slack;
mod socketio;
mod text;
mod tickets;
pub mod twilio;
mod websocket;
mod widget;
mod wire;

pub use admission::OverTls;
pub use carriers::Microphone;
#[doc(hidden)]
pub use carriers::fuzz;
pub use carriers::{INSPECTOR, Inspector};
pub use open::{Channels, OpenError};
pub use refusal::refusals;
pub use widget::widget_file;

use axum::{Json, Router, routing::get};

async fn status() -> Json<serde_json::Value> {
    Json(serde_json::json!({"status": "ok"}))
}

fn status_route(channel: &str) -> Router {
    Router::new().route(&format!("/webhooks/{channel}/"), get(status))
}
