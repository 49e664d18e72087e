//! Segment files: a preamble, then frames with consecutive numbers.

use bytes::Bytes;

use crate::control::Identity;
use crate::disk::{File, Folder};
use crate::frame::{self, Header, Place};
use crate::preamble::{self, Magic};
use crate::{Error, Seq};

const MAGIC: Magic = b"weirseg";
const SUFFIX: &str = ".seg";
pub const FIRST_FRAME: u64 = preamble::bytes(3);
/// Small frames are read and written together, this much at a time. Larger payloads are not copied.
const BUFFER_BYTES: usize = 64 << 10;

pub fn name(base: Seq) -> String {
    format!("{base:020}{SUFFIX}")
}

/// The bases of the segments in the directory, in order.
pub fn list(folder: &Folder) -> Result<Vec<Seq>, Error> {
    let base_of = |file: &String| {
        let base = file.strip_suffix(SUFFIX)?.parse().ok()?;
        (name(base) == *file).then_some(base)
    };
    let mut bases: Vec<Seq> = folder.list()?.iter().filter_map(base_of).collect();
    bases.sort_unstable();
    Ok(bases)
}

/// The journal that the segment belongs to, or `None` if its preamble is damaged.
pub fn owner(file: &File, base: Seq) -> Result<Option<Identity>, Error> {
    let fields = preamble::read(file, 0, MAGIC)?.filter(|[_, _, stored]| *stored == base);
    Ok(fields.map(|[id, salt, _]| Identity { id, salt }))
}

/// A boundary between frames: the record that starts there, or would.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub seq: Seq,
    pub offset: u64,
}

impl Position {
    pub fn start(base: Seq) -> Self {
        Self { seq: base, offset: FIRST_FRAME }
    }

    pub fn after(self, header: &Header) -> Self {
        Self { seq: self.seq + 1, offset: self.offset + header.frame_bytes() }
    }
}

/// The synced part of a segment.
#[derive(Clone, Copy)]
pub struct Extent {
    pub base: Seq,
    pub end: Position,
}

/// The writing end of a segment.
pub struct Appender {
    pub file: File,
    pub extent: Extent,
    pub salt: u64,
}

impl Appender {
    /// Creates an empty segment, durably.
    pub fn create(folder: &Folder, identity: Identity, base: Seq) -> Result<Self, Error> {
        let file = folder.create(&name(base))?;
        file.write(0, &preamble::encode(MAGIC, &[identity.id, identity.salt, base]))?;
        file.sync()?;
        folder.sync()?;
        Ok(Self { file, extent: Extent { base, end: Position::start(base) }, salt: identity.salt })
    }

    /// Writes and syncs the payloads. After an error the extent is unchanged.
    pub fn append(&mut self, payloads: &[Bytes]) -> Result<(), Error> {
        let Extent { base, mut end } = self.extent;
        let mut buffer = Vec::new();
        let mut written = end.offset;
        let mut write = |bytes: &[u8]| {
            let offset = written;
            written += bytes.len() as u64;
            self.file.write(offset, bytes)
        };
        for payload in payloads {
            let header = Header::new(end.seq, self.extent.end.seq, payload);
            header.encode(Place { salt: self.salt, base, offset: end.offset }, &mut buffer);
            end = end.after(&header);
            if buffer.len() + payload.len() <= BUFFER_BYTES {
                buffer.extend_from_slice(payload);
            } else {
                write(&buffer)?;
                write(payload)?;
                buffer.clear();
            }
        }
        write(&buffer)?;
        self.file.sync()?;
        self.extent.end = end;
        Ok(())
    }

    /// Durably removes whatever lies past the extent.
    pub fn cut(&self) -> Result<(), Error> {
        self.file.truncate(self.extent.end.offset)?;
        self.file.sync()
    }
}

/// The reading end of a segment.
pub struct Scanner {
    pub file: File,
    pub size: u64,
    base: Seq,
    salt: u64,
    window: Vec<u8>,
    window_offset: u64,
}

impl Scanner {
    pub fn open(folder: &Folder, salt: u64, base: Seq) -> Result<Self, Error> {
        let file = folder.open(&name(base))?;
        Ok(Self { size: file.size()?, file, base, salt, window: Vec::new(), window_offset: 0 })
    }

    /// Opens a segment for its synced part only, since the rest may change at any time.
    pub fn within(folder: &Folder, salt: u64, extent: Extent) -> Result<Self, Error> {
        let mut scanner = Self::open(folder, salt, extent.base)?;
        scanner.size = scanner.size.min(extent.end.offset);
        Ok(scanner)
    }

    /// The header of the record that belongs at `at`, if it is there and valid.
    pub fn header(&mut self, at: Position) -> Result<Option<Header>, Error> {
        Ok(self.any_header(at.offset)?.filter(|header| header.seq == at.seq))
    }

    /// The payload of the frame at `offset`, if it is whole.
    pub fn payload(&mut self, offset: u64, header: &Header) -> Result<Option<Bytes>, Error> {
        if offset + header.frame_bytes() > self.size {
            return Ok(None);
        }
        let (start, bytes) = (offset + frame::HEADER_BYTES, header.payload_bytes as usize);
        let payload = if bytes > BUFFER_BYTES {
            self.file.read(start, bytes)?
        } else {
            self.buffered(start, bytes)?.to_vec()
        };
        Ok(header.matches(&payload).then(|| payload.into()))
    }

    /// The first valid header at or after `offset`, searched for byte by byte.
    pub fn search(&mut self, offset: u64) -> Result<Option<(u64, Header)>, Error> {
        for offset in offset..self.size {
            if let Some(header) = self.any_header(offset)? {
                return Ok(Some((offset, header)));
            }
        }
        Ok(None)
    }

    /// Whether only zeros follow `offset`, as in a preallocated file.
    pub fn is_blank_from(&mut self, offset: u64) -> Result<bool, Error> {
        for offset in (offset..self.size).step_by(BUFFER_BYTES) {
            let bytes = (self.size - offset).min(BUFFER_BYTES as u64) as usize;
            if self.buffered(offset, bytes)?.iter().any(|byte| *byte != 0) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The error for a synced record that is not to be had at `at`.
    pub fn unreadable(&self, at: Position) -> Error {
        let what = format!("record {} had been synced, and is cut off or altered", at.seq);
        Error::damaged(&self.file.path, at.offset, what)
    }

    fn any_header(&mut self, offset: u64) -> Result<Option<Header>, Error> {
        if offset + frame::HEADER_BYTES > self.size {
            return Ok(None);
        }
        let place = Place { salt: self.salt, base: self.base, offset };
        Ok(Header::decode(self.buffered(offset, frame::HEADER_BYTES as usize)?, place))
    }

    /// The range must lie within `size` and fit the buffer.
    fn buffered(&mut self, offset: u64, bytes: usize) -> Result<&[u8], Error> {
        let window_end = self.window_offset + self.window.len() as u64;
        if offset < self.window_offset || offset + bytes as u64 > window_end {
            let available = (self.size - offset).min(BUFFER_BYTES as u64);
            self.window = self.file.read(offset, available as usize)?;
            self.window_offset = offset;
        }
        Ok(&self.window[(offset - self.window_offset) as usize..][..bytes])
    }
}
