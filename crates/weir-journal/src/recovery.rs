//! Opens a directory: first judges it without changing a byte, then makes what it keeps durable.
//!
//! `proto/journal.md` has the table of cases, and `tests/journal/recovery.rs` a test for each.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crate::control::{self, Control, Identity, State};
use crate::disk::Folder;
use crate::index::Index;
use crate::reader::Reader;
use crate::segment::{self, Appender, Extent, FIRST_FRAME, Position, Scanner};
use crate::writer::Writer;
use crate::{Error, Seq};

/// A journal found sound.
pub struct Survey {
    control: Control,
    pub index: Index,
    /// Segments that are released, or were never put to use.
    leftovers: Vec<Seq>,
    /// Where the part of the last segment starts that is not known to be synced.
    unsure_offset: u64,
}

/// Whether the directory holds any part of a journal.
pub fn exists(folder: &Folder) -> Result<bool, Error> {
    Ok(folder.list()?.iter().any(|name| name == control::NAME)
        || !segment::list(folder)?.is_empty())
}

pub fn recover(folder: Folder, segment_bytes: u64) -> Result<Writer, Error> {
    if !exists(&folder)? {
        let identity = Identity::random(&folder);
        Control::install(&folder, State { identity, released: 0, synced: 0, segments: None })?;
    }
    let Survey { mut control, index, leftovers, unsure_offset } = survey(&folder)?;
    let state = control.state();
    let salt = state.identity.salt;
    folder.sync()?;
    control.settle()?;
    let last = index.extents.back();
    let tail = last.map(|extent| settle_tail(&folder, salt, *extent, unsure_offset)).transpose()?;
    for base in leftovers {
        folder.remove(&segment::name(base))?;
    }
    control.store(State { synced: index.end(), ..state })?;
    let reader = Reader { folder, index: Arc::new(Mutex::new(index)), salt };
    Ok(Writer { reader, control, tail, segment_bytes })
}

fn settle_tail(
    folder: &Folder,
    salt: u64,
    extent: Extent,
    unsure_offset: u64,
) -> Result<Appender, Error> {
    let file = folder.open(&segment::name(extent.base))?;
    let bytes = file.size()? - extent.end.offset;
    if bytes > 0 {
        tracing::warn!(
            file = file.path,
            offset = extent.end.offset,
            bytes,
            "cutting off a torn tail"
        );
    }
    // After a failed sync the kernel shows pages that it will never store unless they are rewritten.
    file.copy(unsure_offset..extent.end.offset, &file)?;
    let tail = Appender { file, extent, salt };
    tail.cut()?;
    Ok(tail)
}

pub fn survey(folder: &Folder) -> Result<Survey, Error> {
    let control = Control::load(folder)?;
    let state = control.state();
    let is_named =
        |base: &Seq| state.segments.is_some_and(|(first, last)| (first..=last).contains(base));
    let (named, leftovers): (Vec<_>, Vec<_>) =
        segment::list(folder)?.into_iter().partition(is_named);
    for base in &leftovers {
        check_leftover(folder, &state, *base)?;
    }
    let index = Index::new(VecDeque::new(), Position::start(state.released));
    let mut survey = Survey { control, index, leftovers, unsure_offset: FIRST_FRAME };
    let Some((mut base, last)) = state.segments else {
        if state.synced > state.released {
            return Err(folder.missing(&segment::name(state.released)));
        }
        return Ok(survey);
    };
    loop {
        let (mut scanner, end) = survey.scan(folder, base)?;
        if base == last {
            check_tail(&mut scanner, end, state.synced)?;
            return Ok(survey);
        }
        let next = named.iter().copied().find(|next| *next > base).unwrap_or(last);
        check_sealed(&mut scanner, base, end, next)?;
        base = next;
    }
}

impl Survey {
    /// Indexes a segment as far as its frames are whole.
    fn scan(&mut self, folder: &Folder, base: Seq) -> Result<(Scanner, Position), Error> {
        let state = self.control.state();
        let mut scanner = Scanner::open(folder, state.identity.salt, base)?;
        if segment::owner(&scanner.file, base)? != Some(state.identity) {
            let what = "the preamble is altered, or is that of another segment or journal";
            return Err(Error::damaged(&scanner.file.path, 0, what));
        }
        let mut at = Position::start(base);
        loop {
            if at.seq == state.released && self.index.extents.is_empty() {
                self.index.released = at;
            }
            if at.seq <= state.synced {
                self.unsure_offset = at.offset;
            }
            match scanner.header(at)? {
                Some(header) if scanner.payload(at.offset, &header)?.is_some() => {
                    at = at.after(&header)
                }
                _ => break,
            }
        }
        self.index.extents.push_back(Extent { base, end: at });
        Ok((scanner, at))
    }
}

/// A segment that the control file does not name must not hold an unreleased record.
fn check_leftover(folder: &Folder, state: &State, base: Seq) -> Result<(), Error> {
    if base < state.segments.map_or(state.released, |(first, _)| first) {
        return Ok(());
    }
    let mut scanner = Scanner::open(folder, state.identity.salt, base)?;
    if scanner.is_blank_from(FIRST_FRAME)? {
        return Ok(());
    }
    let what = "it holds records that the control file does not know";
    Err(Error::damaged(&scanner.file.path, FIRST_FRAME, what))
}

/// All of a sealed segment had been synced, and it ends where the next begins.
fn check_sealed(scanner: &mut Scanner, base: Seq, end: Position, next: Seq) -> Result<(), Error> {
    let what = match (scanner.is_blank_from(end.offset)?, end.seq.cmp(&next)) {
        (true, std::cmp::Ordering::Equal) => return Ok(()),
        (true, std::cmp::Ordering::Less) if end.seq > base => {
            format!("it is cut short, or {} is missing", segment::name(end.seq))
        }
        (_, std::cmp::Ordering::Less) => return Err(scanner.unreadable(end)),
        _ => format!("it goes on where {} begins", segment::name(next)),
    };
    Err(Error::damaged(&scanner.file.path, end.offset, what))
}

/// What follows `end` is a torn tail, unless the mark or a later frame shows that it had been synced.
fn check_tail(scanner: &mut Scanner, end: Position, synced: Seq) -> Result<(), Error> {
    if end.seq < synced {
        return Err(scanner.unreadable(end));
    }
    let mut offset = end.offset;
    while let Some((found, header)) = scanner.search(offset)? {
        if header.synced > end.seq {
            return Err(scanner.unreadable(end));
        }
        offset = found + header.frame_bytes();
    }
    Ok(())
}
