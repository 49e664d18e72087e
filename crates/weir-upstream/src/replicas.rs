//! One table's replicas, and the one that its INSERTs are pinned to.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::cluster::{Cluster, PooledSession, Server};
use crate::error::Error;
use crate::session::ReplicaStatus;
use crate::survey::Absence;
use crate::table::{TableInfo, TableName, View};

/// A pinned replica that is further behind than this is compared with the others.
const DELAY_SECONDS_MAX: u64 = 30;
/// How long the pin stays on a replica that is behind, once no better one was found.
const COMPARE_INTERVAL: Duration = Duration::from_secs(30);

/// A session with the pinned replica, and the table as that replica sees it now.
pub struct Pinned {
    pub session: PooledSession,
    pub table: Arc<TableInfo>,
    /// Present for a `Null` table.
    pub store: Option<Arc<Store>>,
    /// `None` if the table that stores the rows is not replicated.
    pub status: Option<ReplicaStatus>,
}

/// The table that a view of a `Null` table fills. Its replicas count as the `Null` table's.
#[derive(Debug)]
pub struct Store {
    pub name: TableName,
    pub table: TableInfo,
    pub view: View,
    /// Whether the `Null` table has further views.
    pub has_side_views: bool,
}

impl Store {
    /// The target `lookup`, or else the first of the MergeTree family, by preference one that keeps
    /// each row.
    pub fn among(views: &[View], lookup: Option<&TableName>) -> Option<Self> {
        let targets = views.iter().filter_map(|view| Some((view, view.target.as_ref()?)));
        let fitting = targets.filter(|(_, target)| {
            target.table.is_merge_tree() && lookup.is_none_or(|name| *name == target.name)
        });
        let (view, target) = fitting.min_by_key(|(_, target)| target.table.combines_rows())?;
        let (name, table) = (target.name.clone(), target.table.clone());
        Some(Self { name, table, view: view.clone(), has_side_views: views.len() > 1 })
    }
}

impl Pinned {
    /// The table that stores the rows.
    pub fn stored(&self) -> &TableInfo {
        self.store.as_ref().map_or(&self.table, |store| &store.table)
    }

    /// Its name, given that of the table that the rows are sent to.
    pub fn stored_name<'a>(&'a self, own: &'a TableName) -> &'a TableName {
        self.store.as_ref().map_or(own, |store| &store.name)
    }

    /// Differs between two tables that have borne one name. [`crate::Session::identity`] gives the
    /// same.
    pub fn identity(&self) -> String {
        let path = self.status.as_ref().map_or("", |status| &status.keeper_path);
        format!("{}{path}", self.stored().uuid)
    }

    /// Like [`Self::identity`], but the same on every replica.
    pub fn shared_identity(&self) -> &str {
        self.status.as_ref().map_or(&self.stored().uuid, |status| &status.keeper_path)
    }

    /// How many replicas must hold a row before it counts as stored.
    pub fn copies(&self) -> usize {
        self.status.as_ref().map_or(1, |status| status.total.min(2))
    }

    fn is_writable(&self) -> bool {
        self.status.as_ref().is_none_or(|status| !status.read_only && status.total > 0)
    }

    /// Lower is better. It starts with the seconds of delay.
    fn rank(&self) -> (u64, u64, &str) {
        self.status
            .as_ref()
            .map_or((0, 0, ""), |status| (status.delay, status.to_fetch, &status.name))
    }
}

pub struct Replicas {
    pub(crate) cluster: Cluster,
    pub(crate) table: TableName,
    /// How long one of weir's INSERTs can live, on any instance.
    pub(crate) insert_life: Duration,
    lookup: Mutex<Option<TableName>>,
    pin: Mutex<Option<(Server, Instant)>>,
    pub(crate) absence: Absence,
}

impl Replicas {
    pub fn new(cluster: Cluster, table: TableName, insert_life: Duration) -> Self {
        let (lookup, pin, absence) = Default::default();
        Self { cluster, table, insert_life, lookup, pin, absence }
    }

    /// Names the table in which the keys of a `Null` table are found.
    pub fn set_lookup(&self, lookup: &TableName) {
        *self.lookup.lock() = Some(lookup.clone());
    }

    /// The table in which keys are looked up. All INSERTs that bring it keys bear its name in their
    /// query ids, and share its filter.
    pub fn keyed_table(&self) -> TableName {
        self.lookup.lock().clone().unwrap_or_else(|| self.table.clone())
    }

    pub fn table(&self) -> &TableName {
        &self.table
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn insert_life(&self) -> Duration {
        self.insert_life
    }

    pub fn pin(&self) -> Option<Server> {
        self.pin.lock().as_ref().map(|(server, _)| server.clone())
    }

    /// Reaches the pinned replica. The pin moves if that is down, read-only or behind.
    pub async fn pinned(&self) -> Result<Pinned, Error> {
        let pin = self.pin.lock().clone();
        if let Some((server, chosen)) = pin {
            let tolerable = |pinned: &Pinned| {
                pinned.rank().0 <= DELAY_SECONDS_MAX || chosen.elapsed() < COMPARE_INTERVAL
            };
            if let Ok(session) = self.cluster.session(&|name| name == server.name).await
                && let Ok(pinned) = self.inspect(session).await
                && pinned.is_writable()
                && tolerable(&pinned)
            {
                return Ok(pinned);
            }
        }
        let best = self.choose().await?;
        let server = best.session.location();
        let before = self.pin.lock().replace((server.clone(), Instant::now()));
        if before.is_none_or(|(before, _)| before.name != server.name) {
            tracing::info!(table = %self.table, replica = server.name, "pinned");
        }
        self.cluster.prefer(server);
        Ok(best)
    }

    /// The writable replica that lacks the least. The lowest name wins a tie, so that instances
    /// agree without talking to each other.
    async fn choose(&self) -> Result<Pinned, Error> {
        let (mut seen, mut writable) = (Vec::new(), 0);
        let mut best = Err(Error::NotNow("every replica that answers is read-only".into()));
        let mut next = Ok(self.cluster.any().await?);
        while let Ok(session) = next {
            seen.push(session.server().to_owned());
            let found = self.inspect(session).await;
            writable += usize::from(found.as_ref().is_ok_and(Pinned::is_writable));
            match (found, &best) {
                (Ok(pinned), _) if !pinned.is_writable() => {}
                (Ok(pinned), Ok(other)) if Pinned::rank(other) <= pinned.rank() => {}
                (Err(_), Ok(_)) => {}
                (found, _) => best = found,
            }
            let active = |best: &Pinned| best.status.as_ref().map_or(1, |status| status.active);
            if best.as_ref().is_ok_and(|best| writable >= active(best)) {
                break;
            }
            next = self.cluster.session(&|name| !seen.iter().any(|other| other == name)).await;
        }
        best
    }

    async fn inspect(&self, mut session: PooledSession) -> Result<Pinned, Error> {
        let (mut table, mut store) = (session.describe(&self.table).await?, None);
        if table.is_null() {
            let (views, lookup) = (session.views(&self.table).await?, self.lookup.lock().clone());
            store = Store::among(&views, lookup.as_ref()).map(Arc::new);
            // A repeated INSERT is dropped where its rows would be.
            table.deduplication_window =
                store.as_ref().map_or(0, |it| it.table.deduplication_window);
            table.deduplication_seconds =
                store.as_ref().and_then(|it| it.table.deduplication_seconds);
        }
        let mut pinned = Pinned { session, table: Arc::new(table), store, status: None };
        if pinned.stored().is_replicated() {
            let name = pinned.stored_name(&self.table).clone();
            pinned.status = Some(pinned.session.replica_status(&name).await?);
        }
        Ok(pinned)
    }
}
