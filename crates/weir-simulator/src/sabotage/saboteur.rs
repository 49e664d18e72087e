//! A layer between weir and the servers that bends the answers, so that weir acts as it would
//! without one safeguard.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::timeout;
use weir_columns::{Block, Column};
use weir_upstream::change_log::KeeperPlace;
use weir_upstream::{
    Computation, Delete, Dialer, DryRun, Error, Insert, KeyRange, Lookup, Mutations, Part,
    ReplicaStatus, Session, TableInfo, TableName, View,
};

use crate::safeguard::Safeguard;
use crate::servers::{Connection, Network};

/// weir waits no longer for an INSERT whose life was stretched behind its back.
const FINISH_TIME_MAX: Duration = Duration::from_secs(31);

#[derive(Default)]
struct Memory {
    own_insert: String,
    /// By replica: how often Redis had been emptied at its first scan, and that scan's answer.
    scans: BTreeMap<usize, (usize, Block)>,
}

#[derive(Clone)]
pub(crate) struct Saboteur {
    network: Network,
    removed: Safeguard,
    memory: Arc<Mutex<Memory>>,
}

impl Saboteur {
    pub fn new(network: Network, removed: Safeguard) -> Self {
        Self { network, removed, memory: Arc::default() }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock()
    }
}

#[async_trait]
impl Dialer for Saboteur {
    fn addresses(&self) -> usize {
        self.network.addresses()
    }

    async fn dial(&self, address: usize) -> Result<Box<dyn Session>, Error> {
        let inner = self.network.connect(self.network.land(address)).await?;
        Ok(Box::new(Bent { inner, by: self.clone(), table: None }))
    }
}

struct Bent {
    inner: Connection,
    by: Saboteur,
    table: Option<TableName>,
}

impl Bent {
    async fn reconnect(&mut self) -> Result<(), Error> {
        self.inner = self.by.network.connect(self.inner.end.replica).await?;
        Ok(())
    }
}

#[async_trait]
impl Session for Bent {
    fn server(&self) -> &str {
        self.inner.server()
    }

    fn is_idle(&self) -> bool {
        self.inner.is_idle()
    }

    async fn ping(&mut self) -> Result<(), Error> {
        self.inner.ping().await
    }

    async fn select(&mut self, sql: &str) -> Result<Block, Error> {
        self.inner.select(sql).await
    }

    async fn begin_delete(
        &mut self,
        query_id: &str,
        table: &TableName,
        delete: &Delete,
        limit: Duration,
    ) -> Result<(), Error> {
        self.inner.begin_delete(query_id, table, delete, limit).await
    }

    async fn commit(&mut self, tables: &[(String, Block)], limit: Duration) -> Result<(), Error> {
        self.inner.commit(tables, limit).await
    }

    async fn mutations(&mut self, table: &TableName) -> Result<Mutations, Error> {
        self.inner.mutations(table).await
    }

    async fn create_change_log(
        &mut self,
        log: &TableName,
        place: Option<&KeeperPlace>,
    ) -> Result<(), Error> {
        self.inner.create_change_log(log, place).await
    }

    async fn describe(&mut self, table: &TableName) -> Result<TableInfo, Error> {
        self.inner.describe(table).await
    }

    async fn identity(&mut self, table: &TableName, replicated: bool) -> Result<String, Error> {
        self.inner.identity(table, replicated).await
    }

    async fn replica_status(&mut self, table: &TableName) -> Result<ReplicaStatus, Error> {
        let mut status = self.inner.replica_status(table).await?;
        let Network { world, host, replicas, .. } = &self.by.network;
        match self.by.removed {
            Safeguard::SkipUnreachable => {
                let reached = world.with(|world| {
                    (0..*replicas).filter(|replica| world.can_reach(*host, *replica)).count()
                });
                status.total = status.total.min(reached.max(2));
            }
            Safeguard::NoAbsenceFetch => status.to_fetch = 0,
            _ => {}
        }
        Ok(status)
    }

    async fn parts(&mut self, table: &TableName) -> Result<u64, Error> {
        self.inner.parts(table).await
    }

    async fn list_parts(&mut self, table: &TableName) -> Result<Vec<Part>, Error> {
        self.inner.list_parts(table).await
    }

    async fn views(&mut self, table: &TableName) -> Result<Vec<View>, Error> {
        self.inner.views(table).await
    }

    async fn dry_run(&mut self, run: &DryRun<'_>) -> Result<Block, Error> {
        match (run.computation, self.by.removed) {
            (Computation::Views(_), Safeguard::NoViewCheck) => Ok(Block::default()),
            _ => self.inner.dry_run(run).await,
        }
    }

    async fn partition(&mut self, partition_key: &str, row: Block) -> Result<String, Error> {
        self.inner.partition(partition_key, row).await
    }

    async fn running_inserts(&mut self) -> Result<Vec<String>, Error> {
        let mut running = self.inner.running_inserts().await?;
        if self.by.removed == Safeguard::NoCheck {
            running.retain(|id| *id == self.by.memory().own_insert);
        }
        Ok(running)
    }

    async fn lookup(&mut self, table: &TableName, lookup: &Lookup) -> Result<Block, Error> {
        match (self.inner.lookup(table, lookup).await, self.by.removed) {
            (Ok(_), Safeguard::OneReplica) => {
                self.by.network.world.with(|world| world.look_up(u8::MAX, lookup))
            }
            (Err(Error::Unreachable(_)), Safeguard::NoIdentity) => {
                self.reconnect().await?;
                self.inner.lookup(table, lookup).await
            }
            (Ok(mut answer), Safeguard::NoPartNames) => {
                if let Some(at) = answer.position("_part") {
                    let mut alike = Column::new(&answer.fields[at].data_type);
                    (0..answer.rows()).for_each(|_| alike.push_scalar(b"all_1_1_0"));
                    answer.columns[at] = alike;
                }
                Ok(answer)
            }
            (answer, _) => answer,
        }
    }

    async fn scan(
        &mut self,
        table: &TableName,
        range: &KeyRange,
        sink: &mut (dyn FnMut(Block) + Send),
    ) -> Result<(), Error> {
        let (by, replica) = (&self.by, self.inner.end.replica);
        let losses = by.network.world.with(|world| world.redis_losses);
        let mut bend = |keys: Block| {
            let (then, old_keys) =
                by.memory().scans.entry(replica).or_insert((losses, keys.clone())).clone();
            sink(if by.removed == Safeguard::NoIncarnation && then < losses {
                old_keys
            } else {
                keys
            });
        };
        self.inner.scan(table, range, &mut bend).await
    }

    async fn open(&mut self, table: &TableName, insert: &Insert) -> Result<Block, Error> {
        let copies = if self.by.removed == Safeguard::NoQuorum { 1 } else { insert.copies };
        // Relative to the INSERT's life, that shortens the wait for its end.
        let life = insert.life * if self.by.removed == Safeguard::NoAbsenceWait { 10 } else { 1 };
        let keeper_retries = match self.by.removed {
            Safeguard::NoAbsenceWait => insert.keeper_retries * 10,
            _ => insert.keeper_retries,
        };
        self.by.memory().own_insert = insert.query_id.clone();
        self.table = Some(table.clone());
        self.inner.open(table, &Insert { copies, life, keeper_retries, ..insert.clone() }).await
    }

    async fn keep_alive(&mut self, header: &Block) -> Result<(), Error> {
        self.inner.keep_alive(header).await
    }

    async fn finish(&mut self, block: Option<&Block>) -> Result<(), Error> {
        if let (Safeguard::Reopen, Some(insert), Some(table)) =
            (self.by.removed, self.inner.insert.clone(), self.table.clone())
            && !self
                .by
                .network
                .world
                .with(|world| world.is_open((self.inner.end.replica, &insert.query_id)))
        {
            self.reconnect().await?;
            self.inner
                .open(&table, &Insert { query_id: insert.query_id.clone() + "+", ..insert })
                .await?;
        }
        timeout(FINISH_TIME_MAX, self.inner.finish(block)).await?
    }
}
