//! Gathers decoded cells into rows: defaults, unknown fields, the size limit and the position.

mod absent;

use weir_columns::{Block, Column};

use crate::layout::{Fill, Layout};
use crate::rows::Rows;
use crate::scalar::{Rules, Zone};
use crate::settings::Settings;
use crate::shape::Shape;
use crate::storable;
use crate::text::json_object::PathTypes;
use crate::unsure::{Unsure, UnsureCause};

const EXPECTED_ROWS_MAX: usize = 4096;
/// What a string is expected to take: a UUID fits.
const STRING_BYTES: usize = 36;

/// What the reader of a value needs beside its input and its column.
pub(crate) struct Context<'a> {
    pub rules: Rules<'a>,
    /// Holds a string while its escapes are resolved.
    pub scratch: Vec<u8>,
    pub path_types: PathTypes,
    bytes_left: usize,
}

impl Context<'_> {
    /// Accounts for memory before it is taken. String bytes are not counted here, since they
    /// cannot outgrow the input.
    #[inline]
    pub fn spend(&mut self, bytes: usize) -> Result<(), UnsureCause> {
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or(UnsureCause::TooLarge)?;
        Ok(())
    }

    pub fn bytes_left(&self) -> usize {
        self.bytes_left
    }

    /// Adds a NULL that stands inside an array, a map or a tuple, where no DEFAULT applies.
    pub fn inner_null(&self, shape: &Shape, column: &mut Column) -> Result<(), UnsureCause> {
        UnsureCause::Null.unless(shape.is_nullable() || self.rules.settings.null_as_default)?;
        push_zero(shape, column)
    }
}

pub(crate) fn push_zero(shape: &Shape, column: &mut Column) -> Result<(), UnsureCause> {
    UnsureCause::Default.unless(shape.default_is_zero)?;
    column.push_default(&shape.data_type);
    Ok(())
}

pub(crate) struct Builder<'a> {
    pub layout: &'a Layout,
    pub settings: &'a Settings,
    pub context: Context<'a>,
    rows: Rows,
    bytes_max: usize,
    expected_rows: usize,
    /// The optional columns that no row has named yet, and that so have no cells. May be empty.
    pending: Vec<bool>,
    /// What the cells of the other columns take in each row.
    pub row_bytes: usize,
    /// The number of finished rows.
    row: usize,
    /// The column that was touched last in this row.
    column: Option<usize>,
}

impl<'a> Builder<'a> {
    pub fn new(layout: &'a Layout, settings: &'a Settings, bytes_max: usize) -> Self {
        // Versions disagree on whether a session's zone applies to a table's columns.
        let session = &settings.session_zone;
        let one_zone = session.is_empty() || *session == layout.server_zone_name;
        let server_zone = if one_zone { &layout.server_zone } else { &Zone::Unknown };
        let rules = Rules { settings, server_zone };
        let (scratch, path_types) = Default::default();
        let context = Context { rules, scratch, path_types, bytes_left: bytes_max };
        let rows = Rows {
            block: Block::recycled(layout.fields().clone()),
            deferred: vec![Vec::new(); layout.shapes.len()],
            skipped: Vec::new(),
            missed_keys: Vec::new(),
            lacks_key: false,
        };
        // A column that is left out gets its DEFAULT, whatever this setting says.
        let fills_defaults = settings.defaults_for_omitted_fields == Some(true);
        let pending = layout.optional.iter().zip(&layout.fills);
        let pending: Vec<_> = pending
            .map(|(optional, fill)| *optional && (fills_defaults || *fill == Fill::TypeDefault))
            .collect();
        let unheld = layout.shapes.iter().zip(&pending).filter(|(_, pending)| **pending);
        let row_bytes =
            layout.row_bytes - unheld.map(|(unheld, _)| unheld.cell_bytes).sum::<usize>();
        Self {
            layout,
            settings,
            context,
            rows,
            bytes_max,
            expected_rows: 0,
            pending,
            row_bytes,
            row: 0,
            column: None,
        }
    }

    /// Makes room for about this many rows, so that the columns of a small INSERT never move.
    /// A wrong guess wastes no more than a few times the input's size.
    pub fn expect_rows(&mut self, rows: usize, input_bytes: usize) {
        let row_bytes = self.layout.row_bytes;
        let rows =
            rows.min(EXPECTED_ROWS_MAX).min((4 * input_bytes).min(self.bytes_max) / row_bytes);
        if rows > 0 && self.pending.is_empty() {
            self.rows
                .block
                .columns
                .iter_mut()
                .for_each(|column| column.reserve(rows, STRING_BYTES));
            self.expected_rows = rows;
        }
    }

    #[inline]
    pub fn row(&self) -> usize {
        self.row
    }

    pub fn byte_size(&self) -> usize {
        self.rows.block.byte_size()
    }

    pub fn bytes_max(&self) -> usize {
        self.bytes_max
    }

    #[inline]
    pub fn begin_row(&mut self) -> Result<(), UnsureCause> {
        self.context.spend(self.row_bytes)
    }

    #[inline]
    pub fn end_rows(&mut self, count: usize) {
        self.row += count;
        self.column = None;
    }

    /// Where the next value of column `at` goes.
    #[inline]
    pub fn cell(&mut self, at: usize) -> (&mut Context<'a>, &'a Shape, &mut Column) {
        self.column = Some(at);
        (&mut self.context, &self.layout.shapes[at], &mut self.rows.block.columns[at])
    }

    /// The input says NULL.
    pub fn null(&mut self, at: usize) -> Result<(), UnsureCause> {
        let (context, shape, column) = self.cell(at);
        if shape.is_nullable() {
            return push_zero(shape, column);
        }
        UnsureCause::Null.unless(context.rules.settings.null_as_default)?;
        self.default(at)
    }

    /// The header lacks the column, or the row says that it has no value for it.
    pub fn absent(&mut self, at: usize) -> Result<(), UnsureCause> {
        if self.layout.reports_omissions(at) { self.defer(at) } else { self.default(at) }
    }

    /// The input asks for the default.
    pub fn default(&mut self, at: usize) -> Result<(), UnsureCause> {
        if self.fill(at)? {
            return Ok(());
        }
        let (_, shape, column) = self.cell(at);
        push_zero(shape, column)
    }

    /// A JSON object lacks the column. Only here does an enum get its lowest member, not zero.
    pub fn omitted(&mut self, at: usize) -> Result<(), UnsureCause> {
        if self.layout.reports_omissions(at) {
            self.defer(at)?;
        } else if !self.fill(at)? {
            let (_, shape, column) = self.cell(at);
            column.push_default(&shape.data_type);
        }
        Ok(())
    }

    /// Applies the column's DEFAULT, and says whether there was one to apply.
    fn fill(&mut self, at: usize) -> Result<bool, UnsureCause> {
        let (fill, applies) = (&self.layout.fills[at], self.settings.defaults_for_omitted_fields);
        let is_reported = self.layout.reports_omissions(at);
        let (context, shape, column) = self.cell(at);
        match (fill, applies) {
            (Fill::TypeDefault, _) | (_, Some(false)) => return Ok(false),
            (_, None) => return Err(UnsureCause::Default),
            (Fill::Constant(value), _) => {
                context.spend(value.byte_size().saturating_sub(shape.cell_bytes))?;
                match value.scalar(0) {
                    Some(scalar) => column.push_scalar(scalar),
                    None => column.append(value),
                }
            }
            (Fill::Deferred, _) if is_reported => return Err(UnsureCause::Default),
            (Fill::Deferred, _) => self.defer(at)?,
        }
        Ok(true)
    }

    #[inline]
    fn defer(&mut self, at: usize) -> Result<(), UnsureCause> {
        let (context, shape, column) = self.cell(at);
        context.spend(size_of::<usize>())?;
        let row = column.len();
        column.push_default(&shape.data_type);
        let deferred = &mut self.rows.deferred[at];
        if deferred.is_empty() {
            deferred.reserve(self.expected_rows);
        }
        deferred.push(row);
        Ok(())
    }

    /// Takes back the cells of a row that has not ended.
    pub fn drop_unfinished(&mut self) {
        for at in 0..self.rows.block.columns.len() {
            if self.is_held(at) {
                self.rows.block.columns[at].truncate(self.row);
            }
        }
        for omitted in &mut self.rows.deferred {
            omitted.truncate(omitted.partition_point(|row| *row < self.row));
        }
    }

    /// `rows_before` came in earlier pieces, and count in a doubt's position.
    pub fn finish(
        mut self,
        read: Result<(), UnsureCause>,
        rows_before: usize,
    ) -> Result<Rows, Unsure> {
        read.map_err(|doubt| self.unsure(doubt, self.column, Some(rows_before + self.row)))?;
        self.fill_few_unnamed();
        match storable::check(self.layout, &self.rows) {
            Ok(()) => {
                self.remove_unnamed();
                Ok(self.rows)
            }
            Err((doubt, at, row)) => {
                Err(self.unsure(doubt, Some(at), row.map(|row| rows_before + row)))
            }
        }
    }

    fn unsure(&self, doubt: UnsureCause, column: Option<usize>, row: Option<usize>) -> Unsure {
        let row = row.map(|row| format!("row {}: ", row + 1)).unwrap_or_default();
        let column = column.map(|at| format!("column {:?}: ", self.layout.fields()[at].name));
        let detail = format!("{row}{}{doubt}", column.unwrap_or_default());
        Unsure { reason: doubt.reason(), detail }
    }
}
