//! Finds the rows that the server refuses, by dry runs of ever smaller sets of them.
//!
//! A set is halved between its INSERTs for as long as it has several, so a good INSERT never shares
//! the fate of a bad one. The search inside INSERTs is bounded. What is still refused when it ends
//! counts as refused whole, as all of such an INSERT would have been without weir.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_columns::Block;
use weir_journal::Seq;
use weir_upstream::{ClientContext, Computation, DryRun, Error, Pinned, TableName};
use weir_wire::{Code, Exception};

use crate::context::blocking;
use crate::fault::{Fault, may_blame_rows};

/// How often one search may halve the rows of single INSERTs.
const DRY_RUN_SPLITS_MAX: usize = 512;
/// The same where each trial is an INSERT, and may make a part.
const INSERT_SPLITS_MAX: usize = 32;
/// An INSERT is not searched if this many of its rows, picked at random, are all refused.
const SAMPLES: usize = 16;

/// Rows by their place in a block, each with the server's reason.
pub(crate) type BadRows = Vec<(usize, Arc<Exception>)>;

/// Halves sets of rows, within a bound.
pub(crate) struct Bisection {
    splits_left: usize,
}

impl Default for Bisection {
    fn default() -> Self {
        Self { splits_left: INSERT_SPLITS_MAX }
    }
}

impl Bisection {
    /// `seqs` has the record of each row. Rows of one key fall into the halves in the order of
    /// their acknowledgement. `None` if the set is not to be split any further.
    pub fn split(&mut self, rows: &[usize], seqs: &[Seq]) -> Option<[Vec<usize>; 2]> {
        let records = records(rows, seqs);
        if let [_, _, ..] = records[..] {
            let middle = records[records.len() / 2];
            return Some(rows.iter().partition::<Vec<_>, _>(|row| seqs[**row] < middle).into());
        }
        self.splits_left = self.splits_left.checked_sub(1).filter(|_| rows.len() > 1)?;
        let (first, second) = rows.split_at(rows.len().div_ceil(2));
        Some([first.to_vec(), second.to_vec()])
    }
}

fn records(rows: &[usize], seqs: &[Seq]) -> Vec<Seq> {
    let mut records: Vec<_> = rows.iter().map(|row| seqs[*row]).collect();
    records.sort_unstable();
    records.dedup();
    records
}

/// Rows to put to the server.
#[derive(Clone, Copy)]
pub(crate) struct Trial<'a> {
    pub name: &'a TableName,
    pub client: &'a ClientContext,
    pub block: &'a Block,
    pub computation: Computation<'a>,
}

impl Trial<'_> {
    pub async fn run(&self, pinned: &mut Pinned) -> Result<Block, Error> {
        let Self { name, client, block, computation } = *self;
        pinned
            .session
            .dry_run(&DryRun { name, table: &pinned.table, client, block, computation })
            .await
    }

    /// For [`Computation::PartitionIds`].
    pub async fn partition_ids(&self, pinned: &mut Pinned) -> Result<Vec<String>, Error> {
        let answer = self.run(pinned).await?;
        let id = |row| Some(String::from_utf8_lossy(answer.columns.first()?.scalar(row)?).into());
        let ids: Option<_> = (0..self.block.rows()).map(id).collect();
        ids.ok_or(Error::Protocol("a partition has no id".into()))
    }

    /// `seqs` has the record of each row. No row is to blame if the server refuses the computation
    /// even without rows.
    pub async fn bad_rows(&self, pinned: &mut Pinned, seqs: &[Seq]) -> Result<BadRows, Fault> {
        let (all, mut bad_rows) = (Vec::from_iter(0..seqs.len()), Vec::new());
        let Some(reason) = self.refusal(pinned, &all, &mut bad_rows).await? else {
            return Ok(bad_rows);
        };
        if self.refusal(pinned, &[], &mut bad_rows).await?.is_some() {
            return Ok(bad_rows);
        }
        let mut bisection = Bisection { splits_left: DRY_RUN_SPLITS_MAX };
        let mut refused = vec![(all, reason, false)];
        while let Some((rows, reason, was_sampled)) = refused.pop() {
            let is_one_record = rows.iter().all(|row| seqs[*row] == seqs[rows[0]]);
            let samples = is_one_record
                && !was_sampled
                && rows.len() > 2 * SAMPLES
                && bisection.splits_left > 0;
            let is_hopeless = samples && self.refuses_samples(pinned, &rows).await?;
            let halves = if is_hopeless { None } else { bisection.split(&rows, seqs) };
            if halves.is_none() {
                bad_rows.extend(rows.into_iter().map(|row| (row, reason.clone())));
            }
            for half in halves.into_iter().flatten() {
                let reason = self.refusal(pinned, &half, &mut bad_rows).await?;
                refused.extend(reason.map(|reason| (half, reason, is_one_record)));
            }
        }
        bad_rows.sort_by_key(|(row, _)| *row);
        Ok(bad_rows)
    }

    async fn refuses_samples(&self, pinned: &mut Pinned, rows: &[usize]) -> Result<bool, Fault> {
        for _ in 0..SAMPLES {
            let row = [rows[fastrand::usize(..rows.len())]];
            if self.refusal(pinned, &row, &mut Vec::new()).await?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Why the server refuses these rows. If it only finds that some break a constraint, it says
    /// which, and they are added to `bad_rows`.
    async fn refusal(
        &self,
        pinned: &mut Pinned,
        rows: &[usize],
        bad_rows: &mut BadRows,
    ) -> Result<Option<Arc<Exception>>, Fault> {
        let part = (rows.len() < self.block.rows()).then(|| blocking(|| self.block.take(rows)));
        let answer =
            match (Trial { block: part.as_ref().unwrap_or(self.block), ..*self }).run(pinned).await
            {
                Ok(answer) => answer,
                Err(error) => {
                    return may_blame_rows(&error)
                        .map(|why| Some(Arc::new(why.clone())))
                        .ok_or(error.into());
                }
            };
        if let (Computation::Table, Some(broken)) = (self.computation, answer.columns.first()) {
            let reasons = Vec::from_iter(
                pinned.table.constraints.iter().map(|constraint| self.violation(constraint)),
            );
            let reason = |at| reasons.get(usize::try_from(broken.integer(at, false)? - 1).ok()?);
            bad_rows.extend(
                rows.iter().enumerate().filter_map(|(at, row)| Some((*row, reason(at)?.clone()))),
            );
        }
        Ok(None)
    }

    fn violation(&self, (name, check): &(String, String)) -> Arc<Exception> {
        let message = format!(
            "Constraint `{name}` for table {} is violated. Expression: ({check})",
            self.name
        );
        Arc::new(Exception::new(Code::VIOLATED_CONSTRAINT, message))
    }
}

/// In which of several INSERTs each row goes, so that the bad rows are sent apart from the good:
/// they go in the odd-numbered ones. Rows with the same `identity` stay in their order.
pub(crate) fn separate<K: Ord>(
    rows: usize,
    bad_rows: &BadRows,
    identity: impl Fn(usize) -> Option<K>,
) -> Vec<usize> {
    let (mut bad_rows, mut latest) = (bad_rows.iter().peekable(), BTreeMap::new());
    let number = |row| {
        let is_bad = bad_rows.next_if(|(bad_row, _)| *bad_row == row).is_some();
        let identity = identity(row);
        let earliest: usize =
            identity.as_ref().and_then(|identity| latest.get(identity)).copied().unwrap_or(0);
        let number = earliest + usize::from((earliest % 2 == 1) != is_bad);
        latest.extend(identity.filter(|_| number > 0).map(|identity| (identity, number)));
        number
    };
    (0..rows).map(number).collect()
}

/// The rows that have each number, by number.
pub(crate) fn members(numbers: &[usize]) -> BTreeMap<usize, Vec<usize>> {
    let mut members = BTreeMap::<_, Vec<_>>::new();
    numbers
        .iter()
        .enumerate()
        .for_each(|(row, number)| members.entry(*number).or_default().push(row));
    members
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inserts_are_always_parted_and_the_rows_of_one_only_within_the_bound() {
        let (mut bisection, seqs) = (Bisection { splits_left: 1 }, [7, 9, 7, 8, 7]);
        assert_eq!(bisection.split(&[0, 2, 4], &seqs), Some([vec![0, 2], vec![4]]));
        assert_eq!(bisection.split(&[0, 2], &seqs), None);
        assert_eq!(bisection.split(&[0, 1, 2, 3], &seqs), Some([vec![0, 2], vec![1, 3]]));
    }

    #[test]
    fn no_row_overtakes_a_bad_row_with_its_identity() {
        let reason = Arc::new(Exception::new(Code(6), ""));
        let bad_rows = vec![(1, reason.clone()), (4, reason)];
        let identities = ['a', 'a', 'b', 'a', 'a', 'b'];
        assert_eq!(separate(6, &bad_rows, |row| Some(identities[row])), [0, 1, 0, 2, 3, 0]);
        assert_eq!(separate(6, &bad_rows, |_| None::<()>), [0, 1, 0, 0, 1, 0]);
    }
}
