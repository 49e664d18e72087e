//! Separates a group's good rows from those that the table or a view refuses.

use std::sync::Arc;

use weir_upstream::{Computation, Error};

use super::attempt::Round;
use super::attempt_queue::Task;
use super::compared::Compared;
use crate::bad_rows::{BadRows, Trial, members, separate};
use crate::batch::State;
use crate::fault::{Fault, blames_rows, calls_for_dry_run, may_blame_rows};
use crate::plan::Group;

impl Round<'_> {
    /// A view's error comes after the table has the block, and keeps all of the block from the
    /// view. So the views are tried first. `None` if they take every row.
    pub(super) async fn try_views(&mut self, group: &Group) -> Result<Option<Vec<Task>>, Fault> {
        let views = self.views.definitions();
        if views.is_empty() {
            return Ok(None);
        }
        let bad_rows = self.bad_rows(group, Computation::Views(&views)).await?;
        if bad_rows.is_empty() {
            return Ok(None);
        }
        if self.pinned.table.is_null() {
            // No table would keep the rows for the view.
            let key = Vec::from_iter(self.scheme.fields.iter().map(|field| field.name.clone()));
            let left = self.reject(group, bad_rows, &key)?.into_iter();
            return Ok(Some(left.map(|group| Task { group, views_refuse: Some(false) }).collect()));
        }
        let (keys, ties) = (self.scheme.keys(&group.block)?, group.ties());
        let numbers = match self.pinned.table.combines_rows() {
            true => separate(group.rows.len(), &bad_rows, |row| Some(ties[row])),
            false => separate(group.rows.len(), &bad_rows, |row| Some(keys.of(row))),
        };
        let task = |(number, rows): (usize, Vec<usize>)| Task {
            group: group.take(&rows),
            views_refuse: Some(number % 2 == 1),
        };
        Ok(Some(members(&numbers).into_iter().map(task).collect()))
    }

    /// Follows an INSERT that ended in `error`, and returns the groups to attempt next. `outgoing`
    /// has its rows, each with the state that it had before. A refused row goes through one more
    /// attempt, since the table may hold it.
    pub(super) async fn narrow_down(
        &mut self,
        group: &Group,
        outgoing: Vec<(usize, State)>,
        error: Error,
    ) -> Result<Vec<Group>, Fault> {
        if !calls_for_dry_run(&error) {
            return Err(error.into());
        }
        // The connection outlives a refusal, and a Pong shows that it is back in step.
        self.pinned.session.ping().await?;
        let (outgoing, before): (Vec<_>, Vec<_>) = outgoing.into_iter().unzip();
        let (sent, all) = (group.take(&outgoing), Vec::from_iter(0..group.rows.len()));
        let mut bad_rows = self.bad_rows(&sent, Computation::Table).await?;
        if bad_rows.is_empty() {
            let Some(reason) = blames_rows(&error) else { return Err(error.into()) };
            if let Some(halves) = self.bisection.split(&all, &self.batch.seqs_of(&group.rows)) {
                return Ok(halves.iter().map(|half| group.take(half)).collect());
            }
            let reason = Arc::new(reason.clone());
            bad_rows.extend((0..outgoing.len()).map(|at| (at, reason.clone())));
        } else {
            // The table refused the block before it wrote anything. A row that still counted as
            // sent could be taken for one that a later correction hides.
            for (row, state) in sent.rows.iter().zip(before) {
                self.batch.rows[*row].state = state;
            }
        }
        for (at, reason) in bad_rows {
            self.batch.rows[sent.rows[at]].state = State::Refused(reason);
        }
        Ok(vec![group.take(&all)])
    }

    /// The table cannot store a row whose derived values the server fails to work out. Returns what
    /// is left of the group.
    pub(super) async fn reject_underivable(
        &mut self,
        group: &Group,
        compared: &Compared,
        error: Error,
        key: &[String],
    ) -> Result<Vec<Group>, Fault> {
        let bad_rows = match may_blame_rows(&error) {
            Some(_) => self.bad_rows(group, Computation::Derive(&compared.computed)).await?,
            None => Vec::new(),
        };
        if bad_rows.is_empty() {
            return Err(error.into());
        }
        self.reject(group, bad_rows, key)
    }

    /// Returns what is left of the group.
    fn reject(
        &mut self,
        group: &Group,
        bad_rows: BadRows,
        key: &[String],
    ) -> Result<Vec<Group>, Fault> {
        let refused = bad_rows.into_iter().map(|(at, reason)| (group.rows[at], reason)).collect();
        self.context.dead_letter_refused(self.batch, refused, key)?;
        let is_left = |at: &usize| self.batch.rows[group.rows[*at]].state != State::Settled;
        let left: Vec<_> = (0..group.rows.len()).filter(is_left).collect();
        Ok(Vec::from_iter((!left.is_empty()).then(|| group.take(&left))))
    }

    async fn bad_rows(
        &mut self,
        group: &Group,
        computation: Computation<'_>,
    ) -> Result<BadRows, Fault> {
        let trial = Trial {
            name: self.context.name(),
            client: &group.client,
            block: &group.block,
            computation,
        };
        trial.bad_rows(self.pinned, &self.batch.seqs_of(&group.rows)).await
    }
}
