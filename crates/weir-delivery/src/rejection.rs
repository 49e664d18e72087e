//! Rows that do not reach the table: their dead letters, and their lines in the log of drops.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_columns::Block;
use weir_journal::Seq;
use weir_wire::Exception;

use crate::accounting::{DROPS_MAX, DropReason, Dropped, key_text};
use crate::batch::{Batch, State};
use crate::conditions::Conditions;
use crate::context::{Context, blocking};
use crate::dead_letters::DeadLetter;
use crate::fault::Fault;

/// Details for the log of dropped rows.
#[derive(Clone, Copy, Default)]
pub(crate) struct DropDetails<'a> {
    /// The key columns. If there are none, the rows of one INSERT share a line of the log.
    pub key: &'a [String],
    pub letter: Option<&'a str>,
    pub shadow: bool,
}

impl Context {
    /// Moves rows of a batch to the dead letters, as their clients supplied them.
    pub fn dead_letter_rows(
        &self,
        batch: &mut Batch,
        rows: &[usize],
        key: &[String],
        kind: DropReason,
        reason: &Exception,
    ) -> Result<(), Fault> {
        let is_open = |row: &usize| batch.rows[*row].state != State::Settled;
        assert!(rows.iter().all(is_open), "a settled row does not become a dead letter too");
        for (block, rows) in batch.supplied(rows) {
            let id = self.dead_letter(
                block,
                batch.conditions_of(rows[0]),
                &batch.seqs_of(&rows),
                reason,
            )?;
            rows.iter().for_each(|row| batch.rows[*row].state = State::Settled);
            let details = DropDetails { key, letter: Some(&id), shadow: false };
            self.log_drops(batch, rows.iter().map(|row| (*row, kind)).collect(), details);
        }
        Ok(())
    }

    /// Moves rows that the server refused to the dead letters, a letter for each error code.
    pub fn dead_letter_refused(
        &self,
        batch: &mut Batch,
        refused: Vec<(usize, Arc<Exception>)>,
        key: &[String],
    ) -> Result<(), Fault> {
        for (reason, mut rows) in by_code(refused) {
            rows.sort_unstable();
            self.dead_letter_rows(batch, &rows, key, DropReason::Refused, &reason)?;
        }
        Ok(())
    }

    /// Writes a dead letter, durably, and returns its id. Clients that wait for the records `seqs`
    /// get `reason`.
    pub fn dead_letter(
        &self,
        rows: Block,
        conditions: &Arc<Conditions>,
        seqs: &[Seq],
        reason: &Exception,
    ) -> Result<String, Fault> {
        let count = rows.rows();
        let (written_ms, conditions) = ((self.clock)(), conditions.clone());
        let letter = DeadLetter { written_ms, reason: reason.to_string(), conditions, rows };
        let id = blocking(|| self.dead_letters.write(&letter))
            .map_err(|error| Fault::disk(format!("a dead letter cannot be written: {error}")))?;
        // The server's message can quote values, so it stays out of the log.
        tracing::error!(table = %self.name(), id, rows = count, code = reason.code.0, "dead letter");
        self.accounting().row_counts.dead_lettered += count as u64;
        self.refusals.lock().note(seqs, reason);
        Ok(id)
    }

    /// Only as many as the log holds are spelled out, so a replay of millions costs little.
    pub fn log_drops(
        &self,
        batch: &Batch,
        mut rows: Vec<(usize, DropReason)>,
        details: DropDetails<'_>,
    ) {
        if rows.is_empty() {
            return;
        }
        rows.sort_unstable_by_key(|(row, _)| *row);
        let together = |(a, _): &(usize, _), (b, _): &(usize, _)| {
            details.key.is_empty() && batch.rows[*a].seq == batch.rows[*b].seq
        };
        let now_ms = (self.clock)();
        let line = |run: &[(usize, DropReason)]| {
            let ((row, reason), first) = (run[0], &batch.rows[run[0].0]);
            Dropped {
                key: key_text(&batch.shapes[first.shape], first.index, details.key),
                letter: details.letter.map(str::to_owned),
                shadow: details.shadow,
                ..Dropped::new(now_ms, reason, &batch.origin(row).token, run.len())
            }
        };
        let lines: Vec<_> = rows.chunk_by(together).rev().take(DROPS_MAX).map(line).collect();
        self.drops.lock().extend(lines.into_iter().rev());
    }
}

/// For each error code, the first refusal that has it, and all of its rows.
pub(crate) fn by_code(refused: Vec<(usize, Arc<Exception>)>) -> Vec<(Arc<Exception>, Vec<usize>)> {
    let mut codes = BTreeMap::new();
    for (row, reason) in refused {
        codes.entry(reason.code.0).or_insert((reason, Vec::new())).1.push(row);
    }
    codes.into_values().collect()
}
