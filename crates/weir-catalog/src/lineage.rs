//! Which views and tables show the rows of which table. Whatever mentions a table's name and its
//! database counts as reading it, which can only make a statement wait when it need not.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use weir_formats::sql::outline;
use weir_upstream::{Cluster, TableName, texts};

use crate::cache::{Cache, KeyBuilder};
use crate::changes::Changes;
use crate::refusal::Refusal;

const DERIVED: &str = "SELECT database, name, create_table_query FROM system.tables WHERE engine IN \
    ('View', 'MaterializedView', 'LiveView', 'WindowView', 'Distributed', 'Merge', 'Buffer', 'Alias') \
    AND lower(database) NOT IN ('system', 'information_schema')";

/// The lineage of the whole server, read with weir's own account.
pub struct LineageCache {
    cache: Cache<Lineage>,
    cluster: Cluster,
    changes: Changes,
}

impl LineageCache {
    pub fn new(cluster: Cluster, changes: Changes, grace: Duration) -> Self {
        Self { cache: Cache::new(grace), cluster, changes }
    }

    pub async fn current(&self) -> Result<Arc<Lineage>, Refusal> {
        let read = async {
            let rows = texts(&self.cluster.any().await?.select(DERIVED).await?)?;
            let derived = |[database, name, definition]: [String; 3]| {
                Derived::new(TableName { database, name }, &definition)
            };
            Ok(Lineage(rows.into_iter().map(derived).collect()))
        };
        let is_current = |_: &Lineage, asked| self.changes.none_since(asked);
        self.cache.get(KeyBuilder::default().finish(), is_current, read).await
    }
}

#[derive(Default)]
pub struct Lineage(Vec<Derived>);

struct Derived {
    /// Every name in its definition. None if weir's account may not read that.
    sources: HashSet<String>,
    /// Itself, and the table that it writes to.
    shows_in: Vec<TableName>,
}

impl Lineage {
    /// `table`, and everything that it feeds, however indirectly. `None` if a view beside one of
    /// them hides its definition, and so may carry the rows anywhere.
    pub fn fed_by<'a>(&'a self, table: &'a TableName) -> Option<Vec<&'a TableName>> {
        let (mut fed, mut next) = (vec![table], 0);
        while let Some(source) = fed.get(next).copied() {
            for derived in &self.0 {
                if derived.sources.is_empty() && derived.shows_in[0].database == source.database {
                    return None;
                }
                let reads =
                    [&source.database, &source.name].map(|part| derived.sources.contains(part));
                for shown in &derived.shows_in {
                    if reads == [true; 2] && !fed.contains(&shown) {
                        fed.push(shown);
                    }
                }
            }
            next += 1;
        }
        Some(fed)
    }
}

impl Derived {
    fn new(name: TableName, definition: &str) -> Self {
        let sources = outline(definition.as_bytes(), &[]).names.into_iter().collect();
        Self {
            sources,
            shows_in: [name].into_iter().chain(TableName::view_target(definition)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fed_by_t(views: &[(&str, &str)]) -> Option<String> {
        let derived = |(name, text): &(&str, &str)| Derived::new(TableName::new("d", name), text);
        let (lineage, t) = (Lineage(views.iter().map(derived).collect()), TableName::new("d", "t"));
        Some(Vec::from_iter(lineage.fed_by(&t)?.iter().map(ToString::to_string)).join(", "))
    }

    #[test]
    fn rows_are_followed_through_views_and_their_targets() {
        let fed = fed_by_t(&[
            ("top", "CREATE VIEW d.top (`n` UInt8) AS SELECT n FROM e.`the sums`"),
            (
                "a TO b",
                "CREATE MATERIALIZED VIEW d.`a TO b` TO e.`the sums` (`n` UInt8) AS SELECT n FROM d.t",
            ),
            ("apart", "CREATE VIEW d.apart AS SELECT * FROM d.other"),
            ("namesake", "CREATE VIEW f.namesake AS SELECT * FROM f.t"),
        ]);
        assert_eq!(fed.unwrap(), "d.t, d.a TO b, e.the sums, d.top");
    }

    #[test]
    fn a_view_that_hides_its_definition_may_feed_anything() {
        assert_eq!(fed_by_t(&[("hidden", "")]), None);
    }
}
