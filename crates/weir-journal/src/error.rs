//! What can go wrong, always with the file that it concerns.

use std::io;
use std::sync::Arc;

/// A fault of the disk or of what is stored on it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{file}: cannot {action}: {cause}")]
    Io { file: String, action: &'static str, cause: Arc<io::Error> },
    /// Something that had been synced is altered or gone. [`crate::salvage`] is the way out.
    #[error("{file} is damaged at offset {offset}: {what}")]
    Damaged { file: String, offset: u64, what: String },
    #[error("{file} has format version {version} at offset {offset}, which this build cannot read")]
    UnknownVersion { file: String, offset: u64, version: u8 },
}

pub type OpenError = Error;
pub type ReadError = Error;

/// Why an append or a release did not take effect.
#[derive(Clone, Debug, thiserror::Error)]
pub enum AppendError {
    /// Nothing of the request is stored, and it may be tried again.
    #[error("the journal's quota is reached or its disk is full")]
    Full,
    /// The request may or may not be stored. Every later call fails too: the process should exit.
    #[error("the journal has failed: {0}")]
    Failed(Error),
}

impl Error {
    pub(crate) fn io(file: &str, action: &'static str, cause: io::Error) -> Self {
        Self::Io { file: file.to_owned(), action, cause: Arc::new(cause) }
    }

    pub(crate) fn damaged(file: &str, offset: u64, what: impl Into<String>) -> Self {
        Self::Damaged { file: file.to_owned(), offset, what: what.into() }
    }

    /// Whether the disk refused for lack of space. A sync that does so has failed like any other,
    /// since the kernel may have dropped the pages.
    pub(crate) fn is_no_space(&self) -> bool {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        matches!(self, Self::Io { action, cause, .. }
            if *action != SYNC
                && matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge))
    }
}

/// The action named in the error of a failed fsync.
pub(crate) const SYNC: &str = "sync";
