//! Decodes an INSERT's data within the memory that it was given.

use tokio::task::block_in_place;
use weir_catalog::Refusal;
use weir_catalog::authorization::{Fallback, FallbackReason, Schema};
use weir_columns::{Block, Column};
use weir_delivery::Rows;
use weir_formats::{Format, decode, decode_block};

use crate::admit::Admitted;
use crate::bounds;
use crate::budget::Reservation;
use crate::key_fields::KeyFields;
use crate::payload::Received;
use crate::upserts::Changes;

pub type Decoded = Result<weir_formats::Rows, Fallback>;

/// Decoding more than this takes long enough to hold up other replies.
pub const INLINE_BYTES_MAX: usize = 128 << 10;

/// What rows are first allowed to decode to. They can be larger than their text: omitted cells
/// take room too.
pub fn room(data_bytes: usize) -> usize {
    2 * data_bytes + (64 << 10)
}

/// The memory that it takes to accept this much data: itself, its rows, and their record.
pub fn cost(data_bytes: usize) -> usize {
    2 * data_bytes + room(data_bytes)
}

impl Admitted<'_> {
    /// Tries again with more memory for as long as the rows need it, and may have it.
    pub(super) async fn decode(
        &self,
        data: Received<'_>,
        reservation: &mut Reservation,
    ) -> Result<Decoded, Refusal> {
        let data_bytes = data.byte_size();
        let (mut bytes_max, most) =
            (room(data_bytes), room(self.ingest.config.limits.max_insert_bytes));
        loop {
            let work = || self.decode_within(data, bytes_max);
            let is_quick = bytes_max <= room(INLINE_BYTES_MAX);
            match if is_quick { work() } else { block_in_place(work) } {
                Err(fallback)
                    if fallback.reason == FallbackReason::TooLarge && bytes_max < most =>
                {
                    bytes_max = most.min(bytes_max * 4);
                    self.ingest.budget.grow(reservation, data_bytes + 2 * bytes_max).await?;
                }
                decoded => return Ok(decoded),
            }
        }
    }

    fn decode_within(&self, data: Received<'_>, bytes_max: usize) -> Decoded {
        let (schema, format) = self.reading(data.format())?;
        let (layout, settings) = (&schema.layout, &self.profile.parsing);
        let rows = match data {
            Received::Bytes(payload) => decode(format, payload.data, layout, settings, bytes_max),
            Received::Block(block) => decode_block(block, layout, settings, bytes_max),
        };
        require(schema, rows?)
    }

    /// The checks of rows that weir has decoded itself.
    pub(super) fn check(&self, rows: &weir_formats::Rows) -> Result<(), Refusal> {
        bounds::check(&self.ingest.config.limits, &rows.block)?;
        let missed = if rows.block.rows() > 0 { &rows.missed_keys[..] } else { &[] };
        KeyFields { unknown: &rows.skipped, missed, lacks_key: rows.lacks_key }
            .check(&self.table)?;
        let changes =
            Changes { block: &rows.block, omitted: &rows.deferred, unknown: &rows.skipped };
        self.schema().map_or(Ok(()), |schema| changes.check(schema, &self.table))
    }

    /// How weir would read data in this format, if it can.
    pub(super) fn reading(&self, format: &str) -> Result<(&Schema, Format), Fallback> {
        let schema = self.schema()?;
        if let Some(setting) = &self.profile.unknown {
            return Err(Fallback::new(
                FallbackReason::Setting,
                format!("the setting {setting} is new to it"),
            ));
        }
        if let Some(field) = schema.derived_key() {
            return Err(Fallback::new(
                FallbackReason::Default,
                format!("{:?} is not listed", field.name),
            ));
        }
        let unknown = || Fallback::new(FallbackReason::Format, format!("the format {format}"));
        Ok((schema, Format::from_name(format).ok_or_else(unknown)?))
    }
}

/// The rows, unless one leaves a required column to a DEFAULT that only the server can work out.
pub fn require(schema: &Schema, rows: weir_formats::Rows) -> Decoded {
    let mut columns = rows.block.fields.iter().zip(&rows.deferred);
    let needs_default =
        |name: &String| schema.required.contains(name) && !schema.mandatory.contains(name);
    match columns.find(|(field, rows)| !rows.is_empty() && needs_default(&field.name)) {
        Some((field, _)) => {
            Err(Fallback::new(FallbackReason::Default, format!("{:?} is omitted", field.name)))
        }
        None => Ok(rows),
    }
}

/// Adds the key columns that the INSERT did not name. Only partial rows can take several records.
pub fn complete(
    schema: &Schema,
    mut block: Block,
    mut omitted: Vec<Vec<usize>>,
) -> Option<Vec<Rows>> {
    if !schema.implied.is_empty() {
        let firsts = vec![0; block.rows()];
        let implied = schema.implied.iter().map(|(field, value)| {
            let mut column = Column::new(&field.data_type);
            column.extend_from(value, &firsts);
            (field.clone(), column)
        });
        block = block.fields.iter().cloned().zip(block.columns).chain(implied).collect();
    }
    omitted.resize(block.columns.len(), Vec::new());
    match schema.merges() {
        true => Rows::in_pieces(block, &omitted),
        false => Rows::with_omissions(block, &omitted).map(|rows| vec![rows]),
    }
}

/// Why [`complete`] gives `None`.
pub fn scattered() -> Fallback {
    Fallback::new(FallbackReason::Default, "the rows omit columns in too many ways")
}
