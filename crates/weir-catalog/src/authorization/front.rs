//! What a `Distributed` or `Buffer` table makes of rows on their way to the table that stores them.

use weir_delivery::KeyPolicy;
use weir_upstream::{ColumnDefault, ColumnInfo, Route, TableInfo, Topology};

use super::defaults::needed_by;
use super::fallback::{Fallback, FallbackReason};
use crate::key::Destination;
use crate::routing::ShardingRule;

/// The table that a client names, where that is not the one that weir writes to.
pub struct Front<'a> {
    pub route: &'a Route,
    pub table: &'a TableInfo,
}

fn unfit(why: String) -> Fallback {
    Fallback::new(FallbackReason::Engine, why)
}

impl Front<'_> {
    /// Whether writing past the front gives what writing to it would.
    pub fn check_route(&self, topology: &Topology, is_keyed: bool) -> Result<(), Fallback> {
        let Route { fronts, sharding, .. } = self.route;
        if self.table.engine == "Buffer" && !is_keyed {
            return Err(unfit("its engine is Buffer".into()));
        }
        if self.table.has_views || topology.feeds.iter().any(|feed| fronts.contains(&feed.source)) {
            let table = &self.route.table;
            return Err(unfit(format!(
                "a view reads from the {} table, and not from {table}",
                self.table.engine
            )));
        }
        match sharding.as_ref().filter(|sharding| sharding.shards.is_empty()) {
            Some(sharding) => Err(Fallback::new(
                FallbackReason::Account,
                format!(
                    "its own account finds no shards of the cluster {:?}: it needs GRANT SELECT ON \
                     system.clusters and ON system.macros, and the table must name its database",
                    sharding.cluster
                ),
            )),
            None => Ok(()),
        }
    }

    pub fn check_destination(
        &self,
        destination: &Destination,
        listed: &[&ColumnInfo],
    ) -> Result<(), Fallback> {
        let Destination { name, table, .. } = destination;
        if self.route.replicas > 1 && !destination.stored().1.is_replicated() {
            return Err(unfit(format!(
                "a shard has several replicas, and {name} is not replicated"
            )));
        }
        let is_lacking = |column: &&&ColumnInfo| {
            table.column(&column.name).is_none_or(|own| own.default.is_computed())
        };
        listed.iter().find(is_lacking).map_or(Ok(()), |column| {
            Err(unfit(format!("the column {:?} cannot be inserted into {name}", column.name)))
        })
    }

    /// The columns whose values must be fixed before the reply: the destination would give them
    /// other defaults, or other values than those that picked the shard.
    pub fn pinned(
        &self,
        destination: &TableInfo,
        rule: &ShardingRule,
        key: Option<&KeyPolicy>,
    ) -> Result<Vec<&ColumnInfo>, Fallback> {
        let (named, upsert) = (rule.columns(self.table), key.filter(|key| key.upsert.is_some()));
        if let Some(column) =
            upsert.and_then(|key| named.iter().find(|column| !key.columns.contains(&column.name)))
        {
            let why = format!(
                "under `on_conflict` a row stays on its shard, and {:?} is in the sharding key and not in `key`",
                column.name
            );
            return Err(Fallback::new(FallbackReason::Key, why));
        }
        let sources = [needed_by(self.table, &named), named].concat();
        let is_pinned = |column: &&ColumnInfo| {
            let own = destination.column(&column.name).filter(|own| !own.default.is_computed());
            matches!(column.default, ColumnDefault::None | ColumnDefault::Expression(_))
                && own.is_some_and(|own| {
                    own.default != column.default
                        || (column.is_volatile() && sources.contains(column))
                })
        };
        let pinned = Vec::from_iter(self.table.columns.iter().filter(is_pinned));
        let merging = upsert.filter(|key| key.upsert.as_ref().is_some_and(|upsert| upsert.merges));
        match merging
            .and_then(|key| pinned.iter().find(|column| !key.columns.contains(&column.name)))
        {
            Some(column) => Err(unfit(format!(
                "the column {:?} has another DEFAULT in {}",
                column.name, self.route.table
            ))),
            None => Ok(pinned),
        }
    }
}
