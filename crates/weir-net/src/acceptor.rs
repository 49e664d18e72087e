//! The server's side of TLS.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use crate::material::{Reloading, provider, roots};
use crate::{Identity, Stream, TlsError};

/// Clones share their certificates.
#[derive(Clone)]
pub struct Acceptor(Arc<Reloading<ServerConfig>>);

impl Acceptor {
    /// With `client_ca_file`, every client needs a certificate from an authority in it.
    pub fn new(identity: Identity, client_ca_file: Option<PathBuf>) -> Result<Self, TlsError> {
        let files = identity.files().into_iter().chain(client_ca_file.clone()).collect();
        let build = move || configure(&identity, client_ca_file.as_deref());
        Ok(Self(Arc::new(Reloading::new(files, Box::new(build))?)))
    }

    /// Takes up changed files for new connections, and says whether there were any. It blocks.
    pub fn reload(&self) -> Result<bool, TlsError> {
        self.0.reload()
    }

    pub async fn accept(&self, socket: TcpStream) -> io::Result<Stream> {
        let stream = TlsAcceptor::from(self.0.get()).accept(socket).await?;
        Ok(Stream::Tls(Box::new(stream.into())))
    }
}

fn configure(identity: &Identity, client_ca: Option<&Path>) -> Result<ServerConfig, TlsError> {
    let verifier = match client_ca {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(path) => {
            WebPkiClientVerifier::builder_with_provider(roots(Some(path))?.into(), provider())
                .build()
                .map_err(|error| TlsError::in_file(path, error))?
        }
    };
    let builder = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier);
    identity.apply(|chain, key| builder.with_single_cert(chain, key))
}
