//! Puts rows in the journal, and waits until they may be acknowledged.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use tokio::time::{Instant, timeout, timeout_at};
use weir_catalog::{Refusal, Router, TableHandle, now_ms};
use weir_config::Ack;
use weir_delivery::{AcceptError, Entry, Rows};
use weir_journal::Durable;
use weir_wire::Code;

use crate::admit::Admitted;
use crate::budget::Spool;
use crate::receipt::Receipt;

// Each wait ends before the 30 s after which the Kafka sink gives up.
const FULL_JOURNAL_WAIT: Duration = Duration::from_secs(20);
const COMMIT_WAIT: Duration = Duration::from_secs(25);

impl Admitted<'_> {
    /// `piece` numbers the records of an INSERT that has several. In shadow mode they are told
    /// from repeats by their tokens, so no two may share one, or be compared by their content.
    pub(super) fn entry(&self, rows: Rows, piece: Option<usize>) -> Entry {
        let mut token = self.token.clone();
        // ClickHouse tells no repeat by its content on the way through a Null table, unless it is asked to.
        let is_null = self.plan().is_ok_and(|plan| plan.is_null);
        let by_content = piece.is_none() && (!is_null || self.profile.deduplicates_in_views);
        let deduplicate = self.profile.deduplicates && (by_content || !token.is_empty());
        if let Some(number @ 1..) = piece.filter(|_| !token.is_empty()) {
            token.extend(format!("#{number}").bytes());
        }
        let conditions = self.plan().map(|plan| plan.conditions.clone()).unwrap_or_default();
        Entry { accepted_ms: now_ms(), token, deduplicate, conditions, rows }
    }

    /// Adds the entry to the receipt once it is synced. `own` is the table's own journal, whose gate
    /// the caller holds.
    pub(super) async fn journal(
        &self,
        own: &Arc<TableHandle>,
        user: &str,
        entry: Entry,
        receipt: &mut Receipt,
    ) -> Result<(), Refusal> {
        if own.table.name() != self.destination() {
            return Err(Refusal::unreachable(format!("{} has just changed", self.table)));
        }
        if let Some(router) = self.plan().ok().and_then(|plan| plan.router.as_ref()) {
            return Box::pin(self.journal_on_shards(router, user, entry, receipt)).await;
        }
        let (rows, bytes) = (entry.rows.count(), entry.rows.byte_size());
        let durable = self.append(own, user, entry, Instant::now() + FULL_JOURNAL_WAIT).await?;
        receipt.add((own.clone(), durable), rows, bytes);
        Ok(())
    }

    async fn journal_on_shards(
        &self,
        router: &Router,
        user: &str,
        entry: Entry,
        receipt: &mut Receipt,
    ) -> Result<(), Refusal> {
        let (tables, deadline, mut parts) =
            (&self.ingest.tables, Instant::now() + FULL_JOURNAL_WAIT, Vec::new());
        for (shard, entry) in router.split(&tables.routing, entry).await? {
            let entered = tables.enter_on(self.destination(), &shard).await;
            let (handle, gate) =
                entered.map_err(|error| Spool::failure(std::io::Error::other(error)))?;
            // While one shard's journal is full, the others take no part of the INSERT either.
            timeout_at(deadline, handle.table.await_room(entry.rows.byte_size()))
                .await
                .map_err(|_| full(&handle))?;
            parts.push((handle, gate, entry));
        }
        let appends = parts.into_iter().map(async |(handle, _gate, entry)| {
            let (rows, bytes) = (entry.rows.count(), entry.rows.byte_size());
            self.append(&handle, user, entry, deadline)
                .await
                .map(|durable| ((handle, durable), rows, bytes))
        });
        let mut outcome = Ok(());
        for appended in join_all(Vec::from_iter(appends)).await {
            outcome =
                outcome.and(appended.map(|(record, rows, bytes)| receipt.add(record, rows, bytes)));
        }
        outcome
    }

    async fn append(
        &self,
        handle: &TableHandle,
        user: &str,
        entry: Entry,
        deadline: Instant,
    ) -> Result<Durable, Refusal> {
        let disk_reserve = &self.ingest.tables.disk_reserve;
        if !disk_reserve.has_room() {
            timeout_at(deadline, disk_reserve.wait()).await.map_err(|_| full(handle))?;
        }
        match handle.table.accept(entry, deadline - Instant::now()).await {
            Ok(durable) => {
                handle.note_write(user, durable.seq());
                Ok(durable)
            }
            Err(AcceptError::Full) => Err(full(handle)),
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

    /// Lets the other instances know of rows that only this disk has.
    pub(super) async fn announce(&self, receipt: &Receipt) {
        let Some(fleet) = &self.ingest.fleet else { return };
        let mut announcements = Vec::new();
        for handle in receipt.journals().filter(|handle| handle.table.tenure().is_none()) {
            announcements.push(fleet.announce(&handle.receiving, || handle.has_rows()));
        }
        join_all(announcements).await;
    }

    /// Returns at once, unless the client or the table wants the reply after the commit.
    pub(super) async fn await_commit(&self, receipt: &Receipt) -> Result<(), Refusal> {
        if !self.profile.wants_quorum && self.ingest.config.table(&self.table).ack != Ack::Commit {
            return Ok(());
        }
        try_join_all(receipt.journals().map(|handle| commit(handle, receipt))).await.map(drop)
    }

    /// The refusal of an INSERT that has failed while it was journaled.
    pub(super) fn midway(&self, why: Refusal, receipt: &Receipt) -> Refusal {
        let safeguard = match self.is_keyed() {
            _ if receipt.records().is_empty() => return why,
            true => ": its key keeps rows from being stored twice",
            false => "",
        };
        let why = why.exception.message;
        let message =
            format!("only a part of this INSERT is journaled. Send it again{safeguard}. {why}");
        Refusal::new(Code::UNKNOWN_STATUS_OF_INSERT, message)
    }
}

/// Waits for those of the records that are in this journal.
async fn commit(handle: &Arc<TableHandle>, receipt: &Receipt) -> Result<(), Refusal> {
    for (journal, durable) in receipt.records() {
        if Arc::ptr_eq(journal, handle) {
            timeout(COMMIT_WAIT, handle.table.commit(durable)).await.map_err(|_| {
                let message =
                    format!("the rows are journaled, and not yet in ClickHouse{}", cause(handle));
                Refusal::new(Code::UNKNOWN_STATUS_OF_INSERT, message)
            })??;
        }
    }
    Ok(())
}

fn full(handle: &TableHandle) -> Refusal {
    let message = format!("the journal of {handle} is full, or its disk is{}", cause(handle));
    Refusal::new(Code::TOO_MANY_PARTS, message)
}

fn cause(handle: &TableHandle) -> String {
    handle.table.delivery_error().map_or(String::new(), |why| format!(": {why}"))
}
