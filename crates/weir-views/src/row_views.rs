//! Gives a view that keeps a row for each input row the rows that it lacks.

use weir_formats::sql::printed::References;
use weir_upstream::{Error, number};

use crate::groups::Target;
use crate::lock::Lock;
use crate::server::Server;
use crate::sql::{External, Member, is_in_by_index, names, row_hash};

/// What a target lacks of some rows.
#[derive(Clone, Copy, Default)]
pub(crate) struct Shortfall {
    pub rows: u64,
    /// Rows that are in neither table. A merge may have taken them from the source.
    pub untraceable: u64,
}

/// The queries for one search.
pub(crate) struct MissingRows<'a> {
    target: &'a Target<'a>,
    doubtful: &'a str,
    tables: &'a External,
    hash: String,
    /// For each hash of the doubtful rows: how often the source gives it, and the target has it.
    counts: String,
}

impl<'a> MissingRows<'a> {
    /// `doubtful` are rows in the target's columns. Equal rows are told apart by their number.
    pub fn new(target: &'a Target<'a>, doubtful: &'a str, tables: &'a External) -> Self {
        let lineage = target.lineage;
        let is_stable = |name: &String| {
            let mut views = lineage.writers(target.name).filter(|view| view.columns.contains(name));
            views.next().is_some()
                && lineage
                    .writers(target.name)
                    .all(|view| !view.select.volatile_columns.contains(name))
        };
        let columns = target.table.columns.iter().map(|column| &column.name);
        let (stable, others): (Vec<_>, Vec<_>) = columns.partition(|name| is_stable(name));
        let hash = row_hash(&format!("0, {}", names(stable)));
        let helps = |element: &&String| {
            let read = References::of(element);
            !others.iter().any(|name| read.may_read(name))
                && !(target.table.columns.iter()).any(|column| {
                    read.may_read(&column.name) && column.type_name.contains("Nullable(")
                })
        };
        let elements = target.elements.iter().filter(helps).chain([&hash]);
        let member = |text: &String| Member {
            expression: text.clone(),
            column: text.clone(),
            is_nullable: false,
        };
        let set = format!("({doubtful})");
        let near = Vec::from_iter(elements.map(|text| is_in_by_index(&[member(text)], &set)))
            .join(" AND ");
        let given = lineage.recomputed(target.name, &lineage.stored_rows(&lineage.root));
        let counts = format!(
            "SELECT _weir_hash, sum(_weir_side = 1) AS _weir_given, sum(_weir_side = 2) AS _weir_held, \
             sum(_weir_side = 0) AS _weir_doubtful FROM (\
             SELECT {hash} AS _weir_hash, 0 AS _weir_side FROM ({doubtful}) \
             UNION ALL SELECT {hash}, 1 FROM ({given}) WHERE {near} \
             UNION ALL SELECT {hash}, 2 FROM {} WHERE {near}) GROUP BY _weir_hash",
            target.name.quoted()
        );
        Self { target, doubtful, tables, hash, counts }
    }

    pub async fn count(&self, server: &Server) -> Result<Shortfall, Error> {
        let figures = [
            "sum(least(toInt64(_weir_doubtful), greatest(_weir_given - _weir_held, 0)))",
            "sum(_weir_given + _weir_held = 0)",
        ];
        let found = server.texts(figures, &format!("FROM ({})", self.counts), self.tables).await?;
        let Some([rows, untraceable]) = found.first() else { return Ok(Shortfall::default()) };
        Ok(Shortfall { rows: number(rows)?, untraceable: number(untraceable)? })
    }

    /// The views of the target run for these rows, as they would have at first.
    pub async fn insert(&self, server: &Server, lock: &Lock) -> Result<(), Error> {
        let Self { target, doubtful, hash, counts, .. } = self;
        let columns = crate::sql::stored_columns(target.table);
        let sql = format!(
            "INSERT INTO {} ({columns}) SELECT {columns} FROM (SELECT *, {hash} AS _weir_hash, \
             toInt64(row_number() OVER (PARTITION BY {hash})) AS _weir_copy FROM ({doubtful})) \
             WHERE (_weir_hash, _weir_copy) IN (SELECT _weir_hash, \
             toInt64(arrayJoin(range(1, toUInt64(1 + greatest(_weir_given - _weir_held, 0))))) FROM ({counts}))",
            target.name.quoted()
        );
        lock.execute(server, &sql, &[], self.tables).await
    }
}
