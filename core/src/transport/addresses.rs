//! Which addresses a request may reach when nobody has vouched for its host.

use futures_util::future::BoxFuture;
use ipnet::{Ipv4Net, Ipv6Net};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, LazyLock};

/// Private, loopback, link-local, shared, reserved and multicast ranges, and Azure's host agent.
static CLOSED_V4: LazyLock<[Ipv4Net; 14]> = LazyLock::new(|| {
    [
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",
        "127.0.0.0/8",
        "168.63.129.16/32",
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "224.0.0.0/3",
    ]
    .map(|range| range.parse().expect("it is a range"))
});
/// Of global unicast: protocol assignments such as Teredo, and documentation.
static CLOSED_V6: LazyLock<[Ipv6Net; 2]> =
    LazyLock::new(|| ["2001::/23", "2001:db8::/32"].map(|range| range.parse().expect("it is a range")));

pub fn is_public(address: IpAddr) -> bool {
    let inner =
        |high: u16, low: u16| is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into());
    match address {
        IpAddr::V4(address) => !CLOSED_V4.iter().any(|range| range.contains(&address)),
        IpAddr::V6(address) => match address.segments() {
            // Mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
            [0, 0, 0, 0, 0, 0xffff, high, low]
            | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
            | [0x2002, high, low, ..] => inner(high, low),
            [0x2000..0x4000, ..] => !CLOSED_V6.iter().any(|range| range.contains(&address)),
            _ => false,
        },
    }
}

pub type Lookup = Arc<dyn Fn(String) -> BoxFuture<'static, std::io::Result<Vec<SocketAddr>>> + Send + Sync>;

pub fn system_lookup() -> Lookup {
    Arc::new(|host| Box::pin(async move { Ok(tokio::net::lookup_host((host, 0)).await?.collect()) }))
}

#[derive(Debug, thiserror::Error)]
#[error("the host has an address that is not public")]
pub struct NotPublic;

/// It judges the very addresses that are then connected to, so a second answer from DNS cannot slip past.
pub struct Resolver {
    pub lookup: Lookup,
    pub public_only: bool,
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (found, public_only) = ((self.lookup)(name.as_str().into()), self.public_only);
        Box::pin(async move {
            let addresses = found.await?;
            if public_only && !addresses.iter().all(|address| is_public(address.ip())) {
                return Err(NotPublic.into());
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}
