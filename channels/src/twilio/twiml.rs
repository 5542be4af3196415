//! The webhook's answers.

use crate::carriers::webhook::{RING_SECONDS, Verb};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use quick_xml::escape::escape;

pub fn document(verb: Verb<'_>) -> Response {
    let verbs = match verb {
        Verb::Busy => r#"<Reject reason="busy"/>"#.into(),
        // Twilio drops a stream URL's query, so the token travels as a parameter.
        Verb::Stream { url, token, then } => {
            let action = then.map(|then| format!(r#" action="{}""#, escape(then))).unwrap_or_default();
            let parameter = format!(r#"<Parameter name="token" value="{}"/>"#, escape(token));
            format!(r#"<Connect{action}><Stream url="{}">{parameter}</Stream></Connect>"#, escape(url))
        }
        Verb::Dial { to, whisper, then } => {
            let noun = if to.starts_with("sip") { "Sip" } else { "Number" };
            let target = format!(r#"<{noun} url="{}">{}</{noun}>"#, escape(whisper), escape(to));
            format!(r#"<Dial action="{}" timeout="{RING_SECONDS}">{target}</Dial>"#, escape(then))
        }
        Verb::Whisper("") => String::new(),
        // XML has no way to write most control characters.
        Verb::Whisper(text) => {
            let is_unfit = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
            format!("<Say>{}</Say>", escape(text.replace(is_unfit, " ")))
        }
        Verb::HangUp => "<Hangup/>".into(),
    };
    let body = format!(r#"<?xml version="1.0" encoding="UTF-8"?><Response>{verbs}</Response>"#);
    ([(header::CONTENT_TYPE, "text/xml")], body).into_response()
}
