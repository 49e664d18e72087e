//! The client's side: where to connect, and whom to trust.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use rustls::pki_types::ServerName;
use rustls::{CertificateError, ClientConfig, Error};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::material::{Reloading, provider, roots};
use crate::{Identity, Stream, TlsError};

/// It always verifies the server. Clones share their certificates.
#[derive(Clone)]
pub struct Connector(Arc<Reloading<ClientConfig>>);

impl Connector {
    /// Trusts the authorities in `ca_file`, or else the system's.
    pub fn new(ca_file: Option<PathBuf>, identity: Option<Identity>) -> Result<Self, TlsError> {
        let files = identity.iter().flat_map(Identity::files).chain(ca_file.clone()).collect();
        let build = move || configure(ca_file.as_deref(), identity.as_ref());
        Ok(Self(Arc::new(Reloading::new(files, Box::new(build))?)))
    }

    /// Takes up changed files for new connections, and says whether there were any. It blocks.
    pub fn reload(&self) -> Result<bool, TlsError> {
        self.0.reload()
    }
}

fn configure(ca_file: Option<&Path>, own: Option<&Identity>) -> Result<ClientConfig, TlsError> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots(ca_file)?);
    match own {
        Some(identity) => identity.apply(|chain, key| builder.with_client_auth_cert(chain, key)),
        None => Ok(builder.with_no_client_auth()),
    }
}

/// A server.
#[derive(Clone)]
pub struct Endpoint {
    /// `host:port`. The server's certificate must name the host.
    pub address: String,
    pub tls: Option<Connector>,
}

impl Endpoint {
    pub fn plain(address: impl Into<String>) -> Self {
        Self { address: address.into(), tls: None }
    }

    /// The connection has Nagle's algorithm off. The caller sets the deadline.
    pub async fn connect(&self) -> io::Result<Stream> {
        let socket = TcpStream::connect(&self.address).await?;
        socket.set_nodelay(true)?;
        self.secure(socket).await
    }

    /// Does the TLS handshake, if this endpoint has one, on a connection to it.
    pub async fn secure(&self, socket: TcpStream) -> io::Result<Stream> {
        let Some(Connector(config)) = &self.tls else { return Ok(Stream::Plain(socket)) };
        let host = self.address.rsplit_once(':').map_or(&*self.address, |(host, _)| host);
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned());
        let connecting = TlsConnector::from(config.get());
        let stream = connecting.connect(name.map_err(io::Error::other)?, socket).await;
        Ok(Stream::Tls(Box::new(stream.map_err(explain)?.into())))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.address)
    }
}

fn explain(error: io::Error) -> io::Error {
    use CertificateError::{BadSignature, NotValidForName, NotValidForNameContext, UnknownIssuer};
    let why = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(Error::InvalidCertificate(UnknownIssuer | BadSignature)) => {
            "the server's certificate is not from a trusted CA: name its CA in `ca_file`".into()
        }
        Some(Error::InvalidCertificate(
            why @ (NotValidForName | NotValidForNameContext { .. }),
        )) => {
            format!("the server's certificate is for another name: {why}")
        }
        Some(Error::InvalidMessage(_)) => "the port does not speak TLS".into(),
        _ => error.to_string(),
    };
    io::Error::new(error.kind(), format!("TLS: {why}"))
}
