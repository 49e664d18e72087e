//! Opens a table's directories and puts its two halves together.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use weir_journal::{Disk, DiskJournal, Journal, Options};
use weir_upstream::{Replicas, TableName};

use crate::books::Books;
use crate::context::{Context, Settings, Surroundings};
use crate::fullness::Fullness;
use crate::held::Held;
use crate::letters::DeadLetters;
use crate::log::Log;
use crate::policy::Policy;
use crate::standing::Standing;
use crate::table::{Progress, Signals, Table};
use crate::unkeyed::{Ledger, Outbox, Unkeyed};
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
    surroundings: &Surroundings,
    disk: &dyn Fn(&str) -> io::Result<Arc<dyn Disk>>,
) -> Result<(Table, Worker), OpenError> {
    let open_journal = |directory, quota_bytes| {
        DiskJournal::open(disk(directory)?, Options { quota_bytes, ..Options::default() })
            .map_err(|cause| OpenError::Journal { directory, cause })
    };
    let [journal, outbox, repeats, state, held] = LOG_DIRECTORIES;
    let journal = open_journal(journal, policy.quota_bytes)?;
    let outbox = Outbox::new(Log::new(open_journal(outbox, u64::MAX)?));
    let ledger =
        Ledger::new(Log::new(open_journal(repeats, u64::MAX)?), surroundings.shared_store.clone());
    let views = ViewWatch::open(disk(VIEWS_DIRECTORY)?)?;
    let backlog = journal.released()..*journal.end().borrow();
    let (standing, paused) = Standing::open(disk(state)?, backlog.end)?;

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
    let fullness = Fullness::new(&policy, surroundings.budget.batch_bytes_max());
    let signals = Signals { paused: watch::Sender::new(paused), fullness, ..Signals::default() };
    let settings = Settings { policy: Arc::new(policy.clone()), filter: None, standing };
    let context = Arc::new(Context {
        settings: Mutex::new(settings),
        replicas: Replicas::new(surroundings.cluster.clone(), name, policy.insert_life),
        store: surroundings.shared_store.as_ref().unwrap_or(&surroundings.local_store).clone(),
        letters: DeadLetters::new(disk(DEAD_LETTERS_DIRECTORY)?),
        view_gaps: views.gaps(),
        clock: surroundings.clock.clone(),
        discard: surroundings.discard,
        books: Mutex::new(Books::new(backlog.clone())),
        metrics: Default::default(),
        drops: Default::default(),
        strays: Default::default(),
        refusals: Default::default(),
        journal: Box::new(journal),
    });
    context.note_strays(done < backlog.end);
    context.reconfigure(policy);
    let table = Table { context, signals: Arc::new(signals), progress };
    let (unkeyed, share) = (Unkeyed::new(outbox, ledger), surroundings.budget.share());
    let worker = Worker::new(&table, publisher, unkeyed, views, held, share);
    Ok((table, worker))
}
