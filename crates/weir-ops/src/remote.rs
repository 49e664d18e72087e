//! Finds a running weir's admin listener, and calls it.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use hyper::{Method, StatusCode, Uri};
use weir_config::{Config, ConfigError, Flags};
use weir_net::{Connector, Endpoint, Identity};

use crate::outcome::Usage;
use crate::web;

const DEFAULT_PORT: u16 = 9364;
const READ_TIME_MAX: Duration = Duration::from_secs(15);
/// weir itself gives up on a flush or a pause after 30 s.
const CHANGE_TIME_MAX: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct ConfigFile {
    /// The configuration that weir runs with
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConfigFile {
    pub fn load(&self) -> Result<Option<Config>, ConfigError> {
        let mut flags = Flags::default();
        flags.config.clone_from(&self.config);
        self.config.as_ref().map(|_| Config::load(&flags)).transpose()
    }
}

/// A flag comes before the configuration, and that before the environment.
#[derive(clap::Args)]
#[command(next_help_heading = "Reaching weir")]
pub struct Target {
    /// weir's admin listener, as HOST:PORT or https://HOST:PORT [env: WEIR_ADMIN]
    /// [default: 127.0.0.1:9364]
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    admin: Option<(String, bool)>,
    /// A file that holds the admin token [env: WEIR_ADMIN_TOKEN, the token itself]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Trust these authorities, and not the system's [env: WEIR_ADMIN_CA_FILE]
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A client certificate, if weir asks for one [env: WEIR_ADMIN_CERT_FILE]
    #[arg(long, value_name = "FILE")]
    cert_file: Option<PathBuf>,
    /// Its key [env: WEIR_ADMIN_KEY_FILE]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
}

/// `host:port`, and whether it speaks TLS.
fn address(text: &str) -> Result<(String, bool), String> {
    let expected = || "expected HOST:PORT, http://HOST:PORT or https://HOST:PORT".to_owned();
    let url = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let url: Uri = url.parse().map_err(|_| expected())?;
    let authority = url
        .authority()
        .filter(|authority| !authority.as_str().contains('@'))
        .ok_or_else(expected)?;
    let port = match authority.as_str() == authority.host() {
        true => DEFAULT_PORT,
        false => authority.port_u16().ok_or_else(expected)?,
    };
    match (url.scheme_str(), url.path(), url.query()) {
        (Some(scheme @ ("http" | "https")), "" | "/", None) => {
            Ok((format!("{}:{port}", authority.host()), scheme == "https"))
        }
        _ => Err(expected()),
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// A listener on every address is reached through loopback.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        let v4 = address.is_ipv4();
        address.set_ip(if v4 { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}

impl Target {
    /// Whether a flag or the environment names a listener.
    pub fn is_given(&self) -> bool {
        self.admin.is_some() || variable("WEIR_ADMIN").is_some()
    }

    pub fn resolve(&self, config: Option<&Config>) -> Result<Admin, Usage> {
        let listener = config.map(|config| &config.listen.admin);
        let configured = listener
            .map(|listener| (reachable(listener.address).to_string(), listener.tls.is_some()));
        let (address, tls) = match self.admin.clone().or(configured) {
            Some(given) => given,
            None => address(&variable("WEIR_ADMIN").unwrap_or("127.0.0.1".into()))
                .map_err(|why| Usage(format!("WEIR_ADMIN: {why}")))?,
        };
        let token = match &self.token_file {
            Some(path) => std::fs::read_to_string(path)
                .map(|text| Some(text.trim_end_matches(['\r', '\n']).to_owned()))
                .map_err(|error| Usage(format!("{}: {error}", path.display())))?,
            None => config.and_then(|config| config.listen.admin_token.clone()),
        };
        let endpoint = Endpoint { address, tls: tls.then(|| self.connector()).transpose()? };
        Ok(Admin { endpoint, token: token.or_else(|| variable("WEIR_ADMIN_TOKEN")) })
    }

    fn connector(&self) -> Result<Connector, Usage> {
        let file = |flag: &Option<PathBuf>, name| flag.clone().or(variable(name).map(Into::into));
        let own = (
            file(&self.cert_file, "WEIR_ADMIN_CERT_FILE"),
            file(&self.key_file, "WEIR_ADMIN_KEY_FILE"),
        );
        let identity = match own {
            (Some(cert_file), Some(key_file)) => Some(Identity { cert_file, key_file }),
            (None, None) => None,
            _ => return Err(Usage("give both --cert-file and --key-file".into())),
        };
        Connector::new(file(&self.ca_file, "WEIR_ADMIN_CA_FILE"), identity)
            .map_err(|error| Usage(error.to_string()))
    }
}

pub struct Admin {
    endpoint: Endpoint,
    token: Option<String>,
}

/// weir answered, and said no.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Declined {
    pub status: StatusCode,
    reason: String,
}

impl Admin {
    /// For a route that needs no token.
    pub async fn get(&self, path: &str) -> anyhow::Result<Vec<u8>> {
        self.call(Method::GET, path, None, READ_TIME_MAX).await
    }

    /// For a route that shows rows.
    pub async fn get_guarded(
        &self,
        path: &str,
        parameters: &[(&str, &str)],
    ) -> anyhow::Result<Vec<u8>> {
        self.call(Method::GET, &target(path, parameters), self.token.as_deref(), CHANGE_TIME_MAX)
            .await
    }

    pub async fn post(&self, path: &str, parameters: &[(&str, &str)]) -> anyhow::Result<Vec<u8>> {
        self.call(Method::POST, &target(path, parameters), self.token.as_deref(), CHANGE_TIME_MAX)
            .await
    }

    async fn call(
        &self,
        method: Method,
        target: &str,
        token: Option<&str>,
        limit: Duration,
    ) -> anyhow::Result<Vec<u8>> {
        let reply = web::exchange(&self.endpoint, method, target, token, limit).await;
        let scheme = if self.endpoint.tls.is_some() { "https" } else { "http" };
        let reply = reply.with_context(|| {
            format!("no weir answers at {scheme}://{} (see --admin)", self.endpoint)
        })?;
        let status = reply.status();
        if status.is_success() {
            return Ok(reply.into_body().into());
        }
        let mut reason = String::from_utf8_lossy(reply.body()).trim().replace('\n', "; ");
        if reason.is_empty() {
            reason = status.to_string();
        }
        if status == StatusCode::UNAUTHORIZED {
            reason += " Give the token with --config, --token-file or WEIR_ADMIN_TOKEN.";
        }
        Err(Declined { status, reason }.into())
    }
}

fn target(path: &str, parameters: &[(&str, &str)]) -> String {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

/// A table's name as weir reads it back, whatever dots it holds.
pub fn parameter(table: &weir_upstream::TableName) -> String {
    format!("`{}`.`{}`", table.database, table.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gets_its_scheme_and_port() {
        assert_eq!(address("weir"), Ok(("weir:9364".into(), false)));
        assert_eq!(address("https://[::1]:9/"), Ok(("[::1]:9".into(), true)));
        for bad in ["tcp://weir", "http://u:p@weir", "weir:99999", "http://weir/status", ""] {
            assert!(address(bad).is_err(), "{bad}");
        }
        assert_eq!(reachable("[::]:1".parse().unwrap()).to_string(), "[::1]:1");
    }
}
