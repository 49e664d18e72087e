//! Asks every replica whether it is safe to conclude that a key is absent.
//!
//! A key that no replica shows could still be on its way: in another INSERT of weir's, which may
//! have outlived its client. So a survey first makes sure that none runs anywhere, and only then
//! reads, on the same connections, so that a server replaced in between cannot answer.

mod absence;

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};
use weir_columns::Block;

pub(crate) use self::absence::Absence;
use self::absence::Survivors;
use crate::cluster::PooledSession;
use crate::error::Error;
use crate::part::Part;
use crate::replicas::{Pinned, Replicas};
use crate::session::{KeyRange, Lookup, ReplicaStatus};
use crate::table::{TableInfo, TableName};

/// A finished INSERT stays in the process list for a moment.
const RUNNING_INSERT_CHECKS: u32 = 5;
const RIVAL_PAUSE: Duration = Duration::from_millis(40);
/// Under steady writes a replica is up to date only now and then.
const CATCH_UP_CHECKS: u32 = 10;
const CATCH_UP_PAUSE: Duration = Duration::from_millis(200);

/// Sessions with a table's replicas, one each.
pub struct Survey {
    /// The one that stores the rows.
    table: TableName,
    sessions: Vec<PooledSession>,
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

    /// For questions that the survey has no method for.
    pub fn sessions(&mut self) -> &mut [PooledSession] {
        &mut self.sessions
    }

    pub async fn list_parts(&mut self, table: &TableName) -> Result<Vec<Vec<Part>>, Error> {
        try_join_all(self.sessions.iter_mut().map(|session| session.list_parts(table))).await
    }

    pub async fn describe(&mut self, table: &TableName) -> Result<Vec<TableInfo>, Error> {
        try_join_all(self.sessions.iter_mut().map(|session| session.describe(table))).await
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

    /// Succeeds once `copies` replicas hold every part that was committed before the call.
    pub async fn await_copies(&mut self, copies: usize) -> Result<(), Error> {
        let mut caught_up = vec![false; self.sessions.len()];
        for _ in 0..CATCH_UP_CHECKS {
            for (done, status) in caught_up.iter_mut().zip(self.statuses().await?) {
                *done |= !status.read_only && status.to_fetch == 0;
            }
            if caught_up.iter().filter(|done| **done).count() >= copies {
                return Ok(());
            }
            sleep(CATCH_UP_PAUSE).await;
        }
        Err(Error::NotNow(format!("fewer than {copies} replicas have fetched all parts")))
    }

    async fn statuses(&mut self) -> Result<Vec<ReplicaStatus>, Error> {
        try_join_all(self.sessions.iter_mut().map(|session| session.replica_status(&self.table)))
            .await
    }

    /// The query ids of all that weir runs on any of the replicas.
    pub async fn running_inserts(&mut self) -> Result<Vec<String>, Error> {
        let lists = self.sessions.iter_mut().map(|session| session.running_inserts());
        Ok(try_join_all(lists).await?.concat())
    }

    async fn rule_out_other_inserts(
        &mut self,
        prefix: &str,
        own_insert: Option<&str>,
        shows: bool,
    ) -> Result<(), Error> {
        for _ in 0..RUNNING_INSERT_CHECKS {
            let running = self.running_inserts().await?;
            if own_insert.is_some_and(|own| shows && !running.iter().any(|id| id == own)) {
                return Err(Error::NotNow("system.processes does not show weir's INSERT".into()));
            }
            if !running.iter().any(|id| id.starts_with(prefix) && Some(&**id) != own_insert) {
                return Ok(());
            }
            sleep(RIVAL_PAUSE).await;
        }
        Err(Error::NotNow("another INSERT of weir's still runs on the table".into()))
    }

    fn incomplete(&self, why: &str) -> Error {
        let mut servers = self.servers();
        servers.sort();
        Error::NotNow(format!("only the replicas [{}] answer, {why}", servers.join(", ")))
    }
}

/// What a survey needs to know of the pinned replica, whose session may be busy with an INSERT.
pub struct PinState {
    server: String,
    status: Option<ReplicaStatus>,
    store: Option<TableName>,
}

impl Pinned {
    pub fn pin_state(&self) -> PinState {
        let (server, store) =
            (self.session.server().to_owned(), self.store.as_ref().map(|it| it.name.clone()));
        PinState { server, status: self.status.clone(), store }
    }
}

impl Replicas {
    /// All replicas that need asking, on none of which another INSERT of weir's was running.
    /// `own_insert` is the query id of the caller's open INSERT, which must show.
    pub async fn survey(&self, from: &PinState, own_insert: Option<&str>) -> Result<Survey, Error> {
        self.survey_beside(from, own_insert, true).await
    }

    /// As [`Self::survey`], for a caller whose INSERT may be open on another shard.
    pub async fn survey_from_afar(
        &self,
        from: &PinState,
        own_insert: Option<&str>,
    ) -> Result<Survey, Error> {
        self.survey_beside(from, own_insert, false).await
    }

    async fn survey_beside(
        &self,
        from: &PinState,
        own_insert: Option<&str>,
        shows: bool,
    ) -> Result<Survey, Error> {
        let (mut survey, absent) = self.gather(from).await?;
        if absent > 0 {
            self.excuse_absent(&mut survey).await?;
        }
        survey
            .rule_out_other_inserts(&self.keyed_table().query_id_prefix(), own_insert, shows)
            .await?;
        if absent > 0 {
            // Another INSERT that ended just now may have left its part on the absent replica
            // alone.
            self.excuse_absent(&mut survey).await?;
        }
        Ok(survey)
    }

    /// Enough replicas to include a holder of every part that has two copies. Unlike a survey,
    /// they say nothing of rows that are still on their way.
    pub async fn quorum(&self, from: &PinState) -> Result<Survey, Error> {
        let (mut survey, absent) = self.gather(from).await?;
        if absent > 1 || survey.sessions.is_empty() {
            self.excuse_absent(&mut survey).await?;
        }
        Ok(survey)
    }

    /// Whether any replica runs an INSERT whose query id starts with `prefix`. It is an error if a
    /// replica that could does not answer.
    pub async fn runs_insert(&self, prefix: &str) -> Result<bool, Error> {
        let pin_state = self.pinned().await?.pin_state();
        let running = self.everyone(&pin_state).await?.running_inserts().await?;
        Ok(running.iter().any(|id| id.starts_with(prefix)))
    }

    /// Every replica on which an INSERT could run.
    pub async fn everyone(&self, from: &PinState) -> Result<Survey, Error> {
        let (mut survey, absent) = self.gather(from).await?;
        if absent > 0 {
            self.excuse_absent(&mut survey).await?;
        }
        Ok(survey)
    }

    /// One session for each replica that answers, and how many do not.
    async fn gather(&self, from: &PinState) -> Result<(Survey, usize), Error> {
        let mut survey = Survey {
            table: from.store.as_ref().unwrap_or(&self.table).clone(),
            sessions: Vec::new(),
        };
        let Some(pinned) = &from.status else {
            survey.sessions.push(self.cluster.session(&|name| name == from.server).await?);
            return Ok((survey, 0));
        };
        let (mut seen, mut statuses) = (Vec::new(), Vec::<ReplicaStatus>::new());
        let mut total = pinned.total;
        // The search for a replica that is known to be gone would cost every survey a timeout.
        while statuses.len() < total && self.excuse(&survey, &statuses).is_err() {
            let unseen = |name: &str| !seen.iter().any(|other| other == name);
            let Ok(mut session) = self.cluster.session(&unseen).await else { break };
            seen.push(session.server().to_owned());
            match session.replica_status(&survey.table).await {
                Ok(status)
                    if status.keeper_path == pinned.keeper_path
                        && statuses.iter().all(|other| other.name != status.name) =>
                {
                    total = total.max(status.total);
                    statuses.push(status);
                    survey.sessions.push(session);
                }
                Ok(_) | Err(Error::NoTable | Error::Unreachable(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok((survey, total - statuses.len()))
    }

    async fn excuse_absent(&self, present: &mut Survey) -> Result<(), Error> {
        let asked = Instant::now();
        let statuses = present.statuses().await?;
        let survivors = Survivors::new(present.servers(), &statuses);
        self.absence.note(survivors, asked, &self.cluster, &present.table);
        self.excuse(present, &statuses).map_err(|why| present.incomplete(why))
    }

    /// A replica need not be asked once it has been inactive for longer than an INSERT can live,
    /// and the others have fetched all that it ever committed.
    fn excuse(&self, present: &Survey, statuses: &[ReplicaStatus]) -> Result<(), &'static str> {
        let survivors = Survivors::new(present.servers(), statuses)
            .ok_or("and Keeper does not show the others as inactive")?;
        if self.absence.length(&survivors) <= self.insert_life + self.insert_life / 2 {
            return Err("and an INSERT may still live on another");
        }
        if statuses.iter().any(|status| status.to_fetch > 0) {
            return Err("and they have parts left to fetch");
        }
        Ok(())
    }
}
