//! One acknowledged INSERT, as its journal record holds it. `proto/records.md` specifies the bytes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use weir_columns::native::Framing;
use weir_columns::{Block, Cursor, DecodeError, Field, Put, native};
use xxhash_rust::xxh3::xxh3_128;

use crate::accounting::Summary;
use crate::conditions::Conditions;

const VERSION: u8 = 2;
/// Each set of omitted columns needs an INSERT of its own.
pub(crate) const SHAPES_MAX: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub accepted_ms: u64,
    /// The client's `insert_deduplication_token`, or empty.
    pub token: Vec<u8>,
    /// Whether ClickHouse would drop a repeat of this INSERT, given a deduplication window.
    pub deduplicate: bool,
    pub conditions: Arc<Conditions>,
    pub rows: Rows,
}

/// An INSERT's rows, grouped by the columns that they have values for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rows {
    pub(crate) shapes: Vec<Block>,
    /// The shape of each row, in the client's order. Empty if there is one shape.
    pub(crate) order: Vec<u8>,
}

impl From<Block> for Rows {
    fn from(block: Block) -> Self {
        Self { shapes: vec![block], order: Vec::new() }
    }
}

impl Rows {
    /// `omitted[c]` lists the rows whose cell in column `c` is left to a DEFAULT.
    ///
    /// `None` if rows omit columns in too many different ways, or one omits them all.
    pub fn with_omissions(block: Block, omitted: &[Vec<usize>]) -> Option<Self> {
        let rows = block.rows();
        if omitted.iter().all(Vec::is_empty) {
            return Some(block.into());
        }
        if omitted.iter().all(|list| list.is_empty() || list.len() == rows) {
            return without(block, |column| !omitted[column].is_empty()).map(Self::from);
        }
        let patterns = patterns(rows, omitted);
        let (all, taken) = Self::leading(&block, &patterns, 0)?;
        (taken == rows).then_some(all)
    }

    /// Like [`Self::with_omissions`], in as many consecutive pieces as it takes. `None` if a row
    /// omits all columns.
    pub fn in_pieces(block: Block, omitted: &[Vec<usize>]) -> Option<Vec<Self>> {
        if omitted.iter().all(|list| list.is_empty() || list.len() == block.rows()) {
            return Some(vec![Self::with_omissions(block, omitted)?]);
        }
        let (patterns, mut pieces, mut first) = (patterns(block.rows(), omitted), Vec::new(), 0);
        while first < patterns.len() {
            let (piece, taken) = Self::leading(&block, &patterns, first)?;
            pieces.push(piece);
            first += taken;
        }
        Some(pieces)
    }

    /// As many rows from `first` on as one record can hold, and their number.
    fn leading(block: &Block, patterns: &[Vec<usize>], first: usize) -> Option<(Self, usize)> {
        let (mut numbers, mut members) = (HashMap::new(), Vec::<Vec<usize>>::new());
        let mut order = Vec::new();
        for (row, pattern) in patterns.iter().enumerate().skip(first) {
            let number = *numbers.entry(pattern).or_insert(members.len());
            if number == SHAPES_MAX {
                break;
            }
            members.resize(members.len().max(number + 1), Vec::new());
            members[number].push(row);
            order.push(number as u8);
        }
        let shape = |rows: &Vec<usize>| {
            without(block.take(rows), |column| patterns[rows[0]].binary_search(&column).is_ok())
        };
        let (shapes, taken): (Vec<_>, _) =
            (members.iter().map(shape).collect::<Option<_>>()?, order.len());
        order.retain(|_| shapes.len() > 1);
        Some((Self { shapes, order }, taken))
    }

    pub fn shapes(&self) -> &[Block] {
        &self.shapes
    }

    /// The rows for which `is_kept` holds, given their shape and their place in it.
    pub fn filter(&self, is_kept: impl Fn(usize, usize) -> bool) -> Self {
        let (mut next, mut members) =
            (vec![0; self.shapes.len()], vec![Vec::new(); self.shapes.len()]);
        let mut order = Vec::new();
        for shape in self.shape_numbers() {
            if is_kept(shape, next[shape]) {
                members[shape].push(next[shape]);
                order.push(shape);
            }
            next[shape] += 1;
        }
        let used = Vec::from_iter((0..members.len()).filter(|shape| !members[*shape].is_empty()));
        let order = order.into_iter().filter(|_| used.len() > 1);
        Self {
            order: order.map(|shape| used.partition_point(|other| *other < shape) as u8).collect(),
            shapes: used.iter().map(|shape| self.shapes[*shape].take(&members[*shape])).collect(),
        }
    }

    pub fn count(&self) -> usize {
        self.shapes.iter().map(Block::rows).sum()
    }

    pub fn byte_size(&self) -> usize {
        self.shapes.iter().map(Block::byte_size).sum()
    }

    /// The shape of each row, in the client's order.
    pub(crate) fn shape_numbers(&self) -> impl Iterator<Item = usize> {
        (0..self.count()).map(|row| self.order.get(row).map_or(0, |shape| usize::from(*shape)))
    }
}

/// For each row, the columns that it omits.
fn patterns(rows: usize, omitted: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut patterns = vec![Vec::new(); rows];
    for (column, list) in omitted.iter().enumerate() {
        list.iter().for_each(|row| patterns[*row].push(column));
    }
    patterns
}

fn without(mut block: Block, dropped: impl Fn(usize) -> bool) -> Option<Block> {
    let kept = Vec::from_iter((0..block.columns.len()).map(|at| !dropped(at)));
    let mut flags = kept.iter();
    block.columns.retain(|_| flags.next() == Some(&true));
    block.fields = kept_fields(block.fields, kept);
    (!block.columns.is_empty()).then_some(block)
}

/// A client omits the same columns in every INSERT, so the last answer is kept. Copying the names
/// and types would cost as much as decoding several rows.
fn kept_fields(all: Arc<[Field]>, kept: Vec<bool>) -> Arc<[Field]> {
    type Answer = (Arc<[Field]>, Vec<bool>, Arc<[Field]>);
    thread_local!(static LAST: RefCell<Option<Answer>> = const { RefCell::new(None) });
    LAST.with_borrow_mut(|last| {
        last.take_if(|(last_all, flags, _)| !Arc::ptr_eq(last_all, &all) || *flags != kept);
        let (.., fields) = last.get_or_insert_with(|| {
            let fields = all.iter().zip(&kept).filter(|(_, kept)| **kept);
            let fields = fields.map(|(field, _)| field.clone()).collect();
            (all, kept, fields)
        });
        fields.clone()
    })
}

impl Entry {
    pub fn encode(&self) -> Bytes {
        let mut out = Vec::with_capacity(self.rows.byte_size() + 1024);
        out.push(VERSION);
        out.put_u64(self.accepted_ms);
        out.put_string(&self.token);
        out.push(self.deduplicate.into());
        out.put_string(self.conditions.as_bytes());
        out.put_size(self.rows.shapes.len());
        for shape in &self.rows.shapes {
            native::write_block(shape, Framing::Stored, &mut out);
        }
        out.put_string(&self.rows.order);
        out.into()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (head, mut input) = Head::read(bytes)?;
        let input = &mut input;
        let shapes = (0..input.size()?).map(|_| native::read_block(input, Framing::Stored));
        let rows =
            Rows { shapes: shapes.collect::<Result<_, _>>()?, order: input.string()?.into() };
        let counted = |(number, shape): (usize, &Block)| {
            rows.shape_numbers().filter(|found| *found == number).count() == shape.rows()
        };
        if !input.is_empty() || !rows.shapes.iter().enumerate().all(counted) {
            return Err(DecodeError::invalid("the rows do not add up"));
        }
        let Head { accepted_ms, deduplicate, .. } = head;
        let token = head.token.to_vec();
        let conditions = Arc::new(Conditions::decode(head.conditions)?);
        Ok(Self { accepted_ms, token, deduplicate, conditions, rows })
    }
}

/// What a record says before its rows.
struct Head<'a> {
    accepted_ms: u64,
    token: &'a [u8],
    deduplicate: bool,
    conditions: &'a [u8],
}

impl<'a> Head<'a> {
    fn read(record: &'a [u8]) -> Result<(Self, Cursor<'a>), DecodeError> {
        let (version, mut input) = up_to_version(record, VERSION)?;
        let accepted_ms = input.u64()?;
        if version == 1 {
            let _user = input.text()?;
        }
        let token = input.string()?;
        let deduplicate = input.u8()? != 0;
        let conditions = if version == 1 { &[] } else { input.string()? };
        Ok((Self { accepted_ms, token, deduplicate, conditions }, input))
    }
}

/// A record of which little more than the head has been decoded.
pub(crate) struct Opened<'a> {
    pub summary: Summary<'a>,
    pub deduplicate: bool,
    pub conditions: &'a [u8],
    pub whole: &'a [u8],
    /// A hash of its rows.
    pub digest: u128,
    /// If it has one shape: the number of its columns, and the bytes from the first on.
    pub columns: Option<(usize, Cursor<'a>)>,
}

impl<'a> Opened<'a> {
    pub fn new(whole: &'a [u8]) -> Result<Self, DecodeError> {
        let (Head { accepted_ms, token, deduplicate, conditions, .. }, mut input) =
            Head::read(whole)?;
        let digest = xxh3_128(input.rest());
        let (rows, columns) = match input.size()? {
            1 => native::read_dimensions(&mut input).map(|(n, rows)| (rows, Some((n, input))))?,
            _ => (Entry::decode(whole)?.rows.count(), None),
        };
        let summary = Summary { rows, accepted_ms, token };
        Ok(Self { summary, deduplicate, conditions, whole, digest, columns })
    }
}

/// A cursor after the version byte that opens each stored record.
pub(crate) fn versioned(bytes: &[u8], version: u8) -> Result<Cursor<'_>, DecodeError> {
    up_to_version(bytes, version).map(|(_, input)| input)
}

/// The version byte of a record that has had several versions, and a cursor after it.
pub(crate) fn up_to_version(bytes: &[u8], newest: u8) -> Result<(u8, Cursor<'_>), DecodeError> {
    let mut input = Cursor::new(bytes);
    match input.u8()? {
        found if (1..=newest).contains(&found) => Ok((found, input)),
        found => Err(DecodeError::invalid(format!("format version {found} needs a newer weir"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{NOW_MS, assert_fixture, block, fixture, fixture_v2, notes};

    #[test]
    fn the_fixture_is_an_entry_with_two_shapes() {
        let supplied = notes(&[(1, "a"), (2, ""), (3, "c")]);
        let rows = Rows::with_omissions(supplied, &[vec![], vec![1]]).unwrap();
        assert_eq!((rows.count(), rows.shapes.len()), (3, 2));
        let token = b"token".into();
        let conditions = Arc::default();
        let entry = Entry { accepted_ms: NOW_MS, token, deduplicate: true, conditions, rows };
        assert_eq!(Entry::decode(&fixture("entry.bin")).unwrap(), entry);
        let entry = Entry { conditions: crate::testing::conditions(), ..entry };
        assert_fixture("entry.bin", &entry.encode());
        assert_eq!(Entry::decode(&fixture_v2("entry.bin")).unwrap(), entry);
    }

    #[test]
    fn the_fixture_has_a_cell_of_each_opaque_type() {
        let cells: [(&str, &[u8]); 4] = [
            ("Variant(String, UInt8)", b"\x01\x07"),
            ("Dynamic", b"\x15\x01x"),
            ("JSON(a UInt8)", b"\x01a\x01\x05\x01b\x03\x15\x01y"),
            ("AggregateFunction(count)", b"\x02"),
        ];
        let column = |(type_name, cell): (&str, &[u8])| {
            let field = Field::new(&type_name[..1], type_name).unwrap();
            let mut column = weir_columns::Column::new(&field.data_type);
            column.push_scalar(cell);
            (field, column)
        };
        let rows = Block::from_iter(cells.map(column)).into();
        let entry = Entry {
            accepted_ms: NOW_MS,
            token: Vec::new(),
            deduplicate: false,
            conditions: Arc::default(),
            rows,
        };
        assert_fixture("entry-cells.bin", &entry.encode());
        assert_eq!(Entry::decode(&fixture_v2("entry-cells.bin")).unwrap(), entry);
    }

    #[test]
    fn a_cut_longer_newer_or_miscounted_entry_is_refused() {
        let whole = fixture("entry.bin");
        let mut damaged: Vec<_> = (0..whole.len()).map(|end| whole[..end].to_vec()).collect();
        damaged.push([&whole[..], &[0]].concat());
        damaged.push([&[3], &whole[1..]].concat());
        damaged.push([&whole[..whole.len() - 1], &[1]].concat());
        for bytes in damaged {
            assert!(Entry::decode(&bytes).is_err(), "{bytes:?}");
        }
    }

    #[test]
    fn a_column_that_every_row_omits_leaves_one_shape() {
        let rows = Rows::with_omissions(notes(&[(1, ""), (2, "")]), &[vec![], vec![0, 1]]);
        assert_eq!(rows, Some(block(["id"], &[[1], [2]]).into()));
    }

    #[test]
    fn a_row_without_columns_and_too_many_shapes_are_declined() {
        assert_eq!(Rows::with_omissions(notes(&[(1, ""), (2, "")]), &[vec![1], vec![1]]), None);
        // The bits of a row's number say which columns it omits.
        let shapes = |count: usize| {
            let omit = |bit: usize| (0..count).filter(|row| row >> bit & 1 == 1).collect();
            let block = block(["a", "b", "c", "d", "e", "f", "g", "h"], &vec![[0; 8]; count]);
            Rows::with_omissions(block, &Vec::from_iter((0..8).map(omit)))
                .map(|rows| rows.shapes.len())
        };
        assert_eq!([shapes(SHAPES_MAX), shapes(SHAPES_MAX + 1)], [Some(SHAPES_MAX), None]);
    }
}
