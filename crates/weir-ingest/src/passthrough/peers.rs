//! What a statement asks of the other instances, and how this one answers theirs.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout_at};
use weir_fleet::{Answer, Fleet, Name, Request};
use weir_upstream::TableName;

use super::drain::{GATE_TIME_MAX, Gates, Undelivered, close_gates, drain};
use super::intent::Awaits;
use crate::ingest::Ingest;

/// For a request that takes an instance no time.
const ANSWER_TIME_MAX: Duration = Duration::from_secs(1);
/// An instance gives up this much earlier than the one that asks, so that its reason arrives.
const REPLY_TIME: Duration = Duration::from_millis(300);

/// The gates that are closed for other instances' statements, by statement.
#[derive(Default)]
pub struct PeerGates(Mutex<HashMap<u64, Gates>>);

#[derive(Serialize, Deserialize)]
pub enum StatementRequest {
    /// Which tables have such rows. With [`Awaits::All`], which could get some.
    Holding(Awaits),
    Drain {
        statement: u64,
        tables: Vec<Name>,
        gated: Vec<Name>,
        strict: bool,
        patience_ms: u64,
    },
    Ended {
        statement: u64,
        outdates: bool,
        changed: Vec<Name>,
    },
}

#[derive(Default, Serialize, Deserialize)]
pub struct StatementReply {
    holding: Vec<Name>,
    undelivered: Option<(Name, String)>,
    /// The address of a pinned replica.
    pin: Option<usize>,
}

impl Request for StatementRequest {
    const TOPIC: &str = "statement";
    type Reply = StatementReply;
}

/// The other instances, as one statement sees them.
pub struct Peers {
    fleet: Arc<Fleet>,
    statement: u64,
    /// By instance. Rows that wait for an heir stand under an empty id.
    holding: Vec<(String, BTreeSet<TableName>)>,
}

fn names<'a>(tables: impl IntoIterator<Item = &'a TableName>) -> Vec<Name> {
    tables.into_iter().map(Name::from).collect()
}

impl Peers {
    /// An instance that is slow to answer is taken to have rows of every table that it had open.
    pub async fn survey(fleet: Arc<Fleet>, awaits: Awaits, strict: bool) -> Self {
        if strict || !fleet.view().has_timed_out {
            fleet.recheck().await;
        }
        let (view, mut stranded) = (fleet.view(), BTreeSet::new());
        if strict {
            let silent = view.peers.iter().filter(|peer| peer.instance.silent);
            stranded.extend(silent.flat_map(|peer| peer.keys.keys().cloned()));
        }
        if strict && view.error.is_none() {
            let listed = timeout_at(Instant::now() + ANSWER_TIME_MAX, fleet.copies.list()).await;
            let orphans = listed.into_iter().flatten().flat_map(|(_, orphans)| orphans);
            stranded.extend(orphans.map(|orphan| orphan.table));
        }
        let deadline = Instant::now() + ANSWER_TIME_MAX;
        let answers = fleet.ask(&StatementRequest::Holding(awaits), None, deadline).await;
        let holding = answers.into_iter().map(|Answer { instance, reply }| {
            let open =
                || view.peer(&instance).into_iter().flat_map(|peer| peer.keys.keys().cloned());
            let tables = match reply {
                Some(reply) => reply.holding.into_iter().map(TableName::from).collect(),
                None => open().collect(),
            };
            (instance, tables)
        });
        let holding = holding.chain([(String::new(), stranded)]).collect();
        Self { fleet, statement: fastrand::u64(..), holding }
    }

    pub fn tables(&self) -> impl Iterator<Item = &TableName> {
        self.holding.iter().flat_map(|(_, tables)| tables)
    }

    /// Waits until the deadline at most, and never fails. Returns a pinned replica's address.
    pub async fn drain_for_read(
        &self,
        tables: &BTreeSet<TableName>,
        deadline: Instant,
    ) -> Option<usize> {
        let holders = self.holding.iter().filter(|(_, held)| !held.is_disjoint(tables));
        let request = self.drain_request(tables, &BTreeSet::new(), false, deadline);
        let asked = holders.map(|(instance, _)| self.fleet.ask(&request, Some(instance), deadline));
        join_all(asked).await.into_iter().flatten().find_map(|answer| answer.reply?.pin)
    }

    /// Also closes the gates of `gated`, until [`Self::end`].
    pub async fn drain(
        &self,
        tables: &BTreeSet<TableName>,
        gated: &BTreeSet<TableName>,
        deadline: Instant,
    ) -> Result<Option<usize>, Undelivered> {
        let Some(first) = self.tables().find(|table| tables.contains(table)) else {
            return Ok(None);
        };
        let request = self.drain_request(tables, gated, true, deadline);
        let asked =
            self.fleet.ask_holders(&request, |table| tables.contains(table), deadline).await;
        let mut pin = None;
        for (instance, reply) in asked.map_err(|why| Undelivered(first.clone(), why))? {
            if let Some((table, why)) = reply.undelivered {
                return Err(Undelivered(table.into(), format!("on {instance}, {why}")));
            }
            pin = pin.or(reply.pin);
        }
        Ok(pin)
    }

    /// Opens the gates, and tells of what the statement has changed.
    pub async fn end(&self, outdates: bool, changed: &[TableName]) {
        if self.holding.len() > 1 {
            let (statement, changed) = (self.statement, names(changed));
            let request = StatementRequest::Ended { statement, outdates, changed };
            self.fleet.ask(&request, None, Instant::now() + ANSWER_TIME_MAX).await;
        }
    }

    fn drain_request(
        &self,
        tables: &BTreeSet<TableName>,
        gated: &BTreeSet<TableName>,
        strict: bool,
        deadline: Instant,
    ) -> StatementRequest {
        let patience = deadline.saturating_duration_since(Instant::now() + REPLY_TIME);
        let (statement, patience_ms) = (self.statement, patience.as_millis() as u64);
        StatementRequest::Drain {
            statement,
            tables: names(tables),
            gated: names(gated),
            strict,
            patience_ms,
        }
    }
}

impl Ingest {
    pub async fn answer_peer(&self, request: StatementRequest) -> StatementReply {
        let mut reply = StatementReply::default();
        match request {
            StatementRequest::Holding(awaits) => {
                reply.holding.extend(self.tables.adopting().as_ref().map(Name::from));
                let mut handles = self.tables.every_journal();
                handles.retain(|handle| matches!(awaits, Awaits::All) || awaits.are_in(handle));
                reply.holding.extend(handles.iter().map(|handle| Name::from(handle.table.name())));
            }
            StatementRequest::Drain { statement, tables, gated, strict, patience_ms } => {
                let deadline = Instant::now() + Duration::from_millis(patience_ms);
                let mut handles =
                    self.tables.journals(|table| tables.contains(&table.into())).await;
                let mut drained = drain(&handles, deadline, strict).await;
                reply.pin = handles.iter().find_map(|handle| Some(handle.pin()?.address));
                handles.retain(|handle| gated.contains(&handle.table.name().into()));
                if drained.is_ok() && !handles.is_empty() {
                    self.peer_gates.0.lock().remove(&statement);
                    let closed = close_gates(&handles, deadline).await;
                    drained = closed.map(|gates| self.peer_gates.keep(statement, gates));
                }
                reply.undelivered =
                    drained.err().map(|Undelivered(table, why)| ((&table).into(), why));
            }
            StatementRequest::Ended { statement, outdates, changed } => {
                if outdates {
                    self.changes.note();
                }
                let mut handles = self.tables.every_journal();
                handles.retain(|handle| changed.contains(&handle.table.name().into()));
                join_all(handles.iter().map(|handle| handle.table.note_change(Duration::ZERO)))
                    .await;
                self.peer_gates.0.lock().remove(&statement);
            }
        }
        reply
    }
}

impl PeerGates {
    fn keep(self: &Arc<Self>, statement: u64, gates: Gates) {
        self.0.lock().insert(statement, gates);
        let all = self.clone();
        tokio::spawn(async move {
            sleep(GATE_TIME_MAX).await;
            all.0.lock().remove(&statement);
        });
    }
}
