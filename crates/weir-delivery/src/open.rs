//! Opens a table's directories and puts its two halves together.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use weir_journal::{Disk, DiskJournal, Journal, Options};
use weir_upstream::{Replicas, TableName};

use crate::accounting::Accounting;
use crate::context::{Context, Dependencies, Settings};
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
    let outbox = Outbox::new(Log::new(open_journal(outbox, u64::MAX)?));
    let token_cache = TokenCache::new(
        Log::new(open_journal(repeats, u64::MAX)?),
        dependencies.shared_store.clone(),
    );
    let views = ViewWatch::open(disk(VIEWS_DIRECTORY)?)?;
    let backlog = journal.released()..*journal.end().borrow();
    let (persisted, paused) = PersistedState::open(disk(state)?, backlog.end)?;

    let held = Held::new(disk(held)?);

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
        dead_letters: DeadLetters::new(disk(DEAD_LETTERS_DIRECTORY)?),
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
