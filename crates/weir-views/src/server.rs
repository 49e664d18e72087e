//! The replica on which groups are compared and recomputed.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use weir_columns::Block;
use weir_upstream::{
    Cluster, Error, PooledSession, Statement, TableInfo, TableName, number, texts,
};

use crate::sql::External;

const CATCH_UP_TIME_MAX: Duration = Duration::from_secs(10);
const CATCH_UP_POLL: Duration = Duration::from_millis(50);

pub(crate) const SETTINGS: [(&str, &str); 15] = [
    // Recomputation competes with the users' queries.
    ("max_threads", "2"),
    ("max_memory_usage", "4000000000"),
    ("max_bytes_before_external_group_by", "1000000000"),
    ("max_bytes_before_external_sort", "1000000000"),
    // Whatever the account's profile says, no row or group may be left out.
    ("group_by_overflow_mode", "throw"),
    ("distinct_overflow_mode", "throw"),
    ("apply_deleted_mask", "1"),
    // A skipping index or a partition's border would hide a row's successor from FINAL.
    ("use_skip_indexes_if_final", "0"),
    ("do_not_merge_across_partitions_select_final", "0"),
    // A view gives nothing for no rows, even without GROUP BY.
    ("empty_result_for_aggregation_by_empty_set", "1"),
    ("allow_suspicious_low_cardinality_types", "1"),
    // Cascades and lists of rows make long queries.
    ("max_query_size", "16000000"),
    ("max_ast_elements", "1000000"),
    ("max_expanded_ast_elements", "5000000"),
    ("max_subquery_depth", "400"),
];

pub(crate) const WRITE_SETTINGS: [(&str, &str); 10] = [
    ("async_insert", "0"),
    ("insert_deduplicate", "0"),
    ("deduplicate_insert", "disable"),
    ("insert_allow_materialized_columns", "1"),
    ("max_partitions_per_insert_block", "0"),
    ("parallel_distributed_insert_select", "0"),
    // A replica that is down catches up when it returns.
    ("distributed_ddl_output_mode", "none_only_active"),
    ("distributed_ddl_task_timeout", "20"),
    ("replication_wait_for_inactive_replica_timeout", "0"),
    ("alter_sync", "2"),
];

#[derive(Clone)]
pub struct Server {
    pub cluster: Cluster,
    pub name: String,
    /// How long one query may take.
    pub limit: Duration,
}

impl Server {
    pub(crate) async fn session(&self) -> Result<PooledSession, Error> {
        self.cluster.session(&|name| name == self.name).await
    }

    pub(crate) async fn select(&self, sql: &str, tables: &External) -> Result<Block, Error> {
        let statement = Statement { sql, settings: &SETTINGS, tables, limit: self.limit };
        self.session().await?.run(&statement).await
    }

    /// Runs a statement that needs no lock.
    pub(crate) async fn execute(&self, sql: &str, settings: &[(&str, &str)]) -> Result<(), Error> {
        let settings = [&SETTINGS[..], &WRITE_SETTINGS, settings].concat();
        let statement = Statement { sql, settings: &settings, tables: &[], limit: self.limit };
        self.session().await?.run(&statement).await.map(drop)
    }

    /// Selects each expression as text. `rest` is what follows them, from `FROM` on.
    pub(crate) async fn texts<const N: usize>(
        &self,
        expressions: [&str; N],
        rest: &str,
        tables: &External,
    ) -> Result<Vec<[String; N]>, Error> {
        let columns =
            expressions.map(|text| format!("CAST(ifNull(toString({text}), ''), 'String')"));
        texts(&self.select(&format!("SELECT {} {rest}", columns.join(", ")), tables).await?)
    }

    /// One figure, which is 0 if there are no rows.
    pub(crate) async fn number(
        &self,
        expression: &str,
        rest: &str,
        tables: &External,
    ) -> Result<u64, Error> {
        let rows = self.texts([expression], rest, tables).await?;
        rows.first().map_or(Ok(0), |[text]| number(text))
    }

    /// Waits until this replica has every part that was committed before the call.
    pub(crate) async fn catch_up(&self, name: &TableName, table: &TableInfo) -> Result<(), Error> {
        if !table.is_replicated() {
            return Ok(());
        }
        let from = format!("FROM system.replicas WHERE {}", name.condition("table"));
        let unread = "is_readonly OR (log_max_index > 0 AND log_pointer <= log_max_index)";
        let queued = "queue_size - merges_in_queue - part_mutations_in_queue";
        let (deadline, none) = (Instant::now() + CATCH_UP_TIME_MAX, External::new());
        // The log comes first, since its entries move to the queue.
        while self.number(unread, &from, &none).await? > 0
            || self.number(queued, &from, &none).await? > 0
        {
            if Instant::now() >= deadline {
                return Err(Error::NotNow(format!("{} lacks parts of {name}", self.name)));
            }
            sleep(CATCH_UP_POLL).await;
        }
        Ok(())
    }

    /// One expression as text, for each row.
    pub(crate) async fn column(&self, expression: &str, rest: &str) -> Result<Vec<String>, Error> {
        Ok(self.texts([expression], rest, &External::new()).await?.concat())
    }

    /// The id and the name of each of a table's partitions.
    pub async fn partitions(&self, table: &TableName) -> Result<Vec<[String; 2]>, Error> {
        let from = format!("FROM {} GROUP BY partition_id ORDER BY partition_id", parts_of(table));
        self.texts(["partition_id", "any(partition)"], &from, &External::new()).await
    }

    pub(crate) async fn unfinished_mutations(&self, table: &TableName) -> Result<u64, Error> {
        let from =
            format!("FROM system.mutations WHERE {} AND NOT is_done", table.condition("table"));
        self.number("count()", &from, &External::new()).await
    }
}

/// A table's active parts, for a `FROM`.
pub(crate) fn parts_of(table: &TableName) -> String {
    format!("system.parts WHERE {} AND active AND rows > 0", table.condition("table"))
}
