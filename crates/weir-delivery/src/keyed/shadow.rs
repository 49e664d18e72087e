//! Shadow mode: the verdicts that rows would get, with nothing done about them.
//!
//! No row depends on the answers, so they need no open INSERT and no check for rivals, and a
//! failure costs only the count.

use std::time::Duration;

use tokio::time::{Instant, timeout};
use weir_columns::{Block, Column, Field};
use weir_upstream::{Lookup, Pinned};

use super::Keyed;
use super::attempt::indexed;
use super::compared::Compared;
use super::judge::{Judge, Verdict};
use super::keys::{Keys, Scheme};
use crate::DropReason;
use crate::aside::Remark;
use crate::batch::Batch;
use crate::context::{Context, blocking, same_types};
use crate::fault::Fault;
use crate::plan::Group;

/// How long watching may hold up a batch.
const WATCH_TIME_MAX: Duration = Duration::from_secs(10);

impl Keyed {
    /// A verdict for each row of each group. One that waits stands for "unchecked".
    pub async fn watch(
        &mut self,
        context: &Context,
        batch: &Batch,
        groups: &[Group],
    ) -> Vec<Vec<Verdict>> {
        let mut verdicts: Vec<_> =
            groups.iter().map(|group| vec![Verdict::Wait; group.rows.len()]).collect();
        let (started, resting) = (Instant::now(), self.resting());
        let watching = async {
            resting.clone().map_or(Ok(()), |why| Err(Fault::Trouble(why)))?;
            // A session of its own, since the timeout may cut it off.
            let pinned = &mut context.replicas.pinned().await?;
            let scheme = Scheme::new(&self.policy, &pinned.table, pinned.shared_identity())?;
            for (group, verdicts) in groups.iter().zip(&mut verdicts) {
                self.watch_group(context, (pinned, &scheme), (batch, group), verdicts).await?;
            }
            Ok(())
        };
        let slow = |_| Err(Fault::passing("the lookups are too slow"));
        if let Err(fault) = timeout(WATCH_TIME_MAX, watching).await.unwrap_or_else(slow) {
            tracing::debug!(table = %context.name(), ?fault, "rows are forwarded unchecked");
            if resting.is_none() {
                self.rest(&fault, started.elapsed());
            }
            // They reach the table without their fingerprints.
            self.owes_cooling = true;
        }
        verdicts
    }

    /// Counts and logs the verdicts other than `Send`, once their rows are sure to be forwarded.
    pub fn book_watched(&self, context: &Context, batch: &Batch, rows: Vec<(usize, Verdict)>) {
        let mut books = context.books();
        let tally = &mut books.shadow;
        let count = |(row, verdict)| {
            let (counter, reason) = match verdict {
                Verdict::Duplicate => (&mut tally.duplicate, Some(DropReason::Duplicate)),
                Verdict::Stale => (&mut tally.stale, Some(DropReason::Stale)),
                Verdict::Conflict(_) => (&mut tally.conflict, Some(DropReason::Conflict)),
                _ => (&mut tally.unchecked, None),
            };
            *counter += 1;
            Some((row, reason?))
        };
        let dropped = rows.into_iter().filter_map(count).collect();
        drop(books);
        let remark = Remark { key: &self.policy.columns, letter: None, shadow: true };
        context.log_drops(batch, dropped, remark);
    }

    /// Call once the watched rows are in the table.
    pub async fn tend(&mut self, context: &Context, pinned: &mut Pinned) {
        if self.resting().is_none()
            && let Ok(scheme) = Scheme::new(&self.policy, &pinned.table, pinned.shared_identity())
        {
            self.warmer.tend(context, &self.filter, &scheme, &pinned.vantage()).await;
        }
    }

    async fn watch_group(
        &mut self,
        context: &Context,
        (pinned, scheme): (&mut Pinned, &Scheme),
        (batch, group): (&Batch, &Group),
        verdicts: &mut [Verdict],
    ) -> Result<(), Fault> {
        if self.owes_cooling && !self.policy.verify_all {
            self.filter.cool(Duration::ZERO).await?;
            self.owes_cooling = false;
        }
        let table = pinned.table.clone();
        let mut compared = Compared::new(&self.policy, &table, batch, group)?;
        compared.derive(context.name(), pinned, group).await?;
        let judge = Judge::new(&compared, batch, group, 0);
        let keys = blocking(|| scheme.keys(&group.block))?;
        let order = blocking(|| keys.order());
        let runs = keys.runs(&order);
        let new = self.claim(context, (scheme, &keys), &runs).await?;
        let mut suspects = Vec::new();
        for (rows, new) in runs.iter().copied().zip(new) {
            match new {
                true => judge.decide((keys.of(rows[0]), rows), (&[], 1), verdicts),
                false => suspects.push(rows),
            }
        }
        context.metrics.suspects.inc_by(suspects.len() as u64);
        suspects.sort_unstable_by_key(|rows| rows[0]);
        let names: Vec<_> = scheme.fields.iter().map(|field| field.name.as_str()).collect();
        for suspects in suspects.chunks(compared.keys_per_lookup()) {
            let firsts: Vec<_> = suspects.iter().map(|rows| rows[0]).collect();
            let lookup = Lookup {
                keys: scheme.project(&group.block, &firsts)?,
                indexed: indexed(&table, &names),
                columns: compared.columns.clone(),
                current: compared.current.clone(),
            };
            context.metrics.lookups.inc();
            let answer = pinned.session.lookup(context.name(), &lookup).await?;
            if !same_types(&answer, &Block::new(lookup.columns)) {
                return Err(Fault::passing("the table's columns are changing"));
            }
            let stored = blocking(|| scheme.keys(&answer))?;
            let witness = [judge.witness(&answer, &stored)];
            let decide =
                |rows: &&[usize]| judge.decide((keys.of(rows[0]), rows), (&witness, 1), verdicts);
            blocking(|| suspects.iter().for_each(decide));
        }
        let mut twins = runs.iter().filter(|rows| rows.len() > 1);
        twins.try_for_each(|rows| {
            follow_up(&judge, scheme, (group, &compared, &keys), rows, verdicts)
        })
    }
}

/// A row that differs from an earlier one of its batch waits for that to be stored. Here it is
/// judged as if it had been.
fn follow_up(
    judge: &Judge<'_>,
    scheme: &Scheme,
    (group, compared, keys): (&Group, &Compared, &Keys),
    rows: &[usize],
    verdicts: &mut [Verdict],
) -> Result<(), Fault> {
    let mut sent = None::<usize>;
    for row in rows.iter().copied() {
        if let Some(sent) = sent.filter(|_| verdicts[row].waits()) {
            let cell = |(field, column): (&Field, &Column)| {
                let mut cell = Column::new(&field.data_type);
                cell.extend_from(column, &[sent.min(column.len() - 1)]);
                (field.clone(), cell)
            };
            let blocks = [&group.block, &compared.derived];
            let block =
                blocks.iter().flat_map(|of| of.fields.iter().zip(&of.columns)).map(cell).collect();
            let stored = scheme.keys(&block)?;
            judge.decide((keys.of(row), &[row]), (&[judge.witness(&block, &stored)], 1), verdicts);
        }
        if verdicts[row] == Verdict::Send {
            sent = Some(row);
        }
    }
    Ok(())
}
