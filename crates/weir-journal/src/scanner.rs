//! The reading end of a segment.

use bytes::Bytes;

use crate::disk::{File, Folder};
use crate::error::Error;
use crate::frame::{Header, Place};
use crate::segment::{BUFFER_BYTES, Extent, Position, name};
use crate::{Seq, frame};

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

    /// Whether the payload of the frame at `offset` is whole. It takes no memory of its own.
    pub fn verifies(&mut self, offset: u64, header: &Header) -> Result<bool, Error> {
        let (mut at, end) = (offset + frame::HEADER_BYTES, offset + header.frame_bytes());
        if end > self.size {
            return Ok(false);
        }
        let mut checksum = crc32fast::Hasher::new();
        while at < end {
            let part = self.window_from(at, 1)?;
            let part = &part[..part.len().min((end - at) as usize)];
            checksum.update(part);
            at += part.len() as u64;
        }
        Ok(header.has_checksum(checksum.finalize()))
    }

    /// The first valid header at or after `offset`, searched for byte by byte.
    pub fn search(&mut self, offset: u64) -> Result<Option<(u64, Header)>, Error> {
        if self.is_blank_from(offset)? {
            return Ok(None);
        }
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
        Ok(&self.window_from(offset, bytes)?[..bytes])
    }

    /// All that is buffered from `offset` on, which is at least `bytes`.
    fn window_from(&mut self, offset: u64, bytes: usize) -> Result<&[u8], Error> {
        let window_end = self.window_offset + self.window.len() as u64;
        if offset < self.window_offset || offset + bytes as u64 > window_end {
            let mut window = std::mem::take(&mut self.window);
            window.resize((self.size - offset).min(BUFFER_BYTES as u64) as usize, 0);
            self.file.read_into(offset, &mut window)?;
            (self.window, self.window_offset) = (window, offset);
        }
        Ok(&self.window[(offset - self.window_offset) as usize..])
    }
}
