//! The server's errors.

use weir_upstream::Error;
use weir_wire::{Code, Exception};

pub(crate) fn refusal(code: Code, message: &str) -> Error {
    Exception::new(code, message).into()
}

pub(crate) fn unknown_status() -> Error {
    refusal(Code::UNKNOWN_STATUS_OF_INSERT, "Unknown status of part. Data was written locally")
}

pub(crate) fn read_only() -> Error {
    refusal(Code::TABLE_IS_READ_ONLY, "Table is in readonly mode")
}
