//! Azure Speech. Microsoft documents only its SDK, so the frames are those that its JavaScript SDK sends.

mod recognition;
mod synthesis;

use super::settings::{Credential, Settings};
use crate::Error;
use crate::link::fresh_id;
pub use recognition::recognizer;
use serde_json::{Value, json};
use std::time::Duration;
pub use synthesis::voice;
use tokio_tungstenite::tungstenite::Message;
use url::Url;

const SUBSCRIPTION: Credential = ("ocp-apim-subscription-key", "");
/// For a language that is given without a country, and whose code is not also that of one.
const COUNTRIES: &str =
    "en-US ar-SA cs-CZ da-DK el-GR he-IL hi-IN ja-JP ko-KR nb-NO pt-BR sv-SE uk-UA vi-VN zh-CN";

/// `service` is `stt` or `tts`.
fn url(settings: Settings, scheme: &str, service: &str, path: &str) -> Result<Url, Error> {
    let region = settings.option("speech_region").as_str().unwrap_or("eastus");
    if !region.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Err(settings.wrong("`speech_region` must be a region's identifier, such as westeurope"));
    }
    let mut url = settings.url(scheme, &format!("{region}.{service}.speech.microsoft.com"), path)?;
    // A resource's own domain has every service, each under its name.
    let is_own_domain = url.domain().is_some_and(|host| host.contains(".cognitiveservices.azure."));
    if is_own_domain && !url.path().starts_with(&format!("/{service}/")) {
        url.set_path(&format!("/{service}{}", url.path()));
    }
    Ok(url)
}

fn locale(settings: Settings) -> String {
    let language = settings.engine.language.replace('_', "-");
    if language.contains('-') {
        return language;
    }
    let language = language.to_lowercase();
    let usual = COUNTRIES.split(' ').find(|locale| locale[..2] == language);
    usual.map_or_else(|| format!("{language}-{}", language.to_uppercase()), String::from)
}

fn head(path: &str, request: &str, content_type: Option<&str>) -> String {
    let content_type = content_type.map(|kind| format!("Content-Type: {kind}\r\n")).unwrap_or_default();
    let now = jiff::Timestamp::now();
    format!("Path: {path}\r\nX-RequestId: {request}\r\nX-Timestamp: {now:.3}\r\n{content_type}")
}

fn text_frame(path: &str, request: &str, content_type: &str, body: &str) -> Message {
    Message::text(format!("{}\r\n{body}", head(path, request, Some(content_type))))
}

fn json_frame(path: &str, request: &str, body: &Value) -> Message {
    text_frame(path, request, "application/json", &body.to_string())
}

/// The first frame of a connection.
fn configuration(mut body: Value) -> Message {
    let version = env!("CARGO_PKG_VERSION");
    body["context"] = json!({"system": {"name": "maestro", "version": version},
        "os": {"platform": std::env::consts::OS, "name": std::env::consts::OS, "version": ""}});
    json_frame("speech.config", &fresh_id(), &body)
}

struct Frame<'a> {
    head: &'a str,
    body: &'a [u8],
}

impl<'a> Frame<'a> {
    fn of_text(text: &'a str) -> Option<Self> {
        text.split_once("\r\n\r\n").map(|(head, body)| Self { head, body: body.as_bytes() })
    }

    fn of_binary(bytes: &'a [u8]) -> Option<Self> {
        let (length, rest) = bytes.split_first_chunk()?;
        let (head, body) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
        Some(Self { head: str::from_utf8(head).ok()?, body })
    }

    /// In lower case.
    fn header(&self, wanted: &str) -> Option<String> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(':'));
        headers
            .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
            .map(|(_, value)| value.trim().to_lowercase())
    }

    fn json(&self) -> Value {
        serde_json::from_slice(self.body).unwrap_or_default()
    }
}

/// `Offset` plus `Duration`, which are in ticks of 100 ns.
fn end_of(span: &Value) -> Duration {
    super::seconds(["Offset", "Duration"].iter().filter_map(|key| span[key].as_f64()).sum::<f64>() / 1e7)
}

#[cfg(test)]
mod tests {
    use super::*;
    use maestro_config::{Env, Location, Setting, SpeechEngine};

    #[test]
    fn a_resources_own_domain_gets_the_services_name_in_its_path() {
        for (endpoint, expected) in [
            (None, "wss://eastus.stt.speech.microsoft.com/v1"),
            (
                Some("https://shop.cognitiveservices.azure.com/"),
                "wss://shop.cognitiveservices.azure.com/stt/v1",
            ),
            (
                Some("shop.cognitiveservices.azure.com/stt/v2"),
                "wss://shop.cognitiveservices.azure.com/stt/v2",
            ),
        ] {
            let (model, voice, api_key, options, limits, at) = Default::default();
            let endpoint = endpoint.map(|text| Setting::new(text, Location::default()));
            let (name, language) = ("azure".into(), "en".into());
            let engine =
                SpeechEngine { name, language, model, voice, endpoint, api_key, options, limits, at };
            let settings = Settings { engine: &engine, env: &Env::default() };
            assert_eq!(url(settings, "ws", "stt", "/v1").unwrap().as_str(), expected);
        }
    }
}
