//! What can go wrong between weir and ClickHouse.

use weir_columns::DecodeError;
use weir_wire::{Code, Exception};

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
    /// The servers answer, but their state allows no safe step now.
    #[error("{0}")]
    NotNow(String),
}

impl Error {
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
