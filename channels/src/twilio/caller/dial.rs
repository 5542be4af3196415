//! Places a call as Twilio does: the webhook, then the stream that its TwiML names.

use super::Caller;
use super::line::{Line, Socket};
use crate::twilio::{PATH, signature};
use crate::{secret, wire};
use quick_xml::XmlVersion;
use quick_xml::events::Event;
use serde_json::{Map, Value, json};
use std::time::Duration;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout};
use tokio_tungstenite::tungstenite::client::ClientRequestBuilder;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use url::Url;

/// What Twilio allows a webhook.
const DEADLINE: Duration = Duration::from_secs(15);
const ACCOUNT: &str = "AC00000000000000000000000000000000";
const DIALLED: &str = "+15555550199";

/// A daemon's number. It can be called many times.
pub struct Dial {
    /// May hold `user:password@`.
    webhook: Url,
    auth_token: Option<String>,
    client: reqwest::Client,
}

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("that is not a daemon's address; give one like http://127.0.0.1:5005")]
    BadUrl,
    #[error("cannot reach {url}: {cause}; is `maestro run` serving there?")]
    Unreachable { url: String, cause: String },
    #[error("there is no webhook at {0}; add `twilio_media_streams` under `channels` in integrations.yml")]
    NoChannel(String),
    #[error("the call was refused ({status}): {reason}")]
    Refused { status: reqwest::StatusCode, reason: String },
    #[error("the line is busy; the daemon's log names the limit that was reached")]
    Busy,
    #[error("the webhook's answer is not TwiML with a <Stream>")]
    NoStream,
    #[error("cannot open the stream at {url}: {cause}; check the channel's `server_url`")]
    Stream { url: String, cause: String },
    #[error("there was no answer within {DEADLINE:?}")]
    NoAnswer,
}

impl Dial {
    /// `url` is the daemon's base URL, `http` unless it says otherwise, or that of the webhook itself.
    pub fn new(url: &str, auth_token: Option<String>) -> Result<Self, DialError> {
        let url = if url.contains("://") { url.into() } else { format!("http://{url}") };
        let is_http = |url: &Url| ["http", "https"].contains(&url.scheme());
        let mut webhook = Url::parse(&url).ok().filter(is_http).ok_or(DialError::BadUrl)?;
        let path = webhook.path().trim_end_matches('/');
        webhook.set_path(&format!("{}{PATH}", path.trim_suffix(PATH)));
        let client = maestro_core::model::http::builder().no_proxy().build();
        let client = client.map_err(|error| unreachable(&webhook, &error))?;
        Ok(Self { webhook, auth_token, client })
    }

    /// `from` is the caller's number.
    pub async fn call(&self, from: &str) -> Result<Caller, DialError> {
        let (dialled_at, unique) = (Instant::now(), secret::random_token());
        let (call_sid, stream_sid) = (format!("CA{unique}"), format!("MZ{unique}"));
        let connect = async {
            let (url, parameters) = read_twiml(&self.post(&call_sid, from).await?)?;
            let socket =
                self.open(&url).await.map_err(|error| DialError::Stream { url, cause: error.to_string() })?;
            Ok((socket, parameters))
        };
        let (socket, parameters) = timeout(DEADLINE, connect).await.map_err(|_| DialError::NoAnswer)??;
        let start = json!({
            "accountSid": ACCOUNT, "callSid": call_sid, "streamSid": stream_sid, "tracks": ["inbound"],
            "customParameters": parameters,
            "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1},
        });
        let (heard, (commands, orders)) = (watch::Sender::default(), mpsc::channel(1));
        let line = tokio::spawn(Line::new(socket, stream_sid, heard.clone()).run(start, orders));
        Ok(Caller { commands, heard, line, spoke_at: dialled_at })
    }

    async fn post(&self, call_sid: &str, from: &str) -> Result<String, DialError> {
        let form = [
            ("AccountSid", ACCOUNT),
            ("CallSid", call_sid),
            ("CallStatus", "ringing"),
            ("Direction", "inbound"),
            ("From", from),
            ("To", DIALLED),
        ];
        let url = without_password(&self.webhook);
        let mut request = self.client.post(self.webhook.clone()).form(&form);
        if let Some(auth_token) = &self.auth_token {
            request = request.header(signature::HEADER, signature::sign(auth_token, &url, &form));
        }
        let response = request.send().await.map_err(|error| unreachable(&self.webhook, &error))?;
        let status = response.status();
        let body = response.text().await.map_err(|error| unreachable(&self.webhook, &error))?;
        match status.as_u16() {
            200 => Ok(body),
            404 => Err(DialError::NoChannel(url)),
            _ => {
                let refusal: Value = serde_json::from_str(&body).unwrap_or_default();
                Err(DialError::Refused {
                    status,
                    reason: refusal["message"].as_str().unwrap_or("no reason").into(),
                })
            }
        }
    }

    async fn open(&self, url: &str) -> Result<Socket, Box<dyn std::error::Error + Send + Sync>> {
        let mut request = ClientRequestBuilder::new(url.parse()?);
        if let Some(auth_token) = &self.auth_token {
            request =
                request.with_header(signature::HEADER, signature::sign(auth_token, url, &[("", ""); 0]));
        }
        let config = WebSocketConfig::default().read_buffer_size(wire::READ_BUFFER_BYTES);
        Ok(tokio_tungstenite::connect_async_with_config(request, Some(config), true).await?.0)
    }
}

/// The stream's URL and parameters.
fn read_twiml(twiml: &str) -> Result<(String, Map<String, Value>), DialError> {
    let (mut reader, mut url, mut parameters) = (quick_xml::Reader::from_str(twiml), None, Map::new());
    loop {
        let tag = match reader.read_event().map_err(|_| DialError::NoStream)? {
            Event::Start(tag) | Event::Empty(tag) => tag,
            Event::Eof => return Ok((url.ok_or(DialError::NoStream)?, parameters)),
            _ => continue,
        };
        let attribute = |name| {
            let attribute = tag.try_get_attribute(name).ok()??;
            Some(attribute.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned())
        };
        match tag.name().as_ref() {
            "Reject" => return Err(DialError::Busy),
            "Stream" => url = attribute("url"),
            "Parameter" => parameters.extend(attribute("name").zip(attribute("value").map(Value::from))),
            _ => {}
        }
    }
}

fn without_password(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterQuery])
}

fn unreachable(webhook: &Url, error: &dyn std::error::Error) -> DialError {
    let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    DialError::Unreachable { url: webhook.origin().ascii_serialization(), cause: cause.to_string() }
}
