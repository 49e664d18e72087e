//! What a Redis says about itself.

use std::fmt;

/// A server on which weir's scripts can run. In a cluster, it is any one of the masters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    pub address: String,
    /// "Redis" or "Valkey".
    pub product: String,
    pub version: String,
    pub topology: Topology,
    pub tls: bool,
    /// `maxmemory-policy`. Empty if the server hides it.
    pub eviction_policy: String,
    pub used_bytes: u64,
    /// `maxmemory`, if one is set.
    pub max_bytes: Option<u64>,
    /// `appendonly`.
    pub appends: bool,
    /// Those that are connected and have caught up once.
    pub replicas: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topology {
    Single,
    Sentinel,
    Cluster,
}

impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Single => "single",
            Self::Sentinel => "sentinel",
            Self::Cluster => "cluster",
        })
    }
}

impl Probe {
    /// `info` is the text of `INFO`.
    pub fn read(info: &str, address: String, tls: bool, has_sentinels: bool) -> Self {
        let field =
            |name: &str| info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        let bytes = |name| field(name).and_then(|digits| digits.parse::<u64>().ok());
        // Valkey also gives the version of Redis that it forked from.
        let (product, version) = match field("valkey_version") {
            Some(version) => ("Valkey", version),
            None => ("Redis", field("redis_version").unwrap_or_default()),
        };
        Self {
            address,
            product: product.to_owned(),
            version: version.to_owned(),
            topology: match field("cluster_enabled") {
                Some("1") => Topology::Cluster,
                _ if has_sentinels => Topology::Sentinel,
                _ => Topology::Single,
            },
            tls,
            eviction_policy: field("maxmemory_policy").unwrap_or_default().to_owned(),
            appends: field("aof_enabled") == Some("1"),
            replicas: info.matches(",state=online").count(),
            used_bytes: bytes("used_memory").unwrap_or(0),
            max_bytes: bytes("maxmemory").filter(|bytes| *bytes > 0),
        }
    }
}
