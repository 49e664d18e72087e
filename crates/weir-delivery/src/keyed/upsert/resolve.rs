//! Works out each key's new row, and makes sure that the table will take it before the old one goes.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use weir_columns::{Block, Column, Field};
use weir_formats::sql::printed::References;
use weir_journal::Seq;
use weir_upstream::{ColumnDefault, ColumnInfo, Computation, Pinned};
use weir_wire::{Code, Exception};

use super::changes::KeyChanges;
use super::fold::{Change, Folded, fold};
use super::images::{Assembled, Images, RowRef, field, is_nested};
use crate::bad_rows::{BadRows, Trial};
use crate::batch::Batch;
use crate::context::{Context, blocking, same_types};
use crate::derived::Derived;
use crate::fault::{Fault, may_blame_rows};
use crate::fill::blank;
use crate::held::FOREIGN;

pub(super) struct Resolver<'a, 'b> {
    pub context: &'b Context,
    pub pinned: &'b mut Pinned,
    pub batch: &'a Batch,
    pub images: &'b mut Images<'a>,
    pub keys: &'b [KeyChanges],
    pub merges: bool,
    /// The rows of the batch that the table refuses, alone or as a change of its key's row.
    pub refused: BTreeMap<usize, Arc<Exception>>,
    /// For a row that starts its key afresh, the same with its defaults.
    pub completed: HashMap<RowRef, RowRef>,
}

impl Resolver<'_, '_> {
    /// What becomes of each key, and the rows of those that a change or an intent gives one.
    pub async fn resolve(&mut self) -> Result<(Vec<Folded>, Vec<Assembled>), Fault> {
        let all = Vec::from_iter(self.keys.iter().map(|key| key.changes.len()).enumerate());
        let (folded, rows) = self.attempt(&all).await?;
        let bad_rows = self.bad_rows(&folded, &rows).await?;
        if bad_rows.is_empty() {
            return Ok((folded, rows));
        }
        // Only the change that breaks the row is to blame, so these keys take theirs one by one.
        let mut open = Vec::from_iter(bad_rows.into_iter().map(|(key, _)| (key, 1)));
        while !open.is_empty() {
            let (folded, rows) = self.attempt(&open).await?;
            for (at, reason) in self.bad_rows(&folded, &rows).await? {
                self.refused.extend(folded[at].last_applied().map(|row| (row, reason)));
            }
            open.retain_mut(|(key, count)| {
                *count += 1;
                *count <= self.keys[*key].changes.len()
            });
        }
        self.attempt(&all).await
    }

    /// For some keys, each with how many of its changes count.
    async fn attempt(
        &mut self,
        keys: &[(usize, usize)],
    ) -> Result<(Vec<Folded>, Vec<Assembled>), Fault> {
        let mut folded = loop {
            let (folded, refused) = (blocking(|| self.fold(keys)), self.refused.len());
            self.complete(keys, &folded).await?;
            if self.refused.len() == refused {
                break folded;
            }
        };
        for Folded { layers, .. } in folded.iter_mut().filter(|key| key.starts_afresh) {
            layers.iter_mut().take(1).for_each(|first| *first = self.completed[first]);
        }
        let has_new_row = |at: &usize| {
            let is_intended = self.keys[keys[*at].0].intended.is_some();
            !folded[*at].layers.is_empty() && (is_intended || folded[*at].last_applied().is_some())
        };
        let images = (0..folded.len()).filter(has_new_row).map(|at| (at, &folded[at].layers[..]));
        let rows = blocking(|| self.images.assemble(images));
        Ok((folded, rows))
    }

    fn fold(&self, keys: &[(usize, usize)]) -> Vec<Folded> {
        let one = |(key, count): &(usize, usize)| {
            let KeyChanges { base, changes, .. } = &self.keys[*key];
            let counts = |change: &&Change| !self.refused.contains_key(&change.row);
            fold(base, &Vec::from_iter(changes.iter().take(*count).filter(counts)), self.merges)
        };
        keys.iter().map(one).collect()
    }

    /// Gives the rows that start a key their defaults, as if each were stored before the next came.
    /// A default that depends on the clock or on chance is left to the INSERT.
    async fn complete(&mut self, keys: &[(usize, usize)], folded: &[Folded]) -> Result<(), Fault> {
        let (mut firsts, mut constants) = (Vec::new(), HashMap::new());
        for ((key, _), folded) in keys.iter().zip(folded).filter(|(_, folded)| folded.starts_afresh)
        {
            let is_first = |change: &&Change| folded.layers.first() == Some(&change.values);
            let Some(first) = self.keys[*key].changes.iter().find(is_first) else { continue };
            if self.completed.contains_key(&first.values) {
                continue;
            }
            let conditions = Arc::as_ptr(self.images.conditions(first.values.source)).addr();
            let below = match constants.get(&conditions) {
                Some(below) => *below,
                None => self.constants(first.values).await?,
            };
            constants.insert(conditions, below);
            firsts.push((first.row, [below, first.values]));
        }
        let images = firsts.iter().enumerate().map(|(at, (_, layers))| (at, &layers[..]));
        for Assembled { block, conditions, members } in blocking(|| self.images.assemble(images)) {
            let rows = Vec::from_iter(members.iter().map(|at| firsts[*at].0));
            let Some(block) = self.derive(block, &rows).await? else { continue };
            let source = self.images.add(Cow::Owned(block), &conditions);
            let pair = |(row, at): (usize, &usize)| (firsts[*at].1[1], RowRef { source, row });
            self.completed.extend(members.iter().enumerate().map(pair));
        }
        Ok(())
    }

    /// One row with the defaults that read no column, as the client of `sample` gets them.
    async fn constants(&mut self, sample: RowRef) -> Result<RowRef, Fault> {
        let (mut columns, mut computed) = (Vec::new(), Vec::new());
        for column in self.images.carried() {
            let is_constant = |text: &str| {
                let read = References::of(text);
                !column.is_volatile()
                    && !self.images.table.columns.iter().any(|other| read.may_read(&other.name))
            };
            match (field(column)?, &column.default) {
                (field, _) if is_nested(&field) => {}
                (field, ColumnDefault::None) => columns.push((field.clone(), blank(&field))),
                (field, ColumnDefault::Expression(text)) if is_constant(text) => {
                    computed.push(field)
                }
                _ => {}
            }
        }
        let conditions = self.images.conditions(sample.source).clone();
        if !computed.is_empty() {
            // A dry run needs a column, which must not be one of those that it works out.
            let stub = Field::new("_weir_row", "UInt8").expect("a plain type");
            let block = &Block::from_iter([(stub.clone(), blank(&stub))]);
            let (name, computation) = (self.context.name(), Computation::Derive(&computed));
            let answer = Trial { name, client: conditions.client(), block, computation }
                .run(self.pinned)
                .await?;
            columns.extend(named(computed, answer)?);
        }
        Ok(RowRef {
            source: self.images.add(Cow::Owned(columns.into_iter().collect()), &conditions),
            row: 0,
        })
    }

    /// Adds the defaults that read other columns. `None` if the server refuses some of the `rows`.
    async fn derive(&mut self, block: Block, rows: &[usize]) -> Result<Option<Block>, Fault> {
        let volatile = Derived::new(self.images.table, &block).unrepeatable_columns();
        let is_wanted = |column: &&ColumnInfo| {
            column.default != ColumnDefault::None
                && block.position(&column.name).is_none()
                && !volatile.contains(&column.name)
        };
        let fields =
            self.images.carried().filter(is_wanted).map(field).collect::<Result<Vec<_>, _>>()?;
        if fields.is_empty() {
            return Ok(Some(block));
        }
        let (name, client) = (self.context.name(), self.batch.conditions_of(rows[0]).client());
        let trial =
            Trial { name, client, block: &block, computation: Computation::Derive(&fields) };
        let error = match trial.run(self.pinned).await {
            Ok(answer) => {
                let own = block.fields.iter().cloned().zip(block.columns);
                return Ok(Some(own.chain(named(fields, answer)?).collect()));
            }
            Err(error) if may_blame_rows(&error).is_none() => return Err(error.into()),
            Err(error) => error,
        };
        let bad_rows = trial.bad_rows(self.pinned, &self.batch.seqs_of(rows)).await?;
        if bad_rows.is_empty() {
            return Err(error.into());
        }
        self.refused.extend(bad_rows.into_iter().map(|(at, reason)| (rows[at], reason)));
        Ok(None)
    }

    /// The members whose rows the table would refuse.
    async fn bad_rows(&mut self, folded: &[Folded], rows: &[Assembled]) -> Result<BadRows, Fault> {
        let mut all = BTreeMap::new();
        for Assembled { block, conditions, members } in rows {
            let seqs = Vec::from_iter(members.iter().map(|at| seq_of(self.batch, &folded[*at])));
            let (name, client) = (self.context.name(), conditions.client());
            let trial = Trial { name, client, block, computation: Computation::Table };
            let bad_rows =
                trial.bad_rows(self.pinned, &seqs).await?.into_iter().chain(uneven_rows(block));
            all.extend(bad_rows.map(|(at, reason)| (members[at], reason)));
        }
        Ok(all.into_iter().collect())
    }
}

/// The record of the last change in a key's new row.
pub(super) fn seq_of(batch: &Batch, folded: &Folded) -> Seq {
    folded.last_applied().map_or(FOREIGN, |row| batch.rows[row].seq)
}

fn named(
    fields: Vec<Field>,
    answer: Block,
) -> Result<impl Iterator<Item = (Field, Column)>, Fault> {
    match same_types(&answer, &Block::new(fields.clone())) {
        true => Ok(fields.into_iter().zip(answer.columns)),
        false => Err(Fault::passing("the table's columns are changing")),
    }
}

/// The rows in which the arrays of a Nested structure differ in length, which no dry run finds.
fn uneven_rows(block: &Block) -> BadRows {
    let length =
        |ends: &[usize], row: usize| ends[row] - row.checked_sub(1).map_or(0, |at| ends[at]);
    let (mut firsts, mut uneven) = (HashMap::new(), Vec::new());
    for (field, column) in block.fields.iter().zip(&block.columns) {
        let (Some((nested, _)), Column::Array { ends, .. }, true) =
            (field.name.split_once('.'), column, is_nested(field))
        else {
            continue;
        };
        let first = *firsts.entry(nested).or_insert(ends);
        let message =
            format!("weir: the arrays of the Nested column {nested:?} would differ in length");
        let reason = Arc::new(Exception::new(Code::SIZES_OF_ARRAYS_DONT_MATCH, message));
        let rows = (0..ends.len()).filter(|row| length(first, *row) != length(ends, *row));
        uneven.extend(rows.map(|row| (row, reason.clone())));
    }
    uneven
}
