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
pub struct DeliveryError {
    pub message: String,
    /// The table cannot take the rows until an operator changes it, its grants or the
    /// configuration.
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
    /// The copy of the journal cannot be written.
    Copy,
    /// Another instance has another key for the table.
    Disagreement,
    Disk,
    Other,
}

#[derive(Debug)]
pub(crate) enum Fault {
    DeliveryError(DeliveryError),
    Fatal(Fatal),
}

impl Fault {
    pub fn passing(message: impl ToString) -> Self {
        Self::DeliveryError(DeliveryError {
            message: message.to_string(),
            held: false,
            cause: Cause::Other,
        })
    }

    pub fn held(message: impl ToString) -> Self {
        Self::DeliveryError(DeliveryError {
            message: message.to_string(),
            held: true,
            cause: Cause::Other,
        })
    }

    pub fn disk(message: impl ToString) -> Self {
        Self::passing(message).of(Cause::Disk)
    }

    pub fn of(self, cause: Cause) -> Self {
        match self {
            Self::DeliveryError(delivery_error) => {
                Self::DeliveryError(DeliveryError { cause, ..delivery_error })
            }
            fatal => fatal,
        }
    }

    pub fn fatal(message: impl ToString) -> Self {
        Self::Fatal(Fatal(message.to_string()))
    }
}

/// No such column, type mismatch, no such table or database, unknown identifier, a read-only
/// account, a setting that the account may not change, a missing grant.
const TABLE_CODES: [Code; 9] = [
    Code::THERE_IS_NO_COLUMN,
    Code::NO_SUCH_COLUMN_IN_TABLE,
    Code::UNKNOWN_IDENTIFIER,
    Code::TYPE_MISMATCH,
    Code::UNKNOWN_TABLE,
    Code::UNKNOWN_DATABASE,
    Code::READONLY,
    Code::SETTING_CONSTRAINT_VIOLATION,
    Code::ACCESS_DENIED,
];
/// A function that is too slow, and the libraries' own exceptions. In a write they mostly come
/// from the disk, which a dry run does not touch.
const AMBIGUOUS_CODES: [Code; 3] = [Code::TOO_SLOW, Code::STD_EXCEPTION, Code::UNKNOWN_EXCEPTION];

/// The server's refusal, if nothing but the rows that were just sent can be to blame for it. A
/// value can cause nearly any code, so it is the other causes that are listed.
pub(crate) fn blames_rows(error: &Error) -> Option<&Exception> {
    may_blame_rows(error)
        .filter(|refusal| !refusal.code.is_server_fault() && !TABLE_CODES.contains(&refusal.code))
}

/// The server's refusal, if a dry run could show that rows are to blame for it.
pub(crate) fn may_blame_rows(error: &Error) -> Option<&Exception> {
    let Error::Refused(refusal) = error else { return None };
    Some(refusal).filter(|refusal| {
        !refusal.code.is_server_fault() || AMBIGUOUS_CODES.contains(&refusal.code)
    })
}

/// Whether the table may have refused some rows of the INSERT that ended in this.
pub(crate) fn calls_for_dry_run(error: &Error) -> bool {
    may_blame_rows(error).is_some() || matches!(error, Error::ErrorsHidden)
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let (held, cause) = match &error {
            Error::NoTable => (true, Cause::NoTable),
            Error::Refused(refusal) => {
                (TABLE_CODES.contains(&refusal.code), Cause::Refused(refusal.code))
            }
            Error::Unreachable(_) | Error::Protocol(_) => (false, Cause::Unreachable),
            Error::TooOld(..) => (true, Cause::Unreachable),
            Error::NotNow(_) | Error::QuorumUnconfirmed | Error::ErrorsHidden => {
                (false, Cause::Replicas)
            }
        };
        Self::DeliveryError(DeliveryError { message: error.to_string(), held, cause })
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
