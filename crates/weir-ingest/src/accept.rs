//! Turns an admitted INSERT's data into a journal entry, and waits until it may be acknowledged.

use tokio::time::Instant;
use weir_catalog::Refusal;
use weir_catalog::authorization::{Caller, Fallback, FallbackReason};
use weir_columns::Block;
use weir_delivery::Rows;

use crate::admit::Admitted;
use crate::budget::Reservation;
use crate::decoding::{Decoded, complete, scattered};
use crate::payload::{Payload, Received};
use crate::receipt::Receipt;
use crate::server_parse::ServerParse;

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
            return self.accept_rows(caller, Received::Bytes(payload), reservation).await;
        };
        self.confirm(caller).await?;
        let data = Box::pin(self.run_input_query(caller, input, payload, reservation)).await?;
        let payload = Payload { format: "Native", data: &data };
        self.accept_rows(caller, Received::Bytes(payload), reservation).await
    }

    /// As [`Self::accept`], for the block of [`crate::Blocks::take_only`].
    pub async fn accept_block(
        &mut self,
        caller: &mut dyn Caller,
        block: Block,
        reservation: &mut Reservation,
    ) -> Result<Option<Receipt>, Refusal> {
        let accepted = self.accept_rows(caller, Received::Block(&block), reservation).await;
        block.recycle();
        accepted
    }

    async fn accept_rows(
        &mut self,
        caller: &mut dyn Caller,
        data: Received<'_>,
        reservation: &mut Reservation,
    ) -> Result<Option<Receipt>, Refusal> {
        let started = Instant::now();
        let (handle, gate) = match self.ingest.tables.enter(self.destination()).await {
            Ok(entered) => entered,
            Err(error) => {
                tracing::warn!(table = %self.table, "no journal can be created: {error:#}");
                return self
                    .decline(&Fallback::new(FallbackReason::Journal, "it has no journal"))
                    .map(|()| None);
            }
        };
        self.renew(caller, |_| true).await?;
        let mut decoded = self.decode(data, reservation).await?;
        if self.confirm(caller).await? {
            decoded = self.decode(data, reservation).await?;
        }
        match &decoded {
            Ok(rows) => {
                self.check(rows)?;
                self.ingest.counts.unknown_fields(self.destination(), &rows.skipped);
            }
            Err(fallback) if fallback.reason == FallbackReason::TooLarge && !self.may_pass() => {
                drop(gate);
                let (format, bytes) = (data.format(), data.bytes());
                reservation.shrink(bytes.len());
                return Box::pin(self.accept_in_pieces(caller, format, &&bytes[..]))
                    .await
                    .map(Some);
            }
            Err(_) => {}
        }
        let mut pieces = match self.rows(caller, decoded, data, reservation).await? {
            Taken::Rows(pieces) => pieces,
            Taken::PassedThrough => return Ok(None),
            Taken::TooLarge(why) => {
                let bytes = data.bytes();
                let payload = Payload { format: data.format(), data: &bytes };
                reservation.shrink(bytes.len());
                let receipt =
                    Box::pin(self.journal_parsed(caller, &handle, payload.into(), &why)).await?;
                drop(gate);
                return self.acknowledge(receipt, started).await.map(Some);
            }
        };
        let (mut receipt, is_split) = (Receipt::empty(), pieces.len() > 1);
        pieces.retain(|rows| rows.count() > 0);
        if pieces.is_empty() {
            return Ok(Some(receipt));
        }
        for (number, rows) in pieces.into_iter().enumerate() {
            let entry = self.entry(rows, is_split.then_some(number));
            let journaled = self.journal(&handle, caller.user(), entry, &mut receipt).await;
            journaled.map_err(|why| self.midway(why, &receipt))?;
        }
        drop(gate);
        self.acknowledge(receipt, started).await.map(Some)
    }

    pub(super) async fn acknowledge(
        &self,
        receipt: Receipt,
        started: Instant,
    ) -> Result<Receipt, Refusal> {
        self.await_commit(&receipt).await?;
        self.announce(&receipt).await;
        self.ingest.counts.reply(self.destination(), started.elapsed());
        Ok(receipt)
    }

    async fn rows(
        &self,
        caller: &mut dyn Caller,
        decoded: Decoded,
        data: Received<'_>,
        reservation: &mut Reservation,
    ) -> Result<Taken, Refusal> {
        let pass = |fallback: &Fallback| self.decline(fallback).map(|()| Taken::PassedThrough);
        let schema = match self.schema() {
            Ok(schema) => schema,
            Err(fallback) => return pass(&fallback),
        };
        let fallback = match decoded.map(|rows| complete(schema, rows.block, rows.deferred)) {
            Ok(Some(rows)) => return Ok(Taken::Rows(rows)),
            Ok(None) => scattered(),
            Err(fallback) => fallback,
        };
        // Without a key, a parse is worth its cost only where most INSERTs need one.
        let may_pass = self.may_pass();
        if may_pass && (!schema.layout.has_opaque() || fallback.reason == FallbackReason::TooLarge)
        {
            return pass(&fallback);
        }
        let bytes = data.bytes();
        let payload = Payload { format: data.format(), data: &bytes };
        let parse = ServerParse { admitted: self, schema, payload: payload.into() };
        let taken = match Box::pin(parse.rows(caller, reservation, &fallback.detail)).await {
            Ok(Some(rows)) => Taken::Rows(rows),
            Err(refusal) if !may_pass || refusal.is_outage() => {
                self.ingest.counts.server_parsed(self.destination(), fallback.reason);
                return Err(refusal);
            }
            Ok(None) if !may_pass => Taken::TooLarge(fallback.detail.clone()),
            _ => return pass(&fallback),
        };
        self.ingest.counts.server_parsed(self.destination(), fallback.reason);
        Ok(taken)
    }
}

enum Taken {
    Rows(Vec<Rows>),
    PassedThrough,
    /// The server has to parse the data, for this reason, and the rows cannot all be held.
    TooLarge(String),
}
