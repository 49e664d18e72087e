//! Finds the views by which rows would reach a keyed table around its key.

use weir_config::Config;
use weir_delivery::{DeliveryMode, KeyPolicy};
use weir_upstream::{Feed, TableName, Topology};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bypass {
    pub keyed: TableName,
    /// Completes a message for the client.
    pub why: String,
}

/// The first way by which an INSERT into `table` would write into a keyed table unchecked.
pub fn bypass(config: &Config, topology: &Topology, table: &TableName) -> Option<Bypass> {
    let enforced = |name: &TableName| match &config.table(name).policy.mode {
        DeliveryMode::Enforce(key) => Some(key.clone()),
        _ => None,
    };
    let (source, views) = (topology.destination(table), topology.views_of(table));
    let own = enforced(source);
    let check = |feed: &&Feed| {
        let (Feed { view, target, .. }, key) = (feed, enforced(&feed.target)?);
        let is_looked_up =
            |own: &&KeyPolicy| feed.source == *source && own.lookup.as_ref() == Some(target);
        let twin = views.iter().find(|other| other.target == *target && other.view != *view);
        let why = match (own.as_ref().filter(is_looked_up), twin) {
            (None, _) => format!(
                "the view {view} writes into it from {}. Insert into a Null table that has `key` and \
                 `lookup = \"{target}\"`, and whose own view fills it",
                feed.source
            ),
            (Some(_), Some(twin)) => {
                format!("both {view} and {} write into it from {source}", twin.view)
            }
            (Some(own), None) if !has_same_filter(own, &key) => {
                format!("the view {view} writes into it from {source}, whose key is set otherwise")
            }
            (Some(_), None) => return None,
        };
        Some(Bypass { keyed: target.clone(), why })
    };
    views.iter().find_map(check)
}

fn has_same_filter(a: &KeyPolicy, b: &KeyPolicy) -> bool {
    let facts =
        |key: &KeyPolicy| (key.time_unit, key.horizon, key.verify_all, key.upsert.is_some());
    (&a.columns, &a.time, &a.version, facts(a)) == (&b.columns, &b.time, &b.version, facts(b))
}
