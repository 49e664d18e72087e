//! Where each shape's rows get the columns that they send.
//!
//! Filling the cells that a client left out lets rows of different shapes share a part. In a wide
//! table it could multiply a batch's size, so only so many are filled, and the server does the
//! rest.

use weir_columns::{Column, Field};
use weir_upstream::{ColumnDefault, TableInfo};

use crate::batch::Batch;
use crate::fill::fill;

/// Filled cells may take as much as the batch itself, and at least this.
const FILLED_BYTES_MIN: usize = 4 << 20;

pub(super) struct Source<'a> {
    pub field: &'a Field,
    pub column: &'a Column,
    /// Otherwise the column has one row, which stands for all.
    pub supplied: bool,
}

/// For each time zone of the batch's clients, a cell for each column that weir can fill.
pub(super) struct Fills(Vec<(String, Vec<Option<Fill>>)>);

type Fill = (Field, Column);

fn zone<'a>(batch: &'a Batch, shape: usize, table: &'a TableInfo) -> &'a str {
    let own = batch.conditions[shape].client().setting("session_timezone");
    own.filter(|zone| !zone.is_empty()).unwrap_or(&table.time_zone)
}

impl Fills {
    pub fn new(batch: &Batch, table: &TableInfo, now_ms: u64) -> Self {
        let mut zones: Vec<_> = (0..batch.shapes.len()).map(|at| zone(batch, at, table)).collect();
        zones.sort_unstable();
        zones.dedup();
        let cells = |zone| table.columns.iter().map(|column| fill(column, zone, now_ms)).collect();
        Self(zones.into_iter().map(|zone| (zone.to_owned(), cells(zone))).collect())
    }

    /// About what a row takes in which every cell is blank.
    pub fn row_bytes(&self) -> usize {
        let cells = self.0.iter().take(1).flat_map(|(_, cells)| cells);
        cells.map(|cell| cell.as_ref().map_or(size_of::<u64>(), |(_, cell)| cell.byte_size())).sum()
    }

    /// For each shape, its columns in the table's order. Those that are `read` are always filled.
    pub fn sources<'a>(
        &'a self,
        batch: &'a Batch,
        table: &TableInfo,
        read: &[&str],
    ) -> Vec<Vec<Source<'a>>> {
        let is_wanted = |at: usize| {
            let column = &table.columns[at];
            column.default != ColumnDefault::None
                || batch.shapes.iter().any(|shape| shape.position(&column.name).is_some())
        };
        let wanted: Vec<_> = (0..table.columns.len()).map(is_wanted).collect();
        let mut allowance = batch.byte_size().max(FILLED_BYTES_MIN);
        let mut sources: Vec<_> = batch.shapes.iter().map(|_| Vec::new()).collect();
        // The small shapes first, since each of them would otherwise make a small part.
        let mut order = Vec::from_iter(0..batch.shapes.len());
        order.sort_by_key(|shape| batch.shapes[*shape].rows());
        for shape in order {
            let is_read = |at: usize| read.contains(&table.columns[at].name.as_str());
            let all = self.of_shape(batch, shape, table, &|at| wanted[at] || is_read(at));
            let filled = all
                .iter()
                .filter(|source| !source.supplied)
                .map(|source| source.column.byte_size());
            let bytes = filled.sum::<usize>().saturating_mul(batch.shapes[shape].rows());
            sources[shape] = match allowance.checked_sub(bytes) {
                Some(left) => {
                    allowance = left;
                    all
                }
                None => self.of_shape(batch, shape, table, &is_read),
            };
        }
        sources
    }

    fn of_shape<'a>(
        &'a self,
        batch: &'a Batch,
        shape: usize,
        table: &TableInfo,
        is_filled: &dyn Fn(usize) -> bool,
    ) -> Vec<Source<'a>> {
        let zone = zone(batch, shape, table);
        let cells =
            self.0.iter().filter(|(fill_zone, _)| fill_zone == zone).flat_map(|(_, cells)| cells);
        let source = |(at, cell): (usize, &'a Option<(Field, Column)>)| {
            if let Some((field, column)) = batch.shapes[shape].column(&table.columns[at].name) {
                return Some(Source { field, column, supplied: true });
            }
            let (field, column) = cell.as_ref().filter(|_| is_filled(at))?;
            Some(Source { field, column, supplied: false })
        };
        cells.enumerate().filter_map(source).collect()
    }
}
