//! Places a call as Twilio does: the webhook, then the stream that its TwiML names.

use super::Caller;
use super::line::{Line, Socket};
use super::twiml::Twiml;
use crate::twilio::{PATH, signature};
use crate::{secret, wire};
use serde_json::{Value, json};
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
#[derive(Clone)]
pub struct Dial {
    /// May hold `user:password@`.
    webhook: Url,
    auth_token: Option<String>,
    client: reqwest::Client,
}

/// Where the agent sent a call, and what was read to whoever picked up.
pub struct Transferred {
    pub to: String,
    pub summary: String,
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
    #[error("the daemon takes only signed calls; give its `auth_token` in --auth-token or TWILIO_AUTH_TOKEN")]
    Unsigned,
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
            let twiml = self.post(self.webhook.as_str(), &call_sid, from, ("CallStatus", "ringing")).await?;
            let lack = if twiml.is_busy { DialError::Busy } else { DialError::NoStream };
            let url = twiml.stream.ok_or(lack)?;
            let socket =
                self.open(&url).await.map_err(|error| DialError::Stream { url, cause: error.to_string() })?;
            Ok((socket, twiml.parameters, twiml.action))
        };
        let (socket, parameters, action) =
            timeout(DEADLINE, connect).await.map_err(|_| DialError::NoAnswer)??;
        let start = json!({
            "accountSid": ACCOUNT, "callSid": call_sid, "streamSid": stream_sid, "tracks": ["inbound"],
            "customParameters": parameters,
            "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1},
        });
        let (heard, (commands, orders)) = (watch::Sender::default(), mpsc::channel(1));
        let line = Line::new(socket, stream_sid, heard.clone());
        let (dial, from, caller) = (self.clone(), from.to_owned(), commands.downgrade());
        let line = tokio::spawn(async move {
            line.run(start, orders).await;
            let action = action.filter(|_| caller.strong_count() > 0)?;
            dial.take_transfer(&action, &call_sid, &from).await.transpose()
        });
        Ok(Caller { commands, heard, line, spoke_at: dialled_at })
    }

    /// Asks what follows a stream that the agent closed. If that is a dial, it plays a desk that picks up.
    async fn take_transfer(
        &self,
        action: &str,
        call_sid: &str,
        from: &str,
    ) -> Result<Option<Transferred>, DialError> {
        let going_on = ("CallStatus", "in-progress");
        let dial = self.post(action, call_sid, from, going_on).await?;
        let Some((whisper, action)) = dial.whisper.zip(dial.action) else { return Ok(None) };
        let summary = self.post(&whisper, call_sid, from, going_on).await?.text;
        self.post(&action, call_sid, from, ("DialCallStatus", "completed")).await?;
        Ok(Some(Transferred { to: dial.text, summary }))
    }

    async fn post(
        &self,
        url: &str,
        call_sid: &str,
        from: &str,
        status: (&str, &str),
    ) -> Result<Twiml, DialError> {
        let target = Url::parse(url).map_err(|_| DialError::BadUrl)?;
        let form = [
            ("AccountSid", ACCOUNT),
            ("CallSid", call_sid),
            status,
            ("Direction", "inbound"),
            ("From", from),
            ("To", DIALLED),
        ];
        let url = without_password(&target);
        let mut request = self.client.post(target.clone()).timeout(DEADLINE).form(&form);
        if let Some(auth_token) = &self.auth_token {
            request = request.header(signature::HEADER, signature::sign(auth_token, &url, &form));
        }
        let response = request.send().await.map_err(|error| unreachable(&target, &error))?;
        let status = response.status();
        let body = response.text().await.map_err(|error| unreachable(&target, &error))?;
        match status.as_u16() {
            200 => Twiml::read(&body).ok_or(DialError::NoStream),
            403 if body.contains("there is no X-Twilio-Signature") => Err(DialError::Unsigned),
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

fn without_password(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterQuery])
}

fn unreachable(webhook: &Url, error: &dyn std::error::Error) -> DialError {
    let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    DialError::Unreachable { url: webhook.origin().ascii_serialization(), cause: cause.to_string() }
}
