//! Reads a damaged journal, stepping over whatever is unreadable.

use std::ops::Range;

use bytes::Bytes;

use crate::control::{Control, Identity};
use crate::disk::Folder;
use crate::error::Error;
use crate::scanner::Scanner;
use crate::segment::FIRST_FRAME;
use crate::{Record, Seq, control, segment};

pub struct SalvageReader<'a> {
    folder: &'a Folder,
    /// All segment files, whichever journal they belong to.
    pub bases: Vec<Seq>,
    /// The names of the files that hold anything unreadable.
    pub damaged: Vec<String>,
    pub lost: Vec<Range<Seq>>,
    pub control_lost: bool,
    /// Higher than any record's number and any segment's base.
    pub unused_seq: Seq,
    identity: Option<Identity>,
    released: Seq,
}

impl<'a> SalvageReader<'a> {
    pub fn inspect(folder: &'a Folder) -> Result<Self, Error> {
        let state = match Control::load(folder) {
            Ok(control) => Some(control.state()),
            Err(Error::Damaged { .. }) => None,
            Err(other) => return Err(other),
        };
        let bases = segment::list(folder)?;
        let mut identity = state.map(|state| state.identity);
        for base in &bases {
            // Reading every preamble also refuses a segment of an unknown version.
            identity = identity.or(segment::owner(&folder.open(&segment::name(*base))?, *base)?);
        }
        let mut damaged = folder.list()?;
        damaged.retain(|name| state.is_none() && name == control::NAME);
        let released = state.map_or(bases.first().copied().unwrap_or(0), |state| state.released);
        let (lost, control_lost) = (Vec::new(), state.is_none());
        let mut reader =
            Self { folder, bases, damaged, lost, control_lost, unused_seq: 0, identity, released };
        reader.count_losses(state.map_or(0, |state| state.synced))?;
        Ok(reader)
    }

    fn count_losses(&mut self, synced: Seq) -> Result<(), Error> {
        let (mut lost, mut next) = (Vec::new(), self.released);
        for &base in &self.bases {
            let sound = self.scan(base, |record| {
                lost.push(next..record.seq);
                next = next.max(record.seq + 1);
                Ok(())
            })?;
            if !sound {
                self.damaged.push(segment::name(base));
            }
        }
        lost.push(next..synced);
        lost.retain(|range| !range.is_empty());
        self.lost = lost;
        let past_bases = self.bases.last().map_or(0, |base| base.saturating_add(1));
        self.unused_seq = next.max(synced).max(past_bases);
        Ok(())
    }

    /// Hands over the payload of each readable unreleased record, in order.
    pub fn read_all(&self, mut keep: impl FnMut(Bytes) -> Result<(), Error>) -> Result<(), Error> {
        for base in &self.bases {
            self.scan(*base, |record| keep(record.payload))?;
        }
        Ok(())
    }

    /// Visits a segment's readable unreleased records, and says whether all of it was readable.
    fn scan(
        &self,
        base: Seq,
        mut visit: impl FnMut(Record) -> Result<(), Error>,
    ) -> Result<bool, Error> {
        let Some(identity) = self.identity else { return Ok(false) };
        let mut scanner = Scanner::open(self.folder, identity.salt, base)?;
        let mut sound = segment::owner(&scanner.file, base)? == Some(identity);
        let mut offset = FIRST_FRAME;
        while let Some((found, header)) = scanner.search(offset)? {
            let payload = scanner.payload(found, &header)?;
            sound &= found == offset && payload.is_some();
            offset = found + header.frame_bytes();
            if let Some(payload) = payload.filter(|_| header.seq >= self.released) {
                visit(Record { seq: header.seq, payload })?;
            }
        }
        Ok(sound && scanner.is_blank_from(offset)?)
    }
}
