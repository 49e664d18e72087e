//! Keeps a part that was never committed out of every recomputation.
//!
//! After an INSERT with an unknown status, its replica can show such a part for minutes. No other
//! replica ever gets it.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use weir_upstream::{Error, Part, Pinned, Replicas, TableName};

const FETCH_TIME_MAX: Duration = Duration::from_secs(3);
const FETCH_POLL: Duration = Duration::from_millis(20);

/// Waits until a second replica lists each part that `server` shows in these replicated tables.
pub async fn await_copies(
    replicas: &Replicas,
    pinned: &Pinned,
    server: &str,
    tables: &[TableName],
) -> Result<(), Error> {
    if pinned.copies() < 2 {
        return Ok(());
    }
    let (mut survey, started) = (replicas.everyone(&pinned.pin_state()).await?, Instant::now());
    let own = survey.servers().iter().position(|name| name == server);
    let own = own.ok_or_else(|| Error::NotNow(format!("{server} does not answer")))?;
    let name =
        |part: &Part| (part.name.partition.clone(), part.name.min_block, part.name.max_block);
    for table in tables {
        let mut lone: Option<BTreeSet<_>> = None;
        loop {
            let mut lists = survey.list_parts(table).await?;
            // Only committed parts are merged.
            let is_fresh = |part: &&Part| {
                part.active && part.rows > 0 && part.name.min_block == part.name.max_block
            };
            let shown = BTreeSet::from_iter(lists.remove(own).iter().filter(is_fresh).map(name));
            let (copied, lone) = (
                BTreeSet::from_iter(lists.iter().flatten().map(name)),
                lone.get_or_insert(shown.clone()),
            );
            lone.retain(|part| shown.contains(part) && !copied.contains(part));
            if lone.is_empty() {
                break;
            } else if started.elapsed() >= FETCH_TIME_MAX {
                return Err(Error::NotNow(format!("only {server} has some parts of {table}")));
            }
            sleep(FETCH_POLL.max(started.elapsed() / 2)).await;
        }
    }
    Ok(())
}
