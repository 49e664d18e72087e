//! Sends the rows of new keys as a table without `on_conflict` would.

use std::collections::HashMap;

use weir_columns::Block;
use weir_upstream::Pinned;

use crate::batch::{Batch, State};
use crate::context::{Context, blocking};
use crate::fault::Fault;
use crate::held::FOREIGN;
use crate::keyed::attempt::{Role, Round};
use crate::keyed::keys::Scheme;
use crate::keyed::state::Keyed;
use crate::plan::{Group, plan};
use crate::policy::Upsert;
use crate::views::ViewWatch;

/// Rows of more shapes could make a part each. A step gives them one shape.
const SHAPES_MAX: usize = 8;

impl Keyed {
    pub(in crate::keyed) async fn deliver_new_keys(
        &mut self,
        context: &Context,
        pinned: &mut Pinned,
        batch: &mut Batch,
        views: &mut ViewWatch,
        scheme: Scheme,
    ) -> Result<(), Fault> {
        let may_be_new = blocking(|| self.may_be_new(&scheme, batch))?;
        let thinned = |group: Group| {
            let kept =
                Vec::from_iter((0..group.rows.len()).filter(|at| may_be_new[group.rows[*at]]));
            let is_whole = kept.len() == group.rows.len();
            (!kept.is_empty()).then(|| if is_whole { group } else { group.take(&kept) })
        };
        let last = batch.rows.iter().map(|row| row.seq).rfind(|seq| *seq < FOREIGN);
        if may_be_new.contains(&true) {
            let groups = blocking(|| {
                plan(batch, &pinned.table, &[], (context.clock)())
                    .into_iter()
                    .filter_map(thinned)
                    .collect()
            });
            self.run(Round::new(context, scheme, Role::NewKeys, pinned, batch, views), groups)
                .await?;
        }
        self.claimed_before = last.map_or(0, |seq| seq + 1).max(self.claimed_before);
        Ok(())
    }

    /// For each row, whether it is its key's only one, is no delete, and has not been tried.
    fn may_be_new(&self, scheme: &Scheme, batch: &Batch) -> Result<Vec<bool>, Fault> {
        let is_untried = |at: usize| {
            let row = &batch.rows[at];
            row.state == State::Waiting && (self.claimed_before..FOREIGN).contains(&row.seq)
        };
        let is_futile = self.policy.verify_all || batch.shapes.len() > SHAPES_MAX;
        if is_futile || !(0..batch.rows.len()).any(is_untried) {
            return Ok(vec![false; batch.rows.len()]);
        }
        let keys = batch.shapes.iter().map(|shape| scheme.keys(shape));
        let keys = keys.collect::<Result<Vec<_>, _>>()?;
        let deletes = Vec::from_iter(batch.shapes.iter().map(|shape| self.deletes_in(shape)));
        let mut firsts = HashMap::with_capacity(batch.rows.len());
        let mut flags = Vec::with_capacity(batch.rows.len());
        for (at, row) in batch.rows.iter().enumerate() {
            flags.push(is_untried(at) && !deletes[row.shape](row.index));
            let first = *firsts.entry(keys[row.shape].marks[row.index].fingerprint).or_insert(at);
            if first != at {
                (flags[first], flags[at]) = (false, false);
            }
        }
        Ok(flags)
    }

    /// Tells whether a row of the block deletes its key.
    pub(super) fn deletes_in<'a>(&self, block: &'a Block) -> impl Fn(usize) -> bool + use<'a> {
        let name = self.policy.upsert.as_ref().and_then(|upsert| upsert.deleted.as_ref());
        let found = name.and_then(|name| block.column(name));
        move |row| {
            found.is_some_and(|(field, column)| {
                Upsert::deletes(&field.data_type, column, row) == Some(true)
            })
        }
    }
}
