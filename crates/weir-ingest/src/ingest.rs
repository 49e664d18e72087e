//! The entry point that both front ends share.

use std::sync::Arc;

use weir_catalog::authorization::Authorizer;
use weir_catalog::{Changes, LineageCache, Refusal, Tables, bypass};
use weir_config::Config;
use weir_fleet::Fleet;
use weir_upstream::{Cluster, TableName};

use crate::budget::Budget;
use crate::counts::IngestCounts;
use crate::passthrough::PeerGates;

/// A front end calls [`Ingest::admit`] for an INSERT that carries rows, and
/// [`Ingest::pass_through`] for any other statement, or if `admit` declines.
pub struct Ingest {
    pub(crate) config: Arc<Config>,
    pub(crate) cluster: Cluster,
    pub(crate) tables: Arc<Tables>,
    pub(crate) authorizer: Arc<Authorizer>,
    pub(crate) changes: Changes,
    pub(crate) lineage: LineageCache,
    pub(crate) budget: Arc<Budget>,
    pub(crate) counts: Arc<IngestCounts>,
    pub(crate) fleet: Option<Arc<Fleet>>,
    pub(crate) peer_gates: Arc<PeerGates>,
}

impl Ingest {
    pub fn new(
        config: Arc<Config>,
        cluster: Cluster,
        tables: Arc<Tables>,
        authorizer: Arc<Authorizer>,
        changes: Changes,
        budget: Arc<Budget>,
        counts: Arc<IngestCounts>,
    ) -> Self {
        let lineage = LineageCache::new(cluster.clone(), changes.clone(), config.auth_grace);
        let (fleet, peer_gates) = Default::default();
        Self {
            config,
            cluster,
            tables,
            authorizer,
            changes,
            lineage,
            budget,
            counts,
            fleet,
            peer_gates,
        }
    }

    /// Statements then wait for the rows of the other instances too.
    pub fn with_fleet(self, fleet: Option<Arc<Fleet>>) -> Self {
        Self { fleet, ..self }
    }

    /// A keyed table that an INSERT into one of the tables that `is_meant` picks would write to.
    pub(crate) async fn keyed_behind(
        &self,
        is_meant: impl Fn(&TableName) -> bool,
    ) -> Result<Option<TableName>, Refusal> {
        let find = || self.config.keyed().iter().find(|keyed| is_meant(keyed)).cloned();
        if find().is_some() || self.config.keyed().is_empty() {
            return Ok(find());
        }
        let topology = self.tables.routing.recent(Some(self.changes.last())).await?;
        let sources = topology.feeds.iter().map(|feed| &feed.source).chain(topology.routes.keys());
        let mut sources = sources.filter(|source| is_meant(source));
        Ok(find().or_else(|| {
            sources.find_map(|source| Some(bypass(&self.config, &topology, source)?.keyed))
        }))
    }

    pub(crate) fn is_keyed(&self, table: &TableName) -> bool {
        self.config.table(table).policy.key().is_some()
    }
}
