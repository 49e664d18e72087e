//! A checksummed log of opaque records, with group commit. `proto/journal.md` specifies the bytes.
//!
//! From the bottom up: a [`Disk`] holds files; `frame`, `segment` and `control` give them their
//! form; `writer`, `reader`, `survey` and `recovery` are the synchronous core; [`DiskJournal`] is
//! the async shell, which implements the trait [`Journal`].

mod control;
mod disk;
mod disk_journal;
mod error;
mod frame;
mod index;
mod journal;
mod preamble;
mod queue;
mod reader;
mod recovery;
mod salvage;
mod salvage_reader;
mod scanner;
mod segment;
mod survey;
mod writer;

pub use disk::{Directory, Disk, DiskFile, MemoryDisk};
pub use disk_journal::DiskJournal;
pub use error::{AppendError, Error, OpenError, ReadError};
pub use journal::{Durable, Journal};
pub use salvage::{SalvageReport, salvage};

/// A record's number. Numbers are dense, start at 0 and are never reused.
pub type Seq = u64;

/// The largest payload. A larger one never fits: appending it gives [`AppendError::Full`].
pub const PAYLOAD_BYTES_MAX: u64 = 1 << 30;

/// A journal's limits. They may differ from one opening to the next.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The most that unreleased records may take, each counted with its 32-byte frame header.
    pub quota_bytes: u64,
    /// The size at which a segment file is sealed. Disk space is freed in whole segments.
    pub segment_bytes: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { quota_bytes: 4 << 30, segment_bytes: 16 << 20 }
    }
}

/// A record as read back from the disk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub seq: Seq,
    pub payload: bytes::Bytes,
}
