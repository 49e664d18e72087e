//! Puts rows in the journal, and waits until they may be acknowledged.

use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};
use weir_catalog::{Refusal, TableHandle, now_ms};
use weir_config::Ack;
use weir_delivery::{AcceptError, Entry, Rows};
use weir_wire::Code;

use crate::admit::Admitted;
use crate::receipt::Receipt;

// Each wait ends before the 30 s after which the Kafka sink gives up.
const FULL_JOURNAL_WAIT: Duration = Duration::from_secs(20);
const COMMIT_WAIT: Duration = Duration::from_secs(25);

impl Admitted<'_> {
    /// `piece` numbers the records of an INSERT that has several. In shadow mode they are told
    /// from repeats by their tokens, so no two may share one, or be compared by their content.
    pub(super) fn entry(&self, rows: Rows, piece: Option<usize>) -> Entry {
        let mut token = self.token.clone();
        let deduplicate = self.profile.deduplicates && (piece.is_none() || !token.is_empty());
        if let Some(number @ 1..) = piece.filter(|_| !token.is_empty()) {
            token.extend(format!("#{number}").bytes());
        }
        let conditions = self.plan().map(|plan| plan.conditions.clone()).unwrap_or_default();
        Entry { accepted_ms: now_ms(), token, deduplicate, conditions, rows }
    }

    /// Adds the entry to the receipt once it is synced.
    pub(super) async fn journal(
        &self,
        handle: &TableHandle,
        user: &str,
        entry: Entry,
        receipt: &mut Receipt,
    ) -> Result<(), Refusal> {
        let (disk_reserve, mut patience) =
            (&self.ingest.tables.disk_reserve, Some(FULL_JOURNAL_WAIT));
        if !disk_reserve.has_room() {
            let deadline = Instant::now() + FULL_JOURNAL_WAIT;
            let room = timeout_at(deadline, disk_reserve.wait()).await;
            patience = room.ok().map(|()| deadline - Instant::now());
        }
        let (rows, bytes) = (entry.rows.count(), entry.rows.byte_size());
        let accepted = match patience {
            Some(patience) => handle.table.accept(entry, patience).await,
            None => Err(AcceptError::Full),
        };
        match accepted {
            Ok(durable) => {
                handle.note_write(user, durable.seq());
                receipt.add(durable, rows, bytes);
                Ok(())
            }
            Err(AcceptError::Full) => {
                let why =
                    handle.table.delivery_error().map_or(String::new(), |why| format!(": {why}"));
                let message = format!("the journal of {} is full, or its disk is{why}", self.table);
                Err(Refusal::new(Code::TOO_MANY_PARTS, message))
            }
            Err(error @ AcceptError::NoCopy(_)) => {
                Err(Refusal::new(Code::TOO_MANY_PARTS, error.to_string()))
            }
            Err(error @ AcceptError::Unconfirmed(_)) => {
                Err(Refusal::new(Code::UNKNOWN_STATUS_OF_INSERT, error.to_string()))
            }
            Err(AcceptError::Fatal(fatal)) => {
                self.ingest.tables.fail(fatal);
                Err(Refusal::new(Code::UNKNOWN_STATUS_OF_INSERT, "the journal's disk has failed"))
            }
        }
    }

    /// Returns at once, unless the client or the table wants the reply after the commit.
    pub(super) async fn await_commit(
        &self,
        handle: &TableHandle,
        receipt: &Receipt,
    ) -> Result<(), Refusal> {
        if !self.profile.wants_quorum && self.ingest.config.table(&self.table).ack != Ack::Commit {
            return Ok(());
        }
        for durable in receipt.records() {
            timeout(COMMIT_WAIT, handle.table.commit(durable)).await.map_err(|_| {
                let why =
                    handle.table.delivery_error().map_or(String::new(), |why| format!(": {why}"));
                let message = format!("the rows are journaled, and not yet in ClickHouse{why}");
                Refusal::new(Code::UNKNOWN_STATUS_OF_INSERT, message)
            })??;
        }
        Ok(())
    }
}
