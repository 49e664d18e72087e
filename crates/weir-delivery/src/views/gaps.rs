//! The view gaps of one table: files of rows whose groups have yet to be compared with the table.

use std::io;
use std::sync::Arc;

use weir_journal::Disk;
use weir_upstream::blocking;
use weir_views::DoubtKind;

use super::markers::{ANY_PARTITION, Marker, Markers};
use super::record::ViewRecord;
use crate::atomic_files::AtomicFiles;
use crate::fault::Fault;
use crate::log::LogRecord;

pub(super) const INTENT: &str = ".intent";
const ROWS: &str = ".rows";
/// All gaps are read into memory for a pass. Beyond this, the oldest become markers.
const BYTES_MAX: usize = 64 << 20;
/// Beyond this many files, older ones of one kind are joined.
const FILES_MAX: usize = 64;
const SPLIT_FILES_MAX: usize = 16;
const NEWEST_KEPT_APART: usize = 8;
/// Superseded rows are on disk during every retraction, which is no news.
const RETRACTION_MS_MAX: u64 = 60_000;

pub(crate) struct Gap {
    pub number: u64,
    pub partitions: Vec<String>,
    pub written_ms: u64,
    bytes: usize,
    /// Its INSERT has failed, and may yet turn out to have left the views right.
    pub is_tentative: bool,
    pub kind: DoubtKind,
    /// The sorted hashes of rows that were sent, so that a resend of some is noticed.
    sent: Vec<u64>,
}

pub(crate) struct Gaps {
    files: AtomicFiles,
    pub markers: Markers,
    /// Oldest first.
    pub list: Vec<Gap>,
    /// Differs whenever a gap or a marker has been added.
    pub next_number: u64,
}

pub(super) fn unwritable(error: io::Error) -> Fault {
    Fault::disk(format!("the record of view gaps cannot be kept: {error}"))
}

fn file(number: u64) -> String {
    format!("{number:016x}{ROWS}")
}

fn numbers(files: &AtomicFiles, suffix: &str) -> io::Result<Vec<u64>> {
    Ok(files.list(suffix)?.iter().filter_map(|stem| u64::from_str_radix(stem, 16).ok()).collect())
}

impl Gaps {
    /// An intent that an earlier process left may belong to an INSERT that ended between the table
    /// and a view, so it becomes a gap. A damaged file stands for any partition.
    pub fn open(files: AtomicFiles) -> io::Result<Self> {
        let (markers, mut found) = (Markers::new(files.clone()), numbers(&files, ROWS)?);
        markers.adopt_intents()?;
        for intent in files.list(INTENT)? {
            let number = found.last().map_or(0, |last| last + 1);
            files.rename(&(intent + INTENT), &file(number))?;
            found.push(number);
        }
        let next_number = found.last().map_or(0, |last| last + 1);
        let mut gaps = Self { files, markers, list: Vec::new(), next_number };
        for number in found {
            let content = gaps.files.get(&file(number))?;
            match ViewRecord::decode(&content) {
                Ok(record) => gaps.list.push(Gap::new(number, record, content.len())),
                Err(_) => {
                    gaps.markers.add(&Marker { partition: ANY_PARTITION.into(), raised: None })?;
                    gaps.files.remove(&file(number))?;
                }
            }
        }
        Ok(gaps)
    }

    /// Returns the gap once it is durable.
    pub fn add(&mut self, record: ViewRecord) -> Result<&mut Gap, Fault> {
        let (number, content) = (self.next_number, blocking(|| record.encode()));
        self.next_number += 1;
        blocking(|| self.files.put(&file(number), &content)).map_err(unwritable)?;
        Ok(self.list.push_mut(Gap::new(number, record, content.len())))
    }

    /// Adds a gap for those of the rows that are in one already.
    pub fn note_resent(&mut self, record: &ViewRecord) -> Result<(), Fault> {
        let earlier = Vec::from_iter(self.list.iter().filter(|gap| !gap.sent.is_empty()));
        if earlier.is_empty() {
            return Ok(());
        }
        let is_known = |(_, hash): &(usize, u64)| {
            earlier.iter().any(|gap| gap.sent.binary_search(hash).is_ok())
        };
        let rows = blocking(|| {
            Vec::from_iter(record.row_hashes().enumerate().filter(is_known).map(|(row, _)| row))
        });
        if !rows.is_empty() {
            self.add(ViewRecord {
                kind: DoubtKind::Resent,
                rows: record.rows.take(&rows),
                ..record.clone()
            })?;
        }
        Ok(())
    }

    pub fn mark(&mut self, partition: &str, raised: Option<(u64, String)>) -> Result<(), Fault> {
        self.next_number += 1;
        let marker = Marker { partition: partition.to_owned(), raised };
        blocking(|| self.markers.add(&marker)).map_err(unwritable)
    }

    pub fn markers(&self) -> Result<Vec<Marker>, Fault> {
        blocking(|| self.markers.list()).map_err(unwritable)
    }

    pub fn unmark(&self, partition: &str) -> Result<(), Fault> {
        blocking(|| self.markers.remove(|other| other == partition)).map_err(unwritable)
    }

    pub fn remove(&mut self, number: u64) -> Result<(), Fault> {
        blocking(|| self.files.remove(&file(number))).map_err(unwritable)?;
        self.list.retain(|gap| gap.number != number);
        Ok(())
    }

    /// Marks a gap's partitions.
    pub fn mark_gap(&mut self, number: u64, reason: Option<&str>) -> Result<(), Fault> {
        let is_it = |gap: &&Gap| gap.number == number && (gap.is_suspect() || reason.is_none());
        let Some(gap) = self.list.iter().find(is_it) else { return Ok(()) };
        let raised = reason.map(|reason| (gap.written_ms, reason.to_owned()));
        gap.partitions.clone().iter().try_for_each(|partition| self.mark(partition, raised.clone()))
    }

    /// Gives up a gap's rows, and keeps its partitions.
    fn retire(&mut self, number: u64) -> Result<(), Fault> {
        self.mark_gap(number, None)?;
        self.remove(number)
    }

    /// Halves a gap, unless it has one row or there are many gaps.
    pub fn split(&mut self, number: u64, record: &ViewRecord) -> Result<(), Fault> {
        let all = Vec::from_iter(0..record.rows.rows());
        if all.len() < 2 || self.list.len() >= SPLIT_FILES_MAX {
            return Ok(());
        }
        for half in all.chunks(all.len().div_ceil(2)) {
            self.add(ViewRecord { rows: record.rows.take(half), ..record.clone() })?;
        }
        self.remove(number)
    }

    /// Keeps the files within their bounds.
    pub fn trim(&mut self) -> Result<(), Fault> {
        while self.list.len() > 1
            && self.list.iter().map(|gap| gap.bytes).sum::<usize>() > BYTES_MAX
        {
            self.retire(self.list[0].number)?;
        }
        if self.list.len() <= FILES_MAX {
            return Ok(());
        }
        let mut joined = Vec::<(ViewRecord, Vec<u64>)>::new();
        for (number, record) in self.read(|_| true)?.into_iter().skip(NEWEST_KEPT_APART).rev() {
            let is_alike = |(other, _): &&mut (ViewRecord, _)| {
                (other.kind, &other.omitted, &other.rows.fields)
                    == (record.kind, &record.omitted, &record.rows.fields)
            };
            let Some((first, numbers)) = joined.iter_mut().find(is_alike) else {
                joined.push((record, vec![number]));
                continue;
            };
            first.rows.append(&record.rows);
            first.partitions.extend(record.partitions);
            first.partitions.sort();
            first.partitions.dedup();
            numbers.push(number);
        }
        for (record, numbers) in joined.into_iter().filter(|(_, numbers)| numbers.len() > 1) {
            let content = record.encode();
            blocking(|| self.files.put(&file(numbers[0]), &content)).map_err(unwritable)?;
            let first = self.list.iter_mut().find(|gap| gap.number == numbers[0]);
            *first.expect("it was just read") = Gap::new(numbers[0], record, content.len());
            numbers[1..].iter().try_for_each(|number| self.remove(*number))?;
        }
        Ok(())
    }

    /// The gaps' numbers and records, newest first. One that `suffices` rejects becomes a marker, as
    /// does one whose file is damaged or was deleted.
    pub fn read(
        &mut self,
        suffices: impl Fn(&ViewRecord) -> bool,
    ) -> Result<Vec<(u64, ViewRecord)>, Fault> {
        let mut records = Vec::new();
        for number in Vec::from_iter(self.list.iter().rev().map(|gap| gap.number)) {
            let content = match blocking(|| self.files.get(&file(number))) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
                content => content.map_err(unwritable)?,
            };
            match ViewRecord::decode(&content).ok().filter(&suffices) {
                Some(record) => records.push((number, record)),
                None => self.retire(number)?,
            }
        }
        Ok(records)
    }
}

impl Gap {
    fn new(number: u64, record: ViewRecord, bytes: usize) -> Self {
        let mut sent =
            Vec::from_iter(record.row_hashes().filter(|_| record.kind == DoubtKind::Sent));
        sent.sort_unstable();
        let ViewRecord { partitions, written_ms, kind, .. } = record;
        Self { number, partitions, written_ms, bytes, is_tentative: false, kind, sent }
    }

    /// Whether there is a reason to think that the views are wrong. A resend is only checked.
    pub fn is_suspect(&self) -> bool {
        !self.is_tentative && self.kind != DoubtKind::Resent
    }
}

/// The partitions that a table's `views` directory names, each with the reason if weir has given up
/// on it. It needs no lock.
pub fn dirty_partitions(
    disk: Arc<dyn Disk>,
    now_ms: u64,
) -> io::Result<Vec<(String, Option<String>)>> {
    let files = AtomicFiles(disk);
    let entry = |marker: Marker| (marker.partition, marker.raised.map(|(_, reason)| reason));
    let mut all = Vec::from_iter(Markers::new(files.clone()).list()?.into_iter().map(entry));
    for number in numbers(&files, ROWS)? {
        // A serving weir may have removed it by now.
        let record =
            files.get(&file(number)).ok().and_then(|bytes| ViewRecord::decode(&bytes).ok());
        let is_news = |record: &ViewRecord| match record.kind {
            DoubtKind::Superseded => now_ms > record.written_ms + RETRACTION_MS_MAX,
            kind => kind != DoubtKind::Resent,
        };
        all.extend(
            record
                .filter(is_news)
                .into_iter()
                .flat_map(|record| record.partitions)
                .map(|name| (name, None)),
        );
    }
    all.sort_by(|a, b| a.0.cmp(&b.0));
    all.dedup_by(|a, b| a.0 == b.0);
    Ok(all)
}

/// Removes the markers of partitions whose views have been recomputed.
pub fn clear_markers(disk: Arc<dyn Disk>, is_repaired: impl Fn(&str) -> bool) -> io::Result<()> {
    Markers::new(AtomicFiles(disk)).remove(is_repaired)
}
