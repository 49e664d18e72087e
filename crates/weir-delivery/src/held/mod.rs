//! Rows that must wait, moved out of the journal so that they hold up no others.
//!
//! The file `waiting` has the rows that stay in the batch, and that each round tries again. A
//! `*.held` file has rows that no round can deliver until the table changes. They stay on disk, and
//! come back by their file becoming `waiting`.

mod file;

use std::io;
use std::sync::Arc;

use weir_journal::{Disk, Seq};
use weir_upstream::{PartName, TableInfo};

use self::file::HeldFile;
pub(crate) use self::file::Record;
use crate::accounting::Summary;
use crate::atomic_files::AtomicFiles;
use crate::batch::{Batch, State};
use crate::context::{Context, blocking};
use crate::fault::Fault;

const WAITING: &str = "waiting";
const HELD: &str = ".held";
/// A held file that counts only once `waiting` names it, which moves its rows in one step.
const PENDING: &str = ".pending";
/// Records of a journal that was deleted or salvaged are numbered from here, so that they meet
/// none of the present one.
pub(crate) const FOREIGN: Seq = 1 << 63;

/// What is kept in memory of a held file.
pub(crate) struct Hold {
    pub name: String,
    pub seqs: Vec<Seq>,
    pub stray_part: String,
    /// The table that its rows were last found not to fit, and why they wait.
    pub mismatch: Option<Arc<TableInfo>>,
    pub reason: String,
}

impl Hold {
    pub fn new(name: String, stray_part: String, reason: String) -> Self {
        Self { name, seqs: Vec::new(), stray_part, mismatch: None, reason }
    }
}

/// A part's name without its level.
pub(crate) fn part_label(PartName { partition, min_block, max_block }: &PartName) -> String {
    format!("{partition}_{min_block}_{max_block}")
}

pub(crate) struct Held {
    files: AtomicFiles,
    /// Oldest first.
    pub holds: Vec<Hold>,
    /// If `waiting` may exist, the record up to which it replaces the journal.
    through: Option<Seq>,
    /// How many rows at the start of the batch it has.
    saved_rows: usize,
    /// Whether it and the journal still have rows that have left the batch.
    is_stale: bool,
    /// What is left to do on disk before any row may be sent.
    promoting: Option<String>,
    restoring: Option<String>,
}

impl Held {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        let (holds, through, saved_rows, is_stale, promoting, restoring) = Default::default();
        Self {
            files: AtomicFiles(disk),
            holds,
            through,
            saved_rows,
            is_stale,
            promoting,
            restoring,
        }
    }

    pub fn has_files(&self) -> io::Result<bool> {
        Ok(self.files.0.list()?.iter().any(|name| name == WAITING || name.ends_with(HELD)))
    }

    /// Fills `batch` from `waiting`, unless an outbox has replaced that. Returns the first record
    /// that the journal still answers for.
    pub fn recover(&mut self, context: &Context, batch: Option<&mut Batch>) -> io::Result<Seq> {
        let exists = self.files.0.list()?.iter().any(|name| name == WAITING);
        let waiting =
            if exists { HeldFile::read(&self.files, WAITING)? } else { HeldFile::default() };
        for name in self.files.list(PENDING)? {
            match name == waiting.promotes {
                true => self.files.rename(&format!("{name}{PENDING}"), &format!("{name}{HELD}"))?,
                false => self.files.remove(&format!("{name}{PENDING}"))?,
            }
        }
        for name in self.files.list(HELD)? {
            let HeldFile { stray_part, records, .. } = self.read(context, &name)?;
            records.iter().for_each(|record| count(context, record));
            let (seqs, reason) = (
                records.iter().map(|record| record.seq).collect(),
                "they wait for the table".into(),
            );
            self.holds.push(Hold { name, seqs, stray_part, mismatch: None, reason });
        }
        self.holds.sort_by_key(|hold| hold.seqs.first().map(|seq| seq ^ FOREIGN));
        let waiting = renumbered(waiting, context);
        self.through = exists.then_some(waiting.through);
        if let Some(batch) = batch {
            waiting.records.iter().for_each(|record| count(context, record));
            self.load(batch, waiting.records);
        }
        Ok(waiting.through)
    }

    pub fn records(&self, context: &Context, hold: usize) -> Result<Vec<Record>, Fault> {
        let file = blocking(|| self.read(context, &self.holds[hold].name));
        Ok(file.map_err(Fault::fatal)?.records)
    }

    fn read(&self, context: &Context, name: &str) -> io::Result<HeldFile> {
        HeldFile::read(&self.files, &format!("{name}{HELD}")).map(|file| renumbered(file, context))
    }

    fn load(&mut self, batch: &mut Batch, records: Vec<Record>) {
        for Record { seq, overtaken, digest, entry } in records {
            batch.push(seq, entry);
            batch
                .origins
                .entry(seq)
                .and_modify(|origin| (origin.overtaken, origin.digest) = (overtaken, digest));
        }
        self.saved_rows = batch.rows.len();
    }

    /// Whether a held file may come back now.
    pub fn is_clear(&self) -> bool {
        self.through.is_none() && !self.is_stale
    }

    /// Brings a held file's records back into the empty batch. [`Self::save_moves`] must follow.
    pub fn restore(&mut self, hold: usize, records: Vec<Record>, batch: &mut Batch) {
        assert!(self.is_clear() && batch.rows.is_empty(), "the file `waiting` would lose its rows");
        (self.restoring, self.through) = (Some(self.holds.remove(hold).name), Some(0));
        self.load(batch, records);
    }

    /// Takes whole records out of the batch. [`Self::save_moves`] must follow.
    pub fn hold_rows(
        &mut self,
        context: &Context,
        batch: &mut Batch,
        rows: &[usize],
        reason: String,
    ) -> Result<(), Fault> {
        assert!(self.promoting.is_none() && self.restoring.is_none(), "the last move is durable");
        let name = format!("{:016x}", self.files.0.random());
        let hold = Hold::new(name.clone(), String::new(), reason);
        self.write(context, hold, Record::of(batch, rows), PENDING)?;
        rows.iter().for_each(|row| batch.rows[*row].state = State::Settled);
        batch.drop_settled();
        (self.promoting, self.is_stale) = (Some(name), true);
        Ok(())
    }

    /// Holds rows that come from the outbox, under a name by which it knows them again.
    pub fn hold_records(
        &mut self,
        context: &Context,
        hold: Hold,
        records: Vec<Record>,
    ) -> Result<(), Fault> {
        self.write(context, hold, records, HELD)
    }

    fn write(
        &mut self,
        context: &Context,
        mut hold: Hold,
        mut records: Vec<Record>,
        suffix: &str,
    ) -> Result<(), Fault> {
        records.iter_mut().for_each(|record| record.overtaken = true);
        hold.seqs = records.iter().map(|record| record.seq).collect();
        let (journal_id, stray_part) = (context.journal.id(), hold.stray_part.clone());
        let file = HeldFile { journal_id, stray_part, records, ..HeldFile::default() };
        blocking(|| self.files.put(&format!("{}{suffix}", hold.name), &file.encode()))
            .map_err(unwritable)?;
        self.holds.push(hold);
        Ok(())
    }

    /// Makes durable that rows were held or restored. `next` is the first record not yet read.
    pub fn save_moves(&mut self, context: &Context, batch: &Batch, next: Seq) -> Result<(), Fault> {
        if let Some(name) = &self.restoring {
            self.finish_rename(&format!("{name}{HELD}"), WAITING)?;
            self.restoring = None;
        }
        if let Some(name) = self.promoting.clone() {
            self.save_waiting(context, batch, next)?;
            self.finish_rename(&format!("{name}{PENDING}"), &format!("{name}{HELD}"))?;
            self.promoting = None;
        }
        Ok(())
    }

    /// An earlier call may have renamed the file, and then failed to sync the directory.
    fn finish_rename(&self, from: &str, to: &str) -> Result<(), Fault> {
        let renaming = || match self.files.rename(from, to) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.files.0.sync(),
            other => other,
        };
        blocking(renaming).map_err(unwritable)
    }

    fn save_waiting(&mut self, context: &Context, batch: &Batch, next: Seq) -> Result<(), Fault> {
        let (journal_id, promotes) =
            (context.journal.id(), self.promoting.clone().unwrap_or_default());
        // After a failure the file may be the old one or the new.
        (self.through, self.is_stale) = (Some(self.through.unwrap_or(0)), true);
        blocking(|| {
            let records = Record::of(batch, &Vec::from_iter(0..batch.rows.len()));
            let file =
                HeldFile { journal_id, through: next, promotes, records, ..HeldFile::default() };
            self.files.put(WAITING, &file.encode()).map_err(unwritable)
        })?;
        (self.through, self.saved_rows, self.is_stale) = (Some(next), batch.rows.len(), false);
        Ok(())
    }

    /// Call before the batch drops its settled rows.
    pub fn note_settled(&mut self, batch: &Batch) {
        let (saved, journaled) = batch.rows.split_at(self.saved_rows.min(batch.rows.len()));
        let first_open =
            journaled.iter().find(|row| row.state != State::Settled).map(|row| row.seq);
        let mut settled = journaled.iter().filter(|row| row.state == State::Settled);
        self.is_stale |= saved.iter().any(|row| row.state == State::Settled)
            || first_open.is_some_and(|open| settled.any(|row| row.seq >= open));
    }

    /// Releases the journal as far as it can, so that a restart brings back only the batch's rows.
    pub async fn release(
        &mut self,
        context: &Context,
        batch: &Batch,
        next: Seq,
    ) -> Result<(), Fault> {
        self.save_moves(context, batch, next)?;
        if batch.rows.is_empty() {
            self.clear(context).await?;
        } else if self.is_stale {
            self.save_waiting(context, batch, next)?;
        }
        release(context, batch.rows.get(self.saved_rows).map_or(next, |row| row.seq)).await
    }

    /// Removes `waiting`, whose rows are settled or in the outbox.
    pub async fn clear(&mut self, context: &Context) -> Result<(), Fault> {
        if let Some(through) = self.through {
            (self.saved_rows, self.is_stale) = (0, true);
            release(context, through).await?;
            blocking(|| self.files.remove(WAITING)).map_err(unwritable)?;
        }
        (self.through, self.saved_rows, self.is_stale) = (None, 0, false);
        Ok(())
    }

    /// Whether a restart would bring back rows that have left the batch.
    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    pub fn seqs(&self) -> impl Iterator<Item = Seq> {
        self.holds.iter().flat_map(|hold| hold.seqs.iter().copied())
    }
}

async fn release(context: &Context, before: Seq) -> Result<(), Fault> {
    if before > context.journal.released() {
        context.journal.release(before).await?;
    }
    Ok(())
}

fn renumbered(mut file: HeldFile, context: &Context) -> HeldFile {
    if file.journal_id != context.journal.id() {
        file.through = 0;
        file.records.iter_mut().for_each(|record| record.seq |= FOREIGN);
    }
    file
}

fn count(context: &Context, Record { seq, entry, .. }: &Record) {
    let summary =
        Summary { rows: entry.rows.count(), accepted_ms: entry.accepted_ms, token: &entry.token };
    context.accounting().recover(*seq, summary);
}

fn unwritable(error: io::Error) -> Fault {
    Fault::disk(format!("the rows that wait cannot be written: {error}"))
}
