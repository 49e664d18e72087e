//! RowBinary, with or without default markers and a header.

use weir_columns::{Column, Cursor, DataType, Put, dynamic};

use super::header;
use super::header::{HeaderReader, Texts};
use super::positional::{RowReader, read_rows};
use super::progress::Progress;
use crate::builder::{Builder, Context};
use crate::format::Header;
use crate::opaque::check_types;
use crate::shape::{Place, Shape};
use crate::text::json_object;
use crate::unsure::UnsureCause;

pub(super) fn read(
    data: &[u8],
    header: Header,
    with_defaults: bool,
    progress: &mut Progress,
    rows: &mut Builder<'_>,
) -> Result<(), UnsureCause> {
    let mut reader = Reader { input: Cursor::new(data), with_defaults, header_width: None };
    let order = |reader: &mut Reader<'_>, rows: &mut Builder<'_>| {
        let order = header::declared(reader, header, rows)?;
        UnsureCause::UnknownField.unless(order.targets.iter().all(Option::is_some)).map(|()| order)
    };
    read_rows(&mut reader, order, progress, rows)
}

#[derive(Clone)]
struct Reader<'a> {
    input: Cursor<'a>,
    with_defaults: bool,
    /// The count that comes before the names holds for the types too.
    header_width: Option<usize>,
}

impl HeaderReader for Reader<'_> {
    fn is_empty(&self) -> bool {
        self.input.is_empty()
    }

    fn texts(&mut self) -> Result<Texts, UnsureCause> {
        let width = self.header_width.map_or_else(|| self.input.size(), Ok)?;
        self.header_width = Some(width);
        let mut texts = Texts::new();
        (0..width).try_for_each(|_| header::push_text(&mut texts, self.input.string()?))?;
        Ok(texts)
    }
}

impl RowReader for Reader<'_> {
    fn unread(&self) -> usize {
        self.input.rest().len()
    }

    fn open_row(&mut self) -> Result<bool, UnsureCause> {
        Ok(!self.input.is_empty())
    }

    fn between_cells(&mut self) -> Result<(), UnsureCause> {
        Ok(())
    }

    fn close_row(&mut self) -> Result<(), UnsureCause> {
        Ok(())
    }

    #[inline(always)]
    fn cell(&mut self, rows: &mut Builder<'_>, at: usize) -> Result<(), UnsureCause> {
        let (context, shape, column) = rows.cell(at);
        // The marker comes before a Nullable's own flag, so NULL and the default stay distinct.
        if self.with_defaults && flag(&mut self.input)? {
            return rows.absent(at);
        }
        let rest = self.input.rest();
        match (column, rest) {
            (Column::Fixed { width, data }, _) if shape.is_raw => {
                self.input.take(*width)?;
                data.put_prefix(rest, *width);
            }
            (column, _) if shape.has_opaque => {
                opaque(&mut self.input, context, (at, shape, column))?
            }
            (Column::String { ends, data }, [length @ ..0x80, rest @ ..]) => {
                self.input.take(1 + usize::from(*length))?;
                data.put_prefix(rest, (*length).into());
                ends.push(data.len());
            }
            (column, _) => value(&mut self.input, context, shape, column)?,
        }
        Ok(())
    }
}

#[inline(never)]
fn opaque(
    input: &mut Cursor<'_>,
    context: &mut Context<'_>,
    (at, shape, column): (usize, &Shape, &mut Column),
) -> Result<(), UnsureCause> {
    match (&shape.data_type, context.rules.settings.json.binary_is_text) {
        (DataType::Json(json), true) => {
            json_object::read_whole(input.string()?, context, (at, json, column))
        }
        (_, true) => Err(UnsureCause::Unsupported),
        (data_type, false) => {
            UnsureCause::Unsupported.unless(context.rules.settings.infers_as_usual)?;
            let (mut reader, before) = (dynamic::RowReader::default(), column.byte_size());
            let mut ahead = Cursor::with_expansion(input.rest(), context.bytes_left());
            reader.read(&mut ahead, data_type, column)?;
            input.take(input.rest().len() - ahead.rest().len())?;
            context.spend(column.byte_size() - before)?;
            check_types(&reader)
        }
    }
}

#[inline]
fn flag(input: &mut Cursor<'_>) -> Result<bool, UnsureCause> {
    let byte = input.u8()?;
    UnsureCause::Value.unless(byte <= 1).map(|()| byte == 1)
}

fn value(
    input: &mut Cursor<'_>,
    context: &mut Context<'_>,
    shape: &Shape,
    column: &mut Column,
) -> Result<(), UnsureCause> {
    if shape.is_nullable() && flag(input)? {
        return context.inner_null(shape, column);
    }
    match shape.begin(column) {
        Place::Scalar(scalar, Column::Fixed { width, data }) => {
            let bytes = input.take(*width)?;
            UnsureCause::Value.unless(scalar.admits(bytes))?;
            data.extend_from_slice(bytes);
        }
        Place::Scalar(_, strings) => strings.push_scalar(input.string()?),
        Place::Array(list) | Place::Map(list) => {
            let count = input.size()?;
            UnsureCause::Cut.unless(count <= input.rest().len())?;
            context.spend(count.saturating_mul(list.item.cell_bytes))?;
            (0..count).try_for_each(|_| value(input, context, list.item, list.items))?;
            list.end();
        }
        Place::Tuple { items, columns, .. } => {
            for (item, column) in items.iter().zip(columns) {
                value(input, context, item, column)?;
            }
        }
    }
    Ok(())
}
