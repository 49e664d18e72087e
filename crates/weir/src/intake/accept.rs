//! Turns an admitted INSERT's data into a journal entry, and waits until it may be acknowledged.

use std::time::Duration;

use tokio::time::{Instant, timeout};
use weir_columns::{Block, Column, DataType};
use weir_delivery::Rows;
use weir_wire::Code;

use super::admit::Admitted;
use super::bounds;
use super::caller::Caller;
use super::decoding::{Decoded, complete, scattered};
use super::schema::Obstacle;
use super::server_parse::ServerParse;
use crate::budget::Share;
use crate::refusal::Refusal;
use crate::tables::Hosted;

const SCHEMA_LOOK_TIME_MAX: Duration = Duration::from_secs(1);

/// What the client is told of an acknowledged INSERT.
#[derive(Clone, Copy, Default)]
pub struct Receipt {
    pub rows: usize,
    pub bytes: usize,
}

impl Admitted<'_> {
    /// `None` means that the INSERT must pass through after all. `share` covers the data's cost.
    pub async fn accept(
        &mut self,
        caller: &mut dyn Caller,
        (format, data): (&str, &[u8]),
        share: &mut Share,
    ) -> Result<Option<Receipt>, Refusal> {
        let started = Instant::now();
        let (hosted, gate) = match self.proxy.tables.enter(&self.table).await {
            Ok(entered) => entered,
            Err(error) => {
                tracing::warn!(table = %self.table, "no journal can be created: {error:#}");
                return self.decline(&Obstacle::new("journal", "it has no journal")).map(|()| None);
            }
        };
        self.renew(caller, None).await?;
        let mut decoded = self.decode(format, data, share).await?;
        if self.doubts_schema(&hosted, &decoded) && self.schema_has_changed().await {
            self.renew(caller, Some(Instant::now())).await?;
            decoded = self.decode(format, data, share).await?;
        }
        match &decoded {
            Ok(rows) => {
                bounds::check(&self.proxy.config.limits, &rows.block)?;
                self.proxy.note_unknown_fields(&self.table, &rows.skipped);
            }
            Err(obstacle) if obstacle.reason == "too_large" && self.is_keyed() => {
                drop(gate);
                share.shrink(data.len());
                return Box::pin(self.accept_large(caller, format, &data)).await.map(Some);
            }
            Err(_) => {}
        }
        let Some(rows) = self.rows(caller, decoded, (format, data)).await? else { return Ok(None) };
        let receipt = Receipt { rows: rows.count(), bytes: rows.byte_size() };
        if receipt.rows == 0 {
            return Ok(Some(receipt));
        }
        let durable = self.journal(&hosted, self.entry(caller.user(), rows, None)).await?;
        drop(gate);
        self.await_commit(&hosted, &durable).await?;
        self.proxy.note_reply(&self.table, started.elapsed());
        Ok(Some(receipt))
    }

    /// The table may have been altered behind weir's back. Delivery would notice with its next
    /// batch, so the schema is in doubt if no batch is open, or if the data does not fit it.
    fn doubts_schema(&self, hosted: &Hosted, decoded: &Decoded) -> bool {
        let may_look = |unknown_fields| {
            self.proxy
                .caches
                .misfits
                .entry(self.table.clone())
                .or_default()
                .may_look(unknown_fields)
        };
        match decoded {
            _ if !hosted.has_rows() => true,
            Ok(rows) => !rows.skipped.is_empty() && may_look(&rows.skipped),
            // The server's parse costs a query anyway, and must be given the right columns.
            Err(_) => self.is_keyed() || may_look(&[]),
        }
    }

    pub(super) async fn schema_has_changed(&self) -> bool {
        let look = async { self.proxy.cluster.any().await?.describe(&self.table).await };
        match timeout(SCHEMA_LOOK_TIME_MAX, look).await {
            Ok(Ok(table)) => Some(table) != self.permit.table,
            Ok(Err(error)) => matches!(error, weir_upstream::Error::NoTable),
            Err(_) => false,
        }
    }

    async fn rows(
        &self,
        caller: &mut dyn Caller,
        decoded: Decoded,
        (format, data): (&str, &[u8]),
    ) -> Result<Option<Rows>, Refusal> {
        let schema = match self.schema() {
            Ok(schema) => schema,
            Err(obstacle) => return self.decline(&obstacle).map(|()| None),
        };
        let obstacle = match decoded.map(|rows| complete(schema, rows.block, rows.deferred)) {
            Ok(Some(rows)) => return Ok(Some(rows)),
            Ok(None) => scattered(),
            Err(obstacle) => obstacle,
        };
        if !self.is_keyed() {
            return self.decline(&obstacle).map(|()| None);
        }
        self.proxy.count_server_parsed(&self.table, obstacle.reason);
        let parse = ServerParse {
            table: &self.table,
            schema,
            profile: &self.profile,
            settings: &self.insert.settings,
            format,
            data,
        };
        let (block, omitted) = Box::pin(parse.run(caller, &obstacle.detail)).await?;
        bounds::check(&self.proxy.config.limits, &block)?;
        check_nested(&block)?;
        // The omitted cells hold their DEFAULTs, which can stand if they must.
        Ok(complete(schema, block.clone(), omitted).or_else(|| complete(schema, block, Vec::new())))
    }
}

/// The server checks this when it writes, and so not when it only parses.
fn check_nested(block: &Block) -> Result<(), Refusal> {
    let arrays = block.fields.iter().zip(&block.columns).filter_map(|(field, column)| {
        match (field.name.split_once('.'), &field.data_type, column) {
            (Some((nested, _)), DataType::Array(_), Column::Array { ends, .. }) => {
                Some((nested, ends))
            }
            _ => None,
        }
    });
    let mut first = std::collections::HashMap::new();
    for (nested, ends) in arrays {
        if *first.entry(nested).or_insert(ends) != ends {
            let message = format!("the arrays of the Nested column {nested:?} differ in length");
            return Err(Refusal::new(Code::SIZES_OF_ARRAYS_DONT_MATCH, message));
        }
    }
    Ok(())
}
