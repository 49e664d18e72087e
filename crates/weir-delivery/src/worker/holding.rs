//! Fits a batch to the table as it is now, holds the rows that cannot be, and brings them back.

use std::collections::BTreeSet;

use weir_upstream::Pinned;

use super::Worker;
use crate::conform::{Fit, confirm_columns, convert, fit};
use crate::fault::Fault;
use crate::held::{Record, part_label};

impl Worker {
    pub(super) async fn conform_batch(&mut self, pinned: &mut Pinned) -> Result<(), Fault> {
        let (context, table) = (self.context.clone(), pinned.table.clone());
        let mut is_confirmed = false;
        loop {
            let batch = &mut self.reading.batch;
            let fits = batch
                .shapes
                .iter()
                .zip(&batch.conditions)
                .map(|(rows, conditions)| fit(rows, conditions, &table));
            let fits: Vec<_> = fits.collect();
            let Some(shape) = fits.iter().position(|fit| *fit != Fit::Exact) else { return Ok(()) };
            if !std::mem::replace(&mut is_confirmed, true) {
                confirm_columns(&context, pinned).await?;
            }
            let rows_where = |wanted: &dyn Fn(usize) -> bool| {
                Vec::from_iter((0..batch.rows.len()).filter(|row| wanted(*row)))
            };
            match &fits[shape] {
                Fit::Wait(reason) => {
                    // Whole INSERTs, so that their repeats are still recognised.
                    let waiting =
                        batch.rows.iter().filter(|row| matches!(fits[row.shape], Fit::Wait(_)));
                    let seqs = BTreeSet::from_iter(waiting.map(|row| row.seq));
                    let rows = rows_where(&|row| seqs.contains(&batch.rows[row].seq));
                    if rows.iter().any(|row| batch.rows[*row].state.was_sent()) {
                        self.views.mark_all_dirty();
                    }
                    self.held.hold_rows(&context, batch, &rows, reason.clone())?;
                    self.held.save_moves(&context, batch, self.reading.next)?;
                    self.moved = true;
                }
                Fit::Convert(retyped) => {
                    let rows = rows_where(&|row| batch.rows[row].shape == shape);
                    let seqs = batch.seqs_of(&rows);
                    let bad_rows =
                        convert(&context, pinned, &mut batch.shapes[shape], retyped, &seqs).await?;
                    let refused = bad_rows.into_iter().map(|(at, reason)| (rows[at], reason));
                    context.dead_letter_refused(batch, refused.collect(), &[])?;
                    self.drop_settled();
                }
                Fit::Exact => {}
            }
        }
    }

    /// Brings back the oldest held file whose rows can go now, if the batch is empty.
    pub(super) async fn restore_held(&mut self, pinned: &mut Pinned) -> Result<(), Fault> {
        let context = self.context.clone();
        let is_idle =
            self.reading.batch.rows.is_empty() && context.journal.released() == self.reading.next;
        if !is_idle || !self.held.is_clear() {
            return Ok(());
        }
        for at in 0..self.held.holds.len() {
            let hold = &self.held.holds[at];
            if hold.mismatch.as_ref() == Some(&pinned.table) || self.is_shown(pinned, at).await? {
                continue;
            }
            let records = self.held.records(&context, at)?;
            let reason = |Record { entry, .. }: &Record| {
                entry.rows.shapes.iter().find_map(|rows| {
                    match fit(rows, &entry.conditions, &pinned.table) {
                        Fit::Wait(reason) => Some(reason),
                        _ => None,
                    }
                })
            };
            if let Some(mut reasons) = records.iter().map(reason).collect::<Option<Vec<_>>>() {
                let hold = &mut self.held.holds[at];
                (hold.mismatch, hold.reason) =
                    (Some(pinned.table.clone()), reasons.pop().unwrap_or_default());
                continue;
            }
            self.held.restore(at, records, &mut self.reading.batch);
            return self.held.save_moves(&context, &self.reading.batch, self.reading.next);
        }
        Ok(())
    }

    /// Whether a replica still shows a held file's rows in a part that was never committed. One
    /// that does not answer detaches such a part when it starts again.
    async fn is_shown(&self, pinned: &mut Pinned, hold: usize) -> Result<bool, Fault> {
        let stray = &self.held.holds[hold].stray_part;
        if stray.is_empty() {
            return Ok(false);
        }
        let mut replicas = self.context.replicas.quorum(&pinned.pin_state()).await?;
        let parts = replicas.list_parts(pinned.stored_name(self.context.name())).await?;
        Ok(parts.iter().flatten().any(|part| part.active && part_label(&part.name) == *stray))
    }
}
