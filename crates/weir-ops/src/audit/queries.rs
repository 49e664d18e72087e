//! The questions that an audit asks of one table.

use std::time::Duration;

use anyhow::Context;
use weir_upstream::{TableInfo, TableName, quote_name, quote_text, select_text};

use super::report::{Contents, Duplicates, EXAMPLES_MAX};
use crate::shard::{Shard, number};

/// Whatever the account's profile says, no group may be left out.
const SETTINGS: &str = "SETTINGS group_by_overflow_mode = 'throw'";

pub struct Reader<'a> {
    shard: &'a Shard,
    table: &'a TableName,
    /// The table, with `FINAL` where replicas may have merged it to different degrees.
    source: String,
    /// The key's columns, quoted and joined. Empty for a table without a key.
    key: String,
    limit: Duration,
}

/// One of `count` slices of the keys, cut by their hash.
#[derive(Clone, Copy)]
pub struct Slice {
    pub number: u64,
    pub count: u64,
}

/// What counts as a further copy of a key.
#[derive(Clone, Copy)]
pub enum Among<'a> {
    /// Each row of the partition with this id.
    RowsOf(&'a str),
    Partitions,
    Shards,
}

impl<'a> Reader<'a> {
    pub fn new(
        shard: &'a Shard,
        table: &'a TableName,
        info: &TableInfo,
        key: &[String],
        limit: Duration,
    ) -> Self {
        let source = table.quoted() + if info.combines_rows() { " FINAL" } else { "" };
        Self { source, ..Self::of_front(shard, table, key, limit) }
    }

    /// For a `Distributed` table.
    pub fn of_front(
        shard: &'a Shard,
        table: &'a TableName,
        key: &[String],
        limit: Duration,
    ) -> Self {
        let key = Vec::from_iter(key.iter().map(|name| quote_name(name))).join(", ");
        Self { shard, table, source: table.quoted(), key, limit }
    }

    /// The id, name and rows of each partition that a server holds.
    pub async fn partitions(&self, server: &str) -> anyhow::Result<Vec<(String, String, u64)>> {
        let table = self.table.condition("table");
        let from = format!("FROM system.parts WHERE {table} AND active GROUP BY partition_id");
        let rows = self.ask(server, ["partition_id", "any(partition)", "sum(rows)"], &from).await?;
        rows.into_iter().map(|[id, name, rows]| Ok((id, name, number(&rows)?))).collect()
    }

    pub async fn contents(&self, server: &str, partition: &str) -> anyhow::Result<Contents> {
        let sum = if self.key.is_empty() { "0".into() } else { format!("sum({})", self.hash()) };
        let from = format!("FROM {} WHERE _partition_id = {}", self.source, quote_text(partition));
        let row = self.ask(server, ["count()", &sum], &from).await?.pop();
        let [rows, sum] = row.context("ClickHouse gave no count")?;
        let checksum = format!("{:016x}", number(&sum)?);
        Ok(Contents { replica: server.to_owned(), rows: number(&rows)?, checksum })
    }

    pub async fn duplicates(
        &self,
        server: &str,
        among: Among<'_>,
        slice: Slice,
    ) -> anyhow::Result<Duplicates> {
        let (copies, mut condition) = match among {
            Among::RowsOf(id) => ("count()", format!("_partition_id = {}", quote_text(id))),
            Among::Partitions => ("uniqExact(_partition_id)", "1".to_owned()),
            Among::Shards => ("uniqExact(_shard_num)", "1".to_owned()),
        };
        if slice.count > 1 {
            condition += &format!(" AND {} % {} = {}", self.hash(), slice.count, slice.number);
        }
        let Self { source, key, .. } = self;
        // The server would trust the sharding key to keep each group on one shard.
        let more = if matches!(among, Among::Shards) {
            ", optimize_distributed_group_by_sharding_key = 0, skip_unavailable_shards = 0"
        } else {
            ""
        };
        let from = format!(
            "FROM (SELECT {key}, {copies} AS _weir_copies FROM {source} WHERE {condition} \
             GROUP BY {key} HAVING _weir_copies > 1) {SETTINGS}{more}"
        );
        // The text of a tuple holds no line end.
        let examples =
            format!(r"arrayStringConcat(groupArray({EXAMPLES_MAX})(toString(tuple({key}))), '\n')");
        let row = self.ask(server, ["count()", "sum(_weir_copies - 1)", &examples], &from).await?;
        let [keys, extra_rows, examples] = row.first().context("ClickHouse gave no count")?;
        let examples = examples.lines().map(str::to_owned).collect();
        Ok(Duplicates { keys: number(keys)?, extra_rows: number(extra_rows)?, examples })
    }

    /// Through text, which every type has and which is never NULL.
    fn hash(&self) -> String {
        format!("cityHash64(toString(tuple({})))", self.key)
    }

    async fn ask<const N: usize>(
        &self,
        server: &str,
        expressions: [&str; N],
        rest: &str,
    ) -> anyhow::Result<Vec<[String; N]>> {
        let asking = async {
            let mut session = self.shard.session(server).await?;
            select_text(&mut *session, expressions, rest, Some(self.limit)).await
        };
        asking.await.with_context(|| format!("on {server}"))
    }
}
