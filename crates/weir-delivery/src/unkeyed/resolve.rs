//! Finds out what became of a block whose INSERT did not end in a plain success.

use std::time::Duration;

use tokio::time::Instant;
use weir_columns::Block;
use weir_upstream::{Computation, Store, Survey};
use weir_wire::{Code, Exception};

use super::evidence::{Evidence, Finding};
use super::lookup::{find, is_searchable, survives_merges};
use super::sealed::{SealedBlock, Step};
use super::send::Sender;
use crate::derived::Derived;
use crate::fault::{Cause, Fault, may_blame_rows};
use crate::keyed::repeatable_columns;
use crate::parts::visible;
use crate::plan::sole_partition;
use crate::sending::Sending;

/// A part that one replica alone shows for this long, while others have fetched all that Keeper
/// knows of, was never committed.
const LONE_PART_PATIENCE: Duration = Duration::from_secs(20);
const MAY_BE_STORED: &str =
    "weir: the outcome of their INSERT was lost (weir: the table may hold these rows)";

impl Sender<'_> {
    /// `None` if the block is to go again under its token, which the server is sure to remember.
    /// `block` has those of the sealed block's columns by which its rows can be looked for.
    pub(super) async fn resolve(
        &mut self,
        sealed_block: &SealedBlock,
        block: &Block,
        sending: &Sending,
    ) -> Result<Option<Step>, Fault> {
        let has_ended = self.has_ended().await;
        let (table, copies) = (self.pinned.table.clone(), self.pinned.copies());
        let mut replicas = self.context.replicas.quorum(&self.pinned.pin_state()).await?;
        if copies > 1 {
            replicas.await_copies(copies).await?;
        }
        let views = self.views.definitions();
        let may_resend = !self.latest.was_resent_in_vain
            && sending.is_remembered(self.context, &mut replicas, self.pinned, &views).await?;
        let store = self.pinned.store.clone();
        let mut finding = match &store {
            // What the other views have shows nowhere.
            Some(store) if store.has_side_views && may_resend => return Ok(None),
            Some(store) => {
                (self.examine_store(&mut replicas, store, sealed_block, sending).await?, true)
            }
            None => self.examine(&mut replicas, sealed_block.seqs.len(), block, sending).await?,
        };
        if sole_partition(&table, &sealed_block.block).is_none()
            && !matches!(finding, (Finding::NotStored, true))
        {
            match self.partitions(sealed_block).await? {
                Some(numbers) if numbers.iter().all(|number| *number == 0) => {}
                _ if may_resend => return Ok(None),
                Some(numbers) => {
                    return has_ended.map(|()| Some(Step::Split { numbers, by_views: false }));
                }
                None if finding.0 == Finding::NotStored => finding.0 = Finding::Unknown,
                None => {}
            }
        }
        let lone_since = self.latest.lone_since.take();
        match (finding.0, has_ended) {
            (Finding::Uncommitted(part), Ok(())) => {
                let since = *self.latest.lone_since.insert(lone_since.unwrap_or_else(Instant::now));
                if since.elapsed() < LONE_PART_PATIENCE {
                    return Err(Fault::passing("rows have yet to reach a second replica")
                        .of(Cause::Replicas));
                }
                self.mark_dirty_if(sealed_block, self.latest.has_finished).await?;
                self.hold(
                    sealed_block,
                    Some(&part),
                    "a replica shows them in a part that was never committed",
                )
                .map(Some)
            }
            (Finding::NotStored, Ok(())) => {
                // Rows that cancel out within their INSERT leave no part, and still feed the views.
                let may_cancel =
                    table.combines_rows() && !table.is_replacing() && !self.latest.was_answered;
                let is_lost = self.latest.has_finished || self.views.has_lost_a_writer().await;
                let is_unseen = store.as_ref().map_or(may_cancel, |store| store.has_side_views);
                self.mark_dirty_if(sealed_block, is_lost || is_unseen).await?;
                Ok(Some(Step::Reset))
            }
            (Finding::Stored, Ok(())) if self.latest.has_finished || !table.has_views => {
                self.stored(sealed_block).await.map(Some)
            }
            (Finding::Uncommitted(_), Err(fault)) => Err(fault),
            _ if may_resend => Ok(None),
            (_, Err(fault)) => Err(fault),
            (Finding::Stored, Ok(())) => {
                self.mark_dirty_if(sealed_block, true).await?;
                self.stored(sealed_block).await.map(Some)
            }
            (Finding::Unknown, Ok(())) => {
                self.mark_dirty_if(sealed_block, true).await?;
                let all = Vec::from_iter(0..sealed_block.seqs.len());
                self.dead_letter(
                    sealed_block,
                    &all,
                    &Exception::new(Code::UNKNOWN_STATUS_OF_INSERT, MAY_BE_STORED),
                )?;
                Ok(Some(Step::Done))
            }
        }
    }

    /// Succeeds once no INSERT of this instance can write any more.
    async fn has_ended(&mut self) -> Result<(), Fault> {
        if self.latest.was_answered {
            return Ok(());
        }
        let since = *self.latest.awaited_since.get_or_insert_with(Instant::now);
        let life = self.context.replicas.insert_life();
        match visible(self.context.replicas.runs_insert(&self.context.query_id_prefix()).await)? {
            Some(false) => Ok(()),
            None if since.elapsed() > life * 2 => Ok(()),
            _ => {
                Err(Fault::passing("an INSERT whose reply was lost still runs").of(Cause::Replicas))
            }
        }
    }

    /// For a `Null` table: looks for the rows that its view makes of the block.
    async fn examine_store(
        &mut self,
        replicas: &mut Survey,
        store: &Store,
        sealed_block: &SealedBlock,
        sending: &Sending,
    ) -> Result<Finding, Fault> {
        let fields = repeatable_columns(store, &self.pinned.table, &sealed_block.block, &[]);
        let output = match self
            .trial(sealed_block, Computation::Output(&store.view, &fields))
            .run(self.pinned)
            .await
        {
            Err(error) if may_blame_rows(&error).is_some() => None,
            output => Some(output?),
        };
        let output = output.unwrap_or_default();
        Ok(match self.examine(replicas, output.rows(), &output, sending).await? {
            (finding, true) => finding,
            _ if output.rows() == 0 => Finding::Unknown,
            (Finding::NotStored, _) if sole_partition(&store.table, &output).is_none() => {
                Finding::Unknown
            }
            (finding, _) => finding,
        })
    }

    /// Also says whether the finding holds for a block of several partitions.
    async fn examine(
        &mut self,
        replicas: &mut Survey,
        rows: usize,
        block: &Block,
        sending: &Sending,
    ) -> Result<(Finding, bool), Fault> {
        let (context, table) = (self.context, self.pinned.stored());
        let name = self.pinned.stored_name(context.name());
        let mut evidence = Evidence {
            table,
            rows,
            copies: self.pinned.copies(),
            watermarks: sending.watermarks.get(self.pinned.shared_identity()),
            parts: visible(replicas.list_parts(name).await)?.map(|parts| parts.concat()),
            whole_rows: None,
            surviving: None,
        };
        if !evidence.has_new_parts() {
            return Ok((Finding::NotStored, true));
        }
        if evidence.parts.is_none() {
            *replicas = context.replicas.quorum(&self.pinned.pin_state()).await?;
        }
        evidence.whole_rows = find(context, replicas, table, block, is_searchable).await?;
        if table.combines_rows() {
            evidence.surviving = find(context, replicas, table, block, survives_merges).await?;
        }
        // Listed again, so that the parts in which the rows were seen are among them.
        if let Some(parts) = &mut evidence.parts {
            parts.extend(replicas.list_parts(name).await?.concat());
        }
        Ok((evidence.finding(), false))
    }

    /// A number for each row's partition. `None` if the server could choose others next time.
    async fn partitions(
        &mut self,
        sealed_block: &SealedBlock,
    ) -> Result<Option<Vec<usize>>, Fault> {
        if !Derived::new(&self.pinned.table, &sealed_block.block)
            .is_stable(&self.pinned.table.partition_key)
        {
            return Ok(None);
        }
        let ids = match self
            .trial(sealed_block, Computation::PartitionIds)
            .partition_ids(self.pinned)
            .await
        {
            Err(error) if may_blame_rows(&error).is_some() => return Ok(None),
            ids => ids?,
        };
        let mut distinct = ids.clone();
        distinct.sort_unstable();
        distinct.dedup();
        Ok(Some(ids.iter().map(|id| distinct.partition_point(|other| other < id)).collect()))
    }
}
