//! The webhook's answers.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use quick_xml::escape::escape;

pub fn busy() -> Response {
    document(r#"<Reject reason="busy"/>"#)
}

/// Twilio drops a stream URL's query, so the token travels as a parameter.
pub fn connect(url: &str, token: &str) -> Response {
    let (url, token) = (escape(url), escape(token));
    document(&format!(
        r#"<Connect><Stream url="{url}"><Parameter name="token" value="{token}"/></Stream></Connect>"#
    ))
}

fn document(verbs: &str) -> Response {
    let body = format!(r#"<?xml version="1.0" encoding="UTF-8"?><Response>{verbs}</Response>"#);
    ([(header::CONTENT_TYPE, "text/xml")], body).into_response()
}
