//! The life of an INSERT on the server, which does not depend on its client staying.
//!
//! It commits a part for each partition of the table, waits for their quorum, and then does the
//! same for the view. A block that the table drops as a duplicate still goes to the view.

use weir_columns::Block;
use weir_upstream::{Error, Insert};
use weir_wire::{Code, Exception};

use super::commit::unknown_status;
use super::trap::{Target, Trap};
use crate::row::{Flaw, Row};
use crate::world::{Time, World, any};

/// How long the server waits for the next packet.
const RECEIVE_TIMEOUT: Time = 5000;
const RETRIABLE_CODES: [i32; 6] = [202, 241, 242, 252, 319, 999];

#[derive(Clone, Copy)]
pub(super) enum Phase {
    Open {
        silent_at: Time,
    },
    Sent {
        due: Time,
    },
    Writing,
    /// Keeper may or may not have the latest part.
    Reconnecting,
    AwaitingQuorum {
        timeout: Time,
    },
}

pub(crate) struct Query {
    pub insert: Insert,
    pub replica: usize,
    pub(super) table: usize,
    pub(super) dies_at: Time,
    rows: Vec<Row>,
    pub(super) phase: Phase,
    pub(super) target: Target,
    /// The rows of each part that the target has yet to get, last first.
    pub(super) unwritten: Vec<Vec<Row>>,
    pub(super) trap: Option<Trap>,
    /// Set if it fails where the clients' own INSERTs would have reached the view.
    pub(super) avoidable: bool,
}

impl Query {
    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open { .. })
    }
}

pub(crate) fn refusal(code: i32, message: &str) -> Error {
    Exception::new(Code(code), message).into()
}

impl World {
    pub(super) fn open_insert(&mut self, replica: usize, insert: &Insert) -> Result<Block, Error> {
        let header = Block::new(self.fields(insert.columns.iter())?);
        if !self.servers.replicas[replica].has_keeper(self.now) {
            return Err(read_only());
        }
        self.servers.running.push(Query {
            insert: insert.clone(),
            replica,
            table: self.servers.current(),
            dies_at: self.now + insert.life.as_millis() as Time,
            rows: Vec::new(),
            phase: Phase::Open { silent_at: self.now + RECEIVE_TIMEOUT },
            target: Target::Table,
            unwritten: Vec::new(),
            trap: None,
            avoidable: false,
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

    pub fn end_inserts(&mut self, replica: usize, error: &Error) {
        let doomed = self.servers.running.extract_if(.., |query| query.replica == replica);
        for query in doomed.collect::<Vec<_>>() {
            self.end(query, Err(error.clone()));
        }
    }

    pub(super) fn advance_inserts(&mut self) {
        for mut query in std::mem::take(&mut self.servers.running) {
            match self.step(&mut query) {
                Ok(false) if self.now < query.dies_at => self.servers.running.push(query),
                Ok(false) if matches!(query.phase, Phase::Reconnecting) => {
                    self.end(query, Err(unknown_status()));
                }
                Ok(false) => self.end(query, Err(refusal(159, "Timeout exceeded"))),
                outcome => self.end(query, outcome.map(drop)),
            }
        }
    }

    fn end(&mut self, query: Query, mut outcome: Result<(), Error>) {
        let Query { insert, table, target, .. } = query;
        self.note(format_args!("an INSERT on r{} ends: {outcome:?}", query.replica));
        for part in &mut self.servers.target(table, target).parts {
            part.pre_active &= part.query_id != insert.query_id;
        }
        if outcome.is_err() && !query.avoidable {
            self.history.interrupted.insert(insert.query_id.clone());
        }
        if let (Err(Error::Refused(exception)), Target::View) = (&mut outcome, target) {
            // The end of the query itself comes from outside the view.
            if ![159, 394].contains(&exception.code.0) {
                exception.message += ": while pushing to view db.report";
                outcome = if insert.ignore_view_errors { Ok(()) } else { outcome };
            }
        }
        if query.trap == Some(Trap::LoseReply) {
            outcome = Err(Error::Unreachable("connection reset".into()));
        }
        self.servers.ended.push((insert.query_id, outcome));
    }

    /// Takes the INSERT as far as it can go by now. True once it is complete.
    fn step(&mut self, query: &mut Query) -> Result<bool, Error> {
        loop {
            let replica = &self.servers.replicas[query.replica];
            let patience =
                if query.insert.keeper_retries > 0 { replica.read_only_until } else { 0 };
            let ready_at = replica.stalled_until.max(replica.isolated_until).max(patience);
            let is_past = |time: Time| time <= self.now && time < query.dies_at;
            match query.phase {
                Phase::Open { silent_at } if self.now >= silent_at => {
                    return Err(refusal(209, "Timeout while receiving data"));
                }
                Phase::Sent { .. } if query.rows.is_empty() => return Ok(true),
                Phase::Sent { due } if is_past(due.max(ready_at)) => self.start_table(query)?,
                Phase::Writing if is_past(ready_at) => self.write_next(query)?,
                Phase::Reconnecting if is_past(ready_at) => {
                    self.verify_commit(query);
                    query.phase = Phase::Writing;
                }
                Phase::AwaitingQuorum { .. } if self.has_quorum(query) => {
                    if query.target == Target::View || !self.scenario.has_views {
                        return Ok(true);
                    }
                    self.start_view(query)?;
                }
                Phase::AwaitingQuorum { timeout } if self.now >= timeout => {
                    return Err(refusal(319, "Timeout while waiting for quorum"));
                }
                _ => return Ok(false),
            }
        }
    }

    fn start_table(&mut self, query: &mut Query) -> Result<(), Error> {
        self.refuse_flawed(&query.rows, Flaw::BreaksConstraint)?;
        let own = self.servers.replicas[query.replica].trap.take();
        query.trap = own.or_else(|| self.servers.traps.pop_front());
        if query.trap == Some(Trap::Refuse) {
            return Err(refusal(any(&RETRIABLE_CODES), "Try again"));
        }
        self.check_token(&query.insert.token, &query.rows);
        let mut rest = query.rows.clone();
        while let Some(partition) = rest.first().map(|row| self.scenario.partition_id(row)) {
            let share = rest.extract_if(.., |row| self.scenario.partition_id(row) == partition);
            query.unwritten.insert(0, share.collect());
        }
        query.phase = Phase::Writing;
        Ok(())
    }

    fn start_view(&mut self, query: &mut Query) -> Result<(), Error> {
        (query.target, query.phase) = (Target::View, Phase::Writing);
        // The other rows of the block may come from INSERTs that the view would have taken.
        self.refuse_flawed(&query.rows, Flaw::BreaksView)
            .inspect_err(|_| query.avoidable = true)?;
        if query.trap == Some(Trap::ViewFails) {
            return Err(refusal(241, "Memory limit exceeded"));
        }
        query.unwritten = vec![query.rows.clone()];
        Ok(())
    }

    fn write_next(&mut self, query: &mut Query) -> Result<(), Error> {
        let Some(rows) = query.unwritten.pop() else {
            let timeout = self.now + query.insert.life.as_millis() as Time / 2;
            query.phase = Phase::AwaitingQuorum { timeout };
            return Ok(());
        };
        if !self.servers.replicas[query.replica].has_keeper(self.now) {
            return Err(read_only());
        }
        if self.servers.active(self.now) < query.insert.copies {
            return Err(refusal(285, "Too few live replicas"));
        }
        self.write_part(query, rows)
    }

    /// A block that is dropped as a duplicate succeeds at once, wherever its original is.
    fn has_quorum(&mut self, query: &Query) -> bool {
        let parts = self.servers.target(query.table, query.target).parts.iter();
        let mut own = parts.filter(|part| part.query_id == query.insert.query_id);
        own.all(|part| part.holders.count_ones() as usize >= query.insert.copies)
    }

    /// The message quotes the row's value, which can be any text.
    pub(super) fn refuse_flawed(&self, rows: &[Row], flaw: Flaw) -> Result<(), Error> {
        let Some(row) = rows.iter().find(|row| row.flaw == Some(flaw)) else { return Ok(()) };
        let codes = self.scenario.refusal_codes;
        let value = if row.serial % 3 == 2 { "while pushing to view" } else { "x" };
        Err(refusal(codes[row.serial % codes.len()], &format!("Cannot take '{value}'")))
    }
}

fn read_only() -> Error {
    refusal(242, "Table is in readonly mode")
}
