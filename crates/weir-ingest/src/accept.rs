//! Turns an admitted INSERT's data into a journal entry, and waits until it may be acknowledged.

use tokio::time::Instant;
use weir_catalog::Refusal;
use weir_catalog::authorization::{Caller, Fallback, FallbackReason};
use weir_columns::{Block, Column, DataType};
use weir_delivery::Rows;
use weir_wire::Code;

use crate::admit::Admitted;
use crate::bounds;
use crate::budget::Reservation;
use crate::decoding::{Decoded, complete, scattered};
use crate::large::in_part;
use crate::payload::Payload;
use crate::receipt::Receipt;
use crate::server_parse::ServerParse;
use crate::upserts::Changes;

impl Admitted<'_> {
    /// `None` means that the INSERT must pass through after all. `reservation` covers the data's
    /// cost.
    pub async fn accept(
        &mut self,
        caller: &mut dyn Caller,
        payload: Payload<'_>,
        reservation: &mut Reservation,
    ) -> Result<Option<Receipt>, Refusal> {
        let Some(input) = &self.insert.input else {
            return self.accept_rows(caller, payload, reservation).await;
        };
        self.confirm(caller).await?;
        let data = Box::pin(self.run_input_query(caller, input, payload, reservation)).await?;
        self.accept_rows(caller, Payload { format: "Native", data: &data }, reservation).await
    }

    async fn accept_rows(
        &mut self,
        caller: &mut dyn Caller,
        payload: Payload<'_>,
        reservation: &mut Reservation,
    ) -> Result<Option<Receipt>, Refusal> {
        let Payload { format, data } = payload;
        let started = Instant::now();
        let (handle, gate) = match self.ingest.tables.enter(&self.table).await {
            Ok(entered) => entered,
            Err(error) => {
                tracing::warn!(table = %self.table, "no journal can be created: {error:#}");
                return self
                    .decline(&Fallback::new(FallbackReason::Journal, "it has no journal"))
                    .map(|()| None);
            }
        };
        self.renew(caller, |_| true).await?;
        let mut decoded = self.decode(format, data, reservation).await?;
        if self.confirm(caller).await? {
            decoded = self.decode(format, data, reservation).await?;
        }
        match &decoded {
            Ok(rows) => {
                self.check(rows)?;
                self.ingest.counts.unknown_fields(&self.table, &rows.skipped);
            }
            Err(fallback) if fallback.reason == FallbackReason::TooLarge && self.is_keyed() => {
                drop(gate);
                reservation.shrink(data.len());
                return Box::pin(self.accept_in_pieces(caller, format, &data)).await.map(Some);
            }
            Err(_) => {}
        }
        let Some(mut pieces) = self.rows(caller, decoded, payload, reservation).await? else {
            return Ok(None);
        };
        let (mut receipt, is_split) = (Receipt::empty(), pieces.len() > 1);
        pieces.retain(|rows| rows.count() > 0);
        if pieces.is_empty() {
            return Ok(Some(receipt));
        }
        for (number, rows) in pieces.into_iter().enumerate() {
            let entry = self.entry(rows, is_split.then_some(number));
            let journaled = self.journal(&handle, caller.user(), entry, &mut receipt).await;
            journaled.map_err(|why| if number == 0 { why } else { in_part(&why) })?;
        }
        drop(gate);
        self.await_commit(&handle, &receipt).await?;
        self.ingest.counts.reply(&self.table, started.elapsed());
        Ok(Some(receipt))
    }

    async fn rows(
        &self,
        caller: &mut dyn Caller,
        decoded: Decoded,
        payload: Payload<'_>,
        reservation: &mut Reservation,
    ) -> Result<Option<Vec<Rows>>, Refusal> {
        let schema = match self.schema() {
            Ok(schema) => schema,
            Err(fallback) => return self.decline(&fallback).map(|()| None),
        };
        let fallback = match decoded.map(|rows| complete(schema, rows.block, rows.deferred)) {
            Ok(Some(rows)) => return Ok(Some(rows)),
            Ok(None) => scattered(),
            Err(fallback) => fallback,
        };
        if !self.is_keyed() {
            return self.decline(&fallback).map(|()| None);
        }
        self.ingest.counts.server_parsed(&self.table, fallback.reason);
        let parse = ServerParse { admitted: self, schema, payload };
        let (block, mut omitted) =
            Box::pin(parse.run(caller, reservation, &fallback.detail)).await?;
        bounds::check(&self.ingest.config.limits, &block)?;
        check_nested(&block)?;
        if schema.upsert.is_some() {
            let unknown = Box::pin(parse.find_omissions(caller, &block, &mut omitted)).await?;
            Changes { block: &block, omitted: &omitted, unknown: &unknown }
                .check(schema, &self.table)?;
        }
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
