//! Flush, pause and resume, for one table or for all.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use hyper::StatusCode;
use tokio::task::block_in_place;
use tokio::time::timeout;
use weir_catalog::{Changes, TableHandle, Tables};
use weir_config::Config;
use weir_delivery::Table;
use weir_upstream::{Cluster, Error, TableName};

use crate::reply::{Outcome, failed, ok, unavailable};

const WAIT_MAX: Duration = Duration::from_secs(30);

/// Carries out the routes that change something.
pub struct Control {
    pub(crate) config: Arc<Config>,
    pub(crate) tables: Arc<Tables>,
    cluster: Cluster,
    changes: Changes,
    /// Held during a change, so that two do not interleave.
    pub(crate) operating: tokio::sync::Mutex<()>,
}

impl Control {
    pub fn new(
        config: Arc<Config>,
        tables: Arc<Tables>,
        cluster: Cluster,
        changes: Changes,
    ) -> Self {
        Self { config, tables, cluster, changes, operating: Default::default() }
    }

    pub(crate) async fn flush(&self, table: Option<TableName>) -> Outcome {
        let tables = match table {
            None => self.tables.all(),
            Some(name) => self.tables.get(&name).into_iter().collect(),
        };
        each(&tables, async |table| {
            let flushing = async {
                table.flush().await;
                table.mend_views().await;
            };
            tokio::select! {
                biased;
                flushed = timeout(WAIT_MAX, flushing) => flushed.map_err(|_| {
                    let of_views = || block_in_place(|| table.view_status()).obstacles.pop();
                    let why = table.delivery_error().map(|why| why.message).or_else(of_views);
                    why.unwrap_or("the backlog is long".into())
                }),
                () = table.paused() => Err("delivery is paused".into()),
            }
        })
        .await
    }

    pub(crate) async fn pause(&self, table: Option<TableName>) -> Outcome {
        let tables = {
            let _exclusive = self.operating.lock().await;
            let (tables, _gate) = match &table {
                // The gate keeps the table from being retired before it is paused.
                Some(name) => {
                    self.check_known(name).await?;
                    let (handle, gate) = self.tables.enter(name).await.map_err(failed)?;
                    (vec![handle], Some(gate))
                }
                None => {
                    block_in_place(|| self.tables.pause_new(true)).map_err(failed)?;
                    (self.tables.all(), None)
                }
            };
            for handle in &tables {
                block_in_place(|| handle.table.pause()).map_err(failed)?;
                tracing::warn!(table = %handle.table.name(), "delivery is paused");
            }
            tables
        };
        each(&tables, async |table| {
            let quiet = timeout(WAIT_MAX, table.await_quiet()).await;
            quiet.map_err(|_| "it is paused, but an INSERT may still run: ask again".into())
        })
        .await
    }

    pub(crate) async fn resume(&self, table: Option<TableName>) -> Outcome {
        let _exclusive = self.operating.lock().await;
        if let Some(name) = &table {
            self.check_known(name).await?;
        }
        block_in_place(|| self.tables.pause_new(false)).map_err(failed)?;
        let mut tables = self.tables.all();
        tables.retain(|handle| table.as_ref().is_none_or(|name| name == handle.table.name()));
        tables.retain(|handle| handle.table.is_paused());
        // The table may be another by now, with other columns.
        self.changes.note();
        each(&tables, async |table| {
            table.resume().await.map_err(|error| error.to_string())?;
            tracing::info!(table = %table.name(), "delivery is resumed");
            Ok(())
        })
        .await
    }

    /// An operator who pauses a misspelled name must not go on to change the real table.
    async fn check_known(&self, name: &TableName) -> Outcome<()> {
        if self.tables.get(name).is_some() || self.config.tables.listed().contains_key(name) {
            return Ok(());
        }
        match async { self.cluster.any().await?.describe(name).await }.await {
            Ok(table) if table.is_merge_tree() && self.tables.has_room_for(name) => Ok(()),
            Ok(_) => Err((StatusCode::CONFLICT, format!("{name}: its INSERTs pass through weir"))),
            Err(error @ Error::NoTable) => Err((StatusCode::NOT_FOUND, format!("{name}: {error}"))),
            Err(error) => Err(unavailable(format!("{name} is new to weir, and {error}"))),
        }
    }
}

/// Works on all at once. Any failure makes a 503, with a line for each.
async fn each(
    tables: &[Arc<TableHandle>],
    work: impl AsyncFn(&Table) -> Result<(), String>,
) -> Outcome {
    let outcomes = join_all(tables.iter().map(|handle| work(&handle.table))).await;
    let line = |(handle, outcome): (&Arc<TableHandle>, Result<(), String>)| {
        outcome.err().map(|why| format!("{}: {why}", handle.table.name()))
    };
    let lines: Vec<_> = tables.iter().zip(outcomes).filter_map(line).collect();
    if lines.is_empty() { ok() } else { Err(unavailable(lines.join("\n"))) }
}
