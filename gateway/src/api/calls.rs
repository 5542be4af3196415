//! Phoning somebody.

use super::{Admin, ApiError};
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;

const NOT_SET_UP: &str = "add `account_sid` and `from_number` under `channels.twilio_media_streams`";

pub async fn place(State(admin): State<Admin>, body: Body) -> Result<Response, ApiError> {
    let not_set_up = || ApiError::new(StatusCode::NOT_FOUND, "not_set_up", NOT_SET_UP);
    Ok(admin.channels.dialler().ok_or_else(not_set_up)?.place(body).await)
}
