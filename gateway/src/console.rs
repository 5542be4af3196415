//! `/console/`: its files, and signing in.

use crate::admin_token::AdminToken;
use crate::api::{ApiError, read_body};
use crate::origin::Origin;
use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use include_dir::{Dir, include_dir};
use serde::Deserialize;

pub const PATH: &str = "/console/";
static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/console");
/// What the sign-in page itself needs.
const OPEN_FILES: [&str; 2] = ["sign-in.css", "icon.svg"];
/// The sign-in page shows the element with this mark only after a wrong token.
const ONLY_IF_REFUSED: &str = "data-refused hidden";

#[derive(Deserialize)]
struct Link {
    key: Option<String>,
}

pub fn routes(token: AdminToken) -> Router {
    let file = async |State(token): State<AdminToken>, Path(name): Path<String>, headers: HeaderMap| {
        let admitted = if OPEN_FILES.contains(&name.as_str()) { Ok(()) } else { token.admit(&headers) };
        admitted.map(|()| serve(&name))
    };
    let sign_out = async |State(token): State<AdminToken>, headers: HeaderMap| {
        token.admit(&headers).map(|()| ([(header::SET_COOKIE, token.no_cookie())], Redirect::to(PATH)))
    };
    Router::new()
        .route("/", get(async || Redirect::to(PATH)))
        .route("/console", get(async || Redirect::to(PATH)))
        .route(PATH, get(front).post(sign_in))
        .route("/console/sign-out", post(sign_out))
        .route("/console/{*name}", get(file))
        .with_state(token)
}

async fn front(
    State(token): State<AdminToken>,
    Query(Link { key }): Query<Link>,
    origin: Origin,
    headers: HeaderMap,
) -> Response {
    match key {
        Some(key) if token.is_link_key(&key) => let_in(&token, &origin),
        _ if token.admit(&headers).is_ok() => serve("index.html"),
        _ => serve("sign-in.html"),
    }
}

async fn sign_in(State(token): State<AdminToken>, origin: Origin, form: Body) -> Result<Response, ApiError> {
    let form = read_body(form).await?;
    if url::form_urlencoded::parse(&form)
        .find(|(name, _)| name == "token")
        .is_some_and(|(_, it)| token.is(&it))
    {
        return Ok(let_in(&token, &origin));
    }
    let page = text_of("sign-in.html").unwrap_or_default().replace(ONLY_IF_REFUSED, "");
    Ok((StatusCode::UNAUTHORIZED, axum::response::Html(page)).into_response())
}

fn let_in(token: &AdminToken, origin: &Origin) -> Response {
    ([(header::SET_COOKIE, token.cookie(origin.is_secure))], Redirect::to(PATH)).into_response()
}

fn text_of(name: &str) -> Option<&'static str> {
    let of_widget = || maestro_channels::widget_file(name.strip_prefix("widget/")?);
    FILES.get_file(name).and_then(|file| file.contents_utf8()).or_else(of_widget)
}

fn serve(name: &str) -> Response {
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    text_of(name)
        .map(|text| ([(header::CONTENT_TYPE, kind)], text))
        .ok_or(StatusCode::NOT_FOUND)
        .into_response()
}
