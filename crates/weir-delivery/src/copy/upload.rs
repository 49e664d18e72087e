//! The writes that bring a copy up to date.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use weir_journal::{DiskJournal, Journal, Seq};
use weir_upstream::{TableName, blocking};

use super::files::CopiedFiles;
use super::store::{Change, Contents, CopyError, CopyStore, LogChange, Restart, Tenure};

/// Of the journal's records in one write, since Redis serves nobody else meanwhile.
const WRITE_BYTES: usize = 4 << 20;
const JOURNAL: usize = 0;

pub(super) struct Upload {
    pub store: Arc<dyn CopyStore>,
    pub logs: [DiskJournal; 3],
    pub files: CopiedFiles,
    /// `None` until this process has taken the copy.
    confirmed: Option<Confirmed>,
    /// The highest that this process has sent.
    version: u64,
    /// Whether the copy is known to lack what was confirmed.
    is_lost: bool,
}

/// What the copy holds for certain. A write whose reply was lost may have added to it.
struct Confirmed {
    version: u64,
    is_whole: bool,
    ends: [Seq; 3],
    file_bytes: BTreeMap<String, u64>,
    bytes: u64,
}

fn unreadable(error: impl ToString) -> CopyError {
    CopyError::Unavailable(error.to_string())
}

fn end(log: &DiskJournal) -> Seq {
    *log.end().borrow()
}

impl Upload {
    pub fn new(store: Arc<dyn CopyStore>, logs: [DiskJournal; 3], files: CopiedFiles) -> Self {
        Self { store, logs, files, confirmed: None, version: 0, is_lost: false }
    }

    /// One past the last record that an heir would find. `None` if nobody could adopt the copy.
    pub fn copied(&self) -> Option<Seq> {
        self.confirmed.as_ref().filter(|copy| copy.is_whole).map(|copy| copy.ends[JOURNAL])
    }

    pub fn has_files(&self) -> bool {
        self.confirmed.as_ref().is_some_and(|copy| !copy.file_bytes.is_empty())
    }

    pub fn forget(&mut self) {
        self.confirmed = None;
        self.files.stop_watching();
    }

    /// Notes the files that another process has removed, as `weir repair` does.
    pub fn rescan(&self) -> io::Result<()> {
        let present = self.files.list()?;
        let copied = self.confirmed.iter().flat_map(|copy| copy.file_bytes.keys());
        self.files.note_changed(copied.filter(|name| !present.contains(*name)).cloned());
        Ok(())
    }

    /// Copies the journal's new records. With none, it only confirms the tenure.
    pub async fn append(&mut self, tenure: Tenure) -> Result<(), CopyError> {
        let until = end(&self.logs[JOURNAL]);
        loop {
            let copy = self.confirmed.as_ref().ok_or(CopyError::Lost)?;
            let mut change = Change { bytes: copy.bytes, ..Change::default() };
            let log = self.read(JOURNAL, copy.ends[JOURNAL], WRITE_BYTES).await?;
            change.bytes += log.records.iter().map(|record| record.len() as u64).sum::<u64>();
            // Only a checkpoint releases records, with whatever has taken their place.
            let released = if copy.is_whole { 0 } else { log.released };
            change.logs[JOURNAL] = LogChange { released, ..log };
            if self.write(tenure, change).await?.ends[JOURNAL] >= until {
                return Ok(());
            }
        }
    }

    /// The worker must be between two steps.
    pub async fn checkpoint(&mut self, tenure: Tenure, table: &TableName) -> Result<(), CopyError> {
        if self.confirmed.is_none() {
            self.take(tenure, table).await?;
            self.append(tenure).await?;
        }
        let names = self.files.take_changed();
        let written = self.write_checkpoint(tenure, &Vec::from_iter(names.clone())).await;
        if written.is_err() {
            self.files.note_changed(names);
        }
        written
    }

    async fn write_checkpoint(
        &mut self,
        tenure: Tenure,
        names: &[String],
    ) -> Result<(), CopyError> {
        let copy = self.confirmed.as_ref().ok_or(CopyError::Lost)?;
        let mut change = Change { is_checkpoint: true, ..Change::default() };
        for (number, log) in self.logs.iter().enumerate() {
            let bytes_max = if number == JOURNAL { WRITE_BYTES } else { usize::MAX };
            change.logs[number] = self.read(number, copy.ends[number], bytes_max).await?;
            change.bytes += log.pending_bytes();
        }
        let mut file_bytes = copy.file_bytes.clone();
        for name in names {
            let content = blocking(|| self.files.read(name)).map_err(unreadable)?;
            match &content {
                Some(content) => file_bytes.insert(name.clone(), content.len() as u64),
                None => file_bytes.remove(name),
            };
            change.files.push((name.clone(), content));
        }
        change.bytes += file_bytes.values().sum::<u64>();
        let copy = self.write(tenure, change).await?;
        (copy.file_bytes, copy.is_whole) = (file_bytes, true);
        Ok(())
    }

    /// Goes on from what an earlier process has copied, so that the rows stay safe meanwhile.
    async fn take(&mut self, tenure: Tenure, table: &TableName) -> Result<(), CopyError> {
        let mut found = self.store.take(tenure, table, None).await?;
        if let Some(Contents { version, logs, .. }) = &found {
            self.version = self.version.max(*version);
            if self.logs.iter().zip(logs).any(|(own, copied)| end(own) < copied.end) {
                // The directory comes from a backup. The copy is newer, and will be adopted.
                return Err(CopyError::Adopted { end: logs[JOURNAL].end });
            }
            self.is_lost |= logs[JOURNAL].end < self.logs[JOURNAL].released();
        }
        if self.is_lost || found.is_none() {
            self.version += 1;
            let restart = Restart { version: self.version, end: end(&self.logs[JOURNAL]) };
            found = self.store.take(tenure, table, Some(restart)).await?;
        }
        let Contents { version, is_whole, logs, files } = found.ok_or(CopyError::Lost)?;
        self.files.note_changed(files);
        self.files.note_changed(blocking(|| self.files.list()).map_err(unreadable)?);
        let (ends, bytes) = (logs.map(|log| log.end), self.logs[JOURNAL].pending_bytes());
        self.confirmed = Some(Confirmed { version, is_whole, ends, file_bytes: [].into(), bytes });
        (self.version, self.is_lost) = (self.version.max(version), false);
        Ok(())
    }

    async fn read(&self, log: usize, from: Seq, bytes_max: usize) -> Result<LogChange, CopyError> {
        let log = &self.logs[log];
        let released = log.released();
        let first = from.max(released);
        let mut records = Vec::new();
        if first < end(log) {
            records = log.read(first, bytes_max).await.map_err(unreadable)?;
        }
        let first = records.first().map_or(first, |record| record.seq);
        let records = records.into_iter().map(|record| record.payload).collect();
        Ok(LogChange { released, first, records })
    }

    async fn write(&mut self, tenure: Tenure, change: Change) -> Result<&mut Confirmed, CopyError> {
        self.version += 1;
        let base = self.confirmed.as_ref().ok_or(CopyError::Lost)?.version;
        let change = Change { base, version: self.version, ..change };
        if let Err(error) = self.store.write(tenure, &change).await {
            if error == CopyError::Lost {
                (self.confirmed, self.is_lost) = (None, true);
            }
            return Err(error);
        }
        let copy = self.confirmed.as_mut().ok_or(CopyError::Lost)?;
        (copy.version, copy.bytes) = (change.version, change.bytes);
        for (end, log) in copy.ends.iter_mut().zip(&change.logs) {
            *end = (*end).max(log.first + log.records.len() as Seq);
        }
        Ok(copy)
    }
}
