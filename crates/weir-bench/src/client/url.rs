//! An endpoint's URL.

use std::fmt;
use std::str::FromStr;

/// Each with ClickHouse's usual port.
const SCHEMES: [(&str, u16); 4] = [("http", 8123), ("https", 8443), ("tcp", 9000), ("tls", 9440)];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Url {
    scheme: &'static str,
    /// `host:port`.
    pub address: String,
}

impl Url {
    pub fn is_native(&self) -> bool {
        matches!(self.scheme, "tcp" | "tls")
    }

    pub fn is_secure(&self) -> bool {
        matches!(self.scheme, "https" | "tls")
    }
}

impl FromStr for Url {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (given, rest) = text.split_once("://").unwrap_or_default();
        let known = SCHEMES.into_iter().find(|(scheme, _)| *scheme == given);
        let (scheme, usual_port) = known.ok_or("expected http://, https://, tcp:// or tls://")?;
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        if rest.contains('@') {
            return Err("credentials go in --user and --password");
        }
        let (host, port) = match rest.rsplit_once(':').filter(|_| !rest.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok()),
            None => (rest, Some(usual_port)),
        };
        let is_host = !host.is_empty() && !host.contains(['/', '?', ' ']);
        let port = port.filter(|_| is_host).ok_or("expected a host and a port, with no path")?;
        Ok(Self { scheme, address: format!("{host}:{port}") })
    }
}

impl fmt::Display for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}://{}", self.scheme, self.address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gets_its_schemes_port_and_holds_nothing_else() {
        let read = |text: &str| text.parse::<Url>().map(|url| url.to_string()).ok();
        assert_eq!(read("https://db/").as_deref(), Some("https://db:8443"));
        assert_eq!(read("tcp://[::1]").as_deref(), Some("tcp://[::1]:9000"));
        assert_eq!(read("tls://[::1]:1").as_deref(), Some("tls://[::1]:1"));
        for bad in ["db:8123", "http://", "http://a:b@db", "http://db/x", "tcp://db:70000"] {
            assert_eq!(read(bad), None, "{bad}");
        }
    }
}
