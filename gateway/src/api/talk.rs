//! The console's microphone. Its engines load on first use, so a project without calls pays nothing for it.

use super::{Admin, Answer, ApiError};
use crate::models::{self, Model};
use axum::Json;
use axum::extract::{Path, State, WebSocketUpgrade};
use axum::response::{IntoResponse, Response};
use maestro_channels::Inspector;
use serde_json::json;

async fn inspector(admin: &Admin) -> Result<&Inspector, ApiError> {
    let open = async || {
        let (project, channels) = (admin.agent.project(), admin.channels.clone());
        models::ensure(
            &Model::for_voice(project.integrations.channels.inspector_voice(), &project.env)?,
            &project.env,
        )
        .await?;
        anyhow::Ok(tokio::task::spawn_blocking(move || channels.inspector()).await??)
    };
    admin.inspector.get_or_try_init(open).await.map_err(|error| ApiError::conflict(format!("{error:#}")))
}

/// A browser cannot read why a socket was refused, so it asks here first.
pub async fn prepare(State(admin): State<Admin>) -> Answer {
    let (engines, call) = (inspector(&admin).await?.engines(), maestro_channels::secret::random_token());
    let conversation = format!("{}:{call}", maestro_channels::INSPECTOR);
    Ok(Json(json!({"conversation": conversation, "socket": format!("/api/talk/{call}"), "engines": engines})))
}

pub async fn connect(
    State(admin): State<Admin>,
    Path(call): Path<String>,
    upgrade: WebSocketUpgrade,
) -> Response {
    inspector(&admin).await.map(|inspector| inspector.connect(upgrade, call)).into_response()
}
