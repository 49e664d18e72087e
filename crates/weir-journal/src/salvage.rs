//! The way out of damage: copies what is readable into a new journal in the same directory.
//!
//! The old journal stays untouched until one rename puts the new control file in place, so a
//! salvage that is interrupted can be run again.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::control::{Control, Identity, State};
use crate::disk::{Disk, Folder};
use crate::error::Error;
use crate::salvage_reader::SalvageReader;
use crate::segment::Appender;
use crate::survey::survey;
use crate::{Options, Seq, frame, recovery, segment};

/// What [`salvage`] found and did.
#[derive(Clone, Debug, Default)]
pub struct SalvageReport {
    /// Why the journal did not open. With `None` it was sound, and nothing was changed.
    pub damage: Option<Error>,
    /// How many unreleased records the journal now holds.
    pub kept: u64,
    /// The old numbers of the unreleased records that are gone.
    pub lost: Vec<Range<Seq>>,
    /// The paths under which the damaged files are preserved.
    pub set_aside: Vec<String>,
    /// Without the control file, released records may be back, and a lost end goes unnoticed.
    pub control_lost: bool,
}

impl fmt::Display for SalvageReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(damage) = &self.damage else {
            return write!(f, "nothing to salvage; unreleased records: {}", self.kept);
        };
        let lost: u64 = self.lost.iter().map(|range| range.end - range.start).sum();
        write!(f, "{damage}\nrecords kept: {}\nrecords lost: {lost}", self.kept)?;
        for range in &self.lost {
            write!(f, "\n  numbers {} to {}", range.start, range.end - 1)?;
        }
        if self.control_lost {
            f.write_str(
                "\nthe control file was lost: delivered records may be among those kept, ",
            )?;
            f.write_str("and records missing at either end cannot be counted")?;
        }
        self.set_aside.iter().try_for_each(|path| write!(f, "\nset aside: {path}"))
    }
}

/// Leaves a journal that opens and holds every readable unreleased record, in order. If there was
/// damage, it has a new id and new, higher numbers. Needs free space for a copy of the backlog.
pub fn salvage(disk: Arc<dyn Disk>) -> Result<SalvageReport, Error> {
    let folder = Folder::acquire(&*disk)?;
    if !recovery::exists(&folder)? {
        let cause = std::io::Error::other("there is no journal here");
        return Err(Error::io(&disk.path(""), "salvage", cause));
    }
    let damage = match survey(&folder) {
        Ok(sound) => {
            let kept = sound.index.end() - sound.index.released.seq;
            return Ok(SalvageReport { kept, ..SalvageReport::default() });
        }
        Err(damage @ Error::Damaged { .. }) => damage,
        Err(other) => return Err(other),
    };
    Ok(SalvageReport { damage: Some(damage), ..rebuild(&folder)? })
}

fn rebuild(folder: &Folder) -> Result<SalvageReport, Error> {
    let reader = SalvageReader::inspect(folder)?;
    let identity = Identity::random(folder);
    let preserve = |name: &String| set_aside(folder, name, identity.id);
    let set_aside = reader.damaged.iter().map(preserve).collect::<Result<_, _>>()?;
    folder.sync()?;
    // Numbered above every old segment, the new journal takes any that remain for released.
    let start = reader.unused_seq;
    let state = State { identity, released: start, synced: start, segments: None };
    let mut copy = Replacement { folder, state, payloads: Vec::new(), bytes: 0 };
    reader.read_all(|payload| copy.push(payload))?;
    copy.flush()?;
    Control::install(folder, copy.state)?;
    for base in &reader.bases {
        folder.remove(&segment::name(*base))?;
    }
    folder.sync()?;
    let (kept, control_lost) = (copy.state.synced - start, reader.control_lost);
    Ok(SalvageReport { damage: None, kept, lost: reader.lost, set_aside, control_lost })
}

/// Copies rather than renames, so that a second run still finds the file's readable records.
fn set_aside(folder: &Folder, name: &str, id: u64) -> Result<String, Error> {
    let original = folder.open(name)?;
    let copy = folder.create(&format!("{name}.damaged-{id:016x}"))?;
    original.copy(0..original.size()?, &copy)?;
    copy.sync()?;
    Ok(copy.path)
}

/// The new journal, written a segment at a time.
struct Replacement<'a> {
    folder: &'a Folder,
    state: State,
    payloads: Vec<Bytes>,
    bytes: u64,
}

impl Replacement<'_> {
    fn push(&mut self, payload: Bytes) -> Result<(), Error> {
        self.bytes += frame::cost(payload.len() as u64);
        self.payloads.push(payload);
        if self.bytes >= Options::default().segment_bytes { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), Error> {
        if !self.payloads.is_empty() {
            let base = self.state.synced;
            Appender::create(self.folder, self.state.identity, base)?.append(&self.payloads, 0)?;
            self.state.synced += self.payloads.len() as u64;
            self.state.segments = Some((self.state.released, base));
            self.payloads.clear();
            self.bytes = 0;
        }
        Ok(())
    }
}
