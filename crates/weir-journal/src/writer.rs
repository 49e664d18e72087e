//! The synchronous core: every change to an open journal, in the order that makes it crash-safe.

use bytes::Bytes;

use crate::control::{Control, State};
use crate::disk::Folder;
use crate::error::{AppendError, Error};
use crate::reader::Reader;
use crate::segment::{Appender, Extent, Position};
use crate::{Seq, segment};

/// A fully released last segment is kept up to this size, as replacing it costs three syncs.
const IDLE_BYTES_MAX: u64 = 256 << 10;

pub struct Writer {
    pub reader: Reader,
    pub control: Control,
    pub tail: Option<Appender>,
    pub segment_bytes: u64,
}

/// Segments that the control file no longer names. Appends need not wait for their removal.
#[must_use]
pub struct ReleasedSegments {
    folder: Folder,
    extents: Vec<Extent>,
}

impl ReleasedSegments {
    pub fn is_empty(&self) -> bool {
        self.extents.is_empty()
    }

    /// No sync: recovery removes a segment that comes back.
    pub fn remove(self) {
        for extent in self.extents {
            if let Err(error) = self.folder.remove(&segment::name(extent.base)) {
                tracing::warn!(%error, "a released segment stays on disk until the next start");
            }
        }
    }
}

/// For a step that leaves nothing behind when the disk is full.
fn refusal(error: Error) -> AppendError {
    if error.is_no_space() { AppendError::Full } else { AppendError::Failed(error) }
}

impl Writer {
    /// Stores all of the payloads with one sync, or none. Returns the number of the first.
    pub fn append(&mut self, payloads: &[Bytes]) -> Result<Seq, AppendError> {
        let State { released, synced, .. } = self.control.state();
        match self.try_append(payloads) {
            Err(AppendError::Full) if released == synced && self.tail.is_some() => {
                // The journal's own released records may be what fills the disk.
                self.advance(Position::start(released), Seq::MAX)?.remove();
                self.try_append(payloads)
            }
            appended => appended,
        }?;
        Ok(synced)
    }

    fn try_append(&mut self, payloads: &[Bytes]) -> Result<(), AppendError> {
        let segment_bytes = self.segment_bytes;
        let tail = self.open_tail()?;
        if let Err(error) = tail.append(payloads, segment_bytes) {
            if error.is_no_space() {
                tail.cut().map_err(AppendError::Failed)?;
            }
            return Err(refusal(error));
        }
        let extent = tail.extent;
        self.control.mark(extent.end.seq).map_err(AppendError::Failed)?;
        *self.reader.index.lock().extents.back_mut().expect("the tail is indexed") = extent;
        Ok(())
    }

    /// The last segment, or a new one if that is full.
    fn open_tail(&mut self) -> Result<&mut Appender, AppendError> {
        let has_room = |Appender { extent, .. }: &Appender| {
            extent.end.offset < self.segment_bytes || extent.end.seq == extent.base
        };
        if !self.tail.as_ref().is_some_and(has_room) {
            let base = self.control.state().synced;
            if let Err(error) = self.roll(base) {
                if error.is_no_space() {
                    self.reader.folder.remove(&segment::name(base)).map_err(AppendError::Failed)?;
                }
                return Err(refusal(error));
            }
        }
        Ok(self.tail.as_mut().expect("a roll leaves a tail"))
    }

    /// The control file names a segment after it exists and before it holds a record. So a named
    /// segment that is missing is damage, and an unnamed one is empty.
    fn roll(&mut self, base: Seq) -> Result<(), Error> {
        let state = self.control.state();
        let tail = Appender::create(&self.reader.folder, state.identity, base)?;
        let first = state.segments.map_or(base, |(first, _)| first);
        self.control.store(State { segments: Some((first, base)), ..state })?;
        self.reader.index.lock().extents.push_back(tail.extent);
        self.tail = Some(tail);
        Ok(())
    }

    /// Releases the records before `before`, which must be durable.
    pub fn release(&mut self, before: Seq) -> Result<ReleasedSegments, AppendError> {
        if before <= self.control.state().released {
            return Ok(self.spent(Vec::new()));
        }
        let found = self.reader.seek(before).map_err(AppendError::Failed)?;
        let idle_bytes_max = IDLE_BYTES_MAX.min(self.segment_bytes);
        match (found, self.tail.as_ref().map(|tail| tail.extent)) {
            (Some((_, extent, at)), _) => self.advance(at, extent.base),
            (None, Some(tail)) if tail.end.offset < idle_bytes_max => {
                self.advance(tail.end, tail.base)
            }
            (None, _) => self.advance(Position::start(before), Seq::MAX),
        }
    }

    /// Records `released`, and only then gives up the segments with a base below `keep_from`.
    fn advance(
        &mut self,
        released: Position,
        keep_from: Seq,
    ) -> Result<ReleasedSegments, AppendError> {
        let state = self.control.state();
        let last = state.segments.map(|(_, last)| last).filter(|last| *last >= keep_from);
        let segments = last.map(|last| (keep_from, last));
        self.control.store(State { released: released.seq, segments, ..state }).map_err(refusal)?;
        if segments.is_none() {
            self.tail = None;
        }
        let spent: Vec<_> = {
            let mut index = self.reader.index.lock();
            index.released = released;
            let count = index.extents.partition_point(|extent| extent.base < keep_from);
            index.extents.drain(..count).collect()
        };
        // An empty segment has the name that the next one will get, so it cannot wait.
        let (empty, used) = spent.into_iter().partition(|extent| extent.base == extent.end.seq);
        self.spent(empty).remove();
        Ok(self.spent(used))
    }

    fn spent(&self, extents: Vec<Extent>) -> ReleasedSegments {
        ReleasedSegments { folder: self.reader.folder.clone(), extents }
    }

    pub fn sync_mark(&self) -> Result<(), AppendError> {
        self.control.sync().map_err(AppendError::Failed)
    }
}
