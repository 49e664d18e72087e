//! Why a run ends early, or ends badly.

use weir_columns::DecodeError;
use weir_wire::Exception;

/// The codes after which the Kafka sink sends its records again.
const RETRIABLE_CODES: [i32; 15] =
    [3, 107, 159, 164, 202, 203, 209, 210, 241, 242, 252, 285, 319, 425, 999];
/// An earlier try of the same INSERT still runs.
const QUERY_ID_IN_USE: i32 = 216;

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
                RETRIABLE_CODES.contains(&code.0) || code.0 == QUERY_ID_IN_USE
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
