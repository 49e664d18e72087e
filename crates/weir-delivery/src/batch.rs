//! The rows that have been read from the journal and are not settled yet.

use std::collections::BTreeMap;

use weir_columns::Block;
use weir_journal::Seq;
use weir_wire::Exception;

use crate::Entry;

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
    /// Likewise, and the server refused it when it was sent alone.
    Refused(Box<Exception>),
    /// Stored, dropped as a duplicate or dead-lettered.
    Settled,
}

impl State {
    pub fn is_refused(&self) -> bool {
        matches!(self, Self::Refused(_))
    }

    pub fn was_sent(&self) -> bool {
        matches!(self, Self::Sent | Self::Refused(_))
    }
}

#[derive(Default)]
pub(crate) struct Batch {
    /// One block for each set of columns that clients have supplied.
    pub shapes: Vec<Block>,
    /// In the order of their acknowledgement.
    pub rows: Vec<Row>,
    /// The token, possibly empty, of each record whose repeats ClickHouse would drop.
    pub tokens: BTreeMap<Seq, Vec<u8>>,
}

impl Batch {
    pub fn push(&mut self, seq: Seq, entry: Entry) {
        let mut next: Vec<_> = entry.rows.shapes.iter().map(|block| self.store(block)).collect();
        self.rows.extend(entry.rows.shape_numbers().map(|number| {
            let (shape, index) = next[number];
            next[number].1 += 1;
            Row { seq, shape, index, state: State::Waiting }
        }));
        if entry.deduplicate {
            self.tokens.insert(seq, entry.token);
        }
    }

    /// Returns the shape that took the block's rows, and the index of the first.
    fn store(&mut self, block: &Block) -> (usize, usize) {
        let known = self.shapes.iter().position(|shape| shape.fields == block.fields);
        let shape = known.unwrap_or_else(|| {
            self.shapes.push(Block::new(block.fields.clone()));
            self.shapes.len() - 1
        });
        let first = self.shapes[shape].rows();
        self.shapes[shape].extend_from(block, &Vec::from_iter(0..block.rows()));
        (shape, first)
    }

    pub fn byte_size(&self) -> usize {
        self.shapes.iter().map(Block::byte_size).sum::<usize>() + size_of_val(&self.rows[..])
    }

    /// The records that have a row here, in order.
    pub fn seqs(&self) -> Vec<Seq> {
        let mut seqs: Vec<_> = self.rows.iter().map(|row| row.seq).collect();
        seqs.dedup();
        seqs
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

    /// Frees the settled rows. Row numbers change.
    pub fn drop_settled(&mut self) {
        if self.rows.iter().all(|row| row.state != State::Settled) {
            return;
        }
        self.rows.retain(|row| row.state != State::Settled);
        let left = self.supplied(&Vec::from_iter(0..self.rows.len()));
        self.shapes.clear();
        for (shape, (block, rows)) in left.into_iter().enumerate() {
            self.shapes.push(block);
            for (index, row) in rows.into_iter().enumerate() {
                (self.rows[row].shape, self.rows[row].index) = (shape, index);
            }
        }
        let seqs = self.seqs();
        self.tokens.retain(|seq, _| seqs.binary_search(seq).is_ok());
    }
}
