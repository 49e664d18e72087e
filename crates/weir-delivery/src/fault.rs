//! Why a round of delivery stops, and what follows from it.

use weir_journal::{AppendError, ReadError};
use weir_upstream::Error;
use weir_wire::{Code, Exception};

/// weir's own storage has failed. Carrying on could lose rows, so the process must exit.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fatal(pub String);

/// Why rows are waiting. Delivery keeps trying.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Trouble {
    pub message: String,
    /// The table cannot take the rows until an operator changes it, its grants or the configuration.
    pub held: bool,
    pub cause: Cause,
}

/// Where an operator should look.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Unreachable,
    Refused(Code),
    NoTable,
    /// The replicas' state allows no safe step.
    Replicas,
    /// A replica shows a part that may never have been committed.
    StrayPart,
    Redis,
    Disk,
    Other,
}

#[derive(Debug)]
pub(crate) enum Fault {
    Trouble(Trouble),
    Fatal(Fatal),
}

impl Fault {
    pub fn passing(message: impl ToString) -> Self {
        Self::Trouble(Trouble { message: message.to_string(), held: false, cause: Cause::Other })
    }

    pub fn held(message: impl ToString) -> Self {
        Self::Trouble(Trouble { message: message.to_string(), held: true, cause: Cause::Other })
    }

    pub fn disk(message: impl ToString) -> Self {
        Self::passing(message).of(Cause::Disk)
    }

    pub fn of(self, cause: Cause) -> Self {
        match self {
            Self::Trouble(trouble) => Self::Trouble(Trouble { cause, ..trouble }),
            fatal => fatal,
        }
    }

    pub fn fatal(message: impl ToString) -> Self {
        Self::Fatal(Fatal(message.to_string()))
    }
}

/// No such column, type mismatch, no such table or database, unknown identifier, a read-only
/// account, a missing grant.
const TABLE_CODES: [i32; 8] = [8, 16, 47, 53, 60, 81, 164, 497];

/// Errors that a value causes, in a constraint, a default, a key or a view. Any code that is not
/// known to be one is retried for ever, because a row must not be set aside for a server's fault.
const ROW_CODES: [i32; 24] = [
    6, 12, 26, 27, 36, 38, 41, 69, 70, 72, 117, 128, 131, 153, 190, 321, 349, 376, 395, 407, 467,
    469, 675, 691,
];

/// The server's refusal, if the rows that were just sent are to blame for it.
pub(crate) fn blames_rows(error: &Error) -> Option<&Exception> {
    match error {
        Error::Refused(exception) if ROW_CODES.contains(&exception.code.0) => Some(exception),
        _ => None,
    }
}

pub(crate) fn is_from_view(error: &Error) -> bool {
    error.to_string().contains("while pushing to view")
}

/// The table's own constraints are checked before anything is written.
pub(crate) fn wrote_nothing(error: &Error) -> bool {
    error.code() == Some(Code::VIOLATED_CONSTRAINT) && !is_from_view(error)
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let (held, cause) = match &error {
            Error::NoTable => (true, Cause::NoTable),
            Error::Refused(of) => (TABLE_CODES.contains(&of.code.0), Cause::Refused(of.code)),
            Error::Unreachable(_) | Error::Protocol(_) => (false, Cause::Unreachable),
            Error::TooOld(..) => (true, Cause::Unreachable),
            Error::NotNow(_) => (false, Cause::Replicas),
        };
        Self::Trouble(Trouble { message: error.to_string(), held, cause })
    }
}

impl From<weir_filter::Error> for Fault {
    fn from(error: weir_filter::Error) -> Self {
        Self::passing(error).of(Cause::Redis)
    }
}

impl From<AppendError> for Fault {
    fn from(error: AppendError) -> Self {
        match error {
            AppendError::Full => Self::disk("the disk is full"),
            failed => Self::fatal(failed),
        }
    }
}

impl From<ReadError> for Fault {
    fn from(error: ReadError) -> Self {
        Self::fatal(error)
    }
}
