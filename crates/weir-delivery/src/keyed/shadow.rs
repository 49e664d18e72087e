//! Shadow mode: the verdicts that rows would get, with nothing done about them.
//!
//! No row depends on the answers, so they need no open INSERT and no check for other INSERTs, and a
//! failure costs only the count.

use std::time::Duration;

use tokio::time::{Instant, timeout};
use weir_columns::{Column, Field};
use weir_upstream::Pinned;

use super::compared::Compared;
use super::judge::{Judge, Verdict};
use super::key_check::{KeyCheck, Servers};
use super::keys::Scheme;
use super::state::Keyed;
use crate::accounting::DropReason;
use crate::batch::Batch;
use crate::context::{Context, blocking};
use crate::fault::Fault;
use crate::plan::Group;
use crate::rejection::DropDetails;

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
            resting.clone().map_or(Ok(()), |why| Err(Fault::DeliveryError(why)))?;
            // A session of its own, since the timeout may cut it off.
            let pinned = &mut context.replicas.pinned().await?;
            let scheme = Scheme::for_filter(context, &self.policy, pinned)?;
            for (group, verdicts) in groups.iter().zip(&mut verdicts) {
                self.watch_group(context, pinned, &scheme, batch, group, verdicts).await?;
            }
            Ok(())
        };
        let slow = |_| Err(Fault::passing("the lookups are too slow"));
        if let Err(fault) = timeout(WATCH_TIME_MAX, watching).await.unwrap_or_else(slow) {
            tracing::debug!(table = %context.name(), ?fault, "rows are forwarded unchecked");
            if resting.is_none() {
                self.rest(&fault, started.elapsed());
            }
            // These rows reach the table without their fingerprints, so the slices must be
            // invalidated.
            self.needs_invalidation = true;
        }
        verdicts
    }

    /// Counts and logs the verdicts other than `Send`, once their rows are sure to be forwarded.
    pub fn count_watched(&self, context: &Context, batch: &Batch, rows: Vec<(usize, Verdict)>) {
        let mut accounting = context.accounting();
        let row_counts = &mut accounting.shadow;
        let count = |(row, verdict)| {
            let (counter, reason) = match verdict {
                Verdict::Duplicate => (&mut row_counts.duplicate, Some(DropReason::Duplicate)),
                Verdict::Stale => (&mut row_counts.stale, Some(DropReason::Stale)),
                Verdict::Conflict(_) => (&mut row_counts.conflict, Some(DropReason::Conflict)),
                _ => (&mut row_counts.unchecked, None),
            };
            *counter += 1;
            Some((row, reason?))
        };
        let dropped = rows.into_iter().filter_map(count).collect();
        drop(accounting);
        let details = DropDetails { key: &self.policy.columns, letter: None, shadow: true };
        context.log_drops(batch, dropped, details);
    }

    /// Call once the watched rows are in the table.
    pub async fn warm_if_due(&mut self, context: &Context, pinned: &mut Pinned) {
        if self.resting().is_none()
            && let Ok(scheme) = Scheme::for_filter(context, &self.policy, pinned)
        {
            self.warmer
                .warm_if_due(context, &self.filter, (&self.policy, &scheme), &pinned.pin_state())
                .await;
        }
    }

    async fn watch_group(
        &mut self,
        context: &Context,
        pinned: &mut Pinned,
        scheme: &Scheme,
        batch: &Batch,
        group: &Group,
        verdicts: &mut [Verdict],
    ) -> Result<(), Fault> {
        if self.needs_invalidation && !self.policy.verify_all {
            self.filter.invalidate(Duration::ZERO).await?;
            self.needs_invalidation = false;
        }
        let table = pinned.table.clone();
        let mut compared = Compared::for_table(&self.policy, pinned, batch, group, None)?;
        compared.derive(context.name(), pinned, group).await?;
        let key_check = KeyCheck {
            context,
            scheme,
            table: &table,
            copies: 1,
            group,
            compared: &compared,
            judge: Judge::new(&compared, batch, group, 0),
            keys: blocking(|| scheme.keys(&group.block))?,
        };
        let order = blocking(|| key_check.keys.order());
        let runs = key_check.keys.runs(&order);
        let suspects = self.decide_new(&key_check, &runs, verdicts).await?;
        let servers = Servers::One(&mut *pinned.session);
        key_check
            .decide_suspects(servers, &suspects, verdicts, (&mut false, &mut Vec::new()))
            .await?;
        let mut twins = runs.iter().filter(|rows| rows.len() > 1);
        twins.try_for_each(|rows| follow_up(&key_check, rows, verdicts))
    }
}

/// A row that differs from an earlier one of its batch waits for that to be stored. Here it is
/// judged as if it had been.
fn follow_up(
    key_check: &KeyCheck<'_>,
    rows: &[usize],
    verdicts: &mut [Verdict],
) -> Result<(), Fault> {
    let KeyCheck { judge, scheme, group, compared, keys, .. } = key_check;
    let mut sent = None::<usize>;
    for row in rows.iter().copied() {
        if let Some(sent) = sent.filter(|_| verdicts[row].waits()) {
            let cell = |(field, column): (&Field, &Column)| {
                let mut cell = Column::new(&field.data_type);
                cell.extend_from(column, &[sent.min(column.len() - 1)]);
                (field.clone(), cell)
            };
            let blocks = [&group.block, &compared.derived];
            let block = blocks
                .iter()
                .flat_map(|block| block.fields.iter().zip(&block.columns))
                .map(cell)
                .collect();
            let stored = scheme.keys(&block)?;
            judge.decide(
                keys.of(row),
                &[row],
                &[judge.replica_answer(&block, &stored)],
                1,
                verdicts,
            );
        }
        if verdicts[row] == Verdict::Send {
            sent = Some(row);
        }
    }
    Ok(())
}
