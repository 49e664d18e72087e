//! `[clickhouse]`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use toml::Spanned;
use weir_net::{Connector, Endpoint};
use weir_upstream::Account;

use crate::problem::Problem;
use crate::values::{Optional, Span, Text, Url, identity, or, secret};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    pub user: Optional<String>,
    pub password: Optional<String>,
    pub password_file: Option<Spanned<Text<PathBuf>>>,
    pub auth_grace: Optional<Span>,
    pub insert_timeout: Option<Spanned<Text<Span>>>,
    pub replicas: Option<Spanned<Vec<Replica>>>,
    #[serde(default)]
    pub address_map: BTreeMap<String, Text<Url<false>>>,
    pub ca_file: Optional<PathBuf>,
    pub cert_file: Optional<PathBuf>,
    pub key_file: Optional<PathBuf>,
    pub relay_cert_file: Optional<PathBuf>,
    pub relay_key_file: Optional<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replica {
    pub http: Text<Url<true>>,
    pub native: Text<Url<false>>,
}

/// The three lists name the same replicas in the same order.
pub struct ClickHouse {
    pub account: Account,
    /// For weir's own account. ClickHouse logs in whoever shows a user's certificate, so weir's is
    /// shown on these connections alone.
    pub own: Vec<Endpoint>,
    /// For what weir sends on a client's behalf.
    pub native: Vec<Endpoint>,
    pub http: Vec<Endpoint>,
    /// By `host:port` or `host`, as `system.clusters` has them.
    address_map: BTreeMap<String, Endpoint>,
}

const PLAIN_PORT: u16 = 9000;

impl ClickHouse {
    /// Where weir's own account reaches a replica that `system.clusters` lists. If the configured
    /// replicas take TLS, so do these, and the port for TLS stands in for the plain one.
    pub fn shard_endpoint(&self, host: &str, port: u16) -> Endpoint {
        let mapped = [&format!("{host}:{port}"), host]
            .into_iter()
            .find_map(|name| self.address_map.get(name));
        let secure = self.own.iter().find(|endpoint| endpoint.tls.is_some());
        let own_port = secure
            .filter(|_| port == PLAIN_PORT)
            .and_then(|it| it.address.rsplit(':').next()?.parse().ok());
        let host = if host.contains(':') && !host.starts_with('[') {
            format!("[{host}]")
        } else {
            host.into()
        };
        mapped.cloned().unwrap_or_else(|| Endpoint {
            address: format!("{host}:{}", own_port.unwrap_or(port)),
            tls: secure.and_then(|endpoint| endpoint.tls.clone()),
        })
    }

    pub(super) fn new(section: &Section) -> Result<Self, Problem> {
        let password = secret("password", &section.password, &section.password_file)?;
        let password = password.or_else(|| std::env::var("WEIR_PASSWORD").ok()).unwrap_or_default();
        let account = Account { user: or(section.user.clone(), "default"), password };
        let replicas = section.replicas.as_ref().map_or(&[][..], |list| list.get_ref());
        let problem = |message: String| match &section.replicas {
            Some(list) => Problem::at(list, message),
            None => Problem { offset: None, message },
        };
        if section.replicas.is_some() && replicas.is_empty() {
            return Err(problem("list at least one replica".into()));
        }
        let secure = replicas.iter().any(|replica| replica.http.0.tls || replica.native.0.tls)
            || section.address_map.values().any(|url| url.0.tls);
        let connects = secure || section.replicas.is_some();
        let (own, relay) =
            if connects { connectors(section, secure).map_err(problem)? } else { (None, None) };
        let each = |port: u16, endpoint: &dyn Fn(&Replica) -> Endpoint| match replicas {
            [] => vec![Endpoint::plain(format!("127.0.0.1:{port}"))],
            listed => listed.iter().map(endpoint).collect(),
        };
        Ok(Self {
            account,
            own: each(PLAIN_PORT, &|replica| endpoint(&replica.native.0, &own)),
            native: each(PLAIN_PORT, &|replica| endpoint(&replica.native.0, &relay)),
            http: each(8123, &|replica| endpoint(&replica.http.0, &relay)),
            address_map: section
                .address_map
                .iter()
                .map(|(name, url)| (name.clone(), endpoint(&url.0, &own)))
                .collect(),
        })
    }
}

type Tls = Option<Connector>;

/// For weir's own connections, and for its clients'.
fn connectors(section: &Section, secure: bool) -> Result<(Tls, Tls), String> {
    let own = identity("", &section.cert_file, &section.key_file)?;
    let relay = identity("relay_", &section.relay_cert_file, &section.relay_key_file)?;
    let ca_file = section.ca_file.clone().map(|path| path.0);
    if !secure {
        let unused = "certificates are given, but no replica's URL starts with https:// or tls://";
        let any = ca_file.is_some() || own.is_some() || relay.is_some();
        return if any { Err(unused.into()) } else { Ok((None, None)) };
    }
    let connector = |shown| Connector::new(ca_file.clone(), shown).map_err(|why| why.to_string());
    let for_clients = connector(relay)?;
    let for_weir = if own.is_some() { connector(own)? } else { for_clients.clone() };
    Ok((Some(for_weir), Some(for_clients)))
}

fn endpoint<const HTTP: bool>(url: &Url<HTTP>, tls: &Tls) -> Endpoint {
    Endpoint { address: url.address.clone(), tls: tls.clone().filter(|_| url.tls) }
}
