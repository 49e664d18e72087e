//! An error on its way to a client.

use bytes::Bytes;
use weir_upstream::{Error, TableName};
use weir_wire::{Code, Exception};

/// Timeouts, too many queries, network errors and the memory limit: the server gave no verdict.
const NO_VERDICT_CODES: [Code; 5] = [
    Code::TIMEOUT_EXCEEDED,
    Code::TOO_MANY_SIMULTANEOUS_QUERIES,
    Code::SOCKET_TIMEOUT,
    Code::NETWORK_ERROR,
    Code::MEMORY_LIMIT_EXCEEDED,
];
/// No such user, a wrong or missing password, a host that is not allowed, and the code that current
/// servers give for them all.
const LOGIN_CODES: [Code; 5] = [
    Code::UNKNOWN_USER,
    Code::WRONG_PASSWORD,
    Code::REQUIRED_PASSWORD,
    Code::IP_ADDRESS_NOT_ALLOWED,
    Code::AUTHENTICATION_FAILED,
];
/// A network error, and what a server says to credentials that it cannot read.
const BEFORE_LOGIN_CODES: [Code; 5] = [
    Code::BAD_ARGUMENTS,
    Code::SOCKET_TIMEOUT,
    Code::NETWORK_ERROR,
    Code::POCO_EXCEPTION,
    Code::STD_EXCEPTION,
];

#[derive(Clone, Debug)]
pub struct Refusal {
    pub exception: Exception,
    /// Present if the refusal came from ClickHouse over HTTP.
    pub http: Option<HttpRefusal>,
}

/// What ClickHouse sent beside its exception, for the front end to repeat.
#[derive(Clone, Debug)]
pub struct HttpRefusal {
    pub status: u16,
    /// The value of `WWW-Authenticate`.
    pub challenge: Option<Bytes>,
}

impl Refusal {
    /// A refusal of weir's own.
    pub fn new(code: Code, message: impl std::fmt::Display) -> Self {
        Exception::new(code, format!("weir: {message}")).into()
    }

    /// Clients retry this code.
    pub fn unreachable(why: impl std::fmt::Display) -> Self {
        Self::new(Code::NETWORK_ERROR, why)
    }

    /// For rows that could reach a keyed table only around its duplicate check.
    pub fn unchecked(table: &TableName, why: impl std::fmt::Display) -> Self {
        let message =
            format!("{table} has a key, and these rows cannot be checked against it: {why}");
        Self::new(Code::NOT_IMPLEMENTED, message)
    }

    /// For a way to log in that proves something to one peer only.
    pub fn unrelayable(form: &str) -> Self {
        let message = format!(
            "{form} cannot be relayed to ClickHouse: log in with a user name and a password, or \
             connect to ClickHouse directly. (AUTHENTICATION_FAILED)"
        );
        Self::new(Code::AUTHENTICATION_FAILED, message)
    }

    pub fn is_failed_login(&self) -> bool {
        LOGIN_CODES.contains(&self.code())
    }

    /// Whether the server must have accepted the client's credentials to get this far.
    pub fn came_after_login(&self) -> bool {
        !self.is_failed_login() && !BEFORE_LOGIN_CODES.contains(&self.code())
    }

    pub fn code(&self) -> Code {
        self.exception.code
    }

    /// Whether the request may be fine, and ClickHouse could not say.
    pub fn is_outage(&self) -> bool {
        NO_VERDICT_CODES.contains(&self.code())
    }
}

impl From<Exception> for Refusal {
    fn from(exception: Exception) -> Self {
        Self { exception, http: None }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(exception) => exception.into(),
            other => Self::unreachable(other),
        }
    }
}
