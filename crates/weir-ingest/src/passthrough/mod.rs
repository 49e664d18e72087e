//! What happens around a statement that passes through, so that it sees the rows that weir holds
//! and weir sees what it changes. None of it happens for a client that may not run the statement.

mod drain;
mod grants;
mod intent;
mod named;
mod peers;
mod rights;
mod spelling;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{OptionFuture, join_all};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use weir_catalog::authorization::Caller;
use weir_catalog::{Changes, Refusal, TableHandle};
use weir_formats::sql::{Input, Insert, Kind, Outline, Scan, outline};
use weir_upstream::TableName;
use weir_wire::Code;

use self::drain::{GATE_TIME_MAX, Undelivered, close_gates, drain};
use self::intent::{Awaits, Intent};
use self::named::Named;
use self::peers::Peers;
pub use self::peers::{PeerGates, StatementRequest};
use self::rights::Rights;
use crate::ingest::Ingest;

const READ_WAIT_MAX: Duration = Duration::from_secs(10);
const CHANGE_WAIT_MAX: Duration = Duration::from_secs(20);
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
    /// Present if the other instances are to hear of its end, with the tables that it empties there.
    peers: Option<(Peers, Vec<TableName>)>,
    /// They hold the gates and keep filters cold, until dropped.
    tasks: JoinSet<()>,
}

/// A table with rows that a statement could see, and the names under which it could.
struct Awaited {
    table: TableName,
    /// `None` if they are not known.
    shown_in: Option<Vec<TableName>>,
}

/// What a statement waits for, given its client's rights.
struct Wait<'a> {
    ingest: &'a Ingest,
    intent: &'a Intent<'a>,
    rights: &'a Rights,
    named: &'a Named<'a>,
    strict: bool,
    deadline: Instant,
    tables: BTreeSet<TableName>,
}

impl<'a> Wait<'a> {
    fn new(
        ingest: &'a Ingest,
        intent: &'a Intent<'a>,
        rights: &'a Rights,
        named: &'a Named<'a>,
        started: Instant,
        awaited: Vec<Awaited>,
    ) -> Self {
        let strict = intent.is_strict();
        let deadline = started + if strict { CHANGE_WAIT_MAX } else { READ_WAIT_MAX };
        let reached = |awaited: &Awaited| match &awaited.shown_in {
            Some(tables) => tables.iter().any(|table| rights.reach(table)),
            None => !matches!(rights, Rights::None),
        };
        let tables = awaited.into_iter().filter(reached).map(|awaited| awaited.table).collect();
        Self { ingest, intent, rights, named, strict, deadline, tables }
    }

    /// Whether INSERTs into the table must stop for the statement.
    fn gates(&self, table: &TableName) -> bool {
        self.strict
            && self.intent.changes
            && self.named.names_of(table).any(|name| self.rights.reshape(name))
    }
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
            peers: None,
            tasks: JoinSet::new(),
        };
        if !may_run || matches!(outline.kind, Kind::Metadata | Kind::Session) {
            return Ok(passthrough);
        }
        let (awaits, mut peers) = (intent.awaits(caller.user()), None);
        if let Some(fleet) = ingest.fleet.clone().filter(|_| intent.may_use_views()) {
            peers = Some(Peers::survey(fleet, awaits.clone(), intent.is_strict()).await);
        }
        let mut holding = BTreeSet::from_iter(peers.iter().flat_map(Peers::tables).cloned());
        holding.extend(ingest.tables.adopting());
        let mut named = ingest.tables.every_journal();
        let own = named.iter().filter(|handle| awaits.are_in(handle));
        holding.extend(own.map(|handle| handle.table.name().clone()));
        let reached = Named::new(ingest, &intent).await;
        named.retain(|handle| reached.sources_of(handle.table.name()).next().is_some());
        let awaited = awaited(ingest, &intent, holding).await;
        let disturbs =
            !awaited.is_empty() || (!named.is_empty() && (intent.changes || intent.adds_rows));
        let rights = if disturbs { Rights::ask(caller, &intent).await? } else { Rights::None };
        let wait = Wait::new(ingest, &intent, &rights, &reached, started, awaited);
        let waited = passthrough.await_rows(&wait, &awaits, &named, peers.as_ref()).await;
        if let Some(peers) = peers.filter(|_| passthrough.changes) {
            let is_emptied = |table: &&TableName| {
                names(outline, &table.name) && intent.empties(&table.name) && rights.reshape(table)
            };
            let emptied = peers.tables().filter(is_emptied).cloned().collect();
            passthrough.peers = Some((peers, emptied));
        }
        if let Err(why) = waited {
            passthrough.reshapes = false;
            passthrough.finish(false).await;
            return Err(undelivered(why, &rights));
        }
        passthrough.watch(&wait, named).await;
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

    /// The other instances come first, since this one may adopt rows meanwhile.
    async fn await_rows(
        &mut self,
        wait: &Wait<'_>,
        awaits: &Awaits,
        named: &[Arc<TableHandle>],
        peers: Option<&Peers>,
    ) -> Result<(), Undelivered> {
        let &Wait { ingest, strict, deadline, ref tables, .. } = wait;
        let mut peers_pin = None;
        if let Some(peers) = peers.filter(|_| strict) {
            let gated =
                BTreeSet::from_iter(peers.tables().filter(|table| wait.gates(table)).cloned());
            self.reshapes = !gated.is_empty();
            peers_pin = peers.drain(&(tables | &gated), &gated, deadline).await?;
        }
        let own = async {
            let mut own = ingest.tables.journals(|table| tables.contains(table)).await;
            own.retain(|handle| awaits.are_in(handle));
            let drained = drain(&own, deadline, strict).await;
            (drained, own.iter().find_map(|handle| handle.pin()))
        };
        let reading = peers.filter(|_| !strict).map(|peers| peers.drain_for_read(tables, deadline));
        let ((drained, pin), read_pin) = tokio::join!(own, OptionFuture::from(reading));
        let is_known = |address: &usize| *address < ingest.config.clickhouse.native.len();
        let peers_pin = peers_pin.or(read_pin.flatten()).filter(is_known);
        let named_pin = || named.iter().find_map(|handle| Some(handle.pin()?.address));
        self.address = pin.map(|pin| pin.address).or(peers_pin).or_else(named_pin);
        if strict {
            drained?;
        }
        let gated = named.iter().filter(|handle| wait.gates(handle.table.name()));
        let gated: Vec<_> = gated.cloned().collect();
        if !gated.is_empty() {
            self.reshapes = true;
            let gates = close_gates(&gated, deadline).await?;
            self.tasks.spawn(async move {
                sleep(GATE_TIME_MAX).await;
                drop(gates);
            });
        }
        Ok(())
    }

    async fn watch(&mut self, wait: &Wait<'_>, handles: Vec<Arc<TableHandle>>) {
        let Wait { ingest, intent, rights, named, .. } = wait;
        for handle in handles {
            let table = handle.table.name();
            let is_keyed = ingest.is_keyed(table);
            let is_target =
                |source: &&TableName| intent.target.is_none_or(|name| name == source.name);
            let targets = Vec::from_iter(named.sources_of(table).filter(is_target));
            let gains_rows = is_keyed && intent.adds_rows && !targets.is_empty();
            if gains_rows && targets.iter().any(|target| rights.fill(target)) {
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
        let outdates = self.reshapes || (succeeded && self.outdates);
        if outdates {
            self.catalog_changes.note();
        }
        let tables = self.written.iter().chain(self.changed.iter().filter(|_| succeeded));
        join_all(tables.map(|handle| handle.table.note_change(Duration::ZERO))).await;
        if let Some((peers, emptied)) = &self.peers {
            peers.end(outdates, if succeeded { emptied } else { &[] }).await;
        }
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
    mut holding: BTreeSet<TableName>,
) -> Vec<Awaited> {
    holding.retain(|table| intent.may_use_views() || names(intent.outline, &table.name));
    let lineage = match holding.is_empty() || !intent.may_use_views() {
        true => Some(Arc::default()),
        false => ingest.lineage.current().await.ok(),
    };
    let awaited = |table: TableName| {
        let fed = lineage.as_ref().and_then(|lineage| lineage.fed_by(&table));
        let shown_in = fed.map(|fed| {
            Vec::from_iter(fed.into_iter().filter(|t| names(intent.outline, &t.name)).cloned())
        });
        (!shown_in.as_ref().is_some_and(Vec::is_empty)).then_some(Awaited { table, shown_in })
    };
    holding.into_iter().filter_map(awaited).collect()
}

/// A client that knows the rows only through a view is not told whose they are.
fn undelivered(Undelivered(table, why): Undelivered, rights: &Rights) -> Refusal {
    let message = match rights.reach(&table) {
        true => format!("the statement was not run, as {table} has undelivered rows: {why}"),
        false => "the statement was not run, as it could overtake undelivered rows".into(),
    };
    Refusal::new(Code::TIMEOUT_EXCEEDED, message)
}
