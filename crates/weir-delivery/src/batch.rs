//! The rows that have been read from the journal and are not settled yet.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use weir_columns::{Block, Cursor, DecodeError, native};
use weir_journal::Seq;
use weir_wire::Exception;

use crate::conditions::Conditions;
use crate::entry::{Entry, Opened, Rows};

/// An [`Origin`] with a token of the usual size.
const ORIGIN_BYTES: usize = 128;
/// A record is read straight into one of this many shapes, the newest.
const SHAPES_TRIED_MAX: usize = 16;
/// What a shape takes for a column beside its values: the name, the type and the buffers.
const COLUMN_BYTES: usize = 256;

/// What a record takes in a batch, beside its values.
pub(crate) fn overhead(rows: usize) -> usize {
    rows * size_of::<Row>() + ORIGIN_BYTES
}

#[derive(Clone, Debug)]
pub(crate) struct Row {
    pub seq: Seq,
    /// Where its values are: `shapes[shape]`, row `index`.
    pub shape: usize,
    pub index: usize,
    pub state: State,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Waiting,
    /// It was in an INSERT that did not succeed, and may be in the table all the same.
    Sent,
    /// Its INSERT finished, views and all, and the replicas have yet to confirm that they hold it.
    Written,
    /// Like `Sent`, and the server will not take it.
    Refused(Arc<Exception>),
    /// Stored, dropped as a duplicate or dead-lettered.
    Settled,
}

impl State {
    pub fn is_refused(&self) -> bool {
        matches!(self, Self::Refused(_))
    }

    pub fn was_sent(&self) -> bool {
        matches!(self, Self::Sent | Self::Written | Self::Refused(_))
    }
}

#[derive(Default)]
pub(crate) struct Batch {
    /// One block for each set of columns that clients have supplied under the same conditions.
    pub shapes: Vec<Block>,
    /// For each shape.
    pub conditions: Vec<Arc<Conditions>>,
    /// In the order of their acknowledgement.
    pub rows: Vec<Row>,
    pub origins: BTreeMap<Seq, Origin>,
    /// By a hash of its column names, the shapes that may have them. Partial rows make thousands.
    by_names: HashMap<u64, Vec<usize>>,
}

/// What a record says beside its rows.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    pub accepted_ms: u64,
    pub token: Vec<u8>,
    /// Whether ClickHouse would drop a repeat.
    pub deduplicate: bool,
    /// Whether its rows were held back, so that later ones may be in the table already.
    pub overtaken: bool,
    /// A hash of the rows that it was acknowledged with. 0 if that is not known.
    pub digest: u128,
}

impl Batch {
    pub fn push(&mut self, seq: Seq, entry: Entry) {
        let store = |block| self.store(block, &entry.conditions);
        let mut next: Vec<_> = entry.rows.shapes.iter().map(store).collect();
        self.rows.extend(entry.rows.shape_numbers().map(|number| {
            let (shape, index) = next[number];
            next[number].1 += 1;
            Row { seq, shape, index, state: State::Waiting }
        }));
        let Entry { accepted_ms, token, deduplicate, .. } = entry;
        let origin = Origin { accepted_ms, token, deduplicate, overtaken: false, digest: 0 };
        self.origins.insert(seq, origin);
    }

    /// Like [`Self::push`], but straight from the record if its shape is known, which spares the
    /// parsing of types and a copy. Returns by how many bytes the batch grew.
    pub fn absorb(&mut self, seq: Seq, entry: Opened<'_>) -> Result<usize, DecodeError> {
        let Opened { summary, deduplicate, conditions, whole, digest, columns } = entry;
        let overhead = overhead(summary.rows);
        for (shape, block) in self.shapes.iter_mut().enumerate().rev().take(SHAPES_TRIED_MAX) {
            let fits = |(count, _): &(usize, _)| {
                *count == block.columns.len() && self.conditions[shape].as_bytes() == conditions
            };
            let Some((_, input)) = columns.clone().filter(fits) else { continue };
            let (first, bytes) = (block.rows(), block.byte_size());
            if append(block, input, summary.rows) != Ok(true) {
                block.columns.iter_mut().for_each(|column| column.truncate(first));
                continue;
            }
            let row = |index| Row { seq, shape, index, state: State::Waiting };
            self.rows.extend((first..first + summary.rows).map(row));
            let (accepted_ms, token) = (summary.accepted_ms, summary.token.to_vec());
            let origin = Origin { accepted_ms, token, deduplicate, overtaken: false, digest };
            self.origins.insert(seq, origin);
            return Ok(block.byte_size() - bytes + overhead);
        }
        let entry = Entry::decode(whole)?;
        let (bytes, known) = (entry.rows.byte_size(), self.shapes.len());
        self.push(seq, entry);
        self.origins.entry(seq).and_modify(|origin| origin.digest = digest);
        Ok(bytes + overhead + self.shapes[known..].iter().map(shape_bytes).sum::<usize>())
    }

    /// Makes room for `factor` times the present rows.
    pub fn reserve_times(&mut self, factor: f64) {
        let columns = self.shapes.iter_mut().flat_map(|shape| &mut shape.columns);
        columns.for_each(|column| column.reserve_times(factor));
        self.rows.reserve_exact((self.rows.len() as f64 * (factor - 1.0)) as usize);
    }

    pub fn origin(&self, row: usize) -> &Origin {
        &self.origins[&self.rows[row].seq]
    }

    /// Returns the shape that took the block's rows, and the index of the first.
    fn store(&mut self, block: &Block, conditions: &Arc<Conditions>) -> (usize, usize) {
        let alike = self.by_names.entry(names_hash(block)).or_default();
        let known = alike.iter().copied().find(|shape| {
            self.shapes[*shape].fields == block.fields && self.conditions[*shape] == *conditions
        });
        let shape = known.unwrap_or_else(|| {
            alike.push(self.shapes.len());
            self.shapes.push(Block::new(block.fields.clone()));
            self.conditions.push(conditions.clone());
            self.shapes.len() - 1
        });
        let first = self.shapes[shape].rows();
        self.shapes[shape].extend_from(block, &Vec::from_iter(0..block.rows()));
        (shape, first)
    }

    pub fn byte_size(&self) -> usize {
        self.shapes.iter().map(|shape| shape.byte_size() + shape_bytes(shape)).sum::<usize>()
            + size_of_val(&self.rows[..])
            + self.origins.len() * ORIGIN_BYTES
    }

    pub fn conditions_of(&self, row: usize) -> &Arc<Conditions> {
        &self.conditions[self.rows[row].shape]
    }

    pub fn seqs_of(&self, rows: &[usize]) -> Vec<Seq> {
        rows.iter().map(|row| self.rows[*row].seq).collect()
    }

    /// Rows of one record, given in order, as a record of their own.
    pub fn entry(&self, rows: &[usize]) -> Entry {
        let (shapes, members): (Vec<_>, Vec<_>) = self.supplied(rows).into_iter().unzip();
        let number = |row: &usize| {
            members.iter().position(|shape_rows| shape_rows.binary_search(row).is_ok())
        };
        let order = rows.iter().filter(|_| shapes.len() > 1).filter_map(number);
        let order = order.map(|number| number as u8).collect();
        let Origin { accepted_ms, token, deduplicate, .. } = self.origin(rows[0]);
        Entry {
            accepted_ms: *accepted_ms,
            token: token.clone(),
            deduplicate: *deduplicate,
            conditions: self.conditions_of(rows[0]).clone(),
            rows: Rows { shapes, order },
        }
    }

    /// These rows as their clients supplied them: for each shape, a block and its rows.
    pub fn supplied(&self, rows: &[usize]) -> Vec<(Block, Vec<usize>)> {
        let mut by_shape = BTreeMap::<usize, Vec<usize>>::new();
        rows.iter().for_each(|row| by_shape.entry(self.rows[*row].shape).or_default().push(*row));
        let take = |(shape, rows): (usize, Vec<usize>)| {
            let indexes: Vec<_> = rows.iter().map(|row| self.rows[*row].index).collect();
            (self.shapes[shape].take(&indexes), rows)
        };
        by_shape.into_iter().map(take).collect()
    }

    /// Frees the settled rows, and returns when each record that has none left was accepted. Row
    /// numbers change.
    pub fn drop_settled(&mut self) -> Vec<u64> {
        if self.rows.iter().all(|row| row.state != State::Settled) {
            return Vec::new();
        }
        self.rows.retain(|row| row.state != State::Settled);
        self.rows.shrink_to_fit();
        let left = self.supplied(&Vec::from_iter(0..self.rows.len()));
        self.conditions =
            left.iter().map(|(_, rows)| self.conditions_of(rows[0]).clone()).collect();
        self.shapes.clear();
        self.by_names.clear();
        for (shape, (block, rows)) in left.into_iter().enumerate() {
            self.by_names.entry(names_hash(&block)).or_default().push(shape);
            self.shapes.push(block);
            for (index, row) in rows.into_iter().enumerate() {
                (self.rows[row].shape, self.rows[row].index) = (shape, index);
            }
        }
        let seqs = BTreeSet::from_iter(self.rows.iter().map(|row| row.seq));
        let gone = self.origins.extract_if(.., |seq, _| !seqs.contains(seq));
        gone.map(|(_, origin)| origin.accepted_ms).collect()
    }
}

fn shape_bytes(shape: &Block) -> usize {
    shape.columns.len() * COLUMN_BYTES
}

fn names_hash(block: &Block) -> u64 {
    let mut hasher = DefaultHasher::new();
    block.fields.iter().for_each(|field| field.name.hash(&mut hasher));
    hasher.finish()
}

/// Adds the rest of a record with one shape. False if it has other columns than the block.
fn append(block: &mut Block, mut input: Cursor<'_>, rows: usize) -> Result<bool, DecodeError> {
    for (field, column) in block.fields.iter().zip(&mut block.columns) {
        if input.string()? != field.name.as_bytes() || input.string()? != field.type_name.as_bytes()
        {
            return Ok(false);
        }
        native::read_column(&mut input, &field.data_type, rows, column)?;
    }
    Ok(input.string()?.is_empty() && input.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{batch, block, notes, numbers};

    #[test]
    fn absorbing_records_gives_the_batch_that_decoding_them_does() {
        let widened = [numbers("id", "UInt64", &[7]), numbers("note", "Nullable(UInt8)", &[1])];
        let blocks = [
            notes(&[(1, "a"), (2, "")]),
            block(["id", "other"], &[[3, 4]]),
            notes(&[(5, "c")]),
            Block::from_iter(widened),
            block(["id", "other"], &[[8, 9]]),
            notes(&[(6, "dd")]),
        ];
        let mut absorbed = Batch::default();
        let mut bytes = 0;
        for (seq, block) in (0..).zip(blocks.clone()) {
            let (token, rows) = (Vec::new(), block.into());
            let record = Entry {
                accepted_ms: 0,
                token,
                deduplicate: true,
                conditions: Default::default(),
                rows,
            }
            .encode();
            bytes += absorbed.absorb(seq, Opened::new(&record).unwrap()).unwrap();
        }
        let decoded = batch(blocks);
        assert_eq!((&absorbed.shapes, bytes), (&decoded.shapes, decoded.byte_size()));
        assert_eq!(format!("{:?}", absorbed.rows), format!("{:?}", decoded.rows));
    }
}
