//! The row loop of the formats that give each row's cells in one fixed order.

use super::Progress;
use crate::Layout;
use crate::builder::Builder;
use crate::unsure::Doubt;

/// The syntax of one format.
pub(super) trait RowReader {
    fn unread(&self) -> usize;
    /// Takes what opens a row, or returns `false` at the end of the data.
    fn open_row(&mut self) -> Result<bool, Doubt>;
    fn between_cells(&mut self) -> Result<(), Doubt>;
    fn close_row(&mut self) -> Result<(), Doubt>;
    fn cell(&mut self, rows: &mut Builder<'_>, at: usize) -> Result<(), Doubt>;

    fn skip_cell(&mut self) -> Result<(), Doubt> {
        Err(Doubt::UnknownField)
    }
}

/// Which column each cell of a row belongs to.
#[derive(Default)]
pub(super) struct Order {
    /// `None` for a cell that is skipped.
    pub targets: Vec<Option<usize>>,
    /// The columns that get no cell.
    pub absent: Vec<usize>,
}

impl Order {
    pub fn of_layout(layout: &Layout) -> Self {
        Self { targets: (0..layout.shapes.len()).map(Some).collect(), absent: Vec::new() }
    }

    pub fn by_names(names: &[impl AsRef<[u8]>], rows: &mut Builder<'_>) -> Result<Self, Doubt> {
        Doubt::Header.unless(!names.is_empty())?;
        let mut named = vec![false; rows.layout.shapes.len()];
        let mut targets = Vec::with_capacity(names.len());
        for name in names {
            let target = rows.layout.position(name.as_ref());
            match target {
                Some(at) => {
                    Doubt::RepeatedField.unless(!std::mem::replace(&mut named[at], true))?
                }
                None => rows.skip_field(name.as_ref())?,
            }
            targets.push(target);
        }
        if targets.contains(&None) {
            rows.note_missed_keys(|at| !named[at]);
        }
        Ok(Self { targets, absent: (0..named.len()).filter(|at| !named[*at]).collect() })
    }

    /// Names the columns that get a cell, and returns those of the others that must be filled.
    pub fn prepare(&self, rows: &mut Builder<'_>) -> Result<Vec<usize>, Doubt> {
        self.targets.iter().flatten().try_for_each(|at| rows.name_column(*at))?;
        Ok(self.absent.iter().copied().filter(|at| rows.is_held(*at)).collect())
    }
}

/// Reads the header, unless an earlier piece has, and the rows.
pub(super) fn read_rows<R: RowReader>(
    reader: &mut R,
    header: impl FnOnce(&mut R, &mut Builder<'_>) -> Result<Order, Doubt>,
    progress: &mut Progress,
    rows: &mut Builder<'_>,
) -> Result<(), Doubt> {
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
) -> Result<(), Doubt> {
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
        absent.iter().try_for_each(|at| rows.default(*at))?;
        progress.end_rows(1, reader.unread(), rows)?;
    }
    Ok(())
}
