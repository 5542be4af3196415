//! `twilio_media_streams`: a webhook that admits a call, then a socket that carries it.

pub mod caller;
mod dialler;
mod frames;
mod signature;
mod stream;
mod twiml;

pub use dialler::Dialler;

use crate::carriers::webhook::{Dialect, Notice, Verb};
use crate::refusal::{Code, Refusal};
use crate::server_url::ServerUrl;
use crate::{admission, secret};
use axum::http::request::Parts;
use axum::response::Response;
use std::borrow::Cow;
use stream::MediaStream;

pub(crate) const NAME: &str = "twilio_media_streams";
pub(crate) const PATH: &str = "/webhooks/twilio_media_streams/webhook";
const FIELDS: [&str; 7] =
    ["CallSid", "From", "To", "Direction", "CallStatus", "DialCallStatus", "AnsweredBy"];

type Form<'a> = [(Cow<'a, str>, Cow<'a, str>)];

pub(crate) struct Twilio {
    pub auth_token: Option<String>,
}

impl Dialect for Twilio {
    type Codec = MediaStream;
    const SUBPROTOCOL: Option<&str> = None;

    fn read(&self, request: &Parts, server_url: &ServerUrl, body: &[u8]) -> Result<Notice, Refusal> {
        let form: Vec<_> = url::form_urlencoded::parse(body).collect();
        self.check_signature(request, server_url, &form)?;
        let field = |name: &str| form.iter().find(|(key, _)| key == name).map(|(_, value)| value.to_string());
        let mut notice = Notice::read(FIELDS, field)?;
        // Whoever picked up has hung up during the whisper.
        notice.has_dial_failed |= field("DialBridged").as_deref() == Some("false");
        Ok(notice)
    }

    fn write(&self, verb: Verb<'_>) -> Response {
        twiml::document(verb)
    }

    fn codec(&self) -> MediaStream {
        MediaStream::default()
    }

    fn credentials(codec: &mut MediaStream) -> Option<(String, String)> {
        codec.credentials.take()
    }
}

impl Twilio {
    fn check_signature(&self, request: &Parts, server_url: &ServerUrl, form: &Form) -> Result<(), Refusal> {
        let Some(auth_token) = &self.auth_token else { return Ok(()) };
        let urls = server_url.spellings(request.uri.path_and_query().map_or(PATH, |target| target.as_str()));
        let problem = match admission::header_text(request, signature::HEADER) {
            Some(given)
                if urls.iter().any(|url| secret::matches(&signature::sign(auth_token, url, form), given)) =>
            {
                return Ok(());
            }
            Some(_) => format!(
                "the X-Twilio-Signature is not that of {}; check `auth_token` and `server_url`",
                server_url.http(request.uri.path())
            ),
            None => "there is no X-Twilio-Signature, which `auth_token` requires".into(),
        };
        Err(Refusal::new(Code::Forbidden, problem))
    }
}
