//! A call's recordings, on this node.

use super::{Admin, ApiError, Named, medium_of};
use axum::extract::{Path, Request, State};
use axum::response::{IntoResponse, Response};
use maestro_core::{ConversationId, Medium};
use std::io::ErrorKind;
use tower_http::services::ServeFile;

pub async fn names(admin: &Admin, id: &ConversationId) -> Result<Vec<String>, ApiError> {
    if medium_of(&id.channel) != Medium::Voice {
        return Ok(Vec::new());
    }
    let (folder, wanted) =
        (admin.agent.project().recordings_dir(), format!("{}-{}.wav", id.channel, id.sender));
    let files = tokio::task::block_in_place(|| {
        let names = folder.read_dir()?.flatten().filter_map(|file| file.file_name().into_string().ok());
        // The time comes first, and has no dash.
        let mut names =
            Vec::from_iter(names.filter(|name| name.split_once('-').is_some_and(|(_, rest)| rest == wanted)));
        names.sort();
        std::io::Result::Ok(names)
    });
    match files {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        files => files.map_err(ApiError::unavailable),
    }
}

pub async fn serve(
    State(admin): State<Admin>,
    Named(id): Named,
    Path((_, name)): Path<(String, String)>,
    request: Request,
) -> Result<Response, ApiError> {
    if !names(&admin, &id).await?.contains(&name) {
        return Err(ApiError::not_found("this node has no such recording"));
    }
    let mut file = ServeFile::new(admin.agent.project().recordings_dir().join(name));
    file.try_call(request).await.map(IntoResponse::into_response).map_err(ApiError::unavailable)
}
