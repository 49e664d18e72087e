//! Segment files: a preamble, then frames with consecutive numbers.

use bytes::Bytes;

use crate::control::Identity;
use crate::disk::{File, Folder};
use crate::error::Error;
use crate::frame::{Header, Place, cost};
use crate::preamble::Magic;
use crate::{Seq, preamble};

const MAGIC: Magic = b"weirseg";
const SUFFIX: &str = ".seg";
pub const FIRST_FRAME: u64 = preamble::bytes(3);
/// Small frames are read and written together, this much at a time. Larger payloads are not copied.
pub const BUFFER_BYTES: usize = 64 << 10;
const BLANK_BYTES_MAX: u64 = 1 << 20;
/// Zeros are written ahead only if this many groups like the present one fit into them.
const BLANK_GROUPS_MIN: u64 = 8;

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
    /// The file has zeros from the extent's end up to here, as far as is known.
    pub blank_until: u64,
}

impl Appender {
    /// Creates an empty segment, durably.
    pub fn create(folder: &Folder, identity: Identity, base: Seq) -> Result<Self, Error> {
        let file = folder.create(&name(base))?;
        file.write(0, &preamble::encode(MAGIC, &[identity.id, identity.salt, base]))?;
        file.sync()?;
        folder.sync()?;
        let extent = Extent { base, end: Position::start(base) };
        Ok(Self { file, extent, salt: identity.salt, blank_until: 0 })
    }

    /// Writes and syncs the payloads. After an error the extent is unchanged.
    ///
    /// Zeros may be written after them, but not past `blank_until_max`.
    pub fn append(&mut self, payloads: &[Bytes], blank_until_max: u64) -> Result<(), Error> {
        let Extent { base, mut end } = self.extent;
        let bytes: u64 = payloads.iter().map(|payload| cost(payload.len() as u64)).sum();
        let mut buffer = Vec::with_capacity(BUFFER_BYTES.min(bytes as usize));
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
        self.preallocate(end.offset, bytes, blank_until_max)?;
        self.file.sync()?;
        self.extent.end = end;
        Ok(())
    }

    /// Syncing blocks that exist commits no metadata, which about halves its time on ext4. Merely
    /// reserved blocks do not have that effect, so zeros are written. That doubles the bytes, and
    /// so pays only in a segment that has shown traffic, and only for small groups.
    fn preallocate(&mut self, end: u64, group_bytes: u64, until_max: u64) -> Result<(), Error> {
        let until = until_max.min(end + end.min(BLANK_BYTES_MAX));
        if end <= self.blank_until || until.saturating_sub(end) < BLANK_GROUPS_MIN * group_bytes {
            return Ok(());
        }
        self.blank_until = until;
        match self.file.write(end, &vec![0; (until - end) as usize]) {
            Err(error) if error.is_no_space() => Ok(()),
            written => written,
        }
    }

    /// Durably removes whatever lies past the extent.
    pub fn cut(&mut self) -> Result<(), Error> {
        self.blank_until = 0;
        self.file.truncate(self.extent.end.offset)?;
        self.file.sync()
    }
}
