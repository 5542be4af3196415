//! The webhook's answers.

use crate::carriers::CallInfo;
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
        Verb::Dial { call, to, whisper, then } => {
            let noun = if to.starts_with("sip") { "Sip" } else { "Number" };
            let target = format!(r#"<{noun} url="{}">{}</{noun}>"#, escape(whisper), escape(to));
            let from = stand_in_number(call).map(|ours| format!(r#" callerId="{}""#, escape(ours)));
            let (then, from) = (escape(then), from.unwrap_or_default());
            format!(r#"<Dial action="{then}" timeout="{RING_SECONDS}"{from}>{target}</Dial>"#)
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

/// Twilio dials as the caller, which may fail if that is no telephone number. It then dials as the number called.
fn stand_in_number(call: &CallInfo) -> Option<&str> {
    let is_number = |phone: &&str| phone.starts_with('+');
    call.bot_phone.as_deref().filter(is_number).filter(|_| call.shown_phone().filter(is_number).is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_caller_without_a_number_is_transferred_under_ours() {
        for (from, is_ours) in [
            ("+15555550100", false),
            ("Anonymous", true),
            ("+266696687", true),
            ("sip:ann@example.com", true),
        ] {
            let (user_phone, bot_phone) = (Some(from.into()), Some("+15555550199".into()));
            let call = CallInfo { user_phone, bot_phone, ..CallInfo::default() };
            let twiml = document(Verb::Dial { call: &call, to: "+15555550123", whisper: "/w", then: "/t" });
            let twiml = crate::wire::read_body(twiml.into_body()).await.ok().unwrap();
            assert_eq!(
                str::from_utf8(&twiml).unwrap().contains(r#" callerId="+15555550199">"#),
                is_ours,
                "{from}"
            );
        }
    }
}
