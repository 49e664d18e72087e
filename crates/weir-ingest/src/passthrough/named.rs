//! The tables that a statement names, by their own names or by those of tables that write to them.

use std::collections::BTreeSet;

use weir_formats::sql::Outline;
use weir_upstream::TableName;

use super::intent::Intent;
use super::names;
use crate::ingest::Ingest;

pub struct Named<'a> {
    outline: &'a Outline,
    /// Each named `Distributed` or `Buffer` table, with the table that stores its rows.
    aliases: Vec<(TableName, TableName)>,
    /// Each named table that may get rows, with a table that its views write to.
    feeders: Vec<(TableName, TableName)>,
}

impl<'o> Named<'o> {
    pub async fn new(ingest: &Ingest, intent: &Intent<'o>) -> Self {
        let routing = &ingest.tables.routing;
        if intent.adds_rows && !ingest.config.keyed().is_empty() {
            let _ = routing.recent(Some(ingest.changes.last())).await;
        }
        let (topology, is_named) =
            (routing.last(), |table: &&TableName| names(intent.outline, &table.name));
        let fronts = topology.routes.keys().filter(is_named);
        let aliases = fronts
            .clone()
            .map(|front| (front.clone(), topology.destination(front).clone()))
            .collect();
        let mut feeders = Vec::new();
        if intent.adds_rows {
            let sources =
                topology.feeds.iter().map(|feed| &feed.source).filter(is_named).chain(fronts);
            for source in BTreeSet::from_iter(sources) {
                let targets = topology
                    .views_of(source)
                    .into_iter()
                    .map(|feed| topology.destination(&feed.target));
                feeders.extend(targets.map(|target| (source.clone(), target.clone())));
            }
        }
        Self { outline: intent.outline, aliases, feeders }
    }

    /// The names in the statement that stand for this table.
    pub fn names_of<'a>(&'a self, table: &'a TableName) -> impl Iterator<Item = &'a TableName> {
        names(self.outline, &table.name)
            .then_some(table)
            .into_iter()
            .chain(leading_to(&self.aliases, table))
    }

    /// Those, and the ones whose views write to it.
    pub fn sources_of<'a>(&'a self, table: &'a TableName) -> impl Iterator<Item = &'a TableName> {
        self.names_of(table).chain(leading_to(&self.feeders, table))
    }
}

fn leading_to<'a>(
    pairs: &'a [(TableName, TableName)],
    table: &'a TableName,
) -> impl Iterator<Item = &'a TableName> {
    pairs.iter().filter(move |(_, to)| to == table).map(|(from, _)| from)
}
