//! An events table on a server, and what the server says about it.

use super::encode::Format;
use super::row::Event;
use crate::clickhouse::ClickHouse;
use crate::replicated::Shard;

/// `CREATE TABLE events`: 34 columns, 8 skip indexes, a partition a day.
pub const SCHEMA: &str = include_str!("events.sql");

/// `<database>.events`, and a materialized view `<database>.report` that sums its money as it is
/// inserted. It borrows nothing, so that it can be kept beside its server.
#[derive(Clone, Debug)]
pub struct EventsTable {
    database: String,
}

impl EventsTable {
    /// Creates the table and the view, and the database if it is missing.
    pub fn create(server: &ClickHouse, database: &str) -> Self {
        server.query(&format!("CREATE DATABASE IF NOT EXISTS {database}"));
        Self::create_with(server, database, "")
    }

    /// Creates both with replicated engines, in a database that the shard has.
    pub fn create_replicated(shard: &Shard, database: &str) -> Self {
        Self::create_with(&shard.replicas[0], database, "Replicated")
    }

    fn create_with(server: &ClickHouse, database: &str, engine_prefix: &str) -> Self {
        let schema = SCHEMA.replace("TABLE events", &format!("TABLE {database}.events"));
        server.query(&schema.replace("ENGINE = ", &format!("ENGINE = {engine_prefix}")));
        server.query(&format!(
            "CREATE MATERIALIZED VIEW {database}.report \
             ENGINE = {engine_prefix}SummingMergeTree ORDER BY currency \
             AS SELECT currency, sum(amount) AS total FROM {database}.events GROUP BY currency"
        ));
        Self { database: database.to_owned() }
    }

    pub fn database(&self) -> &str {
        &self.database
    }

    /// `<database>.events`.
    pub fn name(&self) -> String {
        format!("{}.events", self.database)
    }

    /// The section of weir's configuration that gives this table its business key.
    pub fn weir_config(&self) -> String {
        let name = self.name();
        format!(
            "[tables.\"{name}\"]\nkey = [\"settle_ms\", \"id\", \"rev\"]\ntime = \"settle_ms\"\n"
        )
    }

    /// Sets how many blocks the server remembers in order to drop their repeats.
    pub fn set_dedup_window(&self, server: &ClickHouse, blocks: u32) {
        server.query(&format!(
            "ALTER TABLE {} MODIFY SETTING non_replicated_deduplication_window = {blocks}",
            self.name()
        ));
    }

    /// Stores the rows with one INSERT, straight into the server.
    pub fn load(&self, server: &ClickHouse, format: Format, rows: &[Event]) {
        let sql = format!("INSERT INTO {} FORMAT {}", self.name(), format.name());
        if let Err(error) = server.insert(&sql, &[("async_insert", "0")], &format.encode(rows)) {
            panic!("{sql}\nfailed: {error}");
        }
    }

    pub fn rows(&self, server: &ClickHouse) -> u64 {
        server.query_u64(&format!("SELECT count() FROM {}", self.name()))
    }

    /// Rows beyond the first of their key.
    pub fn duplicates(&self, server: &ClickHouse) -> u64 {
        let name = self.name();
        server.query_u64(&format!("SELECT count() - uniqExact(settle_ms, id, rev) FROM {name}"))
    }

    /// Parts that INSERTs have written since the server started.
    pub fn new_parts(&self, server: &ClickHouse) -> u64 {
        server.query("SYSTEM FLUSH LOGS");
        server.query_u64(&format!(
            "SELECT count() FROM system.part_log \
             WHERE database = '{}' AND table = 'events' AND event_type = 'NewPart' AND error = 0",
            self.database
        ))
    }

    /// The view's sum of `amount`, in the spelling of [`Money`](super::Money).
    pub fn report_total(&self, server: &ClickHouse) -> String {
        server.query(&format!("SELECT sum(total) FROM {}.report", self.database))
    }
}
