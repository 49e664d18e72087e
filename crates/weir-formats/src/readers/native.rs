//! Native: blocks of named columns.

use std::borrow::Cow;
use std::sync::Arc;

use weir_columns::native::{Framing, read_block_like};
use weir_columns::{Block, Column, Cursor, DataType, Field};

use super::order::Order;
use super::progress::Progress;
use crate::builder::Builder;
use crate::opaque::check_column;
use crate::shape::{Kind, Shape};
use crate::text::json_object;
use crate::unsure::UnsureCause;

pub(super) fn read(
    mut data: &[u8],
    progress: &mut Progress,
    rows: &mut Builder<'_>,
) -> Result<(), UnsureCause> {
    while !data.is_empty() {
        let mut input = Cursor::with_expansion(data, rows.bytes_max());
        let block = read_block_like(&mut input, Framing::Plain, rows.layout.fields())?;
        (data, progress.unread) = (input.rest(), input.rest().len());
        let count = block.rows();
        // The server fails on an empty block that lacks a column, and may stop reading at one.
        let is_harmless = || data.is_empty() && block.fields == *rows.layout.fields();
        UnsureCause::Syntax.unless(count > 0 || is_harmless())?;
        add_columns(&block.fields, block.columns.into_iter().map(Cow::Owned), count, rows)?;
        progress.end_rows(count, data.len(), rows)?;
    }
    Ok(())
}

pub(super) fn read_decoded(block: &Block, rows: &mut Builder<'_>) -> Result<(), UnsureCause> {
    UnsureCause::Syntax.unless(block.rows() > 0)?;
    add_columns(&block.fields, block.columns.iter().map(Cow::Borrowed), block.rows(), rows)?;
    rows.end_rows(block.rows());
    Ok(())
}

fn add_columns<'a>(
    fields: &Arc<[Field]>,
    columns: impl Iterator<Item = Cow<'a, Column>>,
    count: usize,
    rows: &mut Builder<'_>,
) -> Result<(), UnsureCause> {
    let layout = rows.layout;
    let order = if Arc::ptr_eq(fields, layout.fields()) {
        Order::of_layout(layout)
    } else {
        Order::by_names(&Vec::from_iter(fields.iter().map(|field| &field.name)), rows)?
    };
    let absent = order.prepare(rows)?;
    rows.context.spend(count.saturating_mul(rows.row_bytes))?;
    for ((field, values), target) in fields.iter().zip(columns).zip(order.targets) {
        let Some(at) = target else {
            // The server parses the type of a skipped column too, and by stricter rules.
            UnsureCause::UnknownField
                .unless(field.type_name.bytes().all(|b| b.is_ascii_alphanumeric()))?;
            continue;
        };
        let (context, shape, column) = rows.cell(at);
        if let (DataType::String, DataType::Json(json)) = (&field.data_type, &shape.data_type) {
            UnsureCause::OtherType.unless(context.rules.settings.native_converts_types)?;
            for text in (0..count).filter_map(|row| values.scalar(row)) {
                json_object::read_whole(text, context, (at, json, column))?;
            }
            continue;
        }
        // Only the server knows whether a function that the type names exists.
        let names_function = || field.type_name.contains("SimpleAggregateFunction");
        let converts = || context.rules.settings.native_converts_types && !names_function();
        let same = field.type_name == layout.fields()[at].type_name;
        UnsureCause::OtherType
            .unless(same || (converts() && alike(&field.data_type, &shape.data_type)))?;
        UnsureCause::Value.unless(admitted(shape, &values, &[]))?;
        if shape.has_opaque {
            UnsureCause::OtherType.unless(same)?;
            check_column(&shape.data_type, &values)?;
        }
        context.spend(values.byte_size().saturating_sub(count * shape.cell_bytes))?;
        match values {
            Cow::Owned(values) if column.is_empty() => *column = values,
            values => column.append(&values),
        }
    }
    for at in absent {
        (0..count).try_for_each(|_| rows.absent(at))?;
    }
    Ok(())
}

/// Whether a cast from one type to the other leaves every value as it is.
fn alike(sent: &DataType, wanted: &DataType) -> bool {
    use DataType::{Array, DateTime, DateTime64, Map, Nullable, Tuple};
    let is_valid = |zone: &Option<String>, wanted: &Option<String>| {
        zone == wanted || zone.as_ref().is_none_or(|name| name == "UTC")
    };
    match (sent.plain(), wanted.plain()) {
        (DateTime { zone }, DateTime { zone: wanted }) => is_valid(zone, wanted),
        (DateTime64 { scale: a, zone }, DateTime64 { scale: b, zone: wanted }) => {
            a == b && is_valid(zone, wanted)
        }
        (Nullable(a), Nullable(b)) | (Array(a), Array(b)) | (Map(a), Map(b)) => alike(a, b),
        (Tuple { names, items: a }, Tuple { names: wanted_names, items: b }) => {
            names == wanted_names && a.len() == b.len() && a.iter().zip(b).all(|(a, b)| alike(a, b))
        }
        (a, b) => a == b,
    }
}

/// Whether every value is one of its type. `nulls` marks the placeholders, if there are any.
fn admitted(shape: &Shape, column: &Column, nulls: &[u8]) -> bool {
    match (&shape.kind, column) {
        (Kind::Scalar(scalar), Column::Fixed { width, data }) if !scalar.admits_all() => {
            let mut values = data.chunks_exact(*width).enumerate();
            values.all(|(row, value)| scalar.admits(value) || nulls.get(row) == Some(&1))
        }
        (Kind::Nullable(inner), Column::Nullable { nulls, values }) => {
            admitted(inner, values, nulls)
        }
        (Kind::Array(item) | Kind::Map(item), Column::Array { items, .. }) => {
            admitted(item, items, &[])
        }
        (Kind::Tuple { items, .. }, Column::Tuple(columns)) => {
            items.iter().zip(columns).all(|(item, column)| admitted(item, column, nulls))
        }
        _ => true,
    }
}
