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

/// What a statement may do, judged by its words.
struct Intent<'a> {
    outline: &'a Outline,
    changes: bool,
    /// It makes rows on the server, as `INSERT ... SELECT` and `ATTACH PARTITION` do.
    adds_rows: bool,
    /// The one table that it adds them to, if that is known.
    target: Option<&'a str>,
}

impl<'a> Intent<'a> {
    fn new(outline: &'a Outline, scan: &'a Scan) -> Self {
        let (target, adds_rows) = match scan {
            Scan::Insert(Insert { source: Source::Data { .. }, .. }) => (None, false),
            Scan::Insert(insert) => (insert.table.as_ref().map(|table| &*table.name), true),
            _ => (None, outline.adds_rows),
        };
        Self { outline, changes: outline.kind == Kind::Change, adds_rows, target }
    }

    /// Whether it must rather be refused than run ahead of undelivered rows.
    fn is_strict(&self) -> bool {
        let first = self.outline.names.first().map(|word| word.to_uppercase());
        (self.changes || self.adds_rows) && !first.is_some_and(|w| ADMINISTRATIVE.contains(&&*w))
    }

    fn awaits(&self, hosted: &Hosted, user: &str) -> bool {
        match self.outline.kind {
            _ if self.changes || self.adds_rows => hosted.has_rows(),
            // An unbatched INSERT must not overtake rows that merges will combine it with.
            Kind::Insert => hosted.table.last_seen().is_none_or(|table| table.combines_rows()),
            _ => hosted.has_rows_of(user),
        }
    }

    /// Whether it can reach a table through a view. A ping such as `SELECT 1` cannot.
    fn may_use_views(&self) -> bool {
        match self.outline.kind {
            Kind::Read => {
                self.outline.overflow || ["FROM", "IN"].iter().any(|word| self.says(word))
            }
            _ => self.changes || self.adds_rows,
        }
    }

    fn empties(&self) -> bool {
        let drops_parts = self.says("DROP") && (self.says("PARTITION") || self.says("PART"));
        self.changes && (self.says("TRUNCATE") || drops_parts)
    }

    fn says(&self, word: &str) -> bool {
        self.outline.names.iter().any(|name| name.eq_ignore_ascii_case(word))
    }
}

impl Passage {
    pub async fn enter(
        proxy: &Arc<Proxy>,
        user: &str,
        outline: &Outline,
        scan: &Scan,
    ) -> Result<Self, Refusal> {
        let intent = Intent::new(outline, scan);
        let mut passage = Self {
            proxy: proxy.clone(),
            changes: intent.changes,
            address: None,
            written: Vec::new(),
            emptied: Vec::new(),
            chores: JoinSet::new(),
        };
        if !matches!(outline.kind, Kind::Metadata | Kind::Session) {
            let is_named = |hosted: &Arc<Hosted>| names(outline, &hosted.table.name().name);
            let (named, others): (Vec<_>, Vec<_>) =
                proxy.tables.all().into_iter().partition(is_named);
            passage.await_rows(&intent, user, &named, others).await?;
            passage.watch(&intent, named).await;
        }
        Ok(passage)
    }

    async fn await_rows(
        &mut self,
        intent: &Intent<'_>,
        user: &str,
        named: &[Arc<Hosted>],
        mut others: Vec<Arc<Hosted>>,
    ) -> Result<(), Refusal> {
        let strict = intent.is_strict();
        let deadline = Instant::now() + if strict { CHANGE_WAIT_MAX } else { READ_WAIT_MAX };
        others.retain(|hosted| intent.may_use_views() && intent.awaits(hosted, user));
        let mut awaited = feeding(&self.proxy, intent.outline, others).await;
        awaited.extend(named.iter().filter(|hosted| intent.awaits(hosted, user)).cloned());
        let drained = drain(&awaited, deadline).await;
        let pin = awaited.iter().chain(named).find_map(|hosted| hosted.table.pin());
        self.address = pin.map(|pin| pin.address);
        if strict {
            drained?;
        }
        if strict && intent.changes {
            self.close_gates(named, deadline).await?;
        }
        Ok(())
    }

    async fn watch(&mut self, intent: &Intent<'_>, named: Vec<Arc<Hosted>>) {
        let config = self.proxy.config.clone();
        let is_keyed =
            |hosted: &Arc<Hosted>| config.table(hosted.table.name()).policy.key.is_some();
        let (mut keyed, unkeyed): (Vec<_>, Vec<_>) = named.into_iter().partition(is_keyed);
        if intent.adds_rows {
            keyed
                .retain(|hosted| intent.target.is_none_or(|name| name == hosted.table.name().name));
            self.keep_cold(keyed).await;
        }
        if intent.empties() {
            self.emptied = unkeyed;
        }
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
    if !tables.is_empty()
        && let Ok(lineage) = Lineage::current(proxy).await
    {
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
