//! Puts rows in the journal, and waits until they may be acknowledged.

use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};
use weir_delivery::{AcceptError, Entry, Rows};
use weir_journal::Durable;
use weir_wire::Code;

use super::admit::Admitted;
use crate::config::Ack;
use crate::proxy::now_ms;
use crate::refusal::Refusal;
use crate::tables::Hosted;

// Each wait ends before the 30 s after which the Kafka sink gives up.
const FULL_JOURNAL_WAIT: Duration = Duration::from_secs(20);
const COMMIT_WAIT: Duration = Duration::from_secs(25);

impl Admitted<'_> {
    /// `piece` numbers the records of an INSERT that has several. In shadow mode they are told
    /// from repeats by their tokens, so no two may share one, or be compared by their content.
    pub(super) fn entry(&self, user: &str, rows: Rows, piece: Option<usize>) -> Entry {
        let mut token = self.token.clone();
        let deduplicate = self.profile.deduplicates && (piece.is_none() || !token.is_empty());
        if let Some(number @ 1..) = piece.filter(|_| !token.is_empty()) {
            token.extend(format!("#{number}").bytes());
        }
        let conditions = self.plan().map(|plan| plan.conditions.clone()).unwrap_or_default();
        Entry { accepted_ms: now_ms(), user: user.to_owned(), token, deduplicate, conditions, rows }
    }

    pub(super) async fn journal(&self, hosted: &Hosted, entry: Entry) -> Result<Durable, Refusal> {
        let (headroom, mut patience) = (&self.proxy.headroom, Some(FULL_JOURNAL_WAIT));
        if !headroom.has_room() {
            let deadline = Instant::now() + FULL_JOURNAL_WAIT;
            let room = timeout_at(deadline, headroom.wait()).await;
            patience = room.ok().map(|()| deadline - Instant::now());
        }
        let user = entry.user.clone();
        let accepted = match patience {
            Some(patience) => hosted.table.accept(entry, patience).await,
            None => Err(AcceptError::Full),
        };
        match accepted {
            Ok(durable) => {
                hosted.note_write(&user, durable.seq());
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

    /// Returns at once, unless the client or the table wants the reply after the commit.
    pub(super) async fn await_commit(
        &self,
        hosted: &Hosted,
        durable: &Durable,
    ) -> Result<(), Refusal> {
        if self.profile.wants_quorum || self.proxy.config.table(&self.table).ack == Ack::Commit {
            timeout(COMMIT_WAIT, hosted.table.committed(durable)).await.map_err(|_| {
                let why = hosted.table.trouble().map_or(String::new(), |why| format!(": {why}"));
                let message = format!("the rows are journaled, and not yet in ClickHouse{why}");
                Refusal::new(Code::UNKNOWN_STATUS_OF_INSERT, message)
            })??;
        }
        Ok(())
    }
}
