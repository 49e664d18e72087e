//! Reads durable records back, alongside the writer.

use crate::disk::Folder;
use crate::error::Error;
use crate::index::SharedIndex;
use crate::scanner::Scanner;
use crate::segment::{Extent, Position};
use crate::{Record, Seq};

#[derive(Clone)]
pub struct Reader {
    pub folder: Folder,
    pub index: SharedIndex,
    pub salt: u64,
}

impl Reader {
    pub fn read(&self, from: Seq, bytes_max: u64) -> Result<Vec<Record>, Error> {
        loop {
            let from = from.max(self.released());
            match self.read_unreleased(from, bytes_max) {
                // A release may have removed the segment meanwhile.
                Err(_) if self.released() > from => {}
                read => return read,
            }
        }
    }

    fn released(&self) -> Seq {
        self.index.lock().released.seq
    }

    fn read_unreleased(&self, from: Seq, bytes_max: u64) -> Result<Vec<Record>, Error> {
        let mut records = Vec::new();
        let mut bytes = 0;
        let mut next = from;
        while let Some((mut scanner, extent, mut at)) = self.seek(next)? {
            if at.seq != next {
                // A release has overtaken this read, which must not return a gap.
                records.clear();
                bytes = 0;
            }
            while at.seq < extent.end.seq {
                let header = scanner.header(at)?.ok_or_else(|| scanner.unreadable(at))?;
                bytes += header.frame_bytes();
                if bytes > bytes_max && !records.is_empty() {
                    self.index.lock().bookmark(at);
                    return Ok(records);
                }
                let payload = scanner.payload(at.offset, &header)?;
                let payload = payload.ok_or_else(|| scanner.unreadable(at))?;
                records.push(Record { seq: at.seq, payload });
                at = at.after(&header);
            }
            self.index.lock().bookmark(at);
            next = at.seq;
        }
        Ok(records)
    }

    /// Finds a durable record, or the first one kept if its segment is gone.
    pub fn seek(&self, seq: Seq) -> Result<Option<(Scanner, Extent, Position)>, Error> {
        let Some((extent, mut at)) = self.index.lock().approach(seq) else { return Ok(None) };
        let mut scanner = Scanner::within(&self.folder, self.salt, extent)?;
        while at.seq < seq {
            at = at.after(&scanner.header(at)?.ok_or_else(|| scanner.unreadable(at))?);
        }
        Ok(Some((scanner, extent, at)))
    }
}
