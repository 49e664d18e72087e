//! Verifies every frame of a journal, and changes nothing.

use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::thread;

use crate::control::{Control, State};
use crate::disk::Folder;
use crate::error::Error;
use crate::index::Index;
use crate::scanner::Scanner;
use crate::segment::{Extent, FIRST_FRAME, Position};
use crate::{Seq, segment};

/// Segments that are read at once. A disk gives its full speed only with several reads waiting.
const READERS_MAX: usize = 8;

/// A journal found sound.
pub struct Survey {
    pub control: Control,
    pub index: Index,
    /// Segments that are released, or were never put to use.
    pub leftovers: Vec<Seq>,
    /// Where the part of the last segment starts that is not known to be synced.
    pub unsure_offset: u64,
}

/// A segment found sound.
struct Scanned {
    extent: Extent,
    released: Option<Position>,
    unsure_offset: u64,
}

pub fn survey(folder: &Folder) -> Result<Survey, Error> {
    let control = Control::load(folder)?;
    let state = control.state();
    let is_named =
        |base: &Seq| state.segments.is_some_and(|(first, last)| (first..=last).contains(base));
    let (mut bases, leftovers): (Vec<_>, Vec<_>) =
        segment::list(folder)?.into_iter().partition(is_named);
    for base in &leftovers {
        check_leftover(folder, &state, *base)?;
    }
    if state.segments.is_none() && state.synced > state.released {
        return Err(folder.missing(&segment::name(state.released)));
    }
    // These two must be there, whether or not they are listed.
    bases.extend(state.segments.into_iter().flat_map(<[Seq; 2]>::from));
    bases.sort_unstable();
    bases.dedup();
    let scanned = scan_all(folder, &state, &bases)?;
    let released = scanned.first().and_then(|first| first.released);
    let extents = VecDeque::from_iter(scanned.iter().map(|segment| segment.extent));
    let index = Index::new(extents, released.unwrap_or(Position::start(state.released)));
    let unsure_offset = scanned.last().map_or(FIRST_FRAME, |last| last.unsure_offset);
    Ok(Survey { control, index, leftovers, unsure_offset })
}

/// The error is that of the first damaged segment, however the readers are scheduled.
fn scan_all(folder: &Folder, state: &State, bases: &[Seq]) -> Result<Vec<Scanned>, Error> {
    let pairs: Vec<_> =
        (0..bases.len()).map(|at| (bases[at], bases.get(at + 1).copied())).collect();
    let scan_run = |run: &[(Seq, Option<Seq>)]| -> Result<Vec<_>, _> {
        run.iter().map(|(base, next)| scan(folder, state, *base, *next)).collect()
    };
    if bases.len() < 2 || !folder.disk().blocks() {
        return scan_run(&pairs);
    }
    thread::scope(|scope| {
        let runs = pairs.chunks(pairs.len().div_ceil(READERS_MAX));
        let readers: Vec<_> = runs.map(|run| scope.spawn(move || scan_run(run))).collect();
        let mut scanned = Vec::new();
        for reader in readers {
            scanned.extend(reader.join().unwrap_or_else(|panic| resume_unwind(panic))?);
        }
        Ok(scanned)
    })
}

/// Walks a segment as far as its frames are whole, and judges what follows.
fn scan(folder: &Folder, state: &State, base: Seq, next: Option<Seq>) -> Result<Scanned, Error> {
    let mut scanner = Scanner::open(folder, state.identity.salt, base)?;
    if segment::owner(&scanner.file, base)? != Some(state.identity) {
        let what = "the preamble is altered, or is that of another segment or journal";
        return Err(Error::damaged(&scanner.file.path, 0, what));
    }
    let (mut at, mut released, mut unsure_offset) = (Position::start(base), None, FIRST_FRAME);
    loop {
        if at.seq == state.released {
            released = Some(at);
        }
        if at.seq <= state.synced {
            unsure_offset = at.offset;
        }
        match scanner.header(at)? {
            Some(header) if scanner.verifies(at.offset, &header)? => at = at.after(&header),
            _ => break,
        }
    }
    match next {
        Some(next) => check_sealed(&mut scanner, base, at, next)?,
        None => check_tail(&mut scanner, at, state.synced)?,
    }
    Ok(Scanned { extent: Extent { base, end: at }, released, unsure_offset })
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

/// What follows `end` is a torn tail, unless the mark or a later frame shows that it had been
/// synced.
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
