//! Reads the Native form of a column that has an opaque type inside.
//!
//! The *prefix* of every column inside it comes first, and says how that one is laid out. All values
//! follow, in the same order.

use std::rc::Rc;

use super::layout::{DYNAMIC_V1, FLATTENED, JSON_TEXT, JSON_V1, V2, VARIANT_BASIC};
use super::members::Member;
use super::rows::{DEPTH_MAX, RowReader, json_cell, write_value};
use super::{NULL, SHARED};
use crate::column::{Column, span};
use crate::column_reader::{read_bare, read_versions};
use crate::cursor::{Cursor, DecodeError};
use crate::fill::fill_ends;
use crate::type_name::TypeError;
use crate::types::{DataType, JsonType};

type Read<T> = Result<T, DecodeError>;

enum Prefix {
    /// Those of the columns or members inside, if any.
    Inner(Vec<Prefix>),
    /// In the order of the discriminators. `None` is the shared member.
    Dynamic {
        members: Vec<(Option<Rc<Member>>, Prefix)>,
        is_flat: bool,
    },
    Json {
        typed: Vec<Prefix>,
        paths: Vec<(Vec<u8>, Prefix)>,
        is_flat: bool,
    },
    JsonText,
}

#[derive(Default)]
struct Reader {
    rows: RowReader,
    /// How many opaque types the current one lies in.
    enclosed: usize,
    /// Whether the column's own objects come as text.
    is_text: Option<bool>,
}

/// Reads a whole column of one row or more. Also says whether its `JSON` values are the texts that
/// were sent, and no cells.
pub(crate) fn read_native(
    input: &mut Cursor<'_>,
    data_type: &DataType,
    rows: usize,
) -> Read<(Column, bool)> {
    let mut reader = Reader::default();
    let prefix = reader.prefix(input, data_type, 0)?;
    Ok((reader.values(input, data_type, &prefix, rows)?, reader.is_text == Some(true)))
}

fn unknown_layout(of: &str, number: u64) -> DecodeError {
    TypeError(format!("{of} in the layout {number}")).into()
}

impl Reader {
    fn prefix(
        &mut self,
        input: &mut Cursor<'_>,
        data_type: &DataType,
        depth: usize,
    ) -> Read<Prefix> {
        if depth == DEPTH_MAX {
            return Err(DecodeError::invalid("a column is nested too deeply"));
        }
        input.expand(size_of::<Prefix>() + size_of::<Column>())?;
        self.enclosed += usize::from(data_type.is_opaque());
        let prefix = match data_type {
            DataType::State => return Err(TypeError("AggregateFunction".into()).into()),
            DataType::Variant(members) => match input.u64()? {
                VARIANT_BASIC => Prefix::Inner(self.prefixes(input, members, depth)?),
                other => return Err(unknown_layout("Variant", other)),
            },
            DataType::Dynamic { .. } => self.dynamic_prefix(input, depth)?,
            DataType::Json(json) => self.json_prefix(input, json, depth)?,
            _ if data_type.has_opaque() => {
                Prefix::Inner(self.prefixes(input, data_type.children(), depth)?)
            }
            _ => read_versions(input, data_type).map(|()| Prefix::Inner(Vec::new()))?,
        };
        self.enclosed -= usize::from(data_type.is_opaque());
        Ok(prefix)
    }

    fn prefixes<'a>(
        &mut self,
        input: &mut Cursor<'_>,
        types: impl IntoIterator<Item = &'a DataType>,
        depth: usize,
    ) -> Read<Vec<Prefix>> {
        types.into_iter().map(|inner| self.prefix(input, inner, depth + 1)).collect()
    }

    fn dynamic_prefix(&mut self, input: &mut Cursor<'_>, depth: usize) -> Read<Prefix> {
        let is_flat = match input.u64()? {
            DYNAMIC_V1 => input.size().map(|_limit| false)?,
            V2 => false,
            FLATTENED => true,
            other => return Err(unknown_layout("Dynamic", other)),
        };
        let mut listed = Vec::new();
        for _ in 0..input.size()? {
            let name = input.text()?;
            listed.push(Some(self.rows.members.named(name, input)?));
        }
        if !is_flat {
            listed.push(None);
            let name = |member: &Option<Rc<Member>>| {
                member.as_ref().map_or(SHARED.into(), |it| it.name.clone())
            };
            listed.sort_by_cached_key(name);
            if input.u64()? != VARIANT_BASIC || listed.len() > usize::from(NULL) {
                return Err(DecodeError::invalid("unknown discriminators"));
            }
        }
        let prefixes = self.prefixes(input, listed.iter().map(member_type), depth)?;
        Ok(Prefix::Dynamic { members: listed.into_iter().zip(prefixes).collect(), is_flat })
    }

    fn json_prefix(
        &mut self,
        input: &mut Cursor<'_>,
        json: &JsonType,
        depth: usize,
    ) -> Read<Prefix> {
        let number = input.u64()?;
        let is_text = number == JSON_TEXT;
        let is_mixed = match self.enclosed {
            1 => *self.is_text.get_or_insert(is_text) != is_text,
            _ => is_text,
        };
        match number {
            JSON_TEXT if !is_mixed => return Ok(Prefix::JsonText),
            JSON_V1 if !is_mixed => input.size().map(|_limit| ())?,
            V2 | FLATTENED if !is_mixed => {}
            _ => return Err(unknown_layout("JSON", number)),
        }
        let mut paths = Vec::new();
        for _ in 0..input.size()? {
            input.expand(size_of::<Vec<u8>>())?;
            paths.push(input.string()?.to_vec());
        }
        if paths.iter().any(|path| json.position(path).is_some()) {
            return Err(DecodeError::invalid("a typed path is listed as a dynamic one"));
        }
        let typed = self.prefixes(input, json.typed.iter().map(|(_, inner)| inner), depth)?;
        let prefixes = self.prefixes(input, paths.iter().map(|_| &DYNAMIC), depth)?;
        let paths = paths.into_iter().zip(prefixes).collect();
        Ok(Prefix::Json { typed, paths, is_flat: number == FLATTENED })
    }

    fn values(
        &mut self,
        input: &mut Cursor<'_>,
        data_type: &DataType,
        prefix: &Prefix,
        rows: usize,
    ) -> Read<Column> {
        let children = data_type.children();
        match (data_type, prefix) {
            (_, Prefix::JsonText) => read_bare(input, &DataType::String, rows),
            (DataType::Json(json), Prefix::Json { typed, paths, is_flat }) => {
                let typed = json.typed.iter().zip(typed);
                let typed = typed.map(|((path, inner), prefix)| (path.as_bytes(), inner, prefix));
                let paths = paths.iter().map(|(path, prefix)| (&path[..], &DYNAMIC, prefix));
                self.objects(input, json, typed.chain(paths).collect(), *is_flat, rows)
            }
            (_, Prefix::Dynamic { members, is_flat }) => {
                let width = [1, 2, 4].into_iter().find(|width| members.len() < 1 << (8 * width));
                let (width, null) = match is_flat {
                    true => (width.unwrap_or(8), members.len()),
                    false => (1, usize::from(NULL)),
                };
                let members = members.iter().map(|(member, prefix)| {
                    (member.as_ref().map(|member| member.code.clone()), member_type(member), prefix)
                });
                self.choices(input, members.collect(), (width, null), rows)
            }
            (DataType::Variant(members), Prefix::Inner(prefixes)) => {
                let members = members.iter().zip(prefixes).zip(0..=NULL);
                let members = members.map(|((inner, prefix), at)| (Some(vec![at]), inner, prefix));
                self.choices(input, members.collect(), (1, usize::from(NULL)), rows)
            }
            _ if !data_type.has_opaque() => read_bare(input, data_type, rows),
            (DataType::Nullable(inner), Prefix::Inner(prefixes)) => {
                let nulls = input.take(rows)?.iter().map(|null| u8::from(*null != 0)).collect();
                let values = Box::new(self.values(input, inner, &prefixes[0], rows)?);
                Ok(Column::Nullable { nulls, values })
            }
            (DataType::Array(item) | DataType::Map(item), Prefix::Inner(prefixes)) => {
                let mut ends = Vec::new();
                let count = fill_ends(input, 0..rows, &mut ends)?.len();
                let items = Box::new(self.values(input, item, &prefixes[0], count)?);
                Ok(Column::Array { ends, items })
            }
            (_, Prefix::Inner(prefixes)) => {
                let item = |(child, prefix)| self.values(input, child, prefix, rows);
                children.iter().zip(prefixes).map(item).collect::<Read<_>>().map(Column::Tuple)
            }
            (_, Prefix::Json { .. }) => unreachable!("a prefix is read for its type"),
        }
    }

    /// A discriminator of `width` bytes for each row, and then the values of each member. A member
    /// has what opens its cells, unless it is the shared one.
    fn choices(
        &mut self,
        input: &mut Cursor<'_>,
        members: Vec<(Option<Vec<u8>>, &DataType, &Prefix)>,
        (width, null): (usize, usize),
        rows: usize,
    ) -> Read<Column> {
        let numbers = input.take(rows.saturating_mul(width))?.chunks(width);
        let numbers = numbers.map(|bytes| bytes.iter().rfold(0, |n, b| n << 8 | usize::from(*b)));
        let mut counts = vec![0; members.len()];
        for number in numbers.clone().filter(|number| *number != null) {
            *counts.get_mut(number).ok_or_else(|| DecodeError::invalid("no such variant"))? += 1;
        }
        let mut columns = Vec::new();
        for ((code, data_type, prefix), count) in members.iter().zip(counts) {
            columns.push((self.values(input, data_type, prefix, count)?, 0));
            input.expand(count.saturating_mul(code.as_ref().map_or(0, Vec::len)))?;
        }
        let (mut ends, mut data) = (Vec::with_capacity(rows), Vec::new());
        for number in numbers {
            if let Some(((code, data_type, _), (column, next))) =
                members.get(number).zip(columns.get_mut(number))
            {
                match code {
                    Some(code) => {
                        data.extend_from_slice(code);
                        write_value(data_type, column, *next, &mut data);
                    }
                    None => self.shared(input, column.scalar(*next), &mut data)?,
                }
                *next += 1;
            }
            ends.push(data.len());
        }
        Ok(Column::String { ends, data })
    }

    /// A value with its type, as the server shares it.
    fn shared(
        &mut self,
        outer: &mut Cursor<'_>,
        bytes: Option<&[u8]>,
        cell: &mut Vec<u8>,
    ) -> Read<()> {
        let mut input = Cursor::with_expansion(bytes.unwrap_or_default(), outer.expansion_left());
        match self.rows.dynamic(&mut input, cell) {
            Ok(()) if input.is_empty() => {
                outer.expand(outer.expansion_left() - input.expansion_left())
            }
            Ok(()) | Err(DecodeError::Incomplete) => {
                Err(DecodeError::invalid("a shared value is damaged"))
            }
            Err(error) => Err(error),
        }
    }

    fn objects(
        &mut self,
        input: &mut Cursor<'_>,
        json: &JsonType,
        paths: Vec<(&[u8], &DataType, &Prefix)>,
        is_flat: bool,
        rows: usize,
    ) -> Read<Column> {
        input.expand(rows.saturating_mul(size_of::<usize>()))?;
        // Row, path and value. Most rows lack most paths.
        let mut found = Vec::<(usize, &[u8], Vec<u8>)>::new();
        for (at, (path, data_type, prefix)) in paths.into_iter().enumerate() {
            let column = self.values(input, data_type, prefix, rows)?;
            for row in 0..rows {
                let mut value = Vec::new();
                match at < json.typed.len() {
                    true => write_value(data_type, &column, row, &mut value),
                    false => value.extend_from_slice(column.scalar(row).unwrap_or_default()),
                }
                if !value.is_empty() {
                    input.expand(path.len())?;
                    found.push((row, path, value));
                }
            }
        }
        let mut shared_ends = Vec::new();
        let count = if is_flat { 0 } else { fill_ends(input, 0..rows, &mut shared_ends)?.len() };
        let shared_paths = read_bare(input, &DataType::String, count)?;
        let shared_values = read_bare(input, &DataType::String, count)?;
        for (row, at) in
            (0..shared_ends.len()).flat_map(|row| span(&shared_ends, row).map(move |at| (row, at)))
        {
            let (path, mut value) = (shared_paths.scalar(at).unwrap_or_default(), Vec::new());
            if json.position(path).is_some() {
                return Err(DecodeError::invalid("a typed path is listed as a shared one"));
            }
            self.shared(input, shared_values.scalar(at), &mut value)?;
            found.push((row, path, value));
        }
        found.sort_by_key(|(row, ..)| *row);
        let (mut found, mut ends, mut data) =
            (found.into_iter().peekable(), Vec::new(), Vec::new());
        for row in 0..rows {
            let own = std::iter::from_fn(|| found.next_if(|entry| entry.0 == row));
            json_cell(
                json,
                &mut Vec::from_iter(own.map(|(_, path, value)| (path, value))),
                &mut data,
            )?;
            ends.push(data.len());
        }
        Ok(Column::String { ends, data })
    }
}

/// The limit on types plays no part in reading.
static DYNAMIC: DataType = DataType::Dynamic { types_max: 0 };

fn member_type(member: &Option<Rc<Member>>) -> &DataType {
    member.as_ref().map_or(&DataType::String, |member| &member.data_type)
}
