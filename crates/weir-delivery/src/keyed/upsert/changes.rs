//! Gathers, for each key of a step, its changes and what an unfinished intent says of it.

use std::borrow::Cow;
use std::collections::HashMap;

use weir_columns::Block;
use weir_upstream::Pinned;

use super::fold::{Base, Change, Version};
use super::images::{Images, RowRef};
use super::intent::Intent;
use super::repeats::Repeats;
use crate::batch::Batch;
use crate::conditions::Conditions;
use crate::conform::{Fit, convert, fit};
use crate::context::Context;
use crate::fault::Fault;
use crate::keyed::keys::{Mark, Scheme};
use crate::keyed::state::Keyed;

pub(super) struct KeyChanges {
    pub key: Vec<u8>,
    pub mark: Mark,
    /// A row that has the key's columns.
    pub sample: RowRef,
    pub changes: Vec<Change>,
    /// What the unfinished intent was to leave: a row, or else none.
    pub intended: Option<Option<(RowRef, Version)>>,
    /// The current row, and the partition of each stored one.
    pub current: Option<(RowRef, Version)>,
    pub partitions: Vec<String>,
    pub base: Base,
}

/// In the order in which they first came.
#[derive(Default)]
pub(super) struct Keys {
    pub all: Vec<KeyChanges>,
    numbers: HashMap<Vec<u8>, usize>,
}

impl Keys {
    /// With an unfinished intent, the step is for its keys alone.
    pub fn gather<'a>(
        keyed: &Keyed,
        scheme: &Scheme,
        images: &mut Images<'a>,
        (batch, repeats): (&'a Batch, &Repeats),
        intent: Option<&'a Intent>,
    ) -> Result<Self, Fault> {
        let mut keys = Self::default();
        if let Some(intent) = intent {
            keys.add_intent(scheme, images, intent)?;
        }
        let mut shapes = Vec::new();
        for (block, conditions) in batch.shapes.iter().zip(&batch.conditions) {
            let source = images.add(Cow::Borrowed(block), conditions);
            shapes.push((
                source,
                scheme.keys(block)?,
                images.versions(source)?,
                keyed.deletes_in(block),
            ));
        }
        for (at, row) in batch.rows.iter().enumerate() {
            let (source, own, versions, deletes) = &mut shapes[row.shape];
            let (key, values) = (own.of(row.index), RowRef { source: *source, row: row.index });
            if intent.is_some() && !keys.numbers.contains_key(key) {
                continue;
            }
            keys.entry(key, own.marks[row.index], values).changes.push(Change {
                row: at,
                values,
                version: std::mem::take(&mut versions[row.index]),
                deletes: deletes(row.index),
                repeats_batch: repeats.of_batch.contains(&row.seq),
                repeats_delivered: repeats.of_delivered.contains(&row.seq),
                overtaken: batch.origin(at).overtaken,
            });
        }
        for key in &mut keys.all {
            key.changes.sort_by(|a, b| a.version.cmp(&b.version));
        }
        Ok(keys)
    }

    fn add_intent<'a>(
        &mut self,
        scheme: &Scheme,
        images: &mut Images<'a>,
        intent: &'a Intent,
    ) -> Result<(), Fault> {
        let rows = intent.rows.iter().map(|(block, conditions)| (block, Some(conditions)));
        for (block, conditions) in rows.chain([(&intent.removed, None)]) {
            let source = images.add(Cow::Borrowed(block), &conditions.cloned().unwrap_or_default());
            let (own, versions) =
                (scheme.keys(block)?, conditions.map(|_| images.versions(source)).transpose()?);
            for row in 0..block.rows() {
                let values = RowRef { source, row };
                let intended = versions.as_ref().map(|versions| (values, versions[row].clone()));
                self.entry(own.of(row), own.marks[row], values).intended = Some(intended);
            }
        }
        Ok(())
    }

    fn entry(&mut self, key: &[u8], mark: Mark, sample: RowRef) -> &mut KeyChanges {
        let number = self.numbers.get(key).copied().unwrap_or_else(|| {
            let (changes, intended, current, partitions) = Default::default();
            let (key, base) = (key.to_vec(), Base::Unknown);
            self.numbers.insert(key.clone(), self.all.len());
            self.all.push(KeyChanges {
                key,
                mark,
                sample,
                changes,
                intended,
                current,
                partitions,
                base,
            });
            self.all.len() - 1
        });
        &mut self.all[number]
    }

    pub fn get(&mut self, key: &[u8]) -> Option<&mut KeyChanges> {
        self.all.get_mut(*self.numbers.get(key)?)
    }
}

/// The columns of these keys.
pub(super) fn key_block<'k>(
    scheme: &Scheme,
    images: &Images<'_>,
    keys: impl Iterator<Item = &'k KeyChanges>,
) -> Block {
    let mut block = Block::new(scheme.fields.clone());
    for KeyChanges { sample, .. } in keys {
        for (field, column) in scheme.fields.iter().zip(&mut block.columns) {
            let (_, from) =
                images.block(sample.source).column(&field.name).expect("its key was read");
            column.extend_from(from, &[sample.row]);
        }
    }
    block
}

/// Fits an intent to a table that was altered since.
pub(super) async fn conform(
    context: &Context,
    pinned: &mut Pinned,
    intent: &mut Intent,
) -> Result<(), Fault> {
    let (unknown, Intent { removed, rows, .. }) = (Conditions::default(), intent);
    let rows = rows.iter_mut().map(|(block, conditions)| (block, &**conditions));
    for (block, conditions) in Vec::from_iter(rows.chain([(removed, &unknown)])) {
        let why = match fit(block, conditions, &pinned.table) {
            Fit::Exact => continue,
            Fit::Wait(why) => why,
            Fit::Convert(retyped) => {
                let seqs = vec![0; block.rows()];
                let Some((_, why)) = convert(context, pinned, block, &retyped, &seqs).await?.pop()
                else {
                    continue;
                };
                why.to_string()
            }
        };
        return Err(Fault::held(format!("unfinished changes no longer fit the table: {why}")));
    }
    Ok(())
}
