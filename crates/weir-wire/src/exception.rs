//! ClickHouse's errors, as both wires carry them.

use std::fmt;

use weir_columns::{Cursor, DecodeError, Put};

use crate::Code;

const CLASS: &str = "DB::Exception";
const CAUSES_MAX: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Exception {
    pub code: Code,
    /// Without the leading `DB::Exception: `.
    pub message: String,
}

impl Exception {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// Reads the body of an HTTP error reply.
    pub fn parse(text: &str) -> Option<Self> {
        let (_, rest) = text.split_once("Code: ")?;
        let (code, rest) = rest.split_once(['.', ','])?;
        Some(Self::new(Code(code.parse().ok()?), without_class(rest.trim())))
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.code.0.to_le_bytes());
        out.put_string(CLASS);
        out.put_string(format!("{CLASS}: {}", self.message));
        out.put_string(""); // stack trace
        out.push(0); // no cause follows
    }

    pub(crate) fn decode(input: &mut Cursor<'_>) -> Result<Self, DecodeError> {
        let mut outermost = None;
        for _ in 0..CAUSES_MAX {
            let (code, _class) = (input.i32()?, input.string()?);
            let (message, _stack) = (String::from_utf8_lossy(input.string()?), input.string()?);
            let first =
                outermost.take().unwrap_or_else(|| Self::new(Code(code), without_class(&message)));
            if input.u8()? == 0 {
                return Ok(first);
            }
            outermost = Some(first);
        }
        Err(DecodeError::invalid("an exception has too many causes"))
    }
}

fn without_class(message: &str) -> &str {
    message.strip_prefix(CLASS).and_then(|rest| rest.strip_prefix(": ")).unwrap_or(message)
}

/// The form of an HTTP error body, which clients parse.
impl fmt::Display for Exception {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Code: {}. {CLASS}: {}", self.code.0, self.message)?;
        match self.code.name().filter(|name| !self.message.contains(name)) {
            Some(name) => write!(f, ". ({name})"),
            None => Ok(()),
        }
    }
}
