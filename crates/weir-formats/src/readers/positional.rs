//! The row loop of the formats that give each row's cells in one fixed order.

use super::order::Order;
use super::progress::Progress;
use crate::builder::Builder;
use crate::unsure::UnsureCause;

/// The syntax of one format.
pub(super) trait RowReader {
    fn unread(&self) -> usize;
    /// Takes what opens a row, or returns `false` at the end of the data.
    fn open_row(&mut self) -> Result<bool, UnsureCause>;
    fn between_cells(&mut self) -> Result<(), UnsureCause>;
    fn close_row(&mut self) -> Result<(), UnsureCause>;
    fn cell(&mut self, rows: &mut Builder<'_>, at: usize) -> Result<(), UnsureCause>;

    fn skip_cell(&mut self) -> Result<(), UnsureCause> {
        Err(UnsureCause::UnknownField)
    }
}

/// Reads the header, unless an earlier piece has, and the rows.
pub(super) fn read_rows<R: RowReader>(
    reader: &mut R,
    header: impl FnOnce(&mut R, &mut Builder<'_>) -> Result<Order, UnsureCause>,
    progress: &mut Progress,
    rows: &mut Builder<'_>,
) -> Result<(), UnsureCause> {
    let order = match progress.has_begun {
        true => Ok(std::mem::take(&mut progress.order)),
        false => header(reader, rows),
    };
    let read = order.and_then(|order| {
        let read = read_in_order(reader, &order, progress, rows);
        progress.order = order;
        read
    });
    progress.unread = reader.unread();
    read
}

fn read_in_order(
    reader: &mut impl RowReader,
    order: &Order,
    progress: &mut Progress,
    rows: &mut Builder<'_>,
) -> Result<(), UnsureCause> {
    let absent = order.prepare(rows)?;
    while reader.open_row()? {
        rows.begin_row()?;
        for (index, target) in order.targets.iter().enumerate() {
            if index > 0 {
                reader.between_cells()?;
            }
            match target {
                Some(at) => reader.cell(rows, *at)?,
                None => reader.skip_cell()?,
            }
        }
        reader.close_row()?;
        absent.iter().try_for_each(|at| rows.absent(*at))?;
        progress.end_rows(1, reader.unread(), rows)?;
    }
    Ok(())
}
