//! `POST /api/calls`, which phones somebody.

use crate::admin_token::AdminToken;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};
use maestro_channels::twilio::Dialler;
use serde_json::json;

const NOT_SET_UP: &str = "add `account_sid` and `from_number` under `channels.twilio_media_streams`";

pub fn routes(token: AdminToken, dialler: Option<Dialler>) -> Router {
    let place = async move |headers: HeaderMap, body: Body| match (token.admit(&headers), dialler) {
        (Err(refusal), _) => refusal.into_response(),
        (Ok(()), Some(dialler)) => dialler.place(body).await,
        (Ok(()), None) => {
            (StatusCode::NOT_FOUND, Json(json!({"error": "not_set_up", "message": NOT_SET_UP})))
                .into_response()
        }
    };
    Router::new().route("/api/calls", post(place))
}
