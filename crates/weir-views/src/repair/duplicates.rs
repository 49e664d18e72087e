//! Finds the rows of a table that repeat a key, and deletes them where they lie.
//!
//! A mutation names each row by its part and its offset. A part's name stands for its content, so
//! after a merge the mutation misses the row, and never hits another. Rows that arrive meanwhile are
//! not touched, and the kept copy of a key is readable throughout.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::sleep;
use weir_formats::sql::printed::References;
use weir_upstream::{ColumnInfo, Error, TableInfo, TableName, number, quote_name, quote_text};

use super::RepairError;
use crate::lineage::Lineage;
use crate::server::{Server, parts_of};
use crate::sql::{External, list, names, row_hash, texts};
use crate::versions::Key;

/// A mutation's text must fit in a Keeper node.
const ROWS_PER_MUTATION: u64 = 80_000;
/// For this many mutations in a row, merges may move every row away first.
const MISSES_MAX: usize = 20;
const LOOKS_MAX: usize = 4;
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Duplicates<'a> {
    lineage: &'a Lineage,
    name: &'a TableName,
    table: &'a TableInfo,
    key: &'a Key,
    /// The hash of what a duplicate shares with its original: the key, and the version if any.
    pub identity: String,
    keys_per_query: u64,
}

/// A condition that takes all copies of a key or none.
#[derive(Clone)]
pub(super) struct Range(pub String);

impl<'a> Duplicates<'a> {
    /// `None` if merges fold copies into each other, so that they cannot be taken out.
    pub fn new(lineage: &'a Lineage, key: &'a Key, keys_per_query: u64) -> Option<Self> {
        let (name, table) = (&lineage.root, lineage.root_table());
        let identity = row_hash(&names(key.unique_columns()));
        (table.is_replacing() || !table.combines_rows()).then_some(Self {
            lineage,
            name,
            table,
            key,
            identity,
            keys_per_query,
        })
    }

    /// The table or a snapshot of it, without the rows that a merge would drop.
    pub fn source(&self, table: &TableName) -> String {
        table.quoted() + if self.table.is_replacing() { " FINAL" } else { "" }
    }

    fn keys_can_stray(&self) -> bool {
        let splitting = References::of(&self.table.partition_key);
        let mut read = self.table.columns.iter().filter(|column| splitting.may_read(&column.name));
        read.any(|column| !self.key.columns.contains(&column.name))
    }

    /// Ranges that cover these partitions of the table or of a snapshot, or all if there are none.
    pub async fn ranges(
        &self,
        server: &Server,
        table: &TableName,
        partitions: &[String],
    ) -> Result<Vec<Range>, Error> {
        let from = format!("FROM {} GROUP BY partition_id ORDER BY partition_id", parts_of(table));
        let mut sets = Vec::<(Vec<String>, u64)>::new();
        for [id, rows] in
            server.texts(["partition_id", "sum(rows)"], &from, &External::new()).await?
        {
            match sets.last_mut() {
                _ if !partitions.is_empty() && !partitions.contains(&id) => {}
                Some((ids, total)) if self.keys_can_stray() => {
                    ids.push(id);
                    *total += number(&rows)?;
                }
                _ => sets.push((vec![id], number(&rows)?)),
            }
        }
        let cut = |(ids, rows): (Vec<String>, u64)| {
            let (count, within) =
                (rows.div_ceil(self.keys_per_query), format!("_partition_id IN ({})", texts(ids)));
            (0..count).map(move |at| match count {
                1 => Range(within.clone()),
                _ => Range(format!("{within} AND cityHash64({}) % {count} = {at}", self.identity)),
            })
        };
        Ok(sets.into_iter().flat_map(cut).collect())
    }

    /// The identities that the range holds more than once.
    pub fn repeated(&self, table: &TableName, Range(range): &Range) -> String {
        let (identity, source) = (&self.identity, self.source(table));
        format!(
            "SELECT {identity} AS _weir_key FROM {source} WHERE {range} GROUP BY _weir_key HAVING count() > 1"
        )
    }

    /// Every copy of those, in these columns. `_weir_copy` is 1 for the one that is kept.
    pub fn copies(&self, range: &Range, columns: &str) -> String {
        let (identity, repeated) = (&self.identity, self.repeated(self.name, range));
        // Without a version, a later row of a Replacing table is a correction.
        let keeps_last =
            self.key.upserts || (self.table.is_replacing() && self.key.version.is_none());
        let direction = if keeps_last { "DESC" } else { "ASC" };
        let version = self.key.version.as_deref().filter(|_| self.key.upserts).map(quote_name);
        let is_arrival = |column: &&ColumnInfo| {
            column.is_volatile()
                && column.default.is_stored()
                && column.type_name.starts_with("Date")
        };
        let arrival =
            self.table.columns.iter().find(is_arrival).map(|column| quote_name(&column.name));
        let order = version.iter().chain(&arrival).map(String::as_str).chain([
            "_block_number",
            "_partition_id",
            "_part_offset",
        ]);
        format!(
            "SELECT {columns}, row_number() OVER (PARTITION BY {identity} ORDER BY {}) AS _weir_copy \
             FROM {} WHERE {} AND {identity} IN ({repeated})",
            list(order, |column| format!("{column} {direction}")),
            self.source(self.name),
            range.0
        )
    }

    /// The first few keys whose copies differ in content, and how many there are.
    pub async fn conflicts(
        &self,
        server: &Server,
        range: &Range,
        limit: usize,
    ) -> Result<(Vec<String>, u64), Error> {
        let counts = |column: &&ColumnInfo| {
            column.default.is_stored()
                && !column.is_volatile()
                && !self.key.ignore.contains(&column.name)
        };
        let content =
            row_hash(&names(self.table.columns.iter().filter(counts).map(|column| &column.name)));
        let key = format!("toString(tuple({})) AS _weir_text", names(&self.key.columns));
        let copies = self.copies(
            range,
            &format!("{key}, {} AS _weir_key, {content} AS _weir_content", self.identity),
        );
        let from = format!(
            "FROM (SELECT any(_weir_text) AS _weir_name FROM ({copies}) GROUP BY _weir_key \
             HAVING uniqExact(_weir_content) > 1) ORDER BY _weir_name LIMIT {limit}"
        );
        let found =
            server.texts(["_weir_name", "count() OVER ()"], &from, &External::new()).await?;
        let count = found.first().map_or(Ok(0), |[_, count]| number(count))?;
        Ok((found.into_iter().map(|[name, _]| name).collect(), count))
    }

    pub async fn remove(&self, server: &Server, range: &Range) -> Result<(), RepairError> {
        let copies = self.copies(
            range,
            "_partition_id AS _weir_id, _part AS _weir_part, _part_offset AS _weir_offset",
        );
        let from = format!(
            "FROM (SELECT *, count() OVER () AS _weir_left FROM ({copies}) WHERE _weir_copy > 1 \
             ORDER BY _weir_id, _weir_part, _weir_offset LIMIT {ROWS_PER_MUTATION}) \
             GROUP BY _weir_id, _weir_part ORDER BY _weir_id"
        );
        let wanted = [
            "_weir_id",
            "_weir_part",
            "arrayStringConcat(groupArray(_weir_offset), ',')",
            "any(_weir_left)",
        ];
        let (mut fewest, mut misses) = (u64::MAX, 0);
        while misses < MISSES_MAX {
            server.catch_up(self.name, self.table).await?;
            let parts = server.texts(wanted, &from, &External::new()).await?;
            let Some([.., left]) = parts.first() else { return Ok(()) };
            misses = if number(left)? < fewest { 0 } else { misses + 1 };
            fewest = fewest.min(number(left)?);
            for parts in parts.chunk_by(|a, b| a[0] == b[0]) {
                let rows = parts.iter().map(|[_, part, offsets, _]| {
                    format!("(_part = {} AND _part_offset IN ({offsets}))", quote_text(part))
                });
                let (table, id, rows) = (
                    self.name.quoted(),
                    quote_text(&parts[0][0]),
                    Vec::from_iter(rows).join(" OR "),
                );
                let sql = format!("ALTER TABLE {table} DELETE IN PARTITION ID {id} WHERE {rows}");
                server
                    .execute(
                        &sql,
                        &[("mutations_sync", "2"), ("allow_nondeterministic_mutations", "1")],
                    )
                    .await?;
            }
        }
        Err(RepairError::Unverified(format!("duplicates keep arriving in {}", self.name)))
    }

    /// Fails if the replicas hold other rows in one of the partitions while nothing changes.
    pub async fn check_replicas(
        &self,
        servers: &[Server],
        partitions: &[String],
    ) -> Result<(), RepairError> {
        let sum = format!("sum(cityHash64({}))", self.row_hash());
        for id in partitions.iter().filter(|_| servers.len() > 1) {
            let (from, mut before) = (
                format!("FROM {} WHERE _partition_id = {}", self.source(self.name), quote_text(id)),
                Vec::new(),
            );
            let read = async |server: &Server| {
                server.catch_up(self.name, self.table).await?;
                server.texts(["count()", &sum], &from, &External::new()).await
            };
            for _ in 0..LOOKS_MAX {
                let now = try_join_all(servers.iter().map(&read)).await?;
                if now.iter().all(|other| *other == now[0]) {
                    break;
                } else if now == before {
                    return Err(RepairError::Unverified(format!(
                        "the replicas disagree on the partition {id} of {}",
                        self.name
                    )));
                }
                before = now;
                sleep(LOOK_INTERVAL).await;
            }
        }
        Ok(())
    }

    pub fn row_hash(&self) -> String {
        row_hash(&crate::sql::stored_columns(self.table))
    }

    /// Each key of the snapshot is in the table once, with the values of one of its copies, and the
    /// replicas agree. So the sums are those of the plan.
    pub async fn verify(
        &self,
        servers: &[Server],
        snapshot: &TableName,
    ) -> Result<(), RepairError> {
        let (server, none, identity) = (&servers[0], External::new(), &self.identity);
        // A correction may have replaced a row by now.
        let same = if self.table.is_replacing() {
            row_hash(&names(&self.key.columns))
        } else {
            self.row_hash()
        };
        for range in self.ranges(server, snapshot, &[]).await? {
            let repeated = self.repeated(snapshot, &range);
            let (table, within) = (self.name.quoted(), &range.0);
            let held = match self.table.is_replacing() {
                true => format!(
                    "SELECT {same} FROM {table} WHERE {same} IN (SELECT {same} FROM {} WHERE {within})",
                    snapshot.quoted()
                ),
                false => format!("SELECT {same} FROM {table} WHERE {within}"),
            };
            let lost = format!(
                "FROM (SELECT {identity} AS _weir_key FROM {} WHERE {within} GROUP BY _weir_key \
                 HAVING max({same} IN ({held})) = 0)",
                self.source(snapshot)
            );
            if let lost @ 1.. = server.number("count()", &lost, &none).await? {
                return Err(RepairError::Unverified(format!(
                    "{} lacks {lost} keys that {snapshot} has",
                    self.name
                )));
            }
            let left = format!(
                "FROM ({}) WHERE _weir_key IN ({repeated})",
                self.repeated(self.name, &range)
            );
            if let left @ 1.. = server.number("count()", &left, &none).await? {
                return Err(RepairError::Unverified(format!("{left} keys are still repeated")));
            }
        }
        let partitions = server.partitions(snapshot).await?.into_iter().map(|[id, _]| id);
        self.check_replicas(servers, &Vec::from_iter(partitions)).await
    }

    /// The read columns of the rows whose keys a snapshot repeats: in the table, and in the snapshot.
    pub async fn kept_and_all(
        &self,
        server: &Server,
        snapshot: &TableName,
        partitions: &[String],
    ) -> Result<Vec<[String; 2]>, Error> {
        let columns = names(self.lineage.read_columns(self.name));
        let both = |range: Range| {
            let repeated = self.repeated(snapshot, &range);
            [self.name, snapshot].map(|table| {
                format!(
                    "SELECT {columns} FROM {} WHERE {} AND {} IN ({repeated})",
                    table.quoted(),
                    range.0,
                    self.identity
                )
            })
        };
        Ok(self.ranges(server, snapshot, partitions).await?.into_iter().map(both).collect())
    }
}
