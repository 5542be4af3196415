//! Who gets in: the one rule that every channel applies.

use crate::hub::Hub;
use crate::refusal::{Code, Refusal};
use crate::secret;
use crate::server_url::ServerUrl;
use axum::extract::ConnectInfo;
use axum::http::header;
use axum::http::request::Parts;
use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

/// Besides `x-forwarded-*`.
const FORWARDING_HEADERS: [&str; 6] =
    ["forwarded", "via", "x-real-ip", "x-client-ip", "true-client-ip", "cf-connecting-ip"];

/// Marks a request that came over the daemon's own TLS.
#[derive(Clone)]
pub struct OverTls;

pub struct Gate {
    pub channel: &'static str,
    /// The key that gives this channel a credential.
    pub credential_key: &'static str,
    /// The channel checks a credential of its own on every request that passes.
    pub has_credential: bool,
    pub public: bool,
    /// Some channel has a `server_url` that is not loopback, so a request that looks local may be a proxy's.
    pub is_proxied: bool,
}

impl Gate {
    pub fn admit(&self, hub: &Hub, request: &Parts) -> Result<(), Refusal> {
        if hub.stopping.is_cancelled() {
            return Err(Refusal::stopping());
        }
        self.admit_under_way(request)
    }

    /// For a request that belongs to a call which is under way, and which a stop lets finish.
    pub fn admit_under_way(&self, request: &Parts) -> Result<(), Refusal> {
        if self.has_credential || self.public {
            return Ok(());
        }
        self.local_url(request).map(drop).map_err(|reason| {
            let message =
                format!("this channel serves only direct local requests, and {reason}; {}", self.fix());
            Refusal::new(Code::Forbidden, message)
        })
    }

    /// The address that a direct local request was sent to, or why the request is not one.
    pub fn local_url(&self, request: &Parts) -> Result<ServerUrl, &'static str> {
        let headers = &request.headers;
        let loopback = |url: &str| ServerUrl::parse(url).filter(ServerUrl::is_loopback);
        let forwards = |name: &str| name.starts_with("x-forwarded-") || FORWARDING_HEADERS.contains(&name);
        if self.is_proxied {
            Err("none counts as local while a channel has a `server_url` that is not loopback")
        } else if !peer(request).is_loopback() {
            Err("this one came from another machine")
        } else if headers.keys().any(|name| forwards(name.as_str())) {
            Err("this one has a proxy's forwarding header")
        } else if headers
            .get_all(header::ORIGIN)
            .iter()
            .any(|url| url.to_str().ok().and_then(loopback).is_none())
        {
            Err("this one has a foreign Origin")
        } else {
            let host = header_text(request, "host").filter(|host| !host.contains(['@', '/', '\\', '?', '#']));
            let scheme = if request.extensions.get::<OverTls>().is_some() { "https" } else { "http" };
            host.and_then(|host| loopback(&format!("{scheme}://{host}")))
                .ok_or("this one's Host is not local")
        }
    }

    /// What the start-up log says of a channel without a credential.
    pub fn notice(&self) -> Option<String> {
        let Self { channel, credential_key, .. } = self;
        let notice = match (self.public, self.is_proxied) {
            (true, _) => {
                format!("is open to anyone; add `{credential_key}` under `channels.{channel}` to close it")
            }
            (false, true) => format!("serves nobody, since a `server_url` is not loopback; {}", self.fix()),
            (false, false) => format!("serves only this machine; to serve others, {}", self.fix()),
        };
        (!self.has_credential).then(|| format!("{channel} has no credential and {notice}"))
    }

    fn fix(&self) -> String {
        format!("add `{}` (or `public: true`) under `channels.{}`", self.credential_key, self.channel)
    }
}

/// A request whose peer is unknown counts as remote.
pub fn peer(request: &Parts) -> IpAddr {
    let peer = request.extensions.get::<ConnectInfo<SocketAddr>>();
    peer.map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.ip().to_canonical())
}

pub fn header_text<'a>(request: &'a Parts, name: &str) -> Option<&'a str> {
    request.headers.get(name)?.to_str().ok()
}

/// What follows `scheme` in the `Authorization` header.
pub fn authorization<'a>(request: &'a Parts, scheme: &str) -> Option<&'a str> {
    let (given, credential) = header_text(request, "authorization")?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(credential.trim())
}

/// Takes the token from the query too, since a browser cannot set a socket's headers.
pub fn check_token(request: &Parts, token: &str) -> Result<(), Refusal> {
    let query = url::form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
    let in_query = || query.into_iter().find(|(name, _)| name == "token").map(|(_, value)| value);
    let problem = match authorization(request, "Bearer").map(Cow::from).or_else(in_query) {
        Some(given) if secret::matches(token, &given) => return Ok(()),
        Some(_) => "the token is not this channel's `token`",
        None => "send this channel's `token` as `Authorization: Bearer ...`",
    };
    Err(Refusal::unauthorized("Bearer", problem))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn local_url(peer: &str, headers: &[(&str, &str)]) -> Result<ServerUrl, &'static str> {
        let peer = ConnectInfo(SocketAddr::new(peer.parse().unwrap(), 4000));
        let request = axum::http::Request::builder().extension(peer);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let gate = Gate {
            channel: "rest",
            credential_key: "token",
            has_credential: false,
            public: false,
            is_proxied: false,
        };
        gate.local_url(&request.body(()).unwrap().into_parts().0)
    }

    #[test]
    fn only_a_loopback_peer_is_local() {
        for (peer, is_local) in [
            ("127.0.0.1", true),
            ("::1", true),
            ("::ffff:127.0.0.1", true),
            ("192.0.2.7", false),
            ("2001:db8::1", false),
        ] {
            assert_eq!(local_url(peer, &[("host", "localhost")]).is_ok(), is_local, "{peer}");
        }
    }

    #[test]
    fn a_host_or_an_origin_that_only_resembles_loopback_is_foreign() {
        for host in ["localhost:5005", "LOCALHOST", "127.0.0.1:1", "[::1]:5005", "app.localhost"] {
            assert!(
                local_url("::1", &[("host", host), ("origin", &format!("http://{host}"))]).is_ok(),
                "{host}"
            );
        }
        for host in
            ["", "localhost.example.com", "127.0.0.1.example.com", "notlocalhost", "localhost@example.com"]
        {
            assert!(local_url("::1", &[("host", host)]).is_err(), "{host}");
            assert!(
                local_url("::1", &[("host", "localhost"), ("origin", &format!("http://{host}"))]).is_err()
            );
        }
        assert!(local_url("::1", &[("host", "example.com@localhost")]).is_err());
        assert!(local_url("::1", &[]).is_err());
    }
}
