//! Certificates and keys in PEM files, and what is built from them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// It names the file at fault, and never quotes it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TlsError(pub(crate) String);

impl TlsError {
    pub(crate) fn in_file(path: &Path, why: impl std::fmt::Display) -> Self {
        Self(format!("{}: {why}", path.display()))
    }
}

impl From<rustls::Error> for TlsError {
    fn from(error: rustls::Error) -> Self {
        Self(error.to_string())
    }
}

/// A certificate with its chain, and its private key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

type Chain = Vec<CertificateDer<'static>>;

impl Identity {
    pub(crate) fn files(&self) -> [PathBuf; 2] {
        [self.cert_file.clone(), self.key_file.clone()]
    }

    /// Hands the chain and the key to `with`, which checks that they belong together.
    pub(crate) fn apply<T>(
        &self,
        with: impl FnOnce(Chain, PrivateKeyDer<'static>) -> Result<T, rustls::Error>,
    ) -> Result<T, TlsError> {
        let (chain, key) = (certificates(&self.cert_file)?, read(&self.key_file)?);
        let key = PrivateKeyDer::from_pem_slice(&key).map_err(|_| {
            TlsError::in_file(&self.key_file, "it holds no unencrypted private key in PEM")
        })?;
        with(chain, key).map_err(|error| {
            let why = format!("it is no usable key for {}: {error}", self.cert_file.display());
            TlsError::in_file(&self.key_file, why)
        })
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds without CMake")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn read(path: &Path) -> Result<Vec<u8>, TlsError> {
    std::fs::read(path).map_err(|error| TlsError::in_file(path, error))
}

fn certificates(path: &Path) -> Result<Chain, TlsError> {
    let chain = CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Chain, _>>();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    chain.ok_or_else(|| TlsError::in_file(path, "it holds no certificates in PEM"))
}

/// The authorities in this file, or else the system's.
pub(crate) fn roots(ca_file: Option<&Path>) -> Result<RootCertStore, TlsError> {
    let mut roots = RootCertStore::empty();
    let Some(path) = ca_file else {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        let none = "the system has no root certificates: install them, or name a `ca_file`";
        return if roots.is_empty() { Err(TlsError(none.into())) } else { Ok(roots) };
    };
    for certificate in certificates(path)? {
        roots.add(certificate).map_err(|error| TlsError::in_file(path, error))?;
    }
    Ok(roots)
}

type Build<T> = Box<dyn Fn() -> Result<T, TlsError> + Send + Sync>;

/// A `T` that is built anew once its files have changed.
pub(crate) struct Reloading<T> {
    files: Vec<PathBuf>,
    build: Build<T>,
    /// With a digest of the files as they were last tried.
    current: Mutex<(u64, Arc<T>)>,
}

impl<T> Reloading<T> {
    pub fn new(files: Vec<PathBuf>, build: Build<T>) -> Result<Self, TlsError> {
        let current = Mutex::new((digest(&files), Arc::new(build()?)));
        Ok(Self { files, build, current })
    }

    pub fn get(&self) -> Arc<T> {
        self.current.lock().1.clone()
    }

    /// Whether anything has changed. Files that are unusable leave the old value, and are reported
    /// once: a certificate and its key are seldom replaced in the same instant.
    pub fn reload(&self) -> Result<bool, TlsError> {
        let digest = digest(&self.files);
        if std::mem::replace(&mut self.current.lock().0, digest) == digest {
            return Ok(false);
        }
        let built = Arc::new((self.build)()?);
        self.current.lock().1 = built;
        Ok(true)
    }
}

fn digest(files: &[PathBuf]) -> u64 {
    let mut hasher = DefaultHasher::new();
    files.iter().for_each(|path| std::fs::read(path).ok().hash(&mut hasher));
    hasher.finish()
}
