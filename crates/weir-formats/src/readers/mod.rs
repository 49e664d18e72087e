//! One reader for each family of formats.

mod csv;
mod header;
mod json_compact;
mod json_each_row;
mod native;
mod order;
mod pieces;
mod positional;
mod progress;
mod row_binary;
mod tsv;
mod values;

use weir_columns::Block;

pub use self::pieces::Pieces;
use self::progress::Progress;
use crate::builder::Builder;
use crate::format::{Family, Format};
use crate::layout::Layout;
use crate::rows::Rows;
use crate::settings::Settings;
use crate::unsure::{Unsure, UnsureCause, UnsureReason};

/// Keeps every string, array and JSON object within the server's own limits.
const DATA_BYTES_MAX: usize = 1 << 29;

/// Decodes the whole data of an INSERT, which starts after the line end that follows the format's
/// name. `bytes_max` bounds the [`weir_columns::Block::byte_size`] of the result.
pub fn decode(
    format: Format,
    data: &[u8],
    layout: &Layout,
    settings: &Settings,
    bytes_max: usize,
) -> Result<Rows, Unsure> {
    check_settings(format, settings)?;
    let mut rows = Builder::new(layout, settings, bytes_max);
    let read = read(format, data, &mut Progress::whole(), &mut rows);
    finish(rows, read)
}

/// What [`decode`] makes of this block in the Native format.
pub fn decode_block(
    block: &Block,
    layout: &Layout,
    settings: &Settings,
    bytes_max: usize,
) -> Result<Rows, Unsure> {
    check_settings(Format::Native, settings)?;
    let mut rows = Builder::new(layout, settings, bytes_max);
    let read =
        check_layout(Family::Native, layout).and_then(|()| native::read_decoded(block, &mut rows));
    finish(rows, read)
}

fn finish(rows: Builder<'_>, read: Result<(), UnsureCause>) -> Result<Rows, Unsure> {
    let fits =
        read.and_then(|()| UnsureCause::TooLarge.unless(rows.byte_size() <= rows.bytes_max()));
    rows.finish(fits, 0)
}

fn check_layout(family: Family, layout: &Layout) -> Result<(), UnsureCause> {
    let takes_family = layout.families.is_none_or(|only| only.contains(&family));
    UnsureCause::Unsupported.unless(!layout.shapes.is_empty() && takes_family)
}

fn check_settings(format: Format, settings: &Settings) -> Result<(), Unsure> {
    let Some(name) = settings.obstacle(format.parts().0) else { return Ok(()) };
    let detail = format!("the value of {name} is not one that weir decodes with");
    Err(Unsure { reason: UnsureReason::Setting, detail })
}

fn read(
    format: Format,
    data: &[u8],
    progress: &mut Progress,
    rows: &mut Builder<'_>,
) -> Result<(), UnsureCause> {
    UnsureCause::TooLarge.unless(data.len() <= DATA_BYTES_MAX)?;
    let (family, header) = format.parts();
    check_layout(family, rows.layout)?;
    if family != Family::Native {
        rows.expect_rows(data.len() / short_row_bytes(format, rows.layout) + 1, data.len());
    }
    match family {
        Family::Native => native::read(data, progress, rows),
        Family::RowBinary => {
            row_binary::read(data, header, format == Format::RowBinaryWithDefaults, progress, rows)
        }
        Family::Json if format == Format::JsonEachRow => json_each_row::read(data, progress, rows),
        Family::Json => json_compact::read(data, header, progress, rows),
        Family::Csv => csv::read(data, header, progress, rows),
        Family::Tsv => tsv::read(data, header, progress, rows),
        Family::Values => values::read(data, progress, rows),
    }
}

/// A low guess at what a row takes in the input.
fn short_row_bytes(format: Format, layout: &Layout) -> usize {
    match format {
        Format::JsonEachRow => layout.name_bytes + 10 * layout.shapes.len(),
        _ => 6 * layout.shapes.len(),
    }
}
