//! AudioHook's HTTP message signature.

use crate::{admission, secret};
use axum::http::request::Parts;
use base64::prelude::*;
use parking_lot::Mutex;
use std::collections::HashMap;

const COVERED: [&str; 6] = [
    "@request-target",
    "@authority",
    "audiohook-organization-id",
    "audiohook-session-id",
    "audiohook-correlation-id",
    "x-api-key",
];
const MAX_AGE_SECONDS: i64 = 10;
const SKEW_SECONDS: i64 = 3;
const SHORTEST_NONCE: usize = 22;

pub struct Verifier {
    key: Vec<u8>,
    /// Those of genuine requests that are still fresh, with the time of each.
    nonces: Mutex<HashMap<String, i64>>,
}

impl Verifier {
    /// `None` if the secret is not base64.
    pub fn new(client_secret: &str) -> Option<Self> {
        Some(Self { key: BASE64_STANDARD.decode(client_secret).ok()?, nonces: Mutex::default() })
    }

    /// `url` is the one that Genesys asked for, and `now` is in Unix seconds.
    pub fn check(&self, request: &Parts, url: &str, now: i64) -> Result<(), &'static str> {
        let header = |name| admission::header_text(request, name);
        let (input, signature) = (header("signature-input").zip(header("signature")))
            .ok_or("there is no Signature and Signature-Input, which `client_secret` requires")?;
        let unreadable = "the Signature or the Signature-Input cannot be read";
        let (label, input) = input.split_once('=').ok_or(unreadable)?;
        let signature =
            signature.strip_prefix(label).and_then(|rest| rest.strip_prefix("=:")?.strip_suffix(':'));
        let (components, parameters) =
            input.strip_prefix('(').and_then(|list| list.split_once(')')).ok_or(unreadable)?;
        let components: Vec<_> = components.split(' ').map(|name| name.trim_matches('"')).collect();
        if !COVERED.iter().all(|name| components.contains(name)) {
            return Err("the Signature-Input leaves out a required component");
        }

        let address = url.split_once("://").map_or(url, |(_, address)| address);
        let (authority, target) = address.split_at(address.find('/').unwrap_or(0));
        let mut signed = String::new();
        for name in components {
            let value = match name {
                "@request-target" => target,
                "@authority" => authority,
                name => header(name).ok_or("a header that the Signature covers is missing")?,
            };
            signed += &format!("\"{name}\": {value}\n");
        }
        signed += &format!("\"@signature-params\": {input}");
        let expected = BASE64_STANDARD.encode(secret::sign(&self.key, &[signed.as_bytes()]));
        if !secret::matches(&expected, signature.ok_or(unreadable)?) {
            return Err("the Signature is not that of this request; check `client_secret` and `server_url`");
        }

        let parameter = |name: &str| {
            let value = parameters.split(';').find_map(|item| item.strip_prefix(name)?.strip_prefix('='));
            value.map(|value| value.trim_matches('"'))
        };
        if parameter("keyid") != header("x-api-key") {
            return Err("the Signature's keyid is not the API key");
        }
        let seconds = |name| parameter(name).map(|time| time.parse::<i64>().unwrap_or(i64::MIN));
        let fresh = now - MAX_AGE_SECONDS - SKEW_SECONDS..=now + SKEW_SECONDS;
        let created = seconds("created").filter(|created| fresh.contains(created));
        let created = (created.filter(|_| seconds("expires").is_none_or(|time| time >= now - SKEW_SECONDS)))
            .ok_or("the Signature is stale; check this machine's clock")?;
        let nonce = parameter("nonce").filter(|nonce| nonce.len() >= SHORTEST_NONCE);
        let nonce = nonce.ok_or("the Signature's nonce is missing or too short")?;
        let mut nonces = self.nonces.lock();
        nonces.retain(|_, created| *created >= *fresh.start());
        match nonces.insert(nonce.into(), created) {
            Some(_) => Err("the Signature is a replay: its nonce has been used"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const URL: &str = "wss://bot.example.com/webhooks/genesys/websocket";
    const CREATED: i64 = 1_700_000_000;

    fn request(session: &str) -> Parts {
        let components = COVERED.map(|name| format!("\"{name}\"")).join(" ");
        let parameters =
            r#"keyid="key1";nonce="AAAAAAAAAAAAAAAAAAAAAAAA";alg="hmac-sha256";created=1700000000"#;
        let request = axum::http::Request::builder()
            .header("audiohook-organization-id", "org1")
            .header("audiohook-session-id", session)
            .header("audiohook-correlation-id", "cor1")
            .header("x-api-key", "key1")
            .header("signature-input", format!("sig1=({components});{parameters}"))
            .header("signature", "sig1=:zsse6nIDmTFfgrclzZVD1i9NFH0PA8MGYvQUQ9aWLL0=:");
        request.body(()).unwrap().into_parts().0
    }

    #[test]
    fn a_known_signature_passes_once_while_it_is_fresh_and_for_its_own_request() {
        let verifier = Verifier::new("ZXhhbXBsZS1zZWNyZXQ=").unwrap();
        let problem = |session, url, now| verifier.check(&request(session), url, now).err().unwrap_or("none");
        assert!(problem("ses2", URL, CREATED).contains("not that of this request"));
        assert!(
            problem("ses1", "wss://example.com/webhooks/genesys/websocket", CREATED)
                .contains("not that of this request")
        );
        assert!([CREATED - 4, CREATED + 14].iter().all(|&now| problem("ses1", URL, now).contains("stale")));
        assert_eq!(problem("ses1", URL, CREATED - 3), "none");
        assert!(problem("ses1", URL, CREATED + 13).contains("replay"));
    }
}
