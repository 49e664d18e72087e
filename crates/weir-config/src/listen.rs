//! `[listen]`.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

use ipnet::IpNet;
use serde::Deserialize;
use toml::Spanned;
use weir_net::{Acceptor, Identity};

use crate::problem::Problem;
use crate::values::{ListenAddress, Optional, Text, choice, secret};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    pub http: Optional<ListenAddress>,
    pub native: Optional<ListenAddress>,
    pub admin: Optional<ListenAddress>,
    allow: Option<Vec<Text<Network>>>,
    admin_token: Optional<String>,
    admin_token_file: Option<Spanned<Text<PathBuf>>>,
    tls: Option<Tls>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tls {
    cert_file: Spanned<Text<PathBuf>>,
    key_file: Text<PathBuf>,
    client_ca_file: Optional<PathBuf>,
    listeners: Option<Vec<Text<Which>>>,
}

choice!(Which { "http" => Http, "native" => Native, "admin" => Admin });

/// A network, or a single address.
struct Network(IpNet);

impl FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let network = text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
        network.map(Self).ok_or(format!("`{text}` is not a network such as \"10.0.0.0/8\""))
    }
}

pub struct Listen {
    pub http: ListenerConfig,
    pub native: ListenerConfig,
    pub admin: ListenerConfig,
    pub admin_token: Option<String>,
    /// `None` allows all.
    allow: Option<Vec<IpNet>>,
}

pub struct ListenerConfig {
    pub name: &'static str,
    pub address: SocketAddr,
    pub tls: Option<Acceptor>,
}

impl Listen {
    pub(super) fn new(section: &Section) -> Result<Self, Problem> {
        let acceptor = section.tls.as_ref().map(acceptor).transpose()?;
        let secured = section.tls.as_ref().and_then(|tls| tls.listeners.as_ref());
        let listener = |name, which, given: &Optional<ListenAddress>, port| ListenerConfig {
            name,
            address: given.as_ref().map_or(([127, 0, 0, 1], port).into(), |address| address.0.0),
            tls: (acceptor.clone())
                .filter(|_| secured.is_none_or(|list| list.iter().any(|listed| listed.0 == which))),
        };
        let token = secret("admin_token", &section.admin_token, &section.admin_token_file)?;
        let token = token.or_else(|| std::env::var("WEIR_ADMIN_TOKEN").ok());
        Ok(Self {
            http: listener("http", Which::Http, &section.http, 8124),
            native: listener("native", Which::Native, &section.native, 9001),
            admin: listener("admin", Which::Admin, &section.admin, 9364),
            admin_token: token.filter(|token| !token.is_empty()),
            allow: section
                .allow
                .as_ref()
                .map(|list| list.iter().map(|network| network.0.0).collect()),
        })
    }

    pub fn all(&self) -> [&ListenerConfig; 3] {
        [&self.http, &self.native, &self.admin]
    }

    pub fn allows(&self, peer: IpAddr) -> bool {
        // A listener on `[::]` sees IPv4 peers as `::ffff:a.b.c.d`.
        let peer = peer.to_canonical();
        self.allow
            .as_ref()
            .is_none_or(|networks| networks.iter().any(|network| network.contains(&peer)))
    }
}

fn acceptor(tls: &Tls) -> Result<Acceptor, Problem> {
    let (cert_file, key_file) = (tls.cert_file.get_ref().0.clone(), tls.key_file.0.clone());
    Acceptor::new(Identity { cert_file, key_file }, tls.client_ca_file.clone().map(|path| path.0))
        .map_err(|error| Problem::at(&tls.cert_file, error.to_string()))
}
