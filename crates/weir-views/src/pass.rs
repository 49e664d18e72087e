//! What delivery asks of the reports. A simulator can stand in for all of it.

use std::collections::BTreeSet;

use async_trait::async_trait;
use weir_columns::Block;
use weir_upstream::{Error, TableName};

use crate::lock::Lock;

#[async_trait]
pub trait Reports: Send + Sync {
    /// Reads the lineage of a table on the replica `server`, where the pass then runs.
    async fn begin(&self, server: &str, table: &TableName) -> Result<Box<dyn Pass>, Error>;
}

/// Work on the reports of one table, under one lock.
#[async_trait]
pub trait Pass: Send + Sync {
    /// The tables that the lock must cover.
    fn sources(&self) -> Vec<TableName>;
    fn targets(&self) -> Vec<TableName>;
    /// Those of both that are replicated.
    fn replicated(&self) -> Vec<TableName>;
    /// The names of the table's partitions.
    async fn partitions(&self) -> Result<Vec<String>, Error>;
    /// The current rows that agree with one of `identities`, in the columns that the views read,
    /// and the names of their partitions.
    async fn current_rows(&self, identities: &Block) -> Result<(Block, Vec<String>), Error>;
    /// An error means that the servers cannot be asked now.
    async fn run(&self, lock: &Lock, work: &Work<'_>) -> Result<Outcome, Error>;
}

/// Rows about which a report may be wrong.
#[derive(Clone, Copy)]
pub struct Doubt<'a> {
    pub kind: DoubtKind,
    pub rows: &'a Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DoubtKind {
    /// They were sent, and a view may lack them, or have them although the table does not.
    Sent,
    /// They were sent although a view refuses them.
    Refused,
    /// They are not current, or are about to be replaced, and a view may still count them.
    Superseded,
    /// They were in doubt, and were sent again. A view may have them from both times.
    Resent,
}

/// Doubts come newest first.
pub enum Work<'a> {
    /// Takes the current rows with these identities out of the reports. They are the first doubt.
    Retract { identities: &'a Block, doubts: &'a [Doubt<'a>] },
    /// Recomputes the groups of the doubts' rows, where those rows explain a difference. With
    /// `fills`, also the others if all are short and nothing hints at history: another instance's
    /// gap may be in them too.
    Heal { doubts: &'a [Doubt<'a>], fills: bool },
    /// Compares the groups that a partition of the table feeds. With `fills`, it recomputes them if
    /// all that differ are short.
    Check { partition: &'a str, fills: bool },
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub problems: Vec<Problem>,
    /// The doubts, by their place, whose rows a view still refuses.
    pub refused: BTreeSet<usize>,
    /// The table's partitions that were written around weir at the moment of a swap.
    pub raced: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub kind: ProblemKind,
    pub target: TableName,
    pub reason: String,
    /// How many groups it concerns. 1 if that is not known.
    pub groups: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    /// Another try may succeed.
    Busy,
    /// The same, where the cause need never end: somebody's INSERTs, a mutation, or a lack of memory.
    Contended,
    /// A grant is missing, or the server refuses the recomputation.
    Blocked,
    /// The view still throws for some rows, and has all others.
    RefusedRows,
    /// The table does not reproduce some groups, so they were left as they are.
    Unexplained,
    /// The view cannot be recomputed.
    Inexact,
}

impl Outcome {
    pub fn is_busy(&self) -> bool {
        self.has(ProblemKind::Busy) || self.has(ProblemKind::Contended)
    }

    pub fn has(&self, kind: ProblemKind) -> bool {
        self.problems.iter().any(|problem| problem.kind == kind)
    }
}
