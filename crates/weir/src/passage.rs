//! What happens around a statement that passes through, so that it sees the rows that weir holds
//! and weir sees what it changes.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};
use weir_formats::sql::{Insert, Kind, Outline, Scan, Source};
use weir_wire::Code;

use crate::lineage::Lineage;
use crate::proxy::Proxy;
use crate::refusal::Refusal;
use crate::tables::Hosted;

const READ_WAIT_MAX: Duration = Duration::from_secs(10);
const CHANGE_WAIT_MAX: Duration = Duration::from_secs(20);
/// INSERTs wait this long for DDL on their table, and then go on with the schema that they know.
const GATE_TIME_MAX: Duration = Duration::from_secs(5);
const COLD_HOLD: Duration = Duration::from_secs(10);
/// These change no rows, and may be what an operator needs to get delivery going again.
const ADMINISTRATIVE: [&str; 4] = ["SYSTEM", "KILL", "GRANT", "REVOKE"];

/// A statement that may now run. Call [`Self::finish`] before the client learns of its end.
pub struct Passage {
    proxy: Arc<Proxy>,
    changes: bool,
    /// The address of a named table's pinned replica.
    pub address: Option<usize>,
    /// Keyed tables that may gain rows around their filter.
    written: Vec<Arc<Hosted>>,
    /// Tables whose window of remembered blocks the statement clears.
    emptied: Vec<Arc<Hosted>>,
    /// They hold the gates and keep filters cold, until dropped.
    chores: JoinSet<()>,
}

impl Passage {
    pub async fn enter(
        proxy: &Arc<Proxy>,
        user: &str,
        outline: &Outline,
        scan: &Scan,
    ) -> Result<Self, Refusal> {
        let says = |word: &str| outline.names.iter().any(|name| name.eq_ignore_ascii_case(word));
        let opens_with =
            |word: &&str| outline.names.first().is_some_and(|w| w.eq_ignore_ascii_case(word));
        let changes = outline.kind == Kind::Change;
        let (target, adds_rows) = match scan {
            Scan::Insert(Insert { source: Source::Data { .. }, .. }) => (None, false),
            Scan::Insert(insert) => (insert.table.as_ref().map(|table| &table.name), true),
            _ => (None, outline.adds_rows),
        };
        let mut passage = Self {
            proxy: proxy.clone(),
            changes,
            address: None,
            written: Vec::new(),
            emptied: Vec::new(),
            chores: JoinSet::new(),
        };
        if matches!(outline.kind, Kind::Metadata | Kind::Session) {
            return Ok(passage);
        }
        let (named, others): (Vec<_>, Vec<_>) = proxy
            .tables
            .all()
            .into_iter()
            .partition(|hosted| names(outline, &hosted.table.name().name));
        passage.address = named.iter().find_map(|hosted| hosted.table.pin()).map(|pin| pin.address);

        let strict = (changes || adds_rows) && !ADMINISTRATIVE.iter().any(opens_with);
        let awaited = |hosted: &Arc<Hosted>| match outline.kind {
            _ if changes || adds_rows => hosted.has_rows(),
            // An unbatched INSERT must not overtake rows that merges will combine it with.
            Kind::Insert => hosted.table.last_seen().is_none_or(|table| table.combines_rows()),
            _ => hosted.has_rows_of(user),
        };
        let deadline = Instant::now() + if strict { CHANGE_WAIT_MAX } else { READ_WAIT_MAX };
        let mut waiting: Vec<_> = named.iter().filter(|hosted| awaited(hosted)).cloned().collect();
        if outline.kind != Kind::Insert || adds_rows {
            waiting.extend(
                feeding(proxy, outline, others.into_iter().filter(awaited).collect()).await,
            );
        }
        let mut drained = drain(&waiting, deadline).await;
        if changes && strict && drained.is_ok() {
            drained = passage.close_gates(&named, deadline).await;
        }
        if strict {
            drained?;
        }

        let keyed =
            |hosted: &Arc<Hosted>| proxy.config.table(hosted.table.name()).policy.key.is_some();
        let (keyed, unkeyed): (Vec<_>, Vec<_>) = named.into_iter().partition(keyed);
        if adds_rows {
            let is_target =
                |hosted: &Arc<Hosted>| target.is_none_or(|t| *t == hosted.table.name().name);
            passage.keep_cold(keyed.into_iter().filter(is_target).collect()).await;
        }
        if changes && (says("TRUNCATE") || (says("DROP") && (says("PARTITION") || says("PART")))) {
            passage.emptied = unkeyed;
        }
        Ok(passage)
    }

    /// Whether anything hangs on the statement's end.
    pub fn awaits_end(&self) -> bool {
        self.changes || !self.written.is_empty()
    }

    pub async fn finish(self, succeeded: bool) {
        // Even a failed statement may have done a part of its work.
        if self.changes {
            self.proxy.note_change();
        }
        let emptied = self.emptied.iter().filter(|_| succeeded);
        let tables = self.written.iter().chain(emptied);
        join_all(tables.map(|hosted| hosted.table.note_change(Duration::ZERO))).await;
    }

    /// Stops new INSERTs and delivers those that came meanwhile, so that none is decoded for the
    /// old schema and delivered to the new.
    async fn close_gates(
        &mut self,
        tables: &[Arc<Hosted>],
        deadline: Instant,
    ) -> Result<(), Refusal> {
        let mut gates = Vec::new();
        for hosted in tables {
            let gate = timeout_at(deadline, hosted.gate.clone().write_owned()).await;
            gates.push(gate.map_err(|_| undelivered(hosted))?);
        }
        drain(tables, deadline).await?;
        self.chores.spawn(async move {
            sleep(GATE_TIME_MAX).await;
            drop(gates);
        });
        Ok(())
    }

    async fn keep_cold(&mut self, tables: Vec<Arc<Hosted>>) {
        for hosted in tables.iter().cloned() {
            hosted.table.note_change(COLD_HOLD).await;
            self.chores.spawn(async move {
                loop {
                    sleep(COLD_HOLD / 3).await;
                    hosted.table.note_change(COLD_HOLD).await;
                }
            });
        }
        self.written = tables;
    }
}

pub fn names(outline: &Outline, table: &str) -> bool {
    outline.overflow || outline.database_wide || outline.names.iter().any(|name| name == table)
}

/// Those of `tables` that feed something that the statement names. In doubt, all of them.
async fn feeding(
    proxy: &Proxy,
    outline: &Outline,
    mut tables: Vec<Arc<Hosted>>,
) -> Vec<Arc<Hosted>> {
    // A ping such as `SELECT 1` names no table at all.
    let reads = outline.kind != Kind::Read
        || outline
            .names
            .iter()
            .any(|name| ["FROM", "IN", "TABLE"].contains(&&*name.to_uppercase()));
    if tables.is_empty() || !reads {
        return Vec::new();
    }
    if let Ok(lineage) = Lineage::current(proxy).await {
        let named = |name: &&str| names(outline, name);
        tables.retain(|hosted| lineage.fed_by(&hosted.table.name().name).iter().any(named));
    }
    tables
}

async fn drain(tables: &[Arc<Hosted>], deadline: Instant) -> Result<(), Refusal> {
    let drain_one = async |hosted: &Arc<Hosted>| {
        timeout_at(deadline, hosted.table.flush_unless_held())
            .await
            .map_err(|_| undelivered(hosted))
    };
    join_all(tables.iter().map(drain_one)).await.into_iter().collect()
}

fn undelivered(hosted: &Hosted) -> Refusal {
    let why = hosted.table.trouble().map_or("the backlog is long".into(), |why| why.message);
    let table = hosted.table.name();
    let message = format!("the statement was not run, as {table} has undelivered rows: {why}");
    Refusal::new(Code::TIMEOUT_EXCEEDED, message)
}
