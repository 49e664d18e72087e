//! What can go wrong between weir and ClickHouse.

use weir_columns::DecodeError;
use weir_wire::{Code, Exception};

/// The oldest major and minor version of ClickHouse that weir works with.
pub const OLDEST_SERVER: [u64; 2] = [24, 8];

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// No answer. Whatever was sent may or may not have taken effect.
    #[error("ClickHouse does not answer: {0}")]
    Unreachable(String),
    #[error("{0}")]
    Refused(#[from] Exception),
    #[error("the peer sent something unexpected: {0}")]
    Protocol(String),
    #[error("the table does not exist, or weir's account may not see it")]
    NoTable,
    #[error("ClickHouse {0}.{1} is too old: weir needs {major}.{minor} or later", major = OLDEST_SERVER[0], minor = OLDEST_SERVER[1])]
    TooOld(u64, u64),
    /// The INSERT succeeded and its views have the rows, but no second copy is certain. The
    /// server's own check, after it has lost Keeper, cannot tell two copies from a part that was
    /// given up.
    #[error("an INSERT has yet to be confirmed on a second replica")]
    QuorumUnconfirmed,
    /// The INSERT ran to its end while it ignored its views' errors, on a server that then ignores
    /// the table's errors too. The table may or may not have the rows.
    #[error("an INSERT that ignored its views' errors has yet to be found in the table")]
    ErrorsHidden,
    /// The servers answer, but their state allows no safe step now.
    #[error("{0}")]
    NotNow(String),
}

impl Error {
    /// Whether the INSERT that ended in this ran to its end, views and all.
    pub fn has_finished(&self) -> bool {
        matches!(self, Self::QuorumUnconfirmed | Self::ErrorsHidden)
    }

    /// Whether the server has said how the INSERT ended, so that it can write no more.
    pub fn was_answered(&self) -> bool {
        self.has_finished() || matches!(self, Self::Refused(_))
    }

    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Refused(exception) => Some(exception.code),
            _ => None,
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Unreachable(error.to_string())
    }
}

impl From<tokio::time::error::Elapsed> for Error {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Unreachable("timed out".into())
    }
}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        Self::Protocol(error.to_string())
    }
}
