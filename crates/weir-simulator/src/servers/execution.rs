//! What an INSERT does with its block.
//!
//! It commits a part for each partition of the table, waits for their quorum, and then does the
//! same for the view. A block that the table drops as a duplicate still goes to the view.

use weir_upstream::Error;
use weir_wire::Code;

use super::errors::{read_only, refusal, unknown_status};
use super::query::{Phase, Query, Statement};
use super::trap::{Target, Trap};
use crate::random::{any, one_in};
use crate::row::{Flaw, Row};
use crate::time::Time;
use crate::world::World;

const RETRIABLE_CODES: [Code; 6] = [
    Code::TOO_MANY_SIMULTANEOUS_QUERIES,
    Code::MEMORY_LIMIT_EXCEEDED,
    Code::TABLE_IS_READ_ONLY,
    Code::TOO_MANY_PARTS,
    Code::UNKNOWN_STATUS_OF_INSERT,
    Code::KEEPER_EXCEPTION,
];

impl World {
    /// Takes the INSERT as far as it can go by now. True once it is complete.
    pub(super) fn step(&mut self, query: &mut Query) -> Result<bool, Error> {
        loop {
            let replica = &self.servers.replicas[query.replica];
            let ready_at = replica.stalled_until.max(replica.keeper_back_at());
            if query.waits_for_keeper() && !replica.has_keeper(self.now) {
                query.start_retries(self.now);
            }
            let end = query.dies_at.min(query.gives_up_at);
            let is_past = |time: Time| time <= self.now && time < end;
            match query.phase {
                Phase::Open { silent_at } if self.now >= silent_at => {
                    return Err(refusal(Code::SOCKET_TIMEOUT, "Timeout while receiving data"));
                }
                Phase::Sent { .. } if query.rows.is_empty() && query.statement.is_none() => {
                    return Ok(true);
                }
                Phase::Sent { due } if query.statement.is_some() && is_past(due.max(ready_at)) => {
                    return self.run_statement(query);
                }
                Phase::Sent { due } if is_past(due.max(ready_at)) => self.start_table(query)?,
                Phase::Writing if is_past(ready_at) => self.write_next(query)?,
                Phase::Reconnecting if is_past(ready_at) => {
                    self.verify_commit(query);
                    query.phase = Phase::Writing;
                }
                Phase::AwaitingQuorum if self.has_quorum(query) => {
                    self.check_replica_stayed(query)?;
                    if query.target == Target::View || !self.scenario.has_views {
                        return Ok(true);
                    }
                    self.start_view(query)?;
                }
                Phase::Reconnecting if self.now >= query.gives_up_at => {
                    return Err(unknown_status());
                }
                Phase::Sent { .. } | Phase::Writing if self.now >= query.gives_up_at => {
                    return Err(read_only());
                }
                _ => return Ok(false),
            }
        }
    }

    fn run_statement(&mut self, query: &mut Query) -> Result<bool, Error> {
        query.trap = query.trap.or(self.servers.replicas[query.replica].trap.take());
        match query.statement.clone() {
            _ if query.trap == Some(Trap::Refuse) => {
                Err(refusal(any(&RETRIABLE_CODES), "Try again"))
            }
            Some(Statement::Log(rows)) => self.write_log(query, &rows),
            Some(Statement::Delete(delete)) => {
                query.statement = Some(Statement::Mutating(self.submit_delete(query, &delete)?));
                Ok(!delete.waits)
            }
            Some(Statement::Mutating(mutation)) => Ok(self.is_mutated(query, mutation)),
            None => Ok(true),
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
        self.refuse_flawed(&query.rows, Flaw::BreaksView)?;
        if query.trap == Some(Trap::ViewFails) {
            return Err(refusal(Code::MEMORY_LIMIT_EXCEEDED, "Memory limit exceeded"));
        }
        query.unwritten = vec![query.rows.clone()];
        Ok(())
    }

    fn write_next(&mut self, query: &mut Query) -> Result<(), Error> {
        query.gives_up_at = Time::MAX;
        let Some(rows) = query.unwritten.pop() else {
            query.phase = Phase::AwaitingQuorum;
            return Ok(());
        };
        if self.servers.active(self.now) < query.insert.copies {
            return Err(refusal(Code::TOO_FEW_LIVE_REPLICAS, "Too few live replicas"));
        }
        self.write_part(query, rows)
    }

    /// A quorum fails once the replica has announced itself to Keeper anew, which it may not have
    /// done yet when a retry gets through. A direct INSERT asks for no quorum, and goes on.
    fn check_replica_stayed(&self, query: &Query) -> Result<(), Error> {
        let has_left = self.servers.replicas[query.replica].keeper_back_at() > query.sent_at;
        if query.insert.copies > 1 && has_left && !one_in(4) {
            return Err(refusal(
                Code::UNKNOWN_STATUS_OF_INSERT,
                "Replica became inactive while waiting for quorum",
            ));
        }
        Ok(())
    }

    /// A block that is dropped as a duplicate succeeds at once, wherever its original is.
    fn has_quorum(&mut self, query: &Query) -> bool {
        let parts = self.servers.target(query.table, query.target).parts.iter();
        let mut own = parts.filter(|part| part.query_id == query.insert.query_id);
        own.all(|part| part.holders.count_ones() as usize >= query.insert.copies)
    }

    /// The message quotes the row's value, which can be any text.
    pub fn refuse_flawed(&self, rows: &[Row], flaw: Flaw) -> Result<(), Error> {
        let applies = flaw != Flaw::BreaksView || !self.servers.view_mended;
        let Some(row) = rows.iter().find(|row| applies && row.flaw == Some(flaw)) else {
            return Ok(());
        };
        let codes = self.scenario.refusal_codes;
        let value = if row.serial % 3 == 2 { "while pushing to view" } else { "x" };
        Err(refusal(Code(codes[row.serial % codes.len()]), &format!("Cannot take '{value}'")))
    }
}
