//! The life of an INSERT on the server, which does not depend on its client staying.

use weir_columns::Block;
use weir_upstream::{Error, Insert};
use weir_wire::Code;

use super::errors::{read_only, refusal, unknown_status};
use super::network::End;
use super::query::{Phase, Query, QueryId, Statement};
use super::trap::{Target, Trap};
use crate::random::any;
use crate::row::cells;
use crate::time::Time;
use crate::world::World;

/// How long the server waits for the next packet.
const RECEIVE_TIMEOUT: Time = 5000;

impl World {
    pub(super) fn open_insert(
        &mut self,
        end: End,
        insert: &Insert,
        statement: Option<Statement>,
    ) -> Result<Block, Error> {
        let End { host, replica, .. } = end;
        let header = match statement {
            Some(Statement::Log(_)) => self.servers.change_log.header(replica)?,
            _ => Block::new(self.fields(insert.columns.iter())?),
        };
        if !self.servers.replicas[replica].has_keeper(self.now) {
            return Err(read_only());
        }
        self.servers.running.push(Query {
            statement,
            insert: insert.clone(),
            host,
            replica,
            table: self.servers.current(),
            dies_at: self.now + insert.life.as_millis() as Time,
            gives_up_at: Time::MAX,
            sent_at: 0,
            rows: Vec::new(),
            phase: Phase::Open { silent_at: self.now + RECEIVE_TIMEOUT },
            target: Target::Table,
            unwritten: Vec::new(),
            trap: None,
        });
        Ok(header)
    }

    fn open_query(&mut self, id: QueryId<'_>) -> Option<&mut Query> {
        self.servers.running.iter_mut().find(|running| running.id() == id && running.is_open())
    }

    pub(super) fn running_inserts(&self, replica: usize) -> Vec<String> {
        let here = self.servers.running.iter().filter(|query| query.replica == replica);
        here.map(|query| query.insert.query_id.clone()).collect()
    }

    pub fn is_open(&mut self, id: QueryId<'_>) -> bool {
        self.open_query(id).is_some()
    }

    pub(super) fn keep_alive(&mut self, id: QueryId<'_>) {
        let silent_at = self.now + RECEIVE_TIMEOUT;
        if let Some(query) = self.open_query(id) {
            query.phase = Phase::Open { silent_at };
        }
    }

    pub(super) fn send_block(&mut self, id: QueryId<'_>, block: Option<&Block>) {
        let is_logged = block.is_some_and(|block| block.position("id").is_none());
        if let Some((query, rows)) = self.open_query(id).zip(block).filter(|_| is_logged) {
            query.statement = Some(Statement::Log(rows.clone()));
        }
        let block = block.filter(|_| !is_logged);
        let rows = block.map_or(Vec::new(), |block| self.recognise(block));
        let stamps = block.map_or(Vec::new(), |block| cells(block, "stamp"));
        for (row, stamp) in rows.iter().zip(stamps) {
            self.servers.stamps.insert((id.1.to_owned(), row.serial), stamp);
        }
        let (now, due) = (self.now, self.now + any(&[1, 1, 1, 30, 300]));
        if let Some(query) = self.open_query(id) {
            (query.rows, query.sent_at, query.phase) = (rows, now, Phase::Sent { due });
        }
    }

    /// A closed connection ends an INSERT only while that waits for data.
    pub(super) fn hang_up(&mut self, id: QueryId<'_>) {
        self.servers.running.retain(|running| running.id() != id || !running.is_open());
    }

    pub(super) fn outcome(&mut self, id: QueryId<'_>) -> Option<Result<(), Error>> {
        let at = self
            .servers
            .ended
            .iter()
            .position(|((replica, other), _)| (*replica, &**other) == id)?;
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
                Ok(false) if matches!(query.phase, Phase::AwaitingQuorum) => {
                    self.end(
                        query,
                        Err(refusal(
                            Code::UNKNOWN_STATUS_OF_INSERT,
                            "Timeout while waiting for quorum",
                        )),
                    );
                }
                Ok(false) => {
                    self.end(query, Err(refusal(Code::TIMEOUT_EXCEEDED, "Timeout exceeded")))
                }
                outcome => self.end(query, outcome.map(drop)),
            }
        }
    }

    fn end(&mut self, query: Query, mut outcome: Result<(), Error>) {
        let Query { insert, table, target, .. } = query;
        self.note(format_args!("an INSERT on r{} ends: {outcome:?}", query.replica));
        for part in &mut self.servers.target(table, target).parts {
            if part.query_id == insert.query_id {
                part.pre_active = false;
                let rows =
                    part.rows.iter().filter(|_| !part.is_committed() && target == Target::Table);
                self.history.uncommitted.extend(rows.map(|row| row.serial));
            }
        }
        if let (Err(Error::Refused(exception)), Target::View) = (&mut outcome, target) {
            // The end of the query itself comes from outside the view.
            if ![Code::TIMEOUT_EXCEEDED, Code::QUERY_WAS_CANCELLED].contains(&exception.code) {
                exception.message += ": while pushing to view db.report";
                outcome = if insert.ignore_view_errors { Ok(()) } else { outcome };
            }
        }
        let has_quorum = insert.copies > 1 && !query.rows.is_empty();
        let has_new_session = self.servers.replicas[query.replica].keeper_back_at() > query.sent_at;
        if outcome.is_ok() && has_quorum && has_new_session {
            outcome = Err(Error::QuorumUnconfirmed);
        }
        if query.trap == Some(Trap::LoseReply) {
            outcome = Err(Error::Unreachable("connection reset".into()));
        }
        self.servers.ended.push(((query.replica, insert.query_id), outcome));
    }
}
