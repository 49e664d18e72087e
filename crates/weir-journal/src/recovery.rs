//! Opens a directory: first judges it without changing a byte, then makes what it keeps durable.
//!
//! `proto/journal.md` has the table of cases, and `tests/journal/recovery.rs` a test for each.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::control::{Control, Identity, State};
use crate::disk::Folder;
use crate::error::Error;
use crate::reader::Reader;
use crate::scanner::Scanner;
use crate::segment::{Appender, Extent};
use crate::survey::{Survey, survey};
use crate::writer::Writer;
use crate::{Seq, control, segment};

/// Whether the directory holds any part of a journal.
pub fn exists(folder: &Folder) -> Result<bool, Error> {
    Ok(folder.list()?.iter().any(|name| name == control::NAME)
        || !segment::list(folder)?.is_empty())
}

pub fn install(folder: &Folder, id: u64, first: Seq) -> Result<(), Error> {
    let identity = Identity { id, salt: folder.disk().random() };
    Control::install(folder, State { identity, released: first, synced: first, segments: None })
}

pub fn recover(folder: Folder, segment_bytes: u64) -> Result<Writer, Error> {
    if !exists(&folder)? {
        install(&folder, folder.disk().random(), 0)?;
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
    let mut scanner = Scanner::open(folder, salt, extent.base)?;
    let is_torn = !scanner.is_blank_from(extent.end.offset)?;
    let (bytes, file) = (scanner.size - extent.end.offset, scanner.file);
    if is_torn {
        tracing::warn!(
            file = file.path,
            offset = extent.end.offset,
            bytes,
            "cutting off a torn tail"
        );
    }
    // After a failed sync the kernel shows pages that it will never store unless they are
    // rewritten.
    file.copy(unsure_offset..extent.end.offset, &file)?;
    let mut tail = Appender { file, extent, salt, blank_until: 0 };
    tail.cut()?;
    Ok(tail)
}
