//! What happens around a statement that passes through, so that it sees the rows that weir holds
//! and weir sees what it changes. None of it happens for a client that may not run the statement.

mod grants;
mod intent;
mod rights;
mod spelling;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};
use weir_catalog::authorization::Caller;
use weir_catalog::{Changes, Refusal, TableHandle};
use weir_delivery::Table;
use weir_formats::sql::{Input, Insert, Kind, Outline, Scan, outline};
use weir_upstream::TableName;
use weir_wire::Code;

use self::intent::Intent;
use self::rights::Rights;
use crate::ingest::Ingest;

const READ_WAIT_MAX: Duration = Duration::from_secs(10);
const CHANGE_WAIT_MAX: Duration = Duration::from_secs(20);
/// INSERTs wait this long for DDL on their table, and then go on with the schema that they know.
const GATE_TIME_MAX: Duration = Duration::from_secs(5);
const COLD_HOLD: Duration = Duration::from_secs(10);

/// A statement that may now run. Call [`Self::finish`] before the client learns of its end.
pub struct Passthrough {
    catalog_changes: Changes,
    changes: bool,
    /// Whether its success outdates what weir knows of tables and grants.
    outdates: bool,
    /// Whether its failure does: it may have done a part of its work on a table of weir's.
    reshapes: bool,
    /// The address of a named table's pinned replica.
    pub address: Option<usize>,
    /// Keyed tables that may gain rows around their filter, whether or not it succeeds.
    written: Vec<Arc<TableHandle>>,
    /// Tables that it has changed if it succeeds: it cleared their window of remembered blocks, or
    /// added rows although the client seemed to have no right to.
    changed: Vec<Arc<TableHandle>>,
    /// They hold the gates and keep filters cold, until dropped.
    tasks: JoinSet<()>,
}

/// A table with rows that a statement could see, and the names under which it could.
struct Awaited {
    handle: Arc<TableHandle>,
    /// `None` if they are not known.
    shown_in: Option<Vec<TableName>>,
}

impl Passthrough {
    pub(crate) async fn enter(
        ingest: &Ingest,
        caller: &mut dyn Caller,
        outline: &Outline,
        scan: &Scan,
    ) -> Result<Self, Refusal> {
        let (intent, started) = (Intent::new(outline, scan), Instant::now());
        let may_run = caller.may_write() || intent.only_reads();
        let mut passthrough = Self {
            catalog_changes: ingest.changes.clone(),
            changes: may_run && intent.changes,
            outdates: may_run && intent.outdates_answers(),
            reshapes: false,
            address: None,
            written: Vec::new(),
            changed: Vec::new(),
            tasks: JoinSet::new(),
        };
        if !may_run || matches!(outline.kind, Kind::Metadata | Kind::Session) {
            return Ok(passthrough);
        }
        let is_named = |handle: &Arc<TableHandle>| names(outline, &handle.table.name().name);
        let (named, others): (Vec<_>, Vec<_>) = ingest.tables.all().into_iter().partition(is_named);
        let awaited = awaited(ingest, &intent, caller.user(), &named, others).await;
        let disturbs =
            !awaited.is_empty() || (!named.is_empty() && (intent.changes || intent.adds_rows));
        let rights = if disturbs { Rights::ask(caller, &intent).await? } else { Rights::None };
        passthrough.await_rows(&intent, &rights, started, &named, awaited).await?;
        passthrough.watch(ingest, &intent, &rights, named).await;
        Ok(passthrough)
    }

    /// Delivers the rows that the query of an INSERT through `input()` could read.
    pub(crate) async fn await_query(
        ingest: &Ingest,
        caller: &mut dyn Caller,
        insert: &Insert,
    ) -> Result<(), Refusal> {
        let Some(Input { before, after, .. }) = insert.input.as_deref() else { return Ok(()) };
        let outline = outline(format!("{before} input(){after}").as_bytes(), &[]);
        Box::pin(Self::enter(ingest, caller, &outline, &Scan::Other)).await.map(drop)
    }

    async fn await_rows(
        &mut self,
        intent: &Intent<'_>,
        rights: &Rights,
        started: Instant,
        named: &[Arc<TableHandle>],
        awaited: Vec<Awaited>,
    ) -> Result<(), Refusal> {
        let strict = intent.is_strict();
        let deadline = started + if strict { CHANGE_WAIT_MAX } else { READ_WAIT_MAX };
        let reached = |awaited: &Awaited| match &awaited.shown_in {
            Some(tables) => tables.iter().any(|table| rights.reach(table)),
            None => !matches!(rights, Rights::None),
        };
        let awaited: Vec<_> =
            awaited.into_iter().filter(reached).map(|awaited| awaited.handle).collect();
        let drained = drain(&awaited, deadline, strict).await;
        let pin = awaited.iter().chain(named).find_map(|handle| handle.table.pin());
        self.address = pin.map(|pin| pin.address);
        if strict {
            drained.map_err(|handle| undelivered(handle, rights))?;
        }
        let reshaped = named.iter().filter(|handle| rights.reshape(handle.table.name()));
        let reshaped: Vec<_> = reshaped.cloned().collect();
        if strict && intent.changes && !reshaped.is_empty() {
            self.reshapes = true;
            let closed = self.close_gates(&reshaped, deadline).await;
            closed.map_err(|handle| undelivered(handle, rights))?;
        }
        Ok(())
    }

    async fn watch(
        &mut self,
        ingest: &Ingest,
        intent: &Intent<'_>,
        rights: &Rights,
        named: Vec<Arc<TableHandle>>,
    ) {
        for handle in named {
            let table = handle.table.name();
            let is_keyed = ingest.is_keyed(table);
            let is_target = intent.target.is_none_or(|name| name == table.name);
            let gains_rows = is_keyed && intent.adds_rows && is_target;
            if gains_rows && rights.fill(table) {
                self.keep_cold(handle).await;
            } else if gains_rows
                || (!is_keyed && intent.empties(&table.name) && rights.reshape(table))
            {
                self.changed.push(handle);
            }
        }
    }

    /// Whether anything hangs on the statement's end.
    pub fn awaits_end(&self) -> bool {
        self.changes || !self.written.is_empty() || !self.changed.is_empty()
    }

    pub async fn finish(self, succeeded: bool) {
        if self.reshapes || (succeeded && self.outdates) {
            self.catalog_changes.note();
        }
        let tables = self.written.iter().chain(self.changed.iter().filter(|_| succeeded));
        join_all(tables.map(|handle| handle.table.note_change(Duration::ZERO))).await;
    }

    /// Stops new INSERTs and delivers those that came meanwhile, so that none is decoded for the
    /// old schema and delivered to the new.
    async fn close_gates<'a>(
        &mut self,
        tables: &'a [Arc<TableHandle>],
        deadline: Instant,
    ) -> Result<(), &'a TableHandle> {
        let mut gates = Vec::new();
        for handle in tables {
            let gate = timeout_at(deadline, handle.gate.clone().write_owned()).await;
            gates.push(gate.map_err(|_| &**handle)?);
        }
        drain(tables, deadline, true).await?;
        self.tasks.spawn(async move {
            sleep(GATE_TIME_MAX).await;
            drop(gates);
        });
        Ok(())
    }

    async fn keep_cold(&mut self, handle: Arc<TableHandle>) {
        handle.table.note_change(COLD_HOLD).await;
        self.written.push(handle.clone());
        self.tasks.spawn(async move {
            loop {
                sleep(COLD_HOLD / 3).await;
                handle.table.note_change(COLD_HOLD).await;
            }
        });
    }
}

pub fn names(outline: &Outline, table: &str) -> bool {
    outline.overflow || outline.database_wide || outline.names.iter().any(|name| name == table)
}

/// The tables with rows that the statement names, or that feed something that it names.
async fn awaited(
    ingest: &Ingest,
    intent: &Intent<'_>,
    user: &str,
    named: &[Arc<TableHandle>],
    others: Vec<Arc<TableHandle>>,
) -> Vec<Awaited> {
    let others = others.into_iter().filter(|_| intent.may_use_views());
    let mut tables: Vec<_> = others.chain(named.iter().cloned()).collect();
    tables.retain(|handle| intent.awaits(handle, user));
    let lineage = match tables.is_empty() || !intent.may_use_views() {
        true => Some(Arc::default()),
        false => ingest.lineage.current().await.ok(),
    };
    let awaited = |handle: Arc<TableHandle>| {
        let fed = lineage.as_ref().and_then(|lineage| lineage.fed_by(handle.table.name()));
        let shown_in = fed.map(|fed| {
            Vec::from_iter(fed.into_iter().filter(|t| names(intent.outline, &t.name)).cloned())
        });
        (!shown_in.as_ref().is_some_and(Vec::is_empty)).then_some(Awaited { handle, shown_in })
    };
    tables.into_iter().filter_map(awaited).collect()
}

/// Fails with a table that still has rows at the deadline. Unless it is `strict`, it does not wait
/// long for a row on which the replicas disagree.
async fn drain(
    tables: &[Arc<TableHandle>],
    deadline: Instant,
    strict: bool,
) -> Result<(), &TableHandle> {
    let flush = |table: Table| async move {
        if strict { table.flush_unless_held().await } else { table.flush_for_read().await }
    };
    let flushes = tables.iter().map(|handle| timeout_at(deadline, flush(handle.table.clone())));
    let late = join_all(flushes).await.iter().position(Result::is_err);
    late.map_or(Ok(()), |at| Err(&*tables[at]))
}

/// A client that knows the rows only through a view is not told whose they are.
fn undelivered(handle: &TableHandle, rights: &Rights) -> Refusal {
    let table = handle.table.name();
    let why = handle.table.delivery_error().map_or("the backlog is long".into(), |why| why.message);
    let message = match rights.reach(table) {
        true => format!("the statement was not run, as {table} has undelivered rows: {why}"),
        false => "the statement was not run, as it could overtake undelivered rows".into(),
    };
    Refusal::new(Code::TIMEOUT_EXCEEDED, message)
}
