//! How a compressed stream ends.

use std::io;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum End {
    /// The input is any number of whole streams, with their checksums right.
    #[error("the compressed body is complete")]
    Complete,
    /// The input ended in the middle of a stream.
    #[error("the compressed body ends early")]
    Cut,
    #[error("the compressed body is damaged")]
    Corrupt,
    #[error("the compressed body is too large")]
    TooLarge,
}

impl End {
    /// What an error of an [`Inflater`] says of the stream. `None` if its source failed.
    pub fn of(error: &io::Error) -> Option<Self> {
        error.get_ref()?.downcast_ref().copied()
    }
}

impl From<End> for io::Error {
    fn from(end: End) -> Self {
        Self::new(io::ErrorKind::InvalidData, end)
    }
}

/// ClickHouse's own limit on a zstd window. No more of one is touched than there is output.
pub const WINDOW_BYTES_MAX: usize = 1 << 27;
