//! When a table's directory is copied, and what INSERTs and the worker wait for.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use tokio::sync::{Mutex, Notify, watch};
use tokio::time::{Instant, sleep, timeout_at};
use weir_journal::{DiskJournal, Journal, Seq};
use weir_upstream::{TableName, blocking};

use super::files::CopiedFiles;
use super::store::{Copies, CopyError, Tenure};
use super::tenure::TenureFile;
use super::upload::Upload;
use crate::fault::{Cause, Fault};

/// A copy that holds something is confirmed this often, so that its loss is soon made good.
const CONFIRM_INTERVAL: Duration = Duration::from_secs(1);
const IDLE_INTERVAL: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
struct State {
    /// Present once a copy may exist.
    tenure: Option<Tenure>,
    /// One past the last record that an heir would find.
    copied: Option<Seq>,
    /// Of the last write.
    error: Option<CopyError>,
}

pub(crate) struct Copier {
    table: TableName,
    copies: Copies,
    journal: DiskJournal,
    tenure_file: TenureFile,
    upload: Mutex<Upload>,
    state: watch::Sender<State>,
    /// Whether the configuration asks for a copy.
    is_wanted: AtomicBool,
    /// Otherwise the copy goes once the records before this are delivered.
    promised: AtomicU64,
    /// The INSERTs that are admitted and not answered.
    admitted: AtomicU64,
    wake: Notify,
}

/// Room in the store for one record.
pub(crate) struct Admission<'a> {
    copier: &'a Copier,
    bytes: u64,
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        self.copier.copies.reserved_bytes.fetch_sub(self.bytes, Relaxed);
        self.copier.admitted.fetch_sub(1, Relaxed);
    }
}

impl Copier {
    pub fn new(
        table: TableName,
        copies: Copies,
        (logs, files): ([DiskJournal; 3], CopiedFiles),
        (tenure_file, tenure): (TenureFile, Option<Tenure>),
    ) -> Self {
        let journal = logs[0].clone();
        let promised = AtomicU64::new(*journal.end().borrow());
        Self {
            upload: Mutex::new(Upload::new(copies.store.clone(), logs, files)),
            state: watch::Sender::new(State { tenure, ..State::default() }),
            is_wanted: false.into(),
            admitted: 0.into(),
            wake: Notify::new(),
            table,
            copies,
            journal,
            tenure_file,
            promised,
        }
    }

    /// An adopted journal keeps its copy, whatever the heir's configuration says.
    pub fn follow(&self, is_wanted: bool) {
        let is_adopted = self.tenure().is_some_and(|tenure| tenure.epoch > 0);
        self.is_wanted.store(is_wanted || is_adopted, Relaxed);
        self.hurry();
    }

    /// Has a change of the files copied without delay.
    pub fn hurry(&self) {
        self.wake.notify_one();
    }

    pub fn is_wanted(&self) -> bool {
        self.is_wanted.load(Relaxed)
    }

    pub fn tenure(&self) -> Option<Tenure> {
        self.state.borrow().tenure
    }

    /// Why a wanted copy takes no rows now.
    pub fn obstacle(&self) -> Option<String> {
        let (state, room) = (self.state.borrow().clone(), self.copies.store.room());
        let is_full = room.bytes == 0 || state.tenure.is_none();
        let why = state.error.map(|error| error.to_string());
        why.or(is_full.then_some(room.reason)).filter(|_| self.is_wanted())
    }

    /// Fails with the reason if the store cannot take a record of this size now.
    pub fn admit(&self, bytes: u64) -> Result<Admission<'_>, String> {
        self.admitted.fetch_add(1, Relaxed);
        let before = self.copies.reserved_bytes.fetch_add(bytes, Relaxed);
        let (admission, room) = (Admission { copier: self, bytes }, self.copies.store.room());
        let is_alone = before == 0 && self.journal.pending_bytes() == 0;
        let fits = before + bytes <= room.bytes || (is_alone && bytes <= room.record_bytes);
        match &*self.state.borrow() {
            State { error: Some(error), .. } => Err(error.to_string()),
            State { copied: Some(_), .. } if fits => Ok(admission),
            State { copied: None, tenure: Some(_), .. } => {
                Err("the journal is being copied".into())
            }
            _ => Err(room.reason),
        }
    }

    /// Returns once the store can be asked again for admission.
    pub async fn await_change(&self) {
        let (mut state, due) = (self.state.subscribe(), Instant::now() + RETRY_PAUSE);
        let _ = timeout_at(due, state.changed()).await;
    }

    /// Waits until an heir would find this record.
    pub async fn confirm(&self, seq: Seq, deadline: Instant) -> Result<(), String> {
        self.promised.fetch_max(seq + 1, Relaxed);
        let is_copied = |state: &State| state.copied.is_some_and(|end| seq < end);
        let is_final = |state: &State| is_copied(state) || adopted_at(state).is_some();
        let _ = timeout_at(deadline, self.state.subscribe().wait_for(is_final)).await;
        let state = self.state.borrow();
        match &state.error {
            _ if is_copied(&state) => Ok(()),
            Some(error) => Err(error.to_string()),
            None => Err("Redis is slow".into()),
        }
    }

    /// Returns once an heir has the journal, with the end of the records that it has.
    pub async fn adopted(&self) -> Seq {
        let mut state = self.state.subscribe();
        loop {
            if let Some(end) = adopted_at(&state.borrow_and_update()) {
                return end;
            }
            let _ = state.changed().await;
        }
    }

    /// For the worker, before it reads the records before `end`. One that an heir would not find
    /// must leave no trace.
    pub async fn cover(&self, end: Seq) -> Result<(), Fault> {
        loop {
            match self.state.borrow().clone() {
                State { tenure: None, .. } => return Ok(()),
                State { copied: Some(copied), error: None, .. } if copied >= end => return Ok(()),
                _ => {}
            }
            self.checkpoint().await?;
        }
    }

    /// For the worker, or whoever keeps it from starting a round. On success the copy shows the
    /// directory as it is, and is still this instance's.
    pub async fn checkpoint(&self) -> Result<(), Fault> {
        if self.tenure().is_none() && !self.is_wanted() {
            return Ok(());
        }
        let written = self.write(&mut *self.upload.lock().await, true).await;
        written.map_err(|error| Fault::passing(error).of(Cause::Copy))
    }

    /// Whether another journal's record is in a copy, whose owner or heir will deliver it.
    pub async fn is_held_elsewhere(&self, journal_id: u64, seq: Seq) -> bool {
        self.copies.store.holds(journal_id, seq).await.unwrap_or(self.is_wanted())
    }

    /// Frees the copy of a journal that takes no more rows.
    pub async fn remove(&self) -> Result<(), CopyError> {
        let _upload = self.upload.lock().await;
        match self.tenure() {
            Some(tenure) => self.copies.store.remove(tenure).await,
            None => Ok(()),
        }
    }

    /// Copies what the worker does not, until the journal is adopted. The worker holds `round`
    /// while it changes the directory.
    pub async fn run(&self, round: &Mutex<()>) {
        let (mut end, mut due) = (self.journal.end(), Instant::now());
        loop {
            let state = self.state.borrow().clone();
            if adopted_at(&state).is_some() {
                return;
            } else if state.tenure.is_none() && !self.is_wanted() {
                self.wake.notified().await;
                continue;
            }
            let is_due = tokio::select! {
                biased;
                () = self.wake.notified() => true,
                () = tokio::time::sleep_until(due) => true,
                _ = end.wait_for(|end| state.copied.is_some_and(|copied| *end > copied)) => false,
            };
            let between_rounds = round.try_lock().ok().filter(|_| is_due || state.copied.is_none());
            let mut upload = self.upload.lock().await;
            let mut is_done = true;
            if between_rounds.is_some() {
                // A directory that cannot be listed fails the checkpoint too.
                let _ = blocking(|| upload.rescan());
                is_done = self.write(&mut upload, true).await.is_ok();
            } else if upload.copied().is_some_and(|copied| is_due || copied < *end.borrow()) {
                is_done = self.write(&mut upload, false).await.is_ok();
            }
            let is_idle = self.journal.pending_bytes() == 0 && !upload.has_files();
            let interval = if is_idle && is_due { IDLE_INTERVAL } else { CONFIRM_INTERVAL };
            let is_failing = !is_done || upload.copied().is_none();
            drop((upload, between_rounds));
            due =
                if is_due { Instant::now() + interval } else { due.min(Instant::now() + interval) };
            if is_failing {
                sleep(RETRY_PAUSE).await;
                due = Instant::now();
            }
        }
    }

    async fn write(&self, upload: &mut Upload, is_checkpoint: bool) -> Result<(), CopyError> {
        if let Some(end) = adopted_at(&self.state.borrow()) {
            return Err(CopyError::Adopted { end });
        }
        let written = match (self.tenure(), is_checkpoint) {
            (Some(tenure), false) => upload.append(tenure).await,
            (Some(tenure), true) => self.maintain(upload, tenure).await,
            (None, _) => self.begin(upload).await,
        };
        let (copied, error) = (upload.copied(), written.clone().err());
        if error.is_some() && self.state.borrow().error != error {
            error
                .iter()
                .for_each(|why| tracing::warn!(table = %self.table, "no copy is made: {why}"));
        }
        self.state.send_modify(|state| (state.copied, state.error) = (copied, error));
        written
    }

    /// A backlog from before `ack = "redis"` is delivered without a copy, until the rest fits.
    async fn begin(&self, upload: &mut Upload) -> Result<(), CopyError> {
        let room = self.copies.store.room().bytes;
        if !self.is_wanted() || room == 0 || self.journal.pending_bytes() > room {
            return Ok(());
        }
        let tenure = Tenure { journal_id: self.journal.id(), epoch: 0 };
        // Before the file, which may be there even if writing it fails.
        self.state.send_modify(|state| state.tenure = Some(tenure));
        self.maintain(upload, tenure).await
    }

    async fn maintain(&self, upload: &mut Upload, tenure: Tenure) -> Result<(), CopyError> {
        if upload.copied().is_none() {
            self.note_tenure(Some(tenure))?;
        }
        match upload.checkpoint(tenure, &self.table).await {
            Err(CopyError::Lost) => {
                tracing::warn!(table = %self.table, "Redis has lost the journal's copy");
                upload.checkpoint(tenure, &self.table).await
            }
            written => written,
        }?;
        let is_needed = self.is_wanted()
            || self.admitted.load(Relaxed) > 0
            || self.journal.released() < self.promised.load(Relaxed)
            || upload.logs[1].pending_bytes() > 0;
        if !is_needed {
            upload.forget();
            self.copies.store.remove(tenure).await?;
            self.note_tenure(None)?;
            self.state.send_modify(|state| state.tenure = None);
        }
        Ok(())
    }

    fn note_tenure(&self, tenure: Option<Tenure>) -> Result<(), CopyError> {
        let file = &self.tenure_file;
        let noted = blocking(|| if file.read()? == tenure { Ok(()) } else { file.write(tenure) });
        noted.map_err(|error| CopyError::Unavailable(format!("{}: {error}", file.path())))
    }
}

fn adopted_at(state: &State) -> Option<Seq> {
    match state.error {
        Some(CopyError::Adopted { end }) => Some(end),
        _ => None,
    }
}
