//! Why a run ends early, or ends badly.

use weir_columns::DecodeError;
use weir_wire::{Code, Exception};

/// The codes after which the Kafka sink sends its records again.
const RETRIABLE_CODES: [Code; 15] = [
    Code::UNEXPECTED_END_OF_FILE,
    Code::FILE_DOESNT_EXIST,
    Code::TIMEOUT_EXCEEDED,
    Code::READONLY,
    Code::TOO_MANY_SIMULTANEOUS_QUERIES,
    Code::NO_FREE_CONNECTION,
    Code::SOCKET_TIMEOUT,
    Code::NETWORK_ERROR,
    Code::MEMORY_LIMIT_EXCEEDED,
    Code::TABLE_IS_READ_ONLY,
    Code::TOO_MANY_PARTS,
    Code::TOO_FEW_LIVE_REPLICAS,
    Code::UNKNOWN_STATUS_OF_INSERT,
    Code::SYSTEM_ERROR,
    Code::KEEPER_EXCEPTION,
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The options do not fit each other, or the table.
    #[error("{0}")]
    Usage(String),
    #[error("no reply: {0}")]
    NoReply(String),
    #[error("{0}")]
    Refused(#[from] Exception),
    /// An HTTP error that names no ClickHouse code.
    #[error("HTTP status {status}: {body}")]
    Status { status: u16, body: String },
    #[error("an unreadable reply: {0}")]
    Protocol(String),
    #[error("{doing}: {cause}")]
    While { doing: String, cause: Box<Error> },
    #[error("the table does not hold what was acknowledged")]
    Mismatch,
}

impl Error {
    pub(crate) fn is_retriable(&self) -> bool {
        match self {
            Self::NoReply(_) => true,
            Self::Refused(Exception { code, .. }) => {
                // The same query id means that an earlier try of this INSERT still runs.
                RETRIABLE_CODES.contains(code)
                    || *code == Code::QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING
            }
            Self::Status { status, .. } => matches!(status, 429 | 502..=504),
            _ => false,
        }
    }

    pub(crate) fn while_doing(self, doing: impl Into<String>) -> Self {
        Self::While { doing: doing.into(), cause: Box::new(self) }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::NoReply(error.to_string())
    }
}

impl From<tokio::time::error::Elapsed> for Error {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::NoReply("timed out".into())
    }
}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        Self::Protocol(error.to_string())
    }
}
