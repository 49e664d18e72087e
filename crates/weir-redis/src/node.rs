//! One server's address, with all that it takes to connect to it.

use std::fmt;

use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo,
    IntoConnectionInfo, RedisConnectionInfo, RedisResult, TlsCertificates,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::error::Error;
use crate::options::{Login, RedisOptions};

#[derive(Clone)]
pub struct Node(ConnectionInfo);

impl Node {
    pub fn parse(url: &str, options: &RedisOptions) -> Result<Self, Error> {
        // The client's own message could quote the URL, and with it the password.
        let expected = "a URL must be redis://[user:password@]host[:port][/db], \
                        the same with rediss:// for TLS, or unix://path";
        let info = url.into_connection_info().map_err(|_| unusable(expected))?;
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        match info.addr() {
            ConnectionAddr::TcpTls { insecure: true, .. } => {
                Err(unusable("certificates are always checked: replace #insecure with `ca_file`"))
            }
            ConnectionAddr::TcpTls { .. } => with_certificates(info, options).map(Self),
            _ if options.authorities.is_some() || options.identity.is_some() => {
                Err(unusable("certificates are given, so each URL must start with rediss://"))
            }
            _ => Ok(Self(info)),
        }
    }

    pub fn settings(&self) -> &RedisConnectionInfo {
        self.0.redis_settings()
    }

    pub fn with_settings(self, settings: RedisConnectionInfo) -> Self {
        // Announcing the library would need one more right, and fill the ACL log without it.
        Self(self.0.set_redis_settings(settings.set_skip_set_lib_name()))
    }

    /// A server that this one has named, and which is reached in the same way. An empty host
    /// stands for this one's.
    pub fn peer(&self, named: &str, its_port: u16) -> Self {
        let mut address = self.0.addr().clone();
        match &mut address {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                if !named.is_empty() {
                    *host = named.trim_matches(['[', ']']).to_owned();
                }
                *port = its_port;
            }
            _ => address = ConnectionAddr::Tcp(named.to_owned(), its_port),
        }
        Self(self.0.clone().set_addr(address))
    }

    pub fn has_tls(&self) -> bool {
        matches!(self.0.addr(), ConnectionAddr::TcpTls { .. })
    }

    /// The caller sets the time limit.
    pub async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        Client::open(self.0.clone())?.get_multiplexed_async_connection_with_config(&config).await
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.addr().fmt(f)
    }
}

impl Login {
    pub(crate) fn over(&self, mut settings: RedisConnectionInfo) -> RedisConnectionInfo {
        if let Some(user) = &self.user {
            settings = settings.set_username(user);
        }
        match &self.password {
            Some(password) if !password.is_empty() => settings.set_password(password),
            // The client logs in only with a password. A `nopass` user takes any.
            _ if settings.username().is_some() && settings.password().is_none() => {
                settings.set_password("")
            }
            _ => settings,
        }
    }
}

fn with_certificates(
    info: ConnectionInfo,
    options: &RedisOptions,
) -> Result<ConnectionInfo, Error> {
    let chain = options.identity.as_ref().map(|(chain, _)| chain);
    for (name, pem) in [("ca_file", options.authorities.as_ref()), ("cert_file", chain)] {
        if pem.is_some_and(|pem| CertificateDer::from_pem_slice(pem).is_err()) {
            return Err(unusable(format!("`{name}` holds no certificate in PEM form")));
        }
    }
    let client_tls = (options.identity.clone())
        .map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
    let certificates = TlsCertificates { client_tls, root_cert: options.authorities.clone() };
    match Client::build_with_tls(info, certificates) {
        Ok(client) => Ok(client.get_connection_info().clone()),
        // The parser's message could quote a line of the key.
        Err(_) => {
            Err(unusable("`ca_file`, `cert_file` or `key_file` is not valid, unencrypted PEM"))
        }
    }
}

pub fn unusable(why: impl Into<String>) -> Error {
    Error::Options(why.into())
}
