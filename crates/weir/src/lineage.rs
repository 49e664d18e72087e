//! Which views and tables show the rows of which table. Names are matched without their database,
//! which can only make a statement wait when it need not.

use std::collections::HashSet;
use std::sync::Arc;

use weir_formats::sql::outline;

use crate::cache::KeyBuilder;
use crate::proxy::Proxy;
use crate::refusal::Refusal;

const DERIVED: &str = "SELECT name, create_table_query FROM system.tables WHERE engine IN \
    ('View', 'MaterializedView', 'LiveView', 'WindowView', 'Distributed', 'Merge', 'Buffer', 'Alias') \
    AND lower(database) NOT IN ('system', 'information_schema')";

pub struct Lineage(Vec<Derived>);

struct Derived {
    /// Every name in its definition.
    sources: HashSet<String>,
    /// Its own name, and that of the table that it writes to.
    shows_in: Vec<String>,
}

impl Lineage {
    pub async fn current(proxy: &Proxy) -> Result<Arc<Self>, Refusal> {
        let read = async {
            let rows = proxy.cluster.any().await?.select(DERIVED).await?;
            let text = |column: usize, row| rows.columns.get(column)?.scalar(row);
            let derived = |row| Some(Derived::new(text(0, row)?, text(1, row)?));
            Ok(Self((0..rows.rows()).filter_map(derived).collect()))
        };
        let current = |_: &Self, asked| proxy.unchanged_since(asked);
        proxy.lineage.get(KeyBuilder::new().finish(), current, read).await
    }

    /// `table`, and everything that it feeds, however indirectly.
    pub fn fed_by<'a>(&'a self, table: &'a str) -> Vec<&'a str> {
        let (mut fed, mut next) = (vec![table], 0);
        while let Some(source) = fed.get(next).copied() {
            let readers = self.0.iter().filter(|derived| derived.sources.contains(source));
            for name in readers.flat_map(|derived| &derived.shows_in) {
                if !fed.contains(&name.as_str()) {
                    fed.push(name);
                }
            }
            next += 1;
        }
        fed
    }
}

impl Derived {
    fn new(name: &[u8], definition: &[u8]) -> Self {
        let names = outline(definition, &[]).names;
        let mut shows_in = vec![String::from_utf8_lossy(name).into_owned()];
        // `CREATE MATERIALIZED VIEW db.view TO db.target (columns) AS ...`
        if let Some(to) = memchr::memmem::find(definition, b" TO ") {
            let rest = &definition[to..];
            let ends = [&b" ("[..], b" AS "].map(|mark| memchr::memmem::find(rest, mark));
            let target = &rest[..ends.into_iter().flatten().min().unwrap_or(rest.len())];
            shows_in.extend(outline(&[b"DESCRIBE", target].concat(), &[]).names.pop());
        }
        Self { sources: names.into_iter().collect(), shows_in }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_followed_through_views_and_their_targets() {
        let lineage = Lineage(
            [
                ("top", "CREATE VIEW d.top (`n` UInt8) AS SELECT n FROM d.`the sums`"),
                ("mv", "CREATE MATERIALIZED VIEW d.mv TO d.`the sums` (`n` UInt8) AS SELECT n FROM d.t"),
                ("apart", "CREATE VIEW d.apart AS SELECT * FROM d.other"),
            ]
            .map(|(name, definition)| Derived::new(name.as_bytes(), definition.as_bytes()))
            .into(),
        );
        assert_eq!(lineage.fed_by("t"), ["t", "mv", "the sums", "top"]);
    }
}
