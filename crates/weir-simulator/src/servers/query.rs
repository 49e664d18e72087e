//! An INSERT that runs on a replica.

use weir_columns::Block;
use weir_upstream::{Delete, Insert, KEEPER_RETRY_PAUSE};

use super::trap::{Target, Trap};
use crate::row::Row;
use crate::time::Time;

/// A replica, and an id that is unique on it.
pub(crate) type QueryId<'a> = (usize, &'a str);

#[derive(Clone, Copy)]
pub(crate) enum Phase {
    Open {
        silent_at: Time,
    },
    Sent {
        due: Time,
    },
    Writing,
    /// Keeper may or may not have the latest part.
    Reconnecting,
    AwaitingQuorum,
}

/// What a query does that is no INSERT into the table.
#[derive(Clone)]
pub(crate) enum Statement {
    /// An INSERT into the change log, with its rows once they have come.
    Log(Block),
    Delete(Delete),
    /// A delete that waits for the mutation with this number.
    Mutating(usize),
}

pub(crate) struct Query {
    pub(super) statement: Option<Statement>,
    pub insert: Insert,
    pub host: usize,
    pub replica: usize,
    pub(super) table: usize,
    pub(super) dies_at: Time,
    /// When its retries run out, once it has found Keeper gone.
    pub(super) gives_up_at: Time,
    pub(super) sent_at: Time,
    pub(super) rows: Vec<Row>,
    pub(super) phase: Phase,
    pub(super) target: Target,
    /// The rows of each part that the target has yet to get, last first.
    pub(super) unwritten: Vec<Vec<Row>>,
    pub(super) trap: Option<Trap>,
}

impl Query {
    pub(super) fn id(&self) -> QueryId<'_> {
        (self.replica, &self.insert.query_id)
    }

    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open { .. })
    }

    pub(super) fn waits_for_keeper(&self) -> bool {
        matches!(self.phase, Phase::Sent { .. } | Phase::Writing | Phase::Reconnecting)
    }

    pub(super) fn start_retries(&mut self, now: Time) {
        let patience = self.insert.keeper_retries * KEEPER_RETRY_PAUSE.as_millis() as Time;
        self.gives_up_at = self.gives_up_at.min(now + patience);
    }
}
