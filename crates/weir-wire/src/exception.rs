//! ClickHouse's errors, as both wires carry them.

use std::fmt;

use weir_columns::{Cursor, DecodeError, Put};

/// A ClickHouse error code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub i32);

macro_rules! codes {
    ($($name:ident = $number:literal,)*) => {
        impl Code {
            $(pub const $name: Self = Self($number);)*

            /// The name that ends an error's text, for the codes that weir knows.
            pub fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($number => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }
    };
}

codes! {
    CANNOT_READ_ALL_DATA = 33,
    BAD_ARGUMENTS = 36,
    NOT_IMPLEMENTED = 48,
    SYNTAX_ERROR = 62,
    UNEXPECTED_PACKET_FROM_CLIENT = 101,
    INCORRECT_DATA = 117,
    TIMEOUT_EXCEEDED = 159,
    READONLY = 164,
    SIZES_OF_ARRAYS_DONT_MATCH = 190,
    TOO_MANY_SIMULTANEOUS_QUERIES = 202,
    SOCKET_TIMEOUT = 209,
    NETWORK_ERROR = 210,
    MEMORY_LIMIT_EXCEEDED = 241,
    TABLE_IS_READ_ONLY = 242,
    UNEXPECTED_ZOOKEEPER_ERROR = 244,
    TOO_MANY_PARTS = 252,
    CANNOT_DECOMPRESS = 271,
    TOO_FEW_LIVE_REPLICAS = 285,
    UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE = 286,
    LIMIT_EXCEEDED = 290,
    UNKNOWN_STATUS_OF_INSERT = 319,
    ZLIB_INFLATE_FAILED = 354,
    HTTP_LENGTH_REQUIRED = 381,
    UNKNOWN_CODEC = 432,
    VIOLATED_CONSTRAINT = 469,
    ACCESS_DENIED = 497,
    ZSTD_DECODER_FAILED = 561,
    LZ4_DECODER_FAILED = 618,
}

/// Errors of the server's own state, which a retry can outlast.
#[rustfmt::skip]
const SERVER_FAULTS: &[i32] = &[
    // Disks, files and object storage.
    74, 75, 76, 77, 87, 88, 107, 204, 226, 243, 294, 424, 425, 458, 499, 500, 504, 521, 586, 740, 771,
    // Memory, threads, time and load.
    159, 160, 173, 201, 202, 203, 239, 240, 241, 252, 364, 411, 439, 473, 574, 692, 700, 745, 749,
    762, 776, 777, 778, 1019, 1020,
    // Connections, and the sources of dictionaries.
    86, 95, 96, 156, 198, 209, 210, 279, 510, 519, 614,
    // Keeper and replication.
    225, 235, 242, 244, 254, 285, 286, 289, 319, 384, 415, 416, 774, 999,
    // Shutdown, cancellation, and a table that is being replaced.
    218, 236, 341, 394, 517, 677, 696, 735,
    // The libraries' own exceptions, which is how most failures of a file system arrive.
    1000, 1001, 1002,
];

impl Code {
    /// Whether the error says nothing against the statement or its rows.
    pub fn is_server_fault(self) -> bool {
        SERVER_FAULTS.contains(&self.0)
    }
}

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
