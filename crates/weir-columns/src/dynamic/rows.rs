//! Values of any type as RowBinary, in which cells are spelled too.

use std::rc::Rc;

use super::NULL;
use super::members::{Member, Members};
use crate::column::{Column, span};
use crate::cursor::{Cursor, DecodeError, Put};
use crate::types::{DataType, JsonType};

/// Of values inside values. It bounds the recursion.
pub(super) const DEPTH_MAX: usize = 100;

/// Reads RowBinary as it stands, without asking whether a server would take each value.
pub struct RowReader {
    pub(super) members: Members,
    depth_left: usize,
}

impl Default for RowReader {
    fn default() -> Self {
        Self { members: Members::default(), depth_left: DEPTH_MAX }
    }
}

impl RowReader {
    /// For cells that weir has made. A Native column and the values inside each have a limit.
    pub fn of_cells() -> Self {
        Self { depth_left: 3 * DEPTH_MAX, ..Self::default() }
    }

    /// The types of all `Dynamic` values that it has read.
    pub fn type_names(&self) -> impl Iterator<Item = &str> {
        self.members.names()
    }

    /// Adds one value to the column, which is unusable after an error. A state comes as a string.
    pub fn read(
        &mut self,
        input: &mut Cursor<'_>,
        data_type: &DataType,
        column: &mut Column,
    ) -> Result<(), DecodeError> {
        let too_deep = || DecodeError::invalid("a value is nested too deeply");
        self.depth_left = self.depth_left.checked_sub(1).ok_or_else(too_deep)?;
        let read = self.read_inside(input, data_type.plain(), column);
        self.depth_left += 1;
        read
    }

    fn read_inside(
        &mut self,
        input: &mut Cursor<'_>,
        data_type: &DataType,
        column: &mut Column,
    ) -> Result<(), DecodeError> {
        let children = data_type.children();
        match (data_type, column) {
            (DataType::Nothing, _) => return Err(DecodeError::invalid("a value of no type")),
            (_, Column::Fixed { width, data }) => data.extend_from_slice(input.take(*width)?),
            (_, Column::Nullable { nulls, values }) => {
                let is_null = input.u8()? != 0;
                nulls.push(is_null.into());
                if !is_null {
                    return self.read(input, &children[0], values);
                }
                input.expand(default_bytes(&children[0]))?;
                values.push_default(&children[0]);
            }
            (_, Column::Array { ends, items }) => {
                (0..input.size()?).try_for_each(|_| self.read(input, &children[0], items))?;
                input.expand(size_of::<usize>())?;
                ends.push(items.len());
            }
            (_, Column::Tuple(items)) => {
                for (child, item) in children.iter().zip(items) {
                    self.read(input, child, item)?;
                }
            }
            (_, Column::String { ends, data }) => {
                match data_type {
                    DataType::Variant(members) => self.variant(input, members, data)?,
                    DataType::Dynamic { .. } => self.dynamic(input, data)?,
                    DataType::Json(json) => self.json(input, json, data)?,
                    _ => data.extend_from_slice(input.string()?),
                }
                input.expand(size_of::<usize>())?;
                ends.push(data.len());
            }
        }
        Ok(())
    }

    /// Copies a value, and spells it in the one way that cells have.
    fn copy(
        &mut self,
        input: &mut Cursor<'_>,
        data_type: &DataType,
        out: &mut Vec<u8>,
    ) -> Result<(), DecodeError> {
        match data_type.width() {
            Some(width) => out.extend_from_slice(input.take(width)?),
            None if *data_type == DataType::String => out.put_string(input.string()?),
            None => {
                let mut value = Column::new(data_type);
                self.read(input, data_type, &mut value)?;
                write_value(data_type, &value, 0, out);
            }
        }
        Ok(())
    }

    fn variant(
        &mut self,
        input: &mut Cursor<'_>,
        members: &[DataType],
        cell: &mut Vec<u8>,
    ) -> Result<(), DecodeError> {
        let number = input.u8()?;
        if number == NULL {
            return Ok(());
        }
        cell.push(number);
        let member = members.get(usize::from(number));
        self.copy(input, member.ok_or_else(|| DecodeError::invalid("no such variant"))?, cell)
    }

    pub(super) fn dynamic(
        &mut self,
        input: &mut Cursor<'_>,
        cell: &mut Vec<u8>,
    ) -> Result<(), DecodeError> {
        let Some(member) = self.members.read(input)? else { return Ok(()) };
        input.expand(member.code.len())?;
        cell.extend_from_slice(&member.code);
        self.copy(input, &member.data_type, cell)
    }

    fn json(
        &mut self,
        input: &mut Cursor<'_>,
        json: &JsonType,
        cell: &mut Vec<u8>,
    ) -> Result<(), DecodeError> {
        input.expand(json.typed.iter().map(|(_, inner)| default_bytes(inner)).sum())?;
        let mut entries = Vec::new();
        for _ in 0..input.size()? {
            let (path, mut value) = (input.string()?, Vec::new());
            input.expand(size_of::<(&[u8], Vec<u8>)>())?;
            match json.position(path) {
                Some(at) => self.copy(input, &json.typed[at].1, &mut value)?,
                None => self.dynamic(input, &mut value)?,
            }
            entries.push((path, value));
        }
        json_cell(json, &mut entries, cell)
    }

    /// The type of a `Dynamic` cell and its value's bytes. `None` for NULL.
    pub fn open<'a>(&mut self, cell: &'a [u8]) -> Option<(Rc<Member>, &'a [u8])> {
        let mut input = Cursor::new(cell);
        Some((self.members.read(&mut input).ok()??, input.rest()))
    }
}

fn default_bytes(data_type: &DataType) -> usize {
    let inside = || data_type.children().iter().map(default_bytes).sum::<usize>();
    data_type.width().unwrap_or_else(|| size_of::<usize>() + inside())
}

/// Writes the cell of an object. A typed path has its RowBinary, and any other a `Dynamic` cell.
pub fn json_cell(
    json: &JsonType,
    entries: &mut [(impl AsRef<[u8]>, impl AsRef<[u8]>)],
    cell: &mut Vec<u8>,
) -> Result<(), DecodeError> {
    entries.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
    if !entries.is_sorted_by(|a, b| a.0.as_ref() < b.0.as_ref()) {
        return Err(DecodeError::invalid("an object has a path twice"));
    }
    for (path, value) in entries.iter().map(|(path, value)| (path.as_ref(), value.as_ref())) {
        let is_default = |at: usize| {
            let (data_type, mut bytes) = (&json.typed[at].1, Vec::new());
            let mut default = Column::new(data_type);
            default.push_default(data_type);
            write_value(data_type, &default, 0, &mut bytes);
            bytes == value
        };
        if !json.position(path).map_or(value.is_empty(), is_default) {
            cell.put_string(path);
            cell.put_string(value);
        }
    }
    Ok(())
}

/// The paths and values of an object's cell, in order.
pub fn json_entries(cell: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut input = Cursor::new(cell);
    std::iter::from_fn(move || input.string().ok().zip(input.string().ok()))
}

/// What [`RowReader::read`] reads.
pub fn write_value(data_type: &DataType, column: &Column, row: usize, out: &mut Vec<u8>) {
    let children = data_type.children();
    match (data_type, column, column.scalar(row)) {
        _ if !data_type.has_opaque() => column.write_cell(row, out),
        (DataType::Variant(_), _, Some([])) => out.push(NULL),
        (DataType::Dynamic { .. }, _, Some([])) => out.push(0),
        (DataType::Variant(_) | DataType::Dynamic { .. }, _, Some(cell)) => out.extend(cell),
        (DataType::Json(_), _, Some(cell)) => {
            out.put_size(json_entries(cell).count());
            for (path, value) in json_entries(cell) {
                out.put_string(path);
                out.extend_from_slice(value);
            }
        }
        (_, Column::Nullable { nulls, values }, _) => {
            out.push(nulls[row]);
            if nulls[row] == 0 {
                write_value(&children[0], values, row, out);
            }
        }
        (_, Column::Array { ends, items }, _) => {
            out.put_size(span(ends, row).len());
            span(ends, row).for_each(|item| write_value(&children[0], items, item, out));
        }
        (_, Column::Tuple(items), _) => {
            children.iter().zip(items).for_each(|(child, item)| write_value(child, item, row, out));
        }
        _ => column.write_cell(row, out),
    }
}
