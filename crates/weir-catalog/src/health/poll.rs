//! One look at a replica's system tables. A table that a managed service denies costs only its own
//! figures.

use std::collections::{BTreeMap, BTreeSet};

use weir_upstream::{Error, Session, TableName, quote_text, select_text};
use weir_wire::Code;

#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub version: Option<String>,
    pub keeper_requests: Option<u64>,
    /// The Keeper sessions that the server has started.
    pub keeper_sessions: Option<u64>,
    pub denied: Vec<String>,
    pub tables: BTreeMap<TableName, TableReading>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct TableReading {
    pub parts: Option<u64>,
    pub read_only: Option<bool>,
    pub queue: Option<u64>,
    pub delay_seconds: Option<u64>,
    /// These two come from Keeper, and are 0 while it is out of reach.
    pub log_index: u64,
    pub replicas: u64,
}

struct Poller<'a> {
    session: &'a mut dyn Session,
    reading: Reading,
}

pub async fn poll(session: &mut dyn Session, tables: &[TableName]) -> Result<Reading, Error> {
    let mut poller = Poller { session, reading: Reading::default() };
    poller.server().await?;
    if !tables.is_empty() {
        poller.tables(tables).await?;
    }
    Ok(poller.reading)
}

impl Poller<'_> {
    async fn server(&mut self) -> Result<(), Error> {
        let from = "system.metrics WHERE metric = 'ZooKeeperRequest'";
        let requests = self.rows(["value"], from, "metrics").await?;
        self.reading.keeper_requests = requests.and_then(|rows| rows.first()?[0].parse().ok());
        // An event that has never happened has no row.
        let from = "system.events WHERE event = 'ZooKeeperInit'";
        let sessions = self.rows(["sum(value)"], from, "events").await?;
        self.reading.keeper_sessions =
            sessions.map(|rows| rows.first().and_then(|[n]| n.parse().ok()).unwrap_or(0));
        let version = self.rows(["version()"], "system.one", "one").await?;
        self.reading.version = version.and_then(|mut rows| rows.pop()).map(|[version]| version);
        Ok(())
    }

    async fn tables(&mut self, tables: &[TableName]) -> Result<(), Error> {
        let list = |part: fn(&TableName) -> &str| {
            let distinct = BTreeSet::from_iter(tables.iter().map(part));
            Vec::from_iter(distinct.into_iter().map(quote_text)).join(", ")
        };
        let (databases, names) = (list(|table| &table.database), list(|table| &table.name));
        let wanted = format!("database IN ({databases}) AND table IN ({names})");
        let from = format!(
            "(SELECT database, table, count() AS parts FROM system.parts WHERE active AND {wanted} \
             GROUP BY database, table, partition) GROUP BY database, table"
        );
        let parts = self.rows(["database", "table", "max(parts)"], &from, "parts").await?;
        for [database, name, parts] in parts.into_iter().flatten() {
            self.table(&database, &name).parts = parts.parse().ok();
        }
        let from = format!("system.replicas WHERE {wanted}");
        let read_only = "is_readonly OR is_session_expired";
        let columns = ["database", "table", read_only, "queue_size", "absolute_delay"];
        let replicated = self.rows(columns, &from, "replicas").await?.unwrap_or_default();
        for [database, name, read_only, queue, delay] in &replicated {
            let table = self.table(database, name);
            table.read_only = Some(read_only != "0");
            (table.queue, table.delay_seconds) = (queue.parse().ok(), delay.parse().ok());
        }
        if !replicated.is_empty() {
            // Asked apart and last, since a stalled Keeper fails this query alone.
            let columns = ["database", "table", "log_max_index", "total_replicas"];
            let rows = self.rows(columns, &from, "replicas").await.unwrap_or_default();
            for [database, name, index, replicas] in rows.into_iter().flatten() {
                let table = self.table(&database, &name);
                [table.log_index, table.replicas] =
                    [index, replicas].map(|n| n.parse().unwrap_or(0));
            }
        }
        let tables = BTreeSet::from_iter(tables);
        self.reading.tables.retain(|name, _| tables.contains(name));
        Ok(())
    }

    fn table(&mut self, database: &str, name: &str) -> &mut TableReading {
        self.reading.tables.entry(TableName::new(database, name)).or_default()
    }

    /// `None` if the server refuses. `source` is the system table behind `from`.
    async fn rows<const N: usize>(
        &mut self,
        expressions: [&str; N],
        from: &str,
        source: &str,
    ) -> Result<Option<Vec<[String; N]>>, Error> {
        match select_text(self.session, expressions, &format!("FROM {from}"), None).await {
            Err(Error::Refused(refusal)) => {
                if refusal.code == Code::ACCESS_DENIED {
                    self.reading.denied.push(format!("system.{source}"));
                    self.reading.denied.dedup();
                }
                // The connection outlives a refusal, and a Pong shows that it is back in step.
                self.session.ping().await.map(|()| None)
            }
            rows => rows.map(Some),
        }
    }
}
