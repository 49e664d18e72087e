//! Asks every replica whether it is safe to conclude that a key is absent.
//!
//! A key that no replica shows could still be on its way: in another INSERT of weir's, which may
//! have outlived its client. So a survey first makes sure that none runs anywhere, and only then
//! reads, on the same connections, so that a server replaced in between cannot answer.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};
use weir_columns::Block;

use crate::cluster::lock;
use crate::{Error, KeyRange, Lease, Lookup, Pinned, ReplicaStatus, Replicas, TableName};

/// A finished INSERT stays in the process list for a moment.
const RIVAL_CHECKS: u32 = 5;
const RIVAL_PAUSE: Duration = Duration::from_millis(40);

/// Sessions with all replicas, on none of which another INSERT of weir's was running.
pub struct Survey {
    table: TableName,
    sessions: Vec<Lease>,
}

impl Survey {
    /// The servers, in the order of [`Self::lookup`]'s answers.
    pub fn servers(&self) -> Vec<String> {
        self.sessions.iter().map(|session| session.server().to_owned()).collect()
    }

    pub async fn lookup(&mut self, lookup: &Lookup) -> Result<Vec<Block>, Error> {
        try_join_all(self.sessions.iter_mut().map(|session| session.lookup(&self.table, lookup)))
            .await
    }

    /// Hands every replica's keys to `sink`, so most come several times. Returns false if a
    /// replica has as many as `range.rows_max`, and may have more.
    pub async fn scan(
        &mut self,
        range: &KeyRange,
        sink: &mut (dyn FnMut(Block) + Send),
    ) -> Result<bool, Error> {
        for session in &mut self.sessions {
            let mut rows = 0;
            let mut counting = |block: Block| {
                rows += block.rows();
                sink(block);
            };
            session.scan(&self.table, range, &mut counting).await?;
            if rows >= range.rows_max {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// What a survey needs to know of the pinned replica, whose session may be busy with an INSERT.
pub struct Vantage {
    server: String,
    status: Option<ReplicaStatus>,
}

impl Pinned {
    pub fn vantage(&self) -> Vantage {
        Vantage { server: self.session.server().to_owned(), status: self.status.clone() }
    }
}

impl Replicas {
    /// `own_insert` is the query id of the caller's open INSERT, which must show.
    pub async fn survey(&self, from: &Vantage, own_insert: Option<&str>) -> Result<Survey, Error> {
        let (mut sessions, complete) = match &from.status {
            Some(status) => self.gather(status).await?,
            None => (vec![self.cluster.session(&|name| name == from.server).await?], true),
        };
        self.check(&mut sessions, own_insert).await?;
        if !complete {
            // A rival that ended just now may have left its part on the absent replica alone.
            self.excuse_absent(&self.statuses(&mut sessions).await?)?;
        }
        Ok(Survey { table: self.table.clone(), sessions })
    }

    /// One session for each replica. False if some are absent, which Keeper's word must excuse.
    async fn gather(&self, pinned: &ReplicaStatus) -> Result<(Vec<Lease>, bool), Error> {
        let (mut sessions, mut statuses) = (Vec::new(), Vec::<ReplicaStatus>::new());
        let mut seen = Vec::new();
        let mut total = pinned.total;
        while statuses.len() < total {
            let unseen = |name: &str| !seen.iter().any(|other| other == name);
            let Ok(mut session) = self.cluster.session(&unseen).await else {
                self.excuse_absent(&statuses)?;
                return Ok((sessions, false));
            };
            seen.push(session.server().to_owned());
            match session.replica_status(&self.table).await {
                Ok(status)
                    if status.keeper_path == pinned.keeper_path
                        && statuses.iter().all(|other| other.name != status.name) =>
                {
                    total = total.max(status.total);
                    statuses.push(status);
                    sessions.push(session);
                }
                Ok(_) | Err(Error::NoTable | Error::Unreachable(_)) => {}
                Err(error) => return Err(error),
            }
        }
        *lock(&self.survivors) = None;
        Ok((sessions, true))
    }

    async fn statuses(&self, sessions: &mut [Lease]) -> Result<Vec<ReplicaStatus>, Error> {
        try_join_all(sessions.iter_mut().map(|session| session.replica_status(&self.table))).await
    }

    /// A replica need not be asked once it has been inactive for longer than an INSERT can live,
    /// and the others have fetched all that it ever committed.
    fn excuse_absent(&self, present: &[ReplicaStatus]) -> Result<(), Error> {
        let mut names: Vec<_> = present.iter().map(|status| status.name.clone()).collect();
        names.sort();
        let wait = |why: &str| {
            Err(Error::NotNow(format!("only the replicas [{}] answer, {why}", names.join(", "))))
        };
        let mut survivors = lock(&self.survivors);
        let only_active =
            |status: &ReplicaStatus| !status.read_only && status.active == names.len();
        if present.is_empty() || !present.iter().all(only_active) {
            *survivors = None;
            return wait("and Keeper does not show the others as inactive");
        }
        survivors.take_if(|(before, _)| *before != names);
        let (_, since) = survivors.get_or_insert_with(|| (names.clone(), Instant::now()));
        if since.elapsed() <= self.insert_life + self.insert_life / 2 {
            return wait("and an INSERT may still live on another");
        }
        if present.iter().any(|status| status.to_fetch > 0) {
            return wait("and they have parts left to fetch");
        }
        Ok(())
    }

    async fn check(&self, sessions: &mut [Lease], own_insert: Option<&str>) -> Result<(), Error> {
        let prefix = self.table.query_id_prefix();
        for _ in 0..RIVAL_CHECKS {
            let lists = sessions.iter_mut().map(|session| session.running_inserts());
            let running = try_join_all(lists).await?.concat();
            if own_insert.is_some_and(|own| !running.iter().any(|id| id == own)) {
                return Err(Error::NotNow("system.processes does not show weir's INSERT".into()));
            }
            if !running.iter().any(|id| id.starts_with(&prefix) && Some(&**id) != own_insert) {
                return Ok(());
            }
            sleep(RIVAL_PAUSE).await;
        }
        Err(Error::NotNow("another INSERT of weir's still runs on the table".into()))
    }
}
