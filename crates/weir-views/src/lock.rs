//! Keeps weir's INSERTs away from tables while their reports are rewritten, or their rows replaced.
//!
//! The lock is an INSERT without rows that stays open on every replica, and whose query id names the
//! tables. It ends with its connection, or after a few seconds of silence.
//!
//! Both sides announce themselves and then look. An instance opens its INSERT, and sends rows only
//! if no lock runs. The holder opens the lock, and starts only once no INSERT runs. Each of its
//! statements is opened likewise, and let go only while the lock still shows.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use weir_columns::{Block, DataType};
use weir_upstream::{
    ColumnDefault, Error, Insert, Pinned, PooledSession, Replicas, Session, Statement, TableName,
};
use xxhash_rust::xxh3::xxh3_64;

use crate::server::{SETTINGS, Server, WRITE_SETTINGS};
use crate::sql::External;

const PREFIX: &str = "weir:views:";
const LIFE: Duration = Duration::from_secs(24 * 3600);
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(1);
/// How long running INSERTs, and the holder of another lock, get to end.
const QUIET_TIME_MAX: Duration = Duration::from_secs(10);
const QUIET_POLL: Duration = Duration::from_millis(20);
/// How long a statement gets to show in the process list.
const START_TIME_MAX: Duration = Duration::from_secs(3);
const START_POLL: Duration = Duration::from_millis(2);
/// A replica that takes longer to end the lock is hung up on.
const END_TIME_MAX: Duration = Duration::from_secs(2);

pub struct Lock {
    id: String,
    statements: AtomicU64,
    stop: CancellationToken,
    holders: JoinSet<()>,
}

/// Whether a lock on the table, or a statement of its holder, is among the `running` query ids.
pub fn is_locked(running: &[String], table: &TableName) -> bool {
    running.iter().any(|id| covers(id, table))
}

fn covers(id: &str, table: &TableName) -> bool {
    id.starts_with(PREFIX) && id.contains(&label(table))
}

fn label(table: &TableName) -> String {
    format!("{:016x},", xxh3_64(table.to_string().as_bytes()))
}

impl Lock {
    /// Locks `tables`, and returns once none of weir's INSERTs runs on them. `replicas` are those of
    /// one of them.
    pub async fn take(
        replicas: &Replicas,
        pinned: &Pinned,
        tables: &[TableName],
    ) -> Result<Self, Error> {
        let mut survey = replicas.everyone(&pinned.pin_state()).await?;
        let labels = String::from_iter(tables.iter().map(label));
        let id = format!("{PREFIX}{:016x}:{labels}", fastrand::u64(..));
        let (statements, stop, holders) = Default::default();
        let mut lock = Self { id, statements, stop, holders };
        for server in survey.servers() {
            let session = replicas.cluster().session(&|name| name == server).await?;
            match lock.announce(session, replicas.table(), pinned).await {
                // A read-only replica takes no rows either.
                Err(Error::Refused(_)) if server != pinned.session.server() => {}
                announced => announced?,
            }
        }
        let started = Instant::now();
        loop {
            let mut running = survey.running_inserts().await?;
            running.retain(|id| {
                let is_of = |table| covers(id, table) || id.starts_with(&table.query_id_prefix());
                *id != lock.id && tables.iter().any(is_of)
            });
            if running.is_empty() {
                return Ok(lock);
            }
            // Of two locks that wait for each other, the one with the lower id stays.
            let gives_way = running.iter().any(|id| id.starts_with(PREFIX) && *id < lock.id);
            if gives_way || started.elapsed() >= QUIET_TIME_MAX {
                lock.release().await;
                return Err(Error::NotNow("another weir writes to the table or its views".into()));
            }
            sleep(QUIET_POLL.max(started.elapsed() / 16)).await;
        }
    }

    async fn announce(
        &mut self,
        mut session: PooledSession,
        table: &TableName,
        pinned: &Pinned,
    ) -> Result<(), Error> {
        let columns = pinned.table.columns.iter().filter(|column| {
            matches!(column.default, ColumnDefault::None | ColumnDefault::Expression(_))
                && column.type_name.parse::<DataType>().is_ok()
        });
        let columns = columns.take(1).map(|column| column.name.clone()).collect();
        let insert = Insert { query_id: self.id.clone(), columns, life: LIFE, ..Insert::default() };
        let header = session.open(table, &insert).await?;
        self.holders.spawn(hold(session, header, self.stop.clone()));
        Ok(())
    }

    /// Whether the lock is among a replica's `running` query ids.
    pub fn shows_in(&self, running: &[String]) -> bool {
        running.contains(&self.id)
    }

    /// Dropping the lock ends it too, and leaves an error in the servers' logs.
    pub async fn release(mut self) {
        self.stop.cancel();
        let ending = async { while self.holders.join_next().await.is_some() {} };
        let _ = timeout(END_TIME_MAX, ending).await;
    }

    /// Starts a statement that writes, and does not let it run yet.
    pub(crate) async fn open(
        &self,
        server: &Server,
        sql: &str,
        settings: &[(&str, &str)],
    ) -> Result<Opened, Error> {
        let id = self.statement_id();
        let settings = [&SETTINGS[..], &WRITE_SETTINGS, settings].concat();
        let statement = Statement { sql, settings: &settings, tables: &[], limit: server.limit };
        let (mut session, mut watcher) = (server.session().await?, server.session().await?);
        session.begin(&id, &statement).await?;
        self.confirm(&mut *watcher, &id).await?;
        Ok(Opened { session, limit: server.limit })
    }

    /// The query id for a statement that writes. The next holder of the lock waits for its end.
    pub fn statement_id(&self) -> String {
        format!("{}{}", self.id, self.statements.fetch_add(1, Ordering::Relaxed))
    }

    /// Succeeds once the `watcher`'s replica shows both the statement and the lock. Only then may
    /// the statement be let go.
    pub async fn confirm(
        &self,
        watcher: &mut dyn Session,
        statement_id: &str,
    ) -> Result<(), Error> {
        let deadline = Instant::now() + START_TIME_MAX;
        while Instant::now() < deadline {
            let running = watcher.running_inserts().await?;
            if !self.shows_in(&running) {
                return Err(Error::NotNow("the lock on the table has expired".into()));
            } else if running.iter().any(|id| id == statement_id) {
                return Ok(());
            }
            sleep(START_POLL).await;
        }
        Err(Error::NotNow("the server does not start a statement".into()))
    }

    pub(crate) async fn execute(
        &self,
        server: &Server,
        sql: &str,
        settings: &[(&str, &str)],
        tables: &External,
    ) -> Result<(), Error> {
        self.open(server, sql, settings).await?.commit(tables).await
    }
}

/// A statement that the server gives up if its holder is silent for a few seconds.
pub(crate) struct Opened {
    session: PooledSession,
    limit: Duration,
}

impl Opened {
    pub async fn commit(mut self, tables: &External) -> Result<(), Error> {
        self.session.commit(tables, self.limit).await
    }
}

async fn hold(mut session: PooledSession, header: Block, stop: CancellationToken) {
    loop {
        tokio::select! {
            biased;
            () = stop.cancelled() => return drop(session.finish(None).await),
            () = sleep(KEEP_ALIVE_INTERVAL) => if session.keep_alive(&header).await.is_err() {
                return;
            },
        }
    }
}
