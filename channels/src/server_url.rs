//! The address at which the outside world reaches a channel.

use url::{Host, Url};

/// An `http` or `https` URL, perhaps with a path that a proxy strips.
#[derive(Debug, Clone)]
pub struct ServerUrl(Url);

impl ServerUrl {
    /// A bare host implies TLS.
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("https", text.trim()));
        let scheme = match scheme.to_ascii_lowercase().as_str() {
            "https" | "wss" => "https",
            "http" | "ws" => "http",
            _ => return None,
        };
        Url::parse(&format!("{scheme}://{rest}")).ok().map(Self)
    }

    pub fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
            None => false,
        }
    }

    pub fn http(&self, path: &str) -> String {
        self.with_port(self.0.port(), path)
    }

    pub fn socket(&self, path: &str) -> String {
        self.http(path).replacen("http", "ws", 1)
    }

    /// Carriers differ on whether the URL that they sign has a port.
    pub fn spellings(&self, path: &str) -> [String; 2] {
        [None, self.0.port_or_known_default()].map(|port| self.with_port(port, path))
    }

    fn with_port(&self, port: Option<u16>, path: &str) -> String {
        let (scheme, host) = (self.0.scheme(), self.0.host_str().unwrap_or_default());
        let port = port.map(|port| format!(":{port}")).unwrap_or_default();
        format!("{scheme}://{host}{port}{}{path}", self.0.path().trim_end_matches('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_write_an_address_gives_its_socket_url() {
        for (written, socket) in [
            ("bot.example.com", "wss://bot.example.com/s"),
            (" Bot.Example.com:8443/ ", "wss://bot.example.com:8443/s"),
            ("HTTPS://bot.example.com:443/voice/", "wss://bot.example.com/voice/s"),
            ("wss://user:password@bot.example.com", "wss://bot.example.com/s"),
            ("http://[::1]:5005", "ws://[::1]:5005/s"),
        ] {
            assert_eq!(ServerUrl::parse(written).unwrap().socket("/s"), socket);
        }
        assert!(
            ["", "ftp://host", "two words", "host:port"].map(ServerUrl::parse).iter().all(Option::is_none)
        );
    }
}
