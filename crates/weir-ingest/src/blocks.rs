//! Keeps the blocks of a native INSERT: a single small one as it is, and others as data in the
//! Native format, which is then decoded like any other.

use std::sync::Arc;

use weir_catalog::Refusal;
use weir_catalog::authorization::DefaultClause;
use weir_columns::native::{Framing, write_block};
use weir_columns::{Block, Column, Field};

use crate::admit::Admitted;
use crate::bounds::past;
use crate::budget::{Budget, Reservation, Spool};
use crate::key_fields::KeyFields;
use crate::upserts::Changes;

/// A larger block is cut into slices, each of which fits a piece of a large INSERT.
const SLICE_BYTES: usize = 512 << 10;
/// How many cells of missing columns are made up at a time.
const ZEROS_MAX: usize = 64 << 10;
/// The largest block that stays decoded.
const DECODED_BYTES_MAX: usize = 1 << 20;

/// The blocks that an INSERT has brought so far.
pub struct Blocks {
    /// Present only while the spool is empty.
    only: Option<Block>,
    /// Covers that block.
    reservation: Reservation,
    pub spool: Spool,
}

impl Blocks {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self { only: None, reservation: budget.empty_for_received(), spool: Spool::new(budget) }
    }

    /// The only block, if it has stayed decoded. Otherwise all rows are in the spool.
    pub fn take_only(&mut self) -> Option<Block> {
        self.only.take()
    }
}

/// A block in the Native format, as several if it is large.
pub fn native_slices(block: &Block) -> impl Iterator<Item = Vec<u8>> {
    let step = block.rows().div_ceil(1 + block.byte_size() / SLICE_BYTES).max(1);
    (0..block.rows()).step_by(step).map(move |start| {
        let rows = start..block.rows().min(start + step);
        let slice = (step < block.rows()).then(|| block.take(&Vec::from_iter(rows)));
        let mut bytes = Vec::new();
        write_block(slice.as_ref().unwrap_or(block), Framing::Plain, &mut bytes);
        bytes
    })
}

impl Admitted<'_> {
    pub async fn add_block(
        &self,
        header: &Block,
        block: Block,
        blocks: &mut Blocks,
    ) -> Result<(), Refusal> {
        if let Some(first) = blocks.only.take() {
            self.spool_block(header, &first, &mut blocks.spool).await?;
            blocks.reservation.shrink(0);
        }
        if blocks.spool.is_empty()
            && self.needs_no_encoding(header, &block)
            && blocks.reservation.try_grow(block.byte_size())
        {
            blocks.only = Some(block);
            return Ok(());
        }
        self.spool_block(header, &block, &mut blocks.spool).await
    }

    /// Whether the block is small, and has exactly the columns that weir decodes by itself.
    fn needs_no_encoding(&self, header: &Block, block: &Block) -> bool {
        let (Ok(schema), None) = (self.schema(), &self.insert.input) else { return false };
        let bytes_max = DECODED_BYTES_MAX.min(self.ingest.config.limits.max_insert_bytes / 2);
        block.rows() > 0
            && block.byte_size() <= bytes_max
            && [&header.fields, schema.layout.fields()] == [&block.fields; 2]
            && !schema.layout.has_opaque()
    }

    /// On the native wire the server drops a column that the header lacks, and fills a missing one
    /// with zeros, not with its DEFAULT.
    pub async fn spool_block(
        &self,
        header: &Block,
        block: &Block,
        spool: &mut Spool,
    ) -> Result<(), Refusal> {
        if block
            .fields
            .iter()
            .map(|field| &field.name)
            .eq(header.fields.iter().map(|field| &field.name))
        {
            return push(block, spool).await;
        }
        self.check_block(header, block)?;
        let is_needed =
            |field: &&Field| block.position(&field.name).is_some() || !self.may_lack(field);
        let fields = Vec::from_iter(header.fields.iter().filter(is_needed));
        let step = (ZEROS_MAX / fields.len().max(1)).max(1);
        for start in (0..block.rows()).step_by(step) {
            let rows = block.take(&Vec::from_iter(start..block.rows().min(start + step)));
            push(&fields.iter().map(|field| by_name(field, &rows)).collect(), spool).await?;
            if spool.len() > self.ingest.config.limits.max_decompressed_bytes {
                return Err(past("the INSERT", "max_decompressed_bytes"));
            }
        }
        Ok(())
    }

    /// Whether a column that the data lacks stays out: it gets zeros all the same, or under
    /// `on_conflict` its absence counts.
    fn may_lack(&self, field: &Field) -> bool {
        let (Ok(schema), None) = (self.schema(), &self.insert.input) else { return false };
        schema.layout.position(field.name.as_bytes()).is_some_and(|at| {
            schema.layout.reports_omissions(at)
                || (schema.layout.is_optional(at)
                    && matches!(schema.defaults[at], DefaultClause::None))
        })
    }

    fn check_block(&self, header: &Block, block: &Block) -> Result<(), Refusal> {
        let (Ok(schema), 1..) = (self.schema(), block.rows()) else { return Ok(()) };
        let names = block.fields.iter().map(|field| &field.name);
        let unknown = Vec::from_iter(names.filter(|name| header.position(name).is_none()).cloned());
        let is_missed = |name: &&String| block.position(name).is_none();
        let missed = Vec::from_iter(schema.identifying.iter().filter(is_missed).cloned());
        let lacks_key = schema.key.iter().all(|name| missed.contains(name));
        KeyFields { unknown: &unknown, missed: &missed, lacks_key }.check(&self.table)?;
        Changes { block, omitted: &[], unknown: &unknown }.check(schema, &self.table)
    }
}

fn by_name(wanted: &Field, block: &Block) -> (Field, Column) {
    if let Some((field, column)) = block.column(&wanted.name) {
        return (field.clone(), column.clone());
    }
    let mut zeros = Column::new(&wanted.data_type);
    (0..block.rows()).for_each(|_| zeros.push_default(&wanted.data_type));
    (wanted.clone(), zeros)
}

async fn push(block: &Block, spool: &mut Spool) -> Result<(), Refusal> {
    for bytes in native_slices(block) {
        spool.push(&bytes).await?;
    }
    Ok(())
}
