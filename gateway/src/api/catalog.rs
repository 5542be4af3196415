//! Catalog skills: their operations, their secrets and OAuth's Connect.

use super::{Answer, ApiError, read_object};
use crate::origin::Origin;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use maestro_core::catalog::{OperationError, SkillSecrets};
use maestro_core::tools::Tools;
use maestro_core::vault::VaultError;
use maestro_providers::http::parse_url;
use serde::Deserialize;
use serde_json::{Value, json};

/// A browser comes here without the admin token. The single-use `state` is its credential.
const CALLBACK: &str = "/oauth/callback";

type Within = Path<(String, String)>;

pub fn routes(tools: &Tools) -> Router {
    Router::new()
        .route("/api/catalog", get(list_skills))
        .route("/api/operations", get(list_operations))
        .route("/api/catalog/{skill}", get(show_skill))
        .route("/api/catalog/{skill}/operations/{id}", post(call))
        .route("/api/catalog/{skill}/secrets/{name}", put(set_secret).delete(remove_secret))
        .route("/api/catalog/{skill}/secrets/{name}/connect", post(connect))
        .with_state(tools.clone())
}

pub fn callback(tools: &Tools) -> Router {
    Router::new().route(CALLBACK, get(finish_connect)).with_state(tools.clone())
}

async fn list_skills(State(tools): State<Tools>) -> Answer {
    Ok(Json(json!({"skills": tools.registry().describe().await?})))
}

async fn list_operations(State(tools): State<Tools>) -> Answer {
    let skills = tools.registry().describe().await?;
    Ok(Json(json!({"operations": Vec::from_iter(skills.into_iter().flat_map(|skill| skill.operations))})))
}

async fn show_skill(State(tools): State<Tools>, Path(skill): Path<String>) -> Answer {
    Ok(Json(json!(tools.registry().skill(&skill)?.describe().await?)))
}

async fn call(State(tools): State<Tools>, Path((skill, id)): Within, body: Body) -> Answer {
    let output = tools.call_operation(&skill, &id, &read_object(body).await?).await?;
    Ok(Json(Value::from_iter([("output", output)])))
}

async fn set_secret(State(tools): State<Tools>, Path((skill, name)): Within, body: Body) -> Answer {
    let value = match read_object(body).await?.remove("value") {
        Some(Value::String(text)) => text,
        Some(bundle @ Value::Object(_)) => bundle.to_string(),
        _ => return Err(ApiError::bad_request(r#"send {"value": "..."}"#)),
    };
    declaring(&tools, &skill, &name)?.set(&name, &value).await?;
    show_skill(State(tools), Path(skill)).await
}

async fn remove_secret(State(tools): State<Tools>, Path((skill, name)): Within) -> Answer {
    declaring(&tools, &skill, &name)?.remove(&name).await?;
    show_skill(State(tools), Path(skill)).await
}

async fn connect(
    State(tools): State<Tools>,
    Path((skill, name)): Within,
    origin: Origin,
    body: Body,
) -> Answer {
    let own = format!("{origin}{CALLBACK}");
    let fields = read_object(body).await?;
    let redirect_uri = parse_url(fields.get("redirect_uri").and_then(Value::as_str).unwrap_or(&own))
        .map_err(|_| {
            ApiError::bad_request(format!("`redirect_uri` must be a URL that leads to {CALLBACK}"))
        })?;
    let url = declaring(&tools, &skill, &name)?.begin_connect(&name, &redirect_uri).await;
    let url = url.map_err(|reason| ApiError::new(StatusCode::CONFLICT, "cannot_connect", reason))?;
    Ok(Json(json!({"url": url.as_str(), "redirect_uri": redirect_uri.as_str()})))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Callback {
    state: String,
    code: Option<String>,
    error: String,
}

/// In plain text, since it may quote the provider.
async fn finish_connect(State(tools): State<Tools>, Query(callback): Query<Callback>) -> impl IntoResponse {
    // The code can be used once, so a closed tab must not cut the exchange short.
    let finished = tokio::spawn(async move {
        tools
            .registry()
            .finish_connect(&callback.state, callback.code.as_deref().ok_or(&*callback.error))
            .await
    });
    match finished.await.unwrap_or_else(|error| Err(error.to_string())) {
        Ok(skill) => (StatusCode::OK, format!("{skill} is connected. You can close this page.\n")),
        Err(reason) => (StatusCode::BAD_REQUEST, format!("Not connected: {reason}\n")),
    }
}

fn declaring<'a>(tools: &'a Tools, skill: &str, secret: &str) -> Result<&'a SkillSecrets, OperationError> {
    let secrets = &tools.registry().skill(skill)?.secrets;
    secrets.spec(secret).map(|_| secrets).map_err(OperationError::NotFound)
}

impl From<OperationError> for ApiError {
    fn from(error: OperationError) -> Self {
        let (status, code) = match error {
            OperationError::NotFound(_) => (StatusCode::NOT_FOUND, "not_found"),
            OperationError::Invalid(_) => (StatusCode::UNPROCESSABLE_ENTITY, "invalid_input"),
            OperationError::MissingSecret(_) => (StatusCode::CONFLICT, "missing_secret"),
            OperationError::Busy(_) => (StatusCode::SERVICE_UNAVAILABLE, "busy"),
            OperationError::Failed(_) => (StatusCode::BAD_GATEWAY, "failed"),
            OperationError::Unknown(_) => (StatusCode::GATEWAY_TIMEOUT, "outcome_unknown"),
        };
        let mut answer = Self::new(status, code, &error);
        if let OperationError::Invalid(fields) = error {
            answer.body["fields"] = json!(fields);
        }
        answer
    }
}

impl From<VaultError> for ApiError {
    fn from(error: VaultError) -> Self {
        match error {
            VaultError::Invalid(message) => Self::bad_request(message),
            _ => Self::new(StatusCode::INTERNAL_SERVER_ERROR, "vault", error),
        }
    }
}
