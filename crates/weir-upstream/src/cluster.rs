//! A pool of sessions, which knows servers by name and not by address.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_ok;
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::error::Error;
use crate::session::{Dialer, Session};

const IDLE_PER_SERVER_MAX: usize = 4;
/// Dials spent on finding a server. Behind one address that picks among three at random, they
/// miss it once in 16,000 searches.
const DIALS_MAX: usize = 24;
/// An address may front a dead server and live ones, so one failure does not rule it out.
const FAILURES_IN_A_ROW_MAX: usize = 4;
const SEARCH_TIME_MAX: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    dialer: Box<dyn Dialer>,
    idle: Mutex<Vec<(usize, Box<dyn Session>)>>,
    preferred: Mutex<Option<Server>>,
}

impl Cluster {
    /// `dialer` has at least one address.
    pub fn new(dialer: impl Dialer + 'static) -> Self {
        let dialer = Box::new(dialer);
        Self(Arc::new(Shared { dialer, idle: Mutex::default(), preferred: Mutex::default() }))
    }

    /// The server that last took a table's pin. Work with no pin of its own starts there.
    pub fn preferred(&self) -> Option<Server> {
        self.0.preferred.lock().clone()
    }

    /// The configured addresses in the order to try them, from `first` or else the preferred one.
    pub fn addresses(&self, first: Option<usize>) -> impl Iterator<Item = usize> + use<> {
        let count = self.0.dialer.addresses();
        let first = first.or(self.preferred().map(|server| server.address)).unwrap_or(0);
        (first..first + count).map(move |address| address % count)
    }

    /// Call when the addresses have changed, so that no further session leads to a former server.
    pub fn forget_sessions(&self) {
        self.0.idle.lock().clear();
    }

    pub(crate) fn prefer(&self, server: Server) {
        *self.0.preferred.lock() = Some(server);
    }

    /// A session with the preferred server if one is at hand, and otherwise with any.
    pub async fn any(&self) -> Result<PooledSession, Error> {
        let preferred = self.preferred().map(|server| server.name);
        match self.pooled(&|name| preferred.as_deref() == Some(name)).await {
            Some(pooled_session) => Ok(pooled_session),
            None => self.session(&|_| true).await,
        }
    }

    /// A session with a server whose name is `wanted`.
    pub async fn session(
        &self,
        wanted: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<PooledSession, Error> {
        if let Some(pooled_session) = self.pooled(wanted).await {
            return Ok(pooled_session);
        }
        let searches = (0..self.0.dialer.addresses()).map(|at| Box::pin(self.search(at, wanted)));
        Ok(timeout(SEARCH_TIME_MAX, select_ok(searches)).await??.0)
    }

    async fn pooled(&self, wanted: &(dyn Fn(&str) -> bool + Sync)) -> Option<PooledSession> {
        loop {
            let (address, mut session) = {
                let mut idle = self.0.idle.lock();
                let at = idle.iter().rposition(|(_, session)| wanted(session.server()))?;
                idle.remove(at)
            };
            if session.ping().await.is_ok() {
                return Some(self.pooled_session(address, session));
            }
            // The other idle sessions with this server are dead too, and each could cost a timeout.
            self.0.idle.lock().retain(|(_, other)| other.server() != session.server());
        }
    }

    async fn search(
        &self,
        address: usize,
        wanted: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<PooledSession, Error> {
        let mut failures = 0;
        for _ in 0..DIALS_MAX.div_ceil(self.0.dialer.addresses()) {
            match self
                .0
                .dialer
                .dial(address)
                .await
                .map(|session| self.pooled_session(address, session))
            {
                Ok(pooled_session) if wanted(pooled_session.server()) => return Ok(pooled_session),
                Ok(_) => failures = 0,
                Err(Error::Unreachable(_)) if failures + 1 < FAILURES_IN_A_ROW_MAX => failures += 1,
                Err(error) => return Err(error),
            }
        }
        Err(Error::Unreachable("no address leads to the wanted replica".into()))
    }

    fn pooled_session(&self, address: usize, session: Box<dyn Session>) -> PooledSession {
        PooledSession { session: Some(session), address, cluster: self.clone() }
    }
}

/// A session that returns to the pool when dropped, unless it is in the middle of something.
pub struct PooledSession {
    session: Option<Box<dyn Session>>,
    address: usize,
    cluster: Cluster,
}

impl PooledSession {
    pub(crate) fn location(&self) -> Server {
        Server { name: self.server().to_owned(), address: self.address }
    }
}

impl Deref for PooledSession {
    type Target = dyn Session;

    fn deref(&self) -> &Self::Target {
        self.session.as_deref().expect("taken only on drop")
    }
}

impl DerefMut for PooledSession {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.session.as_deref_mut().expect("taken only on drop")
    }
}

impl Drop for PooledSession {
    fn drop(&mut self) {
        let Some(session) = self.session.take().filter(|session| session.is_idle()) else { return };
        let mut idle = self.cluster.0.idle.lock();
        let siblings = idle.iter().filter(|(_, other)| other.server() == session.server());
        if siblings.count() < IDLE_PER_SERVER_MAX {
            idle.push((self.address, session));
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    pub name: String,
    /// The configured address through which it was last reached.
    pub address: usize,
}
