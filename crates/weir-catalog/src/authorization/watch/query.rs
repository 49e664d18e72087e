//! The cheapest queries that show a change to a table.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use weir_upstream::{Cluster, Error, PooledSession, Session, TableName, quote_text, texts};

use crate::authorization::verdict::unless_refused;
use crate::authorization::view_graph::ViewGraph;
use crate::cache::{Key, KeyBuilder};

/// The query log would otherwise gain two rows for each question.
const QUIETLY: &str = " SETTINGS log_queries = 0, describe_compact_output = 0";
/// Reading the views costs many times a DESCRIBE. Each question does it until that has taken the
/// burst, and from then on only for one part in this many of the time.
const VIEWS_TIME_DIVISOR: u32 = 40;
const VIEWS_BURST: Duration = Duration::from_millis(500);

pub struct Answer {
    pub asked: Instant,
    pub server: String,
    /// A digest of the columns, with their order, types and defaults, and of the server's zone.
    pub columns: Key,
    pub details: Details,
    /// Present if this question has read it, until an authorization takes it.
    view_graph: Mutex<Option<ViewGraph>>,
}

#[derive(Clone, Default)]
pub struct Details {
    /// A digest of the definitions of the table, its views and their targets.
    pub view_graph: Option<Key>,
    keeper_path: String,
    /// Counts the ALTERs of the table at that path.
    version: u64,
    modified: u64,
}

impl Answer {
    pub fn take_view_graph(&self) -> Option<ViewGraph> {
        self.view_graph.lock().take()
    }

    pub fn is_ahead_of(&self, other: &Self) -> bool {
        let (own, other) = (&self.details, &other.details);
        match own.keeper_path == other.keeper_path {
            true => own.version > other.version,
            // Another table has taken the name on one of the two.
            false => own.modified > other.modified,
        }
    }
}

pub struct TableReader {
    cluster: Cluster,
    table: TableName,
    server: Option<String>,
    session: Option<PooledSession>,
    /// The zone of that session's server, which changes only with a restart.
    time_zone: String,
    last: Option<(Key, Details)>,
    /// When the time that was spent reading the views no longer counts against their budget.
    rested: Instant,
}

impl TableReader {
    pub fn new(cluster: Cluster, table: TableName, server: Option<String>) -> Self {
        let (session, time_zone, last) = Default::default();
        Self { cluster, table, server, session, time_zone, last, rested: Instant::now() }
    }

    /// Fails if the server gives no verdict.
    pub async fn ask(&mut self, asked: Instant) -> Result<Answer, Error> {
        // A kept connection may have been closed since, which says nothing of the server.
        if let Some(session) = self.session.take()
            && let Ok(answer) = self.ask_on(session, asked).await
        {
            return Ok(answer);
        }
        let mut session = match &self.server {
            Some(wanted) => self.cluster.session(&|name| name == wanted).await?,
            None => self.cluster.any().await?,
        };
        let zone = texts(&session.select("SELECT serverTimezone()").await?)?.pop();
        [self.time_zone] = zone.unwrap_or_default();
        self.ask_on(session, asked).await
    }

    async fn ask_on(
        &mut self,
        mut session: PooledSession,
        asked: Instant,
    ) -> Result<Answer, Error> {
        let columns = columns(&mut *session, &self.table, &self.time_zone).await?;
        let started = Instant::now();
        let is_rested = self.rested < started + VIEWS_BURST * VIEWS_TIME_DIVISOR;
        let (details, view_graph) = match &self.last {
            Some((last, details)) if *last == columns && !is_rested => (details.clone(), None),
            _ => {
                let view_graph = ViewGraph::read(&mut *session, &self.table).await;
                let view_graph = unless_refused(view_graph, &mut *session).await?;
                let details = details(&mut *session, &self.table, view_graph.as_ref()).await?;
                self.rested = self.rested.max(started)
                    + started.elapsed().min(VIEWS_BURST) * VIEWS_TIME_DIVISOR;
                (self.last.insert((columns, details)).1.clone(), view_graph)
            }
        };
        let server = session.server().to_owned();
        self.session = Some(session);
        Ok(Answer { asked, server, columns, details, view_graph: view_graph.into() })
    }
}

/// A table that is gone or hidden has no columns.
async fn columns(session: &mut dyn Session, table: &TableName, zone: &str) -> Result<Key, Error> {
    let mut key = KeyBuilder::default();
    key.add(zone);
    // The account's profile may forbid the settings.
    for clause in [QUIETLY, ""] {
        let described = session.select(&format!("DESCRIBE TABLE {}{clause}", table.quoted())).await;
        if let Some(block) = unless_refused(described, session).await? {
            for column in &block.columns {
                for cell in (0..column.len()).filter_map(|row| column.scalar(row)) {
                    key.add(cell);
                }
            }
            break;
        }
    }
    Ok(key.finish())
}

async fn details(
    session: &mut dyn Session,
    table: &TableName,
    view_graph: Option<&ViewGraph>,
) -> Result<Details, Error> {
    let Some(view_graph) = view_graph else {
        return Ok(Details::default());
    };
    let mut details = Details { view_graph: Some(view_graph.digest()), ..Details::default() };
    if view_graph.members.first().is_some_and(|table| table.engine.starts_with("Replicated")) {
        let (database, name) = (quote_text(&table.database), quote_text(&table.name));
        let sql = format!(
            "SELECT (SELECT any(zookeeper_path) FROM system.replicas \
             WHERE database = {database} AND table = {name}), toString(metadata_version), \
             toString(toUnixTimestamp(metadata_modification_time)) FROM system.tables \
             WHERE database = {database} AND name = {name}"
        );
        let rows = session.select(&sql).await;
        let row = unless_refused(rows, session).await?.and_then(|rows| texts(&rows).ok()?.pop());
        let [path, version, modified] = row.unwrap_or_default();
        [details.version, details.modified] = [version, modified].map(|n| n.parse().unwrap_or(0));
        details.keeper_path = path;
    }
    Ok(details)
}
