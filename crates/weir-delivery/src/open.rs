//! Opens a table's directories and puts its two halves together.

use std::io;
use std::sync::Arc;

use tokio::sync::watch;
use weir_journal::{Disk, Journal, Options};
use weir_upstream::{Replicas, TableName};

use crate::context::Context;
use crate::keyed::Keyed;
use crate::table::Progress;
use crate::unkeyed::{Ledger, Outbox, Unkeyed};
use crate::views::ViewWatch;
use crate::{DeadLetters, Policy, Surroundings, Table, Worker};

/// The directories that hold nothing of value once every row is delivered.
pub const LOG_DIRECTORIES: [&str; 3] = ["journal", "outbox", "repeats"];
pub const DEAD_LETTERS_DIRECTORY: &str = "dead-letters";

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
    let log = |directory, quota_bytes| {
        Journal::open(disk(directory)?, Options { quota_bytes, ..Options::default() })
            .map_err(|cause| OpenError::Journal { directory, cause })
    };
    let [journal, outbox, repeats] = LOG_DIRECTORIES;
    let journal = log(journal, policy.quota_bytes)?;
    let outbox = Outbox::new(log(outbox, u64::MAX)?);
    let ledger = Ledger::new(log(repeats, u64::MAX)?, surroundings.shared_store.clone());
    let views = ViewWatch::open(disk("views")?)?;

    let label = name.to_string();
    let store = surroundings.shared_store.as_ref().unwrap_or(&surroundings.local_store);
    let filter = policy.key.as_ref().map(|key| Arc::new(store.filter(&label, key.mirror_bytes)));
    let keyed = policy.key.clone().zip(filter.clone()).map(|(key, filter)| Keyed::new(key, filter));

    // Until the outbox has been read, nothing is known to be settled.
    let done = if outbox.is_empty() { journal.released() } else { 0 };
    let (publisher, progress) =
        watch::channel(Progress { read: done, done, ..Progress::default() });
    let context = Arc::new(Context {
        replicas: Replicas::new(surroundings.cluster.clone(), name, policy.insert_life),
        letters: DeadLetters::new(disk(DEAD_LETTERS_DIRECTORY)?),
        view_gaps: views.gaps(),
        clock: surroundings.clock.clone(),
        metrics: surroundings.metrics.table(&label),
        refusals: Default::default(),
        policy,
        journal,
    });
    let table = Table { context, signals: Arc::default(), progress, filter };
    let worker = Worker::new(&table, publisher, keyed, Unkeyed::new(outbox, ledger), views);
    Ok((table, worker))
}
