//! Has this instance's rows delivered ahead of a statement.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::OwnedRwLockWriteGuard;
use tokio::time::{Instant, timeout_at};
use weir_catalog::TableHandle;
use weir_upstream::TableName;

/// INSERTs wait this long for DDL on their table, and then go on with the schema that they know.
pub const GATE_TIME_MAX: Duration = Duration::from_secs(5);

pub type Gates = Vec<OwnedRwLockWriteGuard<()>>;

/// A table that still had rows at the deadline, and why.
pub struct Undelivered(pub TableName, pub String);

impl Undelivered {
    fn of(TableHandle { table, .. }: &TableHandle) -> Self {
        let why = table.delivery_error().map_or("the backlog is long".into(), |why| why.message);
        Self(table.name().clone(), why)
    }
}

/// Unless it is `strict`, it does not wait long for a row on which the replicas disagree.
pub async fn drain(
    tables: &[Arc<TableHandle>],
    deadline: Instant,
    strict: bool,
) -> Result<(), Undelivered> {
    let flush = |handle: Arc<TableHandle>| async move {
        let table = &handle.table;
        let end = table.end();
        if strict {
            table.flush_unless_held().await;
        } else {
            table.flush_for_read().await;
            handle.await_replicas(end).await;
        }
    };
    let flushes = tables.iter().map(|handle| timeout_at(deadline, flush(handle.clone())));
    let late = join_all(flushes).await.iter().position(Result::is_err);
    late.map_or(Ok(()), |at| Err(Undelivered::of(&tables[at])))
}

/// Stops new INSERTs and delivers those that came meanwhile, so that none is decoded for the old
/// schema and delivered to the new.
pub async fn close_gates(
    tables: &[Arc<TableHandle>],
    deadline: Instant,
) -> Result<Gates, Undelivered> {
    let mut gates = Vec::new();
    for handle in tables {
        let gate = timeout_at(deadline, handle.gate.clone().write_owned()).await;
        gates.push(gate.map_err(|_| Undelivered::of(handle))?);
    }
    drain(tables, deadline, true).await?;
    Ok(gates)
}
