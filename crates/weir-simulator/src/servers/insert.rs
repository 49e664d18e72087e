//! The life of an INSERT on the server, which does not depend on its client staying.

use weir_columns::Block;
use weir_upstream::{Error, Insert};
use weir_wire::{Code, Exception};

use super::table::{Part, Standing};
use crate::row::{Flaw, Row};
use crate::world::{Time, World, any};

/// How long the server waits for the next packet.
const RECEIVE_TIMEOUT: Time = 5000;
/// Keeper applies a commit of unknown status within this time, or never.
const LATE_COMMIT_MAX: Time = 7000;
const LONG_ABSENCE: Time = 100_000;
const RETRIABLE_CODES: [i32; 6] = [202, 241, 242, 252, 319, 999];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trap {
    /// A retriable error, with nothing stored.
    Refuse,
    /// Error 319, and Keeper commits the part after the query has ended.
    LateCommit,
    /// Error 319, and the part stays readable on one replica without ever being committed.
    Phantom,
    /// Likewise, and then the replica is isolated for long enough to be excused.
    PhantomAndAway,
    /// The table takes the rows, and the view runs out of memory.
    ViewFails,
}

enum Phase {
    Open { silent_at: Time },
    Sent { due: Time },
    Committed { quorum_timeout: Time },
}

pub(crate) struct Query {
    pub insert: Insert,
    pub replica: usize,
    table: usize,
    dies_at: Time,
    rows: Vec<Row>,
    phase: Phase,
}

impl Query {
    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open { .. })
    }
}

pub(super) fn refusal(code: i32, message: &str) -> Error {
    Exception::new(Code(code), message).into()
}

impl World {
    pub(super) fn open_insert(&mut self, replica: usize, insert: &Insert) -> Result<Block, Error> {
        let header = Block::new(self.fields(insert.columns.iter())?);
        if !self.servers.replicas[replica].has_keeper(self.now) {
            return Err(refusal(242, "Table is in readonly mode"));
        }
        self.servers.running.push(Query {
            insert: insert.clone(),
            replica,
            table: self.servers.current(),
            dies_at: self.now + insert.life.as_millis() as Time,
            rows: Vec::new(),
            phase: Phase::Open { silent_at: self.now + RECEIVE_TIMEOUT },
        });
        Ok(header)
    }

    fn open_query(&mut self, id: &str) -> Option<&mut Query> {
        self.servers.running.iter_mut().find(|of| of.insert.query_id == id && of.is_open())
    }

    pub fn is_open(&mut self, id: &str) -> bool {
        self.open_query(id).is_some()
    }

    pub(super) fn keep_alive(&mut self, id: &str) {
        let silent_at = self.now + RECEIVE_TIMEOUT;
        if let Some(query) = self.open_query(id) {
            query.phase = Phase::Open { silent_at };
        }
    }

    pub(super) fn send_block(&mut self, id: &str, block: Option<&Block>) {
        let rows = block.map_or(Vec::new(), |block| self.recognise(block));
        let due = self.now + any(&[1, 1, 1, 30, 300]);
        if let Some(query) = self.open_query(id) {
            (query.rows, query.phase) = (rows, Phase::Sent { due });
        }
    }

    /// A closed connection ends an INSERT only while that waits for data.
    pub(super) fn hang_up(&mut self, id: &str) {
        self.servers.running.retain(|of| of.insert.query_id != id || !of.is_open());
    }

    pub(super) fn outcome(&mut self, id: &str) -> Option<Result<(), Error>> {
        let at = self.servers.ended.iter().position(|(other, _)| other == id)?;
        Some(self.servers.ended.swap_remove(at).1)
    }

    pub fn kill_inserts(&mut self, replica: usize) {
        for query in self.servers.running.extract_if(.., |query| query.replica == replica) {
            let cancelled = Err(refusal(394, "Query was cancelled"));
            self.servers.ended.push((query.insert.query_id, cancelled));
        }
    }

    pub(super) fn advance_inserts(&mut self) {
        for mut query in std::mem::take(&mut self.servers.running) {
            let too_old = || Err(refusal(159, "Timeout exceeded"));
            match self.step(&mut query).or_else(|| (self.now >= query.dies_at).then(too_old)) {
                Some(outcome) => {
                    self.note(format_args!("an INSERT on r{} ends: {outcome:?}", query.replica));
                    self.servers.ended.push((query.insert.query_id, outcome));
                }
                None => self.servers.running.push(query),
            }
        }
    }

    /// Returns the outcome once there is one.
    fn step(&mut self, query: &mut Query) -> Option<Result<(), Error>> {
        let replica = &self.servers.replicas[query.replica];
        match query.phase {
            Phase::Open { silent_at } => {
                (self.now >= silent_at).then(|| Err(refusal(209, "Timeout while receiving data")))
            }
            Phase::Sent { .. } if query.rows.is_empty() => Some(Ok(())),
            Phase::Sent { due } => {
                let due = due.max(replica.stalled_until).max(replica.isolated_until);
                if due > self.now || due >= query.dies_at {
                    return None;
                }
                if let Err(error) = self.write(query) {
                    return Some(Err(error));
                }
                let quorum_timeout = self.now + query.insert.life.as_millis() as Time / 2;
                query.phase = Phase::Committed { quorum_timeout };
                self.step(query)
            }
            Phase::Committed { .. } if self.has_quorum(query) => Some(self.push_to_view(query)),
            Phase::Committed { quorum_timeout } => (self.now >= quorum_timeout)
                .then(|| Err(refusal(319, "Timeout while waiting for quorum"))),
        }
    }

    fn write(&mut self, query: &Query) -> Result<(), Error> {
        if query.rows.iter().any(|row| row.flaw == Some(Flaw::BreaksConstraint)) {
            return Err(refusal(469, "Constraint is violated"));
        }
        if !self.servers.replicas[query.replica].has_keeper(self.now) {
            return Err(refusal(242, "Table is in readonly mode"));
        }
        if self.servers.active(self.now) < query.insert.copies {
            return Err(refusal(285, "Too few live replicas"));
        }
        let trap = self.servers.replicas[query.replica].trap.take_if(|of| *of != Trap::ViewFails);
        if trap == Some(Trap::Refuse) {
            return Err(refusal(any(&RETRIABLE_CODES), "Try again"));
        }
        self.check_token(&query.insert.token, &query.rows);
        let part = self.part(query, trap);
        let table = &mut self.servers.tables[query.table];
        if table.remembers(&part.token, self.scenario.window) {
            return Ok(());
        }
        table.parts.push(part);
        let at = table.parts.len() - 1;
        if trap == Some(Trap::PhantomAndAway) {
            let replica = self.servers.replicas[query.replica].leave_keeper(self.now);
            replica.isolated_until = self.now + LONG_ABSENCE;
        }
        if trap.is_some() {
            return Err(refusal(319, "Unknown status of insert"));
        }
        self.commit(query.table, at);
        Ok(())
    }

    fn part(&self, query: &Query, trap: Option<Trap>) -> Part {
        let late = (trap == Some(Trap::LateCommit)).then(|| fastrand::u64(..LATE_COMMIT_MAX));
        let fetch_at = |_| self.now + any(&[1, 1, 1, 1, 20, 400]);
        Part {
            query_id: query.insert.query_id.clone(),
            token: query.insert.token.clone(),
            rows: query.rows.clone(),
            standing: Standing::Phantom(late.map(|delay| self.now + delay)),
            holders: 1 << query.replica,
            past_holders: 1 << query.replica,
            fetch_at: (0..self.scenario.replicas).map(fetch_at).collect(),
            stray: query.table != self.servers.current(),
            beyond_window: false,
        }
    }

    /// A block that is dropped as a duplicate succeeds at once, wherever its original is.
    fn has_quorum(&self, query: &Query) -> bool {
        let mut parts = self.servers.tables[query.table].parts.iter();
        let own = parts.rfind(|part| part.query_id == query.insert.query_id);
        own.is_none_or(|part| part.holders.count_ones() as usize >= query.insert.copies)
    }

    fn push_to_view(&mut self, query: &Query) -> Result<(), Error> {
        if !self.scenario.has_views {
            return Ok(());
        }
        let trap = &mut self.servers.replicas[query.replica].trap;
        let code = if query.rows.iter().any(|row| row.flaw == Some(Flaw::BreaksView)) {
            395
        } else if trap.take_if(|trap| *trap == Trap::ViewFails).is_some() {
            241
        } else {
            let serials = query.rows.iter().map(|row| row.serial);
            self.servers.tables[query.table].viewed.extend(serials);
            return Ok(());
        };
        if query.insert.ignore_view_errors {
            return Ok(());
        }
        Err(refusal(code, "It failed: while pushing to view db.report"))
    }
}
