//! [`Session`] over a native connection, as weir's own account.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{Instant, timeout};
use weir_columns::Block;
use weir_net::Endpoint;
use weir_wire::{ClientHello, ClientPacket, Data, Query, Revision, Setting};

use super::catalog::KnownColumns;
use super::connection::Connection;
use super::sql;
use crate::change_log::{KeeperPlace, definition};
use crate::defaults::restore_states;
use crate::delete::Mutations;
use crate::error::Error;
use crate::part::Part;
use crate::session::{
    ClientContext, Dialer, DryRun, Insert, KEEPER_RETRY_PAUSE, KeyRange, Lookup, ReplicaStatus,
    Session, Statement,
};
use crate::table::{TableInfo, TableName, View};
use crate::text::{number, texts};

/// The last one in which no result is sparse. Such a column could be read only whole.
const REVISION: Revision = Revision(54460);
/// For questions about the catalog. A server that takes longer is frozen, or waits for Keeper.
const ANSWER_TIME_MAX: Duration = Duration::from_secs(10);
/// For reads of the table itself.
pub(super) const READ_TIME_MAX: Duration = Duration::from_secs(300);
/// How long the server waits for the next packet of an open INSERT. A modern server then waits
/// once more, so a frozen instance holds up the others for a little over twice this.
const SILENCE_SECONDS_MAX: u64 = 5;
const IGNORE_VIEW_ERRORS: &str = "materialized_views_ignore_errors";
/// The oldest version seen to report the table's own errors under [`IGNORE_VIEW_ERRORS`].
const REPORTS_TABLE_ERRORS_SINCE: [u64; 2] = [25, 5];

/// Whatever the account's profile says, a read must return every row that is there.
pub(super) const READ_SETTINGS: [(&str, &str); 15] = [
    ("limit", "0"),
    ("offset", "0"),
    ("final", "0"),
    ("extremes", "0"),
    ("read_overflow_mode", "throw"),
    ("read_overflow_mode_leaf", "throw"),
    ("result_overflow_mode", "throw"),
    ("set_overflow_mode", "throw"),
    ("sort_overflow_mode", "throw"),
    ("timeout_overflow_mode", "throw"),
    ("use_query_cache", "0"),
    ("use_query_condition_cache", "0"),
    ("allow_experimental_parallel_reading_from_replicas", "0"),
    ("session_timezone", ""),
    ("network_compression_method", "LZ4"),
];

/// One block must stay one part, and be written at once.
const INSERT_SETTINGS: [(&str, &str); 11] = [
    // Working out a DEFAULT casts to the column's type, which the table has anyway.
    ("allow_suspicious_low_cardinality_types", "1"),
    ("async_insert", "0"),
    ("use_strict_insert_block_limits", "0"),
    ("max_partitions_per_insert_block", "0"),
    ("insert_deduplicate", "1"),
    ("deduplicate_insert", "enable"),
    ("deduplicate_blocks_in_dependent_materialized_views", "1"),
    ("insert_quorum_parallel", "1"),
    ("timeout_overflow_mode", "throw"),
    ("session_timezone", ""),
    // The server notices a silence only when it polls, by default every 10 s.
    ("poll_interval", "1"),
];

#[derive(Clone)]
pub struct Account {
    pub user: String,
    pub password: String,
}

pub struct NativeDialer {
    /// Each is `host:port`.
    pub addresses: Vec<Endpoint>,
    pub account: Account,
}

#[async_trait]
impl Dialer for NativeDialer {
    fn addresses(&self) -> usize {
        self.addresses.len()
    }

    async fn dial(&self, address: usize) -> Result<Box<dyn Session>, Error> {
        let hello = ClientHello {
            name: "weir".into(),
            version: [0, 0],
            revision: REVISION,
            database: String::new(),
            user: self.account.user.clone(),
            password: self.account.password.clone().into(),
        };
        let connection = Connection::open(&self.addresses[address], &hello, b"").await?;
        let server = connection.hello.display_name.clone();
        let mut session = NativeSession {
            connection,
            server,
            windows: None,
            columns: HashMap::new(),
            insert_life: Duration::ZERO,
            has_quorum: false,
            hides_errors: false,
        };
        // Servers on one machine share a display name unless it is configured.
        match session.rows(["substitution"], "system.macros WHERE macro = 'replica'").await {
            Ok(rows) => match &rows[..] {
                [[name]] if *name != session.server => session.server += &format!("/{name}"),
                _ => {}
            },
            Err(Error::Refused(_)) => session.ping().await?,
            Err(error) => return Err(error),
        }
        Ok(Box::new(session))
    }
}

pub(super) struct NativeSession {
    pub(super) connection: Connection,
    server: String,
    /// The server's default deduplication windows, once asked for.
    pub(super) windows: Option<Vec<[String; 2]>>,
    pub(super) columns: HashMap<TableName, KnownColumns>,
    insert_life: Duration,
    has_quorum: bool,
    /// The open INSERT will succeed even if the table refuses its rows.
    hides_errors: bool,
}

impl NativeSession {
    /// The client's settings override `own`.
    pub(super) fn query(
        &self,
        id: &str,
        sql: &str,
        own: &[(&str, &str)],
        client: &ClientContext,
    ) -> Query {
        let revision = self.connection.revision();
        let own = own.iter().filter(|(name, _)| client.setting(name).is_none());
        let mut settings: Vec<_> = own.map(|(name, value)| Setting::text(name, value)).collect();
        settings.extend(client.settings.iter().map(|(name, value)| {
            match name.strip_prefix(ClientContext::CUSTOM) {
                Some(name) => Setting::custom(name, value),
                None => Setting::text(name, value),
            }
        }));
        let query = Query::new(revision, id, sql, settings);
        match &client.initial_user {
            Some(user) => query.with_initial_user(revision, user),
            None => query,
        }
    }

    /// Whether the server's Keeper session is surely older than `since`.
    async fn has_kept_keeper(&mut self, since: Instant) -> bool {
        let rows = self.rows(["zookeeperSessionUptime()"], "system.one").await;
        let uptime = rows.ok().and_then(|rows| number(&rows.first()?[0]).ok());
        uptime.is_some_and(|seconds| Duration::from_secs(seconds) > since.elapsed())
    }

    fn own_query(&self, sql: &str, settings: &[(&str, &str)]) -> Query {
        self.query("", sql, settings, &ClientContext::default())
    }

    fn statement(&self, id: &str, statement: &Statement<'_>) -> Query {
        let (seconds, silence) =
            (statement.limit.as_secs().to_string(), SILENCE_SECONDS_MAX.to_string());
        let limits = [
            ("max_execution_time", &*seconds),
            ("receive_timeout", &silence),
            ("poll_interval", "1"),
        ];
        let settings = [&READ_SETTINGS[..], &limits, statement.settings].concat();
        self.query(id, statement.sql, &settings, &ClientContext::default())
    }

    pub(super) async fn read(
        &mut self,
        query: Query,
        table: Block,
        limit: Duration,
    ) -> Result<Block, Error> {
        let table = Data { table: sql::EXTERNAL.into(), block: table };
        let tables = if table.is_end() { Vec::new() } else { vec![table] };
        timeout(limit, self.connection.select(query, tables)).await?
    }
}

#[async_trait]
impl Session for NativeSession {
    fn server(&self) -> &str {
        &self.server
    }

    fn is_idle(&self) -> bool {
        self.connection.is_idle()
    }

    async fn ping(&mut self) -> Result<(), Error> {
        self.connection.ping().await
    }

    async fn select(&mut self, sql: &str) -> Result<Block, Error> {
        self.select_within(sql, ANSWER_TIME_MAX).await
    }

    async fn select_within(&mut self, sql: &str, limit: Duration) -> Result<Block, Error> {
        let query = self.own_query(sql, &READ_SETTINGS);
        self.read(query, Block::default(), limit).await
    }

    async fn run(&mut self, statement: &Statement<'_>) -> Result<Block, Error> {
        let (query, tables) = (self.statement("", statement), external(statement.tables));
        timeout(statement.limit + ANSWER_TIME_MAX, self.connection.select(query, tables)).await?
    }

    /// The server lists a query before it reads the external tables, and runs it only after.
    async fn begin(&mut self, query_id: &str, statement: &Statement<'_>) -> Result<(), Error> {
        let query = self.statement(query_id, statement);
        self.connection.decoder.transport.compressed = query.compressed;
        timeout(ANSWER_TIME_MAX, self.connection.send(vec![ClientPacket::Query(query)])).await?
    }

    async fn commit(&mut self, tables: &[(String, Block)], limit: Duration) -> Result<(), Error> {
        let data = external(tables).into_iter().chain([Data::default()]).map(ClientPacket::Data);
        let running = async {
            self.connection.send(data.collect()).await?;
            while self.connection.next_block().await?.is_some() {}
            Ok(())
        };
        timeout(limit + ANSWER_TIME_MAX, running).await?
    }

    async fn mutations(&mut self, table: &TableName) -> Result<Mutations, Error> {
        self.read_mutations(table).await
    }

    async fn create_change_log(
        &mut self,
        log: &TableName,
        place: Option<&KeeperPlace>,
    ) -> Result<(), Error> {
        let sql = &definition(log, place, self.is_replicated_database(&log.database).await?);
        // A replica that is down creates it when it returns.
        let settings = &[("distributed_ddl_output_mode", "none_only_active")];
        self.run(&Statement { sql, settings, tables: &[], limit: READ_TIME_MAX }).await.map(drop)
    }

    async fn describe(&mut self, table: &TableName) -> Result<TableInfo, Error> {
        self.read_table(table).await
    }

    async fn identity(&mut self, table: &TableName, replicated: bool) -> Result<String, Error> {
        self.read_identity(table, replicated).await
    }

    async fn replica_status(&mut self, table: &TableName) -> Result<ReplicaStatus, Error> {
        self.read_replica(table).await
    }

    async fn parts(&mut self, table: &TableName) -> Result<u64, Error> {
        self.read_parts(table).await
    }

    async fn list_parts(&mut self, table: &TableName) -> Result<Vec<Part>, Error> {
        self.read_part_list(table).await
    }

    async fn views(&mut self, table: &TableName) -> Result<Vec<View>, Error> {
        self.read_views(table, 0).await
    }

    async fn dry_run(&mut self, run: &DryRun<'_>) -> Result<Block, Error> {
        self.compute(run).await
    }

    async fn partition(&mut self, partition_key: &str, row: Block) -> Result<String, Error> {
        let sql = format!("SELECT toString(({partition_key})) FROM {}", sql::EXTERNAL);
        let query = self.own_query(&sql, &READ_SETTINGS);
        let [name] =
            texts(&self.read(query, row, ANSWER_TIME_MAX).await?)?.pop().unwrap_or_default();
        Ok(name)
    }

    async fn running_inserts(&mut self) -> Result<Vec<String>, Error> {
        let rows = self.rows(["query_id"], "system.processes WHERE query_id LIKE 'weir:%'").await?;
        Ok(rows.into_iter().flatten().collect())
    }

    async fn lookup(&mut self, table: &TableName, lookup: &Lookup) -> Result<Block, Error> {
        let mut settings = READ_SETTINGS.to_vec();
        // NULL is a key like any other. The setting costs the index, so it is on only if needed.
        if lookup.keys.fields.iter().any(|field| field.type_name.contains("Nullable(")) {
            settings.push(("transform_null_in", "1"));
        }
        let query = self.own_query(&sql::lookup(table, lookup), &settings);
        Ok(restore_states(
            self.read(query, lookup.keys.clone(), READ_TIME_MAX).await?,
            &lookup.columns,
        ))
    }

    async fn scan(
        &mut self,
        table: &TableName,
        range: &KeyRange,
        sink: &mut (dyn FnMut(Block) + Send),
    ) -> Result<(), Error> {
        let query = self.own_query(&sql::scan(table, range), &READ_SETTINGS);
        timeout(ANSWER_TIME_MAX, self.connection.start(query, Vec::new())).await??;
        while let Some(block) = timeout(READ_TIME_MAX, self.connection.next_block()).await?? {
            sink(block);
        }
        Ok(())
    }

    async fn try_insert(
        &mut self,
        table: &TableName,
        columns: &[String],
        client: &ClientContext,
    ) -> Result<(), Error> {
        // A forwarded query's forbidden settings are dropped silently, where these must be refused.
        let client = ClientContext { initial_user: None, ..client.clone() };
        let (columns, life) = (columns.to_vec(), ANSWER_TIME_MAX);
        self.open(table, &Insert { columns, client, life, ..Insert::default() }).await?;
        self.finish(None).await
    }

    async fn open(&mut self, table: &TableName, insert: &Insert) -> Result<Block, Error> {
        let life_ms = insert.life.as_millis() as u64;
        let pause_ms = KEEPER_RETRY_PAUSE.as_millis() as u64;
        let numbers = [
            ("insert_quorum", if insert.copies > 1 { insert.copies as u64 } else { 0 }),
            // Views get their rows only after the wait, so it lasts as long as it may.
            ("insert_quorum_timeout", life_ms),
            ("insert_keeper_max_retries", insert.keeper_retries),
            ("insert_keeper_retry_initial_backoff_ms", pause_ms),
            ("insert_keeper_retry_max_backoff_ms", pause_ms),
            ("max_execution_time", insert.life.as_secs()),
            ("receive_timeout", SILENCE_SECONDS_MAX),
            (IGNORE_VIEW_ERRORS, insert.ignore_view_errors.into()),
        ];
        let numbers = numbers.map(|(name, value)| (name, value.to_string()));
        let mut settings = INSERT_SETTINGS.to_vec();
        settings.extend(numbers.iter().map(|(name, value)| (*name, value.as_str())));
        settings.push(("insert_deduplication_token", &insert.token));
        settings.push(("insert_allow_materialized_columns", "1"));
        let sql = sql::insert(table, &insert.columns);
        let is_older = self.connection.hello.version[..2] < REPORTS_TABLE_ERRORS_SINCE[..];
        // There a client's use of the setting would hide the fate of the whole batch. Delivery finds
        // the rows that a view refuses without it.
        let mut client = insert.client.clone();
        client.settings.retain(|(name, _)| !is_older || name != IGNORE_VIEW_ERRORS);
        let query = self.query(&insert.query_id, &sql, &settings, &client);
        self.hides_errors = is_older && insert.ignore_view_errors;
        (self.insert_life, self.has_quorum) = (insert.life, insert.copies > 1);
        let opening = async {
            self.connection.start(query, Vec::new()).await?;
            self.connection.next_block().await
        };
        timeout(ANSWER_TIME_MAX, opening).await??.ok_or(Error::Protocol("no INSERT header".into()))
    }

    async fn keep_alive(&mut self, header: &Block) -> Result<(), Error> {
        timeout(ANSWER_TIME_MAX, self.connection.send_block(header)).await?
    }

    async fn finish(&mut self, block: Option<&Block>) -> Result<(), Error> {
        let (started, limit) = (Instant::now(), self.insert_life + ANSWER_TIME_MAX);
        let finishing = async {
            for block in block.into_iter().chain([&Block::default()]) {
                self.connection.send_block(block).await?;
            }
            while self.connection.next_block().await?.is_some() {}
            Ok::<_, Error>(())
        };
        timeout(limit, finishing).await??;
        if self.hides_errors && block.is_some() {
            return Err(Error::ErrorsHidden);
        }
        let may_have_retried = block.is_some() && started.elapsed() >= KEEPER_RETRY_PAUSE;
        if self.has_quorum && may_have_retried && !self.has_kept_keeper(started).await {
            return Err(Error::QuorumUnconfirmed);
        }
        Ok(())
    }
}

fn external(tables: &[(String, Block)]) -> Vec<Data> {
    let data = |(name, block): &(String, Block)| Data {
        table: name.as_str().into(),
        block: block.clone(),
    };
    tables.iter().map(data).filter(|table| !table.is_end()).collect()
}
