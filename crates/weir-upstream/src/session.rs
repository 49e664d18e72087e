//! The questions that weir asks of one server on one connection.

use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use weir_columns::{Block, Field};

use crate::change_log::KeeperPlace;
use crate::delete::{Delete, Mutations};
use crate::error::Error;
use crate::part::Part;
use crate::table::{TableInfo, TableName, View};

/// How long the server waits before each of an INSERT's [`Insert::keeper_retries`].
pub const KEEPER_RETRY_PAUSE: Duration = Duration::from_millis(250);

/// Opens sessions. One address may lead to a different server each time.
#[async_trait]
pub trait Dialer: Send + Sync {
    fn addresses(&self) -> usize;
    async fn dial(&self, address: usize) -> Result<Box<dyn Session>, Error>;
}

/// A connection never changes its server, so two answers on one session come from one process.
#[async_trait]
pub trait Session: Send + Sync {
    /// The name that the server gave on this connection.
    fn server(&self) -> &str;
    /// False in the middle of an exchange, and for good once one has failed or was dropped.
    fn is_idle(&self) -> bool;
    async fn ping(&mut self) -> Result<(), Error>;
    async fn select(&mut self, sql: &str) -> Result<Block, Error>;
    /// Like [`Self::select`], for a query that reads a table and may take up to `limit`.
    async fn select_within(&mut self, sql: &str, _limit: Duration) -> Result<Block, Error> {
        self.select(sql).await
    }

    /// Like [`Self::select_within`], with settings and external tables.
    async fn run(&mut self, statement: &Statement<'_>) -> Result<Block, Error> {
        self.select(statement.sql).await
    }
    /// Starts a statement, which other sessions then see, and which waits for [`Self::commit`]. The
    /// server gives it up after a few seconds.
    async fn begin(&mut self, _query_id: &str, statement: &Statement<'_>) -> Result<(), Error> {
        self.select(statement.sql).await.map(drop)
    }
    /// Lets the statement run, with these external tables, and waits for its end.
    async fn commit(&mut self, _tables: &[(String, Block)], _limit: Duration) -> Result<(), Error> {
        self.ping().await
    }

    /// Like [`Self::begin`].
    async fn begin_delete(
        &mut self,
        query_id: &str,
        table: &TableName,
        delete: &Delete,
        limit: Duration,
    ) -> Result<(), Error> {
        let (sql, settings) = (&delete.sql(table), &delete.settings());
        self.begin(query_id, &Statement { sql, settings, tables: &[], limit }).await
    }
    async fn mutations(&mut self, table: &TableName) -> Result<Mutations, Error>;
    /// Does nothing if the server has it. `place` is for the log of a replicated table.
    async fn create_change_log(
        &mut self,
        log: &TableName,
        place: Option<&KeeperPlace>,
    ) -> Result<(), Error>;

    async fn describe(&mut self, table: &TableName) -> Result<TableInfo, Error>;
    /// The table's UUID and, if it is replicated, its path in Keeper.
    async fn identity(&mut self, table: &TableName, replicated: bool) -> Result<String, Error>;
    async fn replica_status(&mut self, table: &TableName) -> Result<ReplicaStatus, Error>;
    /// The active parts of the table's fullest partition.
    async fn parts(&mut self, table: &TableName) -> Result<u64, Error>;
    /// The table's parts, with those that merges have lately replaced.
    async fn list_parts(&mut self, table: &TableName) -> Result<Vec<Part>, Error>;
    async fn views(&mut self, table: &TableName) -> Result<Vec<View>, Error>;
    /// Has the server work on rows as an INSERT would, and store nothing. The session stays usable
    /// after a refusal.
    async fn dry_run(&mut self, run: &DryRun<'_>) -> Result<Block, Error>;
    /// The value of `partition_key` for a block's first row, as `system.parts` spells it.
    async fn partition(&mut self, partition_key: &str, row: Block) -> Result<String, Error>;

    /// The query ids of weir's INSERTs that run on this server now, from any instance.
    async fn running_inserts(&mut self) -> Result<Vec<String>, Error>;
    async fn lookup(&mut self, table: &TableName, lookup: &Lookup) -> Result<Block, Error>;
    /// Hands the table's keys in a range to `sink`, block by block.
    async fn scan(
        &mut self,
        table: &TableName,
        range: &KeyRange,
        sink: &mut (dyn FnMut(Block) + Send),
    ) -> Result<(), Error>;

    /// Runs an INSERT without rows, which shows whether the account may make it for this client.
    async fn try_insert(
        &mut self,
        _table: &TableName,
        _columns: &[String],
        _client: &ClientContext,
    ) -> Result<(), Error> {
        Ok(())
    }

    /// Starts an INSERT and returns its header. From here on other sessions can see it run.
    async fn open(&mut self, table: &TableName, insert: &Insert) -> Result<Block, Error>;
    /// Keeps the server from giving up on the open INSERT.
    async fn keep_alive(&mut self, header: &Block) -> Result<(), Error>;
    /// Ends the open INSERT, with one block or with none.
    async fn finish(&mut self, block: Option<&Block>) -> Result<(), Error>;
}

#[derive(Clone, Copy)]
pub struct Statement<'a> {
    pub sql: &'a str,
    /// Of two with one name, the later counts.
    pub settings: &'a [(&'a str, &'a str)],
    /// Blocks that it reads under these names.
    pub tables: &'a [(String, Block)],
    pub limit: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReplicaStatus {
    pub name: String,
    pub keeper_path: String,
    pub read_only: bool,
    /// Seconds behind the other replicas.
    pub delay: u64,
    pub queue: u64,
    /// Parts that other replicas have committed and this one lacks, or has yet to hear of.
    pub to_fetch: u64,
    /// Both counts are zero while this replica has no Keeper session.
    pub total: usize,
    pub active: usize,
}

/// What the server must know of a client to compute from its rows what it would have for that
/// client: defaults, constraints and views.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClientContext {
    /// What `currentUser()` returns. `None` where nothing reads it.
    pub initial_user: Option<String>,
    /// In the order of their names. A custom setting's name starts with [`Self::CUSTOM`], and its
    /// value is a dumped literal such as `'text'` or `UInt64_7`.
    pub settings: Vec<(String, String)>,
}

impl ClientContext {
    pub const CUSTOM: char = '+';

    pub fn setting(&self, name: &str) -> Option<&str> {
        self.settings.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Insert {
    pub query_id: String,
    pub columns: Vec<String>,
    pub token: String,
    pub client: ClientContext,
    /// How often the server may try again after it has lost Keeper, within [`Self::life`].
    pub keeper_retries: u64,
    /// How many replicas must hold the block before the INSERT succeeds.
    pub copies: usize,
    pub ignore_view_errors: bool,
    /// The server ends the INSERT after this long, whatever state it is in.
    pub life: Duration,
}

#[derive(Clone, Copy)]
pub struct DryRun<'a> {
    pub name: &'a TableName,
    pub table: &'a TableInfo,
    pub client: &'a ClientContext,
    pub block: &'a Block,
    pub computation: Computation<'a>,
}

/// What a dry run works out. All but `Output` and `Views` give a row for each of the block's, in their order.
#[derive(Clone, Copy, Debug)]
pub enum Computation<'a> {
    /// The values that the table would store in these columns, which the block lacks.
    Derive(&'a [Field]),
    /// The block's columns of these names, converted to these types as an `ALTER` would.
    Convert(&'a [Field]),
    /// One `String` column.
    PartitionIds,
    /// Defaults, keys, indexes and constraints. One `UInt16` column says which constraint a row
    /// breaks, counting from 1, or is 0.
    Table,
    /// These columns of the rows that a view makes of the block's, in their target's types.
    Output(&'a View, &'a [Field]),
    /// The views, their targets and so on, as far as weir's account can run them.
    Views(&'a [View]),
}

/// Asks for the stored rows that have one of some keys.
#[derive(Clone, Debug)]
pub struct Lookup {
    pub keys: Block,
    /// The key columns that the table's indexes can narrow down on their own.
    pub indexed: Vec<String>,
    /// The columns to return. They include the key.
    pub columns: Vec<Field>,
    pub current: Current,
}

/// Which of a key's stored rows count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Current {
    Any,
    /// One from each part that has any. The lookup's last column is `_part`.
    EachPart,
    /// The one that a merge would keep.
    Final,
    /// The one with the highest value in this column.
    Highest(String),
}

#[derive(Clone, Debug)]
pub struct KeyRange {
    pub key: Vec<Field>,
    /// A key column, and the stored integers wanted of it. `None` asks for the whole table.
    pub within: Option<(Field, Range<i128>)>,
    pub rows_max: usize,
}
