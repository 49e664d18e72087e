//! Writes the Native form of a column that has an opaque type inside, in the layouts that every
//! server reads.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::layout::{DYNAMIC_V1, JSON_V1, VARIANT_BASIC};
use super::members::Member;
use super::rows::{RowReader, json_entries};
use super::{NULL, SHARED};
use crate::column::Column;
use crate::column_reader::dictionaries;
use crate::column_writer::write_values;
use crate::cursor::{Cursor, Put};
use crate::low_cardinality;
use crate::types::{DataType, JsonType};

/// A path of its own takes a byte in every row. All together get this many for each value that the
/// objects have, and the rarest paths are shared.
const BYTES_PER_VALUE_MAX: usize = 32;
const BYTES_MAX_MIN: usize = 1 << 20;

/// Cells, each after its row. The other rows are empty.
type Sparse<'a> = Vec<(usize, &'a [u8])>;

struct Writer<'a> {
    rows: RowReader,
    prefix: &'a mut Vec<u8>,
    values: Vec<u8>,
}

pub(crate) fn write_native(data_type: &DataType, column: &Column, out: &mut Vec<u8>) {
    let mut writer = Writer { rows: RowReader::of_cells(), prefix: out, values: Vec::new() };
    writer.column(data_type, column);
    writer.prefix.append(&mut writer.values);
}

fn cells(column: &Column) -> Sparse<'_> {
    let all = (0..column.len()).filter_map(|row| Some((row, column.scalar(row)?)));
    all.filter(|(_, cell)| !cell.is_empty()).collect()
}

impl Writer<'_> {
    fn column(&mut self, data_type: &DataType, column: &Column) {
        let children = data_type.children();
        match (data_type, column) {
            _ if !data_type.has_opaque() => {
                (0..dictionaries(data_type))
                    .for_each(|_| self.prefix.put_u64(low_cardinality::VERSION));
                write_values(data_type, column, &mut self.values);
            }
            (DataType::Variant(members), _) => {
                let cells = cells(column).into_iter().map(|(row, cell)| (row, cell[0], &cell[1..]));
                self.choices(&Vec::from_iter(members.iter().map(Some)), cells, column.len());
            }
            (DataType::Dynamic { types_max }, _) => {
                self.dynamic(*types_max, &cells(column), column.len())
            }
            (DataType::Json(json), _) => self.objects(json, &cells(column), column.len()),
            (_, Column::String { data, .. } | Column::Fixed { data, .. }) => {
                self.values.extend(data)
            }
            (_, Column::Nullable { nulls, values }) => {
                self.values.extend(nulls);
                self.column(&children[0], values);
            }
            (_, Column::Array { ends, items }) => {
                ends.iter().for_each(|end| self.values.put_u64(*end as u64));
                self.column(&children[0], items);
            }
            (_, Column::Tuple(items)) => {
                children.iter().zip(items).for_each(|(child, item)| self.column(child, item));
            }
        }
    }

    fn push(&mut self, value: &[u8], data_type: &DataType, column: &mut Column) {
        let read =
            self.rows.read(&mut Cursor::with_expansion(value, usize::MAX), data_type, column);
        read.expect("weir has made the cell");
    }

    /// Each value comes after its row and its member's number. `None` is the shared member.
    fn choices<'a>(
        &mut self,
        members: &[Option<&DataType>],
        values: impl Iterator<Item = (usize, u8, &'a [u8])>,
        rows: usize,
    ) {
        self.prefix.put_u64(VARIANT_BASIC);
        let types = members.iter().map(|member| member.unwrap_or(&DataType::String));
        let (mut columns, start) =
            (Vec::from_iter(types.clone().map(Column::new)), self.values.len());
        self.values.resize(start + rows, NULL);
        for (row, number, value) in values {
            self.values[start + row] = number;
            match members[usize::from(number)] {
                Some(data_type) => self.push(value, data_type, &mut columns[usize::from(number)]),
                None => columns[usize::from(number)].push_scalar(value),
            }
        }
        types.zip(&columns).for_each(|(data_type, column)| self.column(data_type, column));
    }

    fn dynamic(&mut self, types_max: usize, cells: &Sparse<'_>, rows: usize) {
        let opened =
            cells.iter().map(|(_, cell)| self.rows.open(cell).expect("weir has made the cell"));
        let opened = Vec::from_iter(opened);
        let mut counts = BTreeMap::<&str, (usize, &Rc<Member>)>::new();
        opened
            .iter()
            .for_each(|(member, _)| counts.entry(&member.name).or_insert((0, member)).0 += 1);
        let mut listed = Vec::from_iter(counts.values().copied());
        // The server numbers the members by its own spelling of their names, which must not matter.
        listed.dedup_by_key(|(_, member)| certain_part(&member.name));
        listed.sort_by_key(|(count, _)| Reverse(*count));
        listed.truncate(types_max);
        self.prefix.put_u64(DYNAMIC_V1);
        self.prefix.put_size(if listed.len() < counts.len() { listed.len() } else { types_max });
        self.prefix.put_size(listed.len());
        let members = listed.iter().map(|(_, member)| (&*member.name, Some(&member.data_type)));
        let members = BTreeMap::from_iter(members.chain([(SHARED, None)]));
        members
            .keys()
            .filter(|name| **name != SHARED)
            .for_each(|name| self.prefix.put_string(name));
        let numbers = BTreeMap::from_iter(members.keys().copied().zip(0..=NULL));
        let values = cells.iter().zip(&opened).map(|((row, cell), (member, value))| {
            numbers
                .get(&*member.name)
                .map_or((*row, numbers[SHARED], *cell), |at| (*row, *at, *value))
        });
        self.choices(&Vec::from_iter(members.into_values()), values, rows);
    }

    fn objects(&mut self, json: &JsonType, cells: &Sparse<'_>, rows: usize) {
        let mut paths = BTreeMap::<&[u8], Sparse<'_>>::new();
        for (row, cell) in cells {
            json_entries(cell)
                .for_each(|(path, value)| paths.entry(path).or_default().push((*row, value)));
        }
        let typed =
            json.typed.iter().map(|(path, _)| paths.remove(path.as_bytes()).unwrap_or_default());
        let (typed, mut own) = (Vec::from_iter(typed), Vec::from_iter(paths));
        let values: usize = own.iter().map(|(_, values)| values.len()).sum();
        let affordable = (values * BYTES_PER_VALUE_MAX).max(BYTES_MAX_MIN) / rows.max(1);
        own.sort_by_key(|(_, values)| Reverse(values.len()));
        let shared = own.split_off(own.len().min(json.paths_max).min(affordable));
        own.sort_by_key(|(path, _)| *path);
        self.prefix.put_u64(JSON_V1);
        self.prefix.put_size(if shared.is_empty() { json.paths_max } else { own.len() });
        self.prefix.put_size(own.len());
        own.iter().for_each(|(path, _)| self.prefix.put_string(path));
        for ((_, data_type), values) in json.typed.iter().zip(typed) {
            let (mut column, mut values) = (Column::new(data_type), values.into_iter().peekable());
            for row in 0..rows {
                match values.next_if(|(at, _)| *at == row) {
                    Some((_, value)) => self.push(value, data_type, &mut column),
                    None => column.push_default(data_type),
                }
            }
            self.column(data_type, &column);
        }
        own.iter().for_each(|(_, values)| self.dynamic(json.types_max, values, rows));
        let shared = shared
            .iter()
            .flat_map(|(path, all)| all.iter().map(move |(row, value)| (*row, *path, *value)));
        let mut shared = Vec::from_iter(shared);
        shared.sort_unstable();
        (0..rows).for_each(|row| {
            self.values.put_u64(shared.partition_point(|entry| entry.0 <= row) as u64)
        });
        shared.iter().for_each(|(_, path, _)| self.values.put_string(path));
        shared.iter().for_each(|(.., value)| self.values.put_string(value));
    }
}

/// A type's name, up to where servers differ in what they quote.
fn certain_part(name: &str) -> &str {
    let ends = ["Tuple(", "Nested(", "JSON("].map(|word| Some(name.find(word)? + word.len()));
    &name[..ends.into_iter().flatten().min().unwrap_or(name.len())]
}
