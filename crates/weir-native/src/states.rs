//! Takes blocks with aggregate states, whose ends only the server can find.
//!
//! They are copied blindly into a temporary table, and selected back with each state as a string.

use std::io;

use tokio::time::timeout;
use weir_catalog::Refusal;
use weir_catalog::authorization::Caller;
use weir_columns::{Block, Field};
use weir_ingest::{Admitted, Spool, past, with_fields};
use weir_upstream::{Error, carried, quote_name};
use weir_wire::Code;

use crate::backend::NativeCaller;
use crate::client::{Client, SILENCE_MAX};
use crate::relay::divert;

const TABLE: &str = "_weir_states";

pub struct States<'a, 'b> {
    pub caller: &'a mut NativeCaller<'b>,
    pub admitted: &'a Admitted<'a>,
    pub header: &'a Block,
}

impl States<'_, '_> {
    /// Call before the client is sent the header.
    pub async fn prepare(&mut self) -> Result<(), Refusal> {
        let column =
            |field: &Field| format!("{} {}", quote_name(&field.name), field.versioned_type());
        let columns = Vec::from_iter(self.header.fields.iter().map(column)).join(", ");
        self.caller
            .select(&format!("CREATE TEMPORARY TABLE {TABLE} ({columns}) ENGINE = Memory"), None)
            .await
            .map(drop)
    }

    /// Adds the blocks to `spool`. `None` if the server has ended the INSERT, and the client knows.
    pub async fn receive(
        &mut self,
        client: &mut Client,
        spool: &mut Spool,
        bytes_max: usize,
    ) -> io::Result<Option<Result<(), Refusal>>> {
        let query =
            self.caller.question(&format!("INSERT INTO {TABLE} SETTINGS async_insert = 0 VALUES"));
        let mut server = self.caller.backend.take(None).await.map_err(io::Error::other)?;
        let is_whole = divert(client, &mut server, query).await?;
        self.caller.backend.connection = server.ping().await.is_ok().then_some(server);
        let outcome = if is_whole { Some(self.select(spool, bytes_max).await) } else { None };
        if self
            .caller
            .select(&format!("DROP TEMPORARY TABLE IF EXISTS {TABLE}"), None)
            .await
            .is_err()
        {
            self.caller.backend.connection = None;
        }
        Ok(outcome)
    }

    async fn select(&mut self, spool: &mut Spool, bytes_max: usize) -> Result<(), Refusal> {
        let (profile, fields) = (&self.admitted.profile, &self.header.fields);
        let values =
            Vec::from_iter(fields.iter().map(|field| carried(&quote_name(&field.name), field)));
        // One thread keeps the rows in their order.
        let clause =
            profile.select_clause(&[&profile.result_resets[..], &[("max_threads", "1")]].concat());
        let query = self
            .caller
            .question_for_rows(&format!("SELECT {} FROM {TABLE}{clause}", values.join(", ")));
        let lost = || Refusal::unreachable("the connection to ClickHouse was lost");
        let mut server = self.caller.backend.connection.take().ok_or_else(lost)?;
        server.start(query, Vec::new()).await?;
        while let Some(block) =
            timeout(SILENCE_MAX, server.next_block()).await.map_err(Error::from)??
        {
            let mismatch =
                || Refusal::new(Code::TYPE_MISMATCH, "the blocks do not have the header's types");
            let block = with_fields(block.columns, fields.to_vec()).ok_or_else(mismatch)?;
            self.admitted.spool_block(self.header, &block, spool).await?;
            if spool.len() > bytes_max {
                return Err(past("the INSERT", "max_decompressed_bytes"));
            }
        }
        self.caller.backend.connection = Some(server);
        Ok(())
    }
}
