//! The rows of the simulated table, and their way into and out of blocks.

use std::sync::LazyLock;

use weir_columns::{Block, Field};
use weir_delivery::Rows;

/// What the server stores for an omitted `extra`, by an expression that weir cannot evaluate.
pub(crate) const DEFAULT_EXTRA: u64 = 7;

/// The columns as clients send them.
pub(crate) static FIELDS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    let wide =
        ["time", "id", "day", "account", "version", "serial"].map(|name| field(name, "UInt64"));
    wide.into_iter().chain([field("extra", "UInt32")]).collect()
});

/// Those that a table with `on_conflict` has too.
pub(crate) static UPSERT_FIELDS: LazyLock<[Field; 2]> =
    LazyLock::new(|| [field("note", "UInt64"), field("gone", "UInt8")]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    BreaksConstraint,
    BreaksView,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Row {
    /// Rows with one `id` have one `time`, so `id` alone tells keys apart.
    pub time: u64,
    pub id: u64,
    pub day: u64,
    pub account: u64,
    pub version: u64,
    /// Numbers the distinct rows of a run from 0.
    pub serial: usize,
    pub extra: Option<u64>,
    pub note: Option<u64>,
    pub gone: bool,
    pub flaw: Option<Flaw>,
}

impl Row {
    /// `None` for a column that clients never send.
    pub(crate) fn cell(&self, column: &str) -> Option<u64> {
        Some(match column {
            "time" => self.time,
            "id" => self.id,
            "day" => self.day,
            "account" => self.account,
            "version" => self.version,
            "serial" => self.serial as u64,
            "extra" => self.extra.unwrap_or(DEFAULT_EXTRA),
            "note" => self.note.unwrap_or(0),
            "gone" => self.gone.into(),
            _ => return None,
        })
    }

    /// What the view sums. Different sets of rows all but never have one sum.
    pub(crate) fn amount(&self) -> u64 {
        fastrand::Rng::with_seed(self.serial as u64).u64(1..1 << 40)
    }

    /// Whether a block's row has exactly the values that the client gave.
    pub(crate) fn is_at(&self, block: &Block, at: usize) -> bool {
        FIELDS.iter().all(|field| {
            let expected = if field.name == "extra" { self.extra } else { self.cell(&field.name) };
            cell(block, &field.name, at) == expected
        })
    }
}

pub(crate) fn field(name: &str, type_name: &str) -> Field {
    Field::new(name, type_name).expect("the simulator uses plain types")
}

pub(crate) fn block(fields: Vec<Field>, rows: &[Row]) -> Block {
    let mut block = Block::new(fields);
    for (field, column) in block.fields.iter().zip(&mut block.columns) {
        let width = field.data_type.width().expect("every column has a fixed width");
        for row in rows {
            column.push_scalar(&row.cell(&field.name).unwrap_or(0).to_le_bytes()[..width]);
        }
    }
    block
}

/// The rows as a front end hands them to delivery.
pub(crate) fn supplied(rows: &[Row]) -> Rows {
    let mut omitted = vec![Vec::new(); FIELDS.len() - 1];
    omitted.push((0..rows.len()).filter(|at| rows[*at].extra.is_none()).collect());
    Rows::with_omissions(block(FIELDS.clone(), rows), &omitted).expect("two shapes at most")
}

pub(crate) fn cell(block: &Block, column: &str, row: usize) -> Option<u64> {
    Some(block.column(column)?.1.integer(row, false)? as u64)
}

pub(crate) fn cells(block: &Block, column: &str) -> Vec<u64> {
    (0..block.rows()).filter_map(|row| cell(block, column, row)).collect()
}
