//! Values that parse, but that the server refuses or alters when it stores them.

use weir_columns::{Block, Column, DataType};

use crate::layout::Layout;
use crate::rows::Rows;
use crate::unsure::UnsureCause;

/// A doubt with its column, and with its row if that is known.
pub(crate) type Flaw = (UnsureCause, usize, Option<usize>);

pub(crate) fn check(layout: &Layout, rows: &Rows) -> Result<(), Flaw> {
    layout.nested.iter().try_for_each(|group| check_nested(layout, group, rows))?;
    let Block { fields, columns } = &rows.block;
    let mut suspects = layout.with_dictionaries.iter();
    match suspects.find(|at| is_altered(&fields[**at].data_type, &columns[**at], false)) {
        Some(at) => Err((UnsureCause::Value, *at, None)),
        None => Ok(()),
    }
}

/// The server compares these lengths only when it writes, which is after weir has replied.
fn check_nested(layout: &Layout, group: &[usize], rows: &Rows) -> Result<(), Flaw> {
    let ends = |at: usize| match &rows.block.columns[at] {
        Column::Array { ends, .. } => &ends[..],
        _ => &[],
    };
    for &at in group {
        let unequal = ends(group[0]).iter().zip(ends(at)).position(|(a, b)| a != b);
        let is_left_whole =
            layout.reports_omissions(at) && rows.deferred[at] == rows.deferred[group[0]];
        if let Some(row) = unequal.or(rows.deferred[at].first().copied().filter(|_| !is_left_whole))
        {
            return Err((UnsureCause::NestedLengths, at, Some(row)));
        }
    }
    Ok(())
}

/// Some versions keep one zero and one NaN in a dictionary of floats, whatever their bits.
fn is_altered(data_type: &DataType, column: &Column, in_dictionary: bool) -> bool {
    let children = data_type.children();
    match (data_type, column) {
        (DataType::LowCardinality(inner), _) => is_altered(inner, column, true),
        (_, Column::Nullable { values: inner, .. } | Column::Array { items: inner, .. }) => {
            is_altered(&children[0], inner, in_dictionary)
        }
        (_, Column::Tuple(items)) => {
            children.iter().zip(items).any(|(child, item)| is_altered(child, item, false))
        }
        (
            DataType::BFloat16 | DataType::Float32 | DataType::Float64,
            Column::Fixed { width, data },
        ) => in_dictionary && data.chunks_exact(*width).any(is_nan_or_negative_zero),
        _ => false,
    }
}

fn is_nan_or_negative_zero(bytes: &[u8]) -> bool {
    let value = match *bytes {
        [a, b] => f32::from_le_bytes([0, 0, a, b]).into(),
        [a, b, c, d] => f32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes.try_into().map_or(0.0, f64::from_le_bytes),
    };
    value.is_nan() || (value == 0.0 && value.is_sign_negative())
}
