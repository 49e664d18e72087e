//! Flush, pause and resume, for one table or for all, on this instance.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use hyper::StatusCode;
use tokio::task::block_in_place;
use tokio::time::timeout;
use weir_catalog::{Changes, TableHandle, Tables};
use weir_config::Config;
use weir_upstream::{Error, TableName};

use crate::reply::{Outcome, failed, unavailable};

pub(crate) const WAIT_MAX: Duration = Duration::from_secs(30);

const ROUTES_WAIT_MAX: Duration = Duration::from_secs(1);

/// Carries out the routes that change something.
pub struct Control {
    pub(crate) config: Arc<Config>,
    pub(crate) tables: Arc<Tables>,
    changes: Changes,
    /// Held while a dead letter is changed.
    pub(crate) operating: tokio::sync::Mutex<()>,
    /// Held while a pause or a resume is carried out.
    pub(crate) pausing: tokio::sync::Mutex<()>,
}

impl Control {
    pub fn new(config: Arc<Config>, tables: Arc<Tables>, changes: Changes) -> Self {
        let (operating, pausing) = Default::default();
        Self { config, tables, changes, operating, pausing }
    }

    pub(crate) async fn flush(&self, table: Option<&TableName>) -> Outcome<()> {
        let tables = self.tables.journals(|name| table.is_none_or(|only| only == name)).await;
        each(&tables, async |handle| {
            let table = &handle.table;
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
            () = handle.ended.cancelled() => match handle.has_rows() {
                true => Err("the rows are left to another instance: ask again".into()),
                false => Ok(()), }, }
        })
        .await?;
        tables.iter().for_each(|handle| handle.receiving.forget_writes());
        self.tables.gather_letters().await.map_err(failed)
    }

    /// A request may name a table that stands for another.
    pub(crate) async fn learn_routes(&self) {
        let _ =
            timeout(ROUTES_WAIT_MAX, self.tables.routing.recent(Some(self.changes.last()))).await;
    }

    /// Call under [`Self::pausing`].
    pub(crate) async fn set_paused(&self, table: Option<&TableName>, pauses: bool) -> Outcome<()> {
        match table.filter(|_| pauses) {
            Some(name) => drop(self.tables.host(name).await.map_err(failed)?),
            None => block_in_place(|| self.tables.pause_new(pauses)).map_err(failed)?,
        }
        if !pauses {
            // The table may be another by now, with other columns.
            self.changes.note();
        }
        // The second turn finds the journals that were adopted during the first.
        for _ in 0..2 {
            let mut tables = self.journals(table);
            tables.retain(|handle| handle.table.is_paused() != pauses);
            let changes = tables.into_iter().map(|handle| set_paused(handle, pauses));
            join_all(changes).await.into_iter().collect::<io::Result<()>>().map_err(failed)?;
        }
        Ok(())
    }

    /// Waits until no INSERT runs for a table that is paused.
    pub(crate) async fn await_quiet(&self, table: Option<&TableName>) -> Outcome<()> {
        let mut tables = self.journals(table);
        tables.retain(|handle| handle.table.is_paused());
        each(&tables, async |handle| {
            let quiet = timeout(WAIT_MAX, handle.table.await_quiet()).await;
            quiet.map_err(|_| "it is paused, but an INSERT may still run: ask again".into())
        })
        .await
    }

    fn journals(&self, table: Option<&TableName>) -> Vec<Arc<TableHandle>> {
        let mut all = self.tables.every_journal();
        all.retain(|handle| table.is_none_or(|only| only == handle.table.name()));
        all
    }

    /// An operator who pauses a misspelled name must not go on to change the real table.
    pub(crate) async fn check_known(&self, name: &TableName) -> Outcome<()> {
        if self.tables.get(name).is_some() || self.config.tables.listed().contains_key(name) {
            return Ok(());
        }
        match self.tables.routing.destination(name, None).await {
            Ok(table) if table.check_engine().is_ok() && self.tables.has_room_for(name) => Ok(()),
            Ok(_) => Err((StatusCode::CONFLICT, format!("{name}: its INSERTs pass through weir"))),
            Err(error @ Error::NoTable) => Err((StatusCode::NOT_FOUND, format!("{name}: {error}"))),
            Err(error) => Err(unavailable(format!("{name} is new to weir, and {error}"))),
        }
    }
}

async fn set_paused(handle: Arc<TableHandle>, pauses: bool) -> io::Result<()> {
    let table = &handle.table;
    if pauses {
        block_in_place(|| table.pause())?;
        tracing::warn!(table = %table.name(), "delivery is paused");
    } else {
        table.resume().await?;
        tracing::info!(table = %table.name(), "delivery is resumed");
    }
    Ok(())
}

/// Works on all at once. Any failure makes a 503, with a line for each.
async fn each(
    tables: &[Arc<TableHandle>],
    work: impl AsyncFn(&TableHandle) -> Result<(), String>,
) -> Outcome<()> {
    let outcomes = join_all(tables.iter().map(|handle| work(handle))).await;
    let line = |(handle, outcome): (&Arc<TableHandle>, Result<(), String>)| {
        outcome.err().map(|why| format!("{handle}: {why}"))
    };
    let lines: Vec<_> = tables.iter().zip(outcomes).filter_map(line).collect();
    if lines.is_empty() { Ok(()) } else { Err(unavailable(lines.join("\n"))) }
}
