//! The client's address, where a trusted proxy stands in between.

use axum::Router;
use axum::extract::{ConnectInfo, Request};
use axum::http::HeaderMap;
use ipnet::IpNet;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

pub fn trusting(router: Router, proxies: &[IpNet]) -> Router {
    if proxies.is_empty() {
        return router;
    }
    let proxies: Arc<[IpNet]> = proxies.into();
    router.layer(axum::middleware::map_request(move |request: Request| {
        let (mut request, body) = request.into_parts();
        if let Some(ConnectInfo(peer)) = request.extensions.get_mut::<ConnectInfo<SocketAddr>>() {
            peer.set_ip(client(peer.ip(), &request.headers, &proxies));
        }
        std::future::ready(Request::from_parts(request, body))
    }))
}

/// Each proxy appends the address that it was reached from. What stands before a stranger's is their own word.
fn client(peer: IpAddr, headers: &HeaderMap, proxies: &[IpNet]) -> IpAddr {
    let lines = headers.get_all("x-forwarded-for").iter();
    let mut hops = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b',')).rev();
    let address = |hop: &[u8]| {
        let hop = str::from_utf8(hop).ok()?.trim();
        hop.parse().or_else(|_| hop.parse().map(|with_port: SocketAddr| with_port.ip())).ok()
    };
    let mut client = peer;
    while proxies.iter().any(|proxy| proxy.contains(&client.to_canonical()))
        && let Some(earlier) = hops.next().and_then(address)
    {
        client = earlier;
    }
    client
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_trusted_proxies_wrote_is_believed() {
        let proxies = ["198.51.100.0/24".parse().unwrap()];
        for (peer, lines, expected) in [
            ("192.0.2.1", &["203.0.113.9"][..], "192.0.2.1"),
            ("198.51.100.1", &[], "198.51.100.1"),
            ("198.51.100.1", &["203.0.113.9, 192.0.2.1"], "192.0.2.1"),
            ("198.51.100.1", &["é, 192.0.2.1"], "192.0.2.1"),
            ("::ffff:198.51.100.1", &["203.0.113.9", "192.0.2.1:4711, 198.51.100.2"], "192.0.2.1"),
            ("198.51.100.1", &["[2001:db8::1]:80"], "2001:db8::1"),
            ("198.51.100.1", &["192.0.2.1, unknown"], "198.51.100.1"),
        ] {
            let line =
                |line: &&str| ("x-forwarded-for".parse().unwrap(), line.as_bytes().try_into().unwrap());
            let found = client(peer.parse().unwrap(), &lines.iter().map(line).collect(), &proxies);
            assert_eq!(found.to_string(), expected, "{lines:?}");
        }
    }
}
