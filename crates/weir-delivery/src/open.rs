//! Opens a table's directories and puts its two halves together.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use weir_journal::{Disk, DiskJournal, Journal, Options};
use weir_upstream::{Replicas, TableName};

use crate::accounting::Accounting;
use crate::context::{Context, Dependencies, Settings};
use crate::copy::{CopiedFiles, Copier, TenureFile};
use crate::dead_letters::DeadLetters;
use crate::fullness::Fullness;
use crate::held::Held;
use crate::log::Log;
use crate::persisted_state::PersistedState;
use crate::policy::Policy;
use crate::table::{Progress, Signals, Table};
use crate::unkeyed::{Outbox, TokenCache, Unkeyed};
use crate::views::ViewWatch;
use crate::worker::Worker;

/// The directories that hold nothing of value once every row is delivered, and no pause stands.
pub const LOG_DIRECTORIES: [&str; 5] = ["journal", "outbox", "repeats", "state", "held"];
pub const DEAD_LETTERS_DIRECTORY: &str = "dead-letters";
pub const VIEWS_DIRECTORY: &str = "views";
pub const STATE_DIRECTORY: &str = "state";
/// Those that hold small files, and no log.
pub(crate) const FILE_DIRECTORIES: [&str; 4] =
    [STATE_DIRECTORY, "held", VIEWS_DIRECTORY, DEAD_LETTERS_DIRECTORY];

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{cause}")]
    Journal { directory: &'static str, cause: weir_journal::OpenError },
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Recovers a table's state. It blocks. `disk` opens one of the table's directories by name.
pub fn open(
    name: TableName,
    policy: Policy,
    dependencies: &Dependencies,
    disk: &dyn Fn(&str) -> io::Result<Arc<dyn Disk>>,
) -> Result<(Table, Worker), OpenError> {
    let open_journal = |directory, quota_bytes| {
        DiskJournal::open(disk(directory)?, Options { quota_bytes, ..Options::default() })
            .map_err(|cause| OpenError::Journal { directory, cause })
    };
    let [journal, outbox, repeats, state, held] = LOG_DIRECTORIES;
    let journal = open_journal(journal, policy.quota_bytes)?;
    let logs = [journal.clone(), open_journal(outbox, u64::MAX)?, open_journal(repeats, u64::MAX)?];
    let outbox = Outbox::new(Log::new(logs[1].clone()));
    let token_cache = TokenCache::new(Log::new(logs[2].clone()), dependencies.shared_store.clone());
    let (mut files, state_disk) = (CopiedFiles::default(), disk(state)?);
    let views = ViewWatch::open(files.watch(VIEWS_DIRECTORY, disk(VIEWS_DIRECTORY)?))?;
    let backlog = journal.released()..*journal.end().borrow();
    let (persisted, paused) =
        PersistedState::open(files.watch(state, state_disk.clone()), backlog.end)?;
    let held = Held::new(files.watch(held, disk(held)?));
    let letters = files.watch(DEAD_LETTERS_DIRECTORY, disk(DEAD_LETTERS_DIRECTORY)?);
    let copier = open_copier(&name, dependencies, (logs, files), TenureFile::new(state_disk))?;

    // Until the outbox and the held rows have been read, nothing is known to be settled.
    let done = if outbox.is_empty() && !held.has_files()? { backlog.start } else { 0 };
    let (publisher, progress) = watch::channel(Progress {
        read: done,
        done,
        attempted: done,
        flowing: done,
        ..Progress::default()
    });
    let fullness = Fullness::new(&policy, dependencies.budget.batch_bytes_max());
    let signals = Signals { paused: watch::Sender::new(paused), fullness, ..Signals::default() };
    let settings = Settings { policy: Arc::new(policy.clone()), filter: None, persisted };
    let context = Arc::new(Context {
        settings: Mutex::new(settings),
        replicas: Replicas::new(dependencies.cluster.clone(), name, policy.insert_life),
        store: dependencies.shared_store.as_ref().unwrap_or(&dependencies.local_store).clone(),
        dead_letters: DeadLetters::new(letters),
        peers: dependencies.peers.clone(),
        shards: dependencies.shards.clone(),
        siblings: Default::default(),
        reroutes: Default::default(),
        copier,
        view_markers: views.gaps.markers.clone(),
        reports: dependencies.reports.clone(),
        clock: dependencies.clock.clone(),
        opened_ms: (dependencies.clock)(),
        discard: dependencies.discard,
        accounting: Mutex::new(Accounting::new(backlog.clone())),
        metrics: Default::default(),
        drops: Default::default(),
        unanswered_inserts: Default::default(),
        refusals: Default::default(),
        journal: Box::new(journal),
    });
    context.note_unanswered_inserts(done < backlog.end);
    context.reconfigure(policy);
    let table = Table { context, signals: Arc::new(signals), progress };
    let (unkeyed, share) = (Unkeyed::new(outbox, token_cache), dependencies.budget.share());
    let worker = Worker::new(&table, publisher, unkeyed, views, held, share);
    Ok((table, worker))
}

/// Rows that have a copy may have been delivered from it, which only Redis can tell.
fn open_copier(
    name: &TableName,
    dependencies: &Dependencies,
    (logs, files): ([DiskJournal; 3], CopiedFiles),
    tenure_file: TenureFile,
) -> io::Result<Option<Copier>> {
    let (tenure, path) = (tenure_file.read()?, tenure_file.path());
    let refuse = |why: &str| {
        Err(io::Error::other(format!(
            "{why}. To deliver the rows that are here, whether or not another instance does too, \
             delete {path}"
        )))
    };
    match (&dependencies.copies, tenure) {
        (None, None) => Ok(None),
        (None, Some(_)) => refuse(
            "Redis has a copy of this journal. Start with [redis] and another `ack` until its rows \
             are delivered",
        ),
        (_, Some(tenure)) if tenure.journal_id != logs[0].id() => refuse(
            "this is not the journal that Redis has a copy of. Delete the table's whole directory, \
             and the rows come from Redis",
        ),
        (Some(copies), _) => Ok(Some(Copier::new(
            name.clone(),
            copies.clone(),
            (logs, files),
            (tenure_file, tenure),
        ))),
    }
}
