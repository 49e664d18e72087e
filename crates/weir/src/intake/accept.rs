//! Turns an admitted INSERT's data into a journal entry, and waits until it may be acknowledged.

use std::time::Duration;

use tokio::time::{Instant, timeout};
use weir_columns::{Block, Column, DataType};
use weir_delivery::{AcceptError, Entry, Rows};
use weir_formats::{Format, decode};
use weir_journal::Durable;
use weir_wire::Code;

use super::admit::Admitted;
use super::caller::Caller;
use super::schema::{Obstacle, Schema};
use super::server_parse::ServerParse;
use crate::config::Ack;
use crate::proxy::now_ms;
use crate::refusal::Refusal;
use crate::tables::Hosted;

// Each wait ends before the 30 s after which the Kafka sink gives up.
const FULL_JOURNAL_WAIT: Duration = Duration::from_secs(20);
const COMMIT_WAIT: Duration = Duration::from_secs(25);
const SCHEMA_LOOK_TIME_MAX: Duration = Duration::from_secs(1);
/// Decoded rows can be larger than their text: omitted cells take room too.
const EXPANSION_MAX: usize = 3;
/// Decoding more than this takes long enough to hold up other replies.
const INLINE_BYTES_MAX: usize = 128 << 10;

/// What the client is told of an acknowledged INSERT.
#[derive(Clone, Copy, Default)]
pub struct Receipt {
    pub rows: usize,
    pub bytes: usize,
}

type Decoded = Result<weir_formats::Rows, Obstacle>;

impl Admitted<'_> {
    /// `None` means that the INSERT must pass through after all.
    pub async fn accept(
        &mut self,
        caller: &mut dyn Caller,
        format: &str,
        data: &[u8],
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
        let mut decoded = self.decode(format, data);
        if self.doubts_schema(&hosted, &decoded) && self.schema_has_changed().await {
            self.renew(caller, Some(Instant::now())).await?;
            decoded = self.decode(format, data);
        }
        if let Ok(rows) = &decoded {
            self.proxy.note_unknown_fields(&self.table, &rows.skipped);
        }
        let Some(rows) = self.rows(caller, decoded, (format, data)).await? else { return Ok(None) };
        let receipt = Receipt { rows: rows.count(), bytes: rows.byte_size() };
        if receipt.rows == 0 {
            return Ok(Some(receipt));
        }
        let durable = self.journal(&hosted, caller.user(), rows).await?;
        drop(gate);
        if self.profile.wants_quorum || self.proxy.config.table(&self.table).ack == Ack::Commit {
            timeout(COMMIT_WAIT, hosted.table.committed(&durable)).await.map_err(|_| {
                let why = hosted.table.trouble().map_or(String::new(), |why| format!(": {why}"));
                let message = format!("the rows are journaled, and not yet in ClickHouse{why}");
                Refusal::new(Code::UNKNOWN_STATUS_OF_INSERT, message)
            })??;
        }
        self.proxy.note_reply(&self.table, started.elapsed());
        Ok(Some(receipt))
    }

    fn decode(&self, format: &str, data: &[u8]) -> Decoded {
        let schema = self.schema()?;
        if let Some(setting) = &self.profile.unknown {
            return Err(Obstacle::new("setting", format!("the setting {setting} is new to it")));
        }
        let known = Format::from_name(format);
        let format =
            known.ok_or_else(|| Obstacle::new("format", format!("the format {format}")))?;
        let bytes_max = self.proxy.config.limits.max_insert_bytes * EXPANSION_MAX;
        let work = || decode(format, data, &schema.layout, &self.profile.parsing, bytes_max);
        let rows =
            if data.len() > INLINE_BYTES_MAX { tokio::task::block_in_place(work) } else { work() };
        let rows = rows.map_err(|unsure| Obstacle::new(unsure.reason, unsure.detail))?;
        let mut columns = rows.block.fields.iter().zip(&rows.deferred);
        match columns
            .find(|(field, rows)| !rows.is_empty() && schema.required.contains(&field.name))
        {
            Some((field, _)) => {
                Err(Obstacle::new("default", format!("{:?} is omitted", field.name)))
            }
            None => Ok(rows),
        }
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

    async fn schema_has_changed(&self) -> bool {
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
        let scattered = || Obstacle::new("default", "the rows omit columns in too many ways");
        let obstacle = match decoded.map(|rows| complete(schema, rows.block, rows.deferred)) {
            Ok(Some(rows)) => return Ok(Some(rows)),
            Ok(None) => scattered(),
            Err(obstacle) => obstacle,
        };
        if !self.is_keyed() || obstacle.reason == "too_large" {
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
        let (block, omitted) = parse.run(caller, &obstacle.detail).await?;
        check_nested(&block)?;
        // The omitted cells hold their DEFAULTs, which can stand if they must.
        Ok(complete(schema, block.clone(), omitted).or_else(|| complete(schema, block, Vec::new())))
    }

    async fn journal(&self, hosted: &Hosted, user: &str, rows: Rows) -> Result<Durable, Refusal> {
        let entry = Entry {
            accepted_ms: now_ms(),
            user: user.to_owned(),
            token: self.token.clone(),
            deduplicate: self.profile.deduplicates,
            rows,
        };
        let started = Instant::now();
        let accepted = match timeout(FULL_JOURNAL_WAIT, self.proxy.headroom.wait()).await {
            Ok(()) => {
                hosted
                    .table
                    .accept(&entry, FULL_JOURNAL_WAIT.saturating_sub(started.elapsed()))
                    .await
            }
            Err(_) => Err(AcceptError::Full),
        };
        match accepted {
            Ok(durable) => {
                hosted.note_write(user, durable.seq());
                Ok(durable)
            }
            Err(AcceptError::Full) => {
                let why = hosted.table.trouble().map_or(String::new(), |why| format!(": {why}"));
                let message = format!("the journal of {} is full, or its disk is{why}", self.table);
                Err(Refusal::new(Code::TOO_MANY_PARTS, message))
            }
            Err(AcceptError::Fatal(fatal)) => {
                self.proxy.tables.fail(fatal);
                Err(Refusal::new(Code::UNKNOWN_STATUS_OF_INSERT, "the journal's disk has failed"))
            }
        }
    }
}

/// Adds the key columns that the INSERT did not name.
fn complete(schema: &Schema, mut block: Block, mut omitted: Vec<Vec<usize>>) -> Option<Rows> {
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
    Rows::with_omissions(block, &omitted)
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
