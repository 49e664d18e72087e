//! `[clickhouse]`.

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
}

impl ClickHouse {
    pub(super) fn new(section: &Section) -> Result<Self, Problem> {
        let password = secret("password", &section.password, &section.password_file)?;
        let password = password.or_else(|| std::env::var("WEIR_PASSWORD").ok()).unwrap_or_default();
        let account = Account { user: or(section.user.clone(), "default"), password };
        let Some(list) = &section.replicas else {
            let local = |port: u16| vec![Endpoint::plain(format!("127.0.0.1:{port}"))];
            return Ok(Self { account, own: local(9000), native: local(9000), http: local(8123) });
        };
        let replicas = list.get_ref();
        if replicas.is_empty() {
            return Err(Problem::at(list, "list at least one replica"));
        }
        let secure = replicas.iter().any(|replica| replica.http.0.tls || replica.native.0.tls);
        let (own, relay) = connectors(section, secure).map_err(|why| Problem::at(list, why))?;
        Ok(Self {
            account,
            own: replicas.iter().map(|replica| endpoint(&replica.native.0, &own)).collect(),
            native: replicas.iter().map(|replica| endpoint(&replica.native.0, &relay)).collect(),
            http: replicas.iter().map(|replica| endpoint(&replica.http.0, &relay)).collect(),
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
