//! An error on its way to a client.

use hyper::StatusCode;
use hyper::header::HeaderValue;
use weir_upstream::{Error, TableName};
use weir_wire::{Code, Exception};

/// Timeouts, too many queries, network errors and the memory limit: the server gave no verdict.
const NO_VERDICT_CODES: [i32; 5] = [159, 202, 209, 210, 241];
/// No such user, a wrong or missing password, a host that is not allowed, and the code that current
/// servers give for them all.
const LOGIN_CODES: [i32; 5] = [192, 193, 194, 195, AUTHENTICATION_FAILED.0];
/// A network error, and what a server says to credentials that it cannot read.
const BEFORE_LOGIN_CODES: [i32; 5] = [36, 209, 210, 1000, 1001];
const AUTHENTICATION_FAILED: Code = Code(516);

#[derive(Clone, Debug)]
pub struct Refusal {
    pub exception: Exception,
    /// The status and `WWW-Authenticate` header, if the refusal came from ClickHouse over HTTP.
    pub http: Option<(StatusCode, Option<HeaderValue>)>,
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
        Self::new(AUTHENTICATION_FAILED, message)
    }

    pub fn is_failed_login(&self) -> bool {
        LOGIN_CODES.contains(&self.code().0)
    }

    /// Whether the server must have accepted the client's credentials to get this far.
    pub fn came_after_login(&self) -> bool {
        !self.is_failed_login() && !BEFORE_LOGIN_CODES.contains(&self.code().0)
    }

    pub fn code(&self) -> Code {
        self.exception.code
    }

    /// Whether the request may be fine, and ClickHouse could not say.
    pub fn is_outage(&self) -> bool {
        NO_VERDICT_CODES.contains(&self.code().0)
    }

    /// The status that ClickHouse gives with the code.
    pub fn status(&self) -> StatusCode {
        match (&self.http, self.code().0) {
            (Some((status, _)), _) => *status,
            (None, 6 | 26 | 27 | 36 | 38 | 41 | 53 | 62 | 72 | 117) => StatusCode::BAD_REQUEST,
            (None, 516) => StatusCode::FORBIDDEN,
            (None, 60 | 81) => StatusCode::NOT_FOUND,
            (None, 48) => StatusCode::NOT_IMPLEMENTED,
            (None, 159) => StatusCode::REQUEST_TIMEOUT,
            (None, 381) => StatusCode::LENGTH_REQUIRED,
            (None, _) => StatusCode::INTERNAL_SERVER_ERROR,
        }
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
