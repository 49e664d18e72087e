//! Adopts the journals of silent instances, lets go of them once they are delivered, and replaces
//! this instance's own if others have adopted them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::task::block_in_place;
use tokio::time::sleep;
use weir_delivery::{Fatal, restore};
use weir_fleet::{Adopted, HEARTBEAT_INTERVAL, RENEWAL_TIME};
use weir_journal::Seq;
use weir_upstream::TableName;

use crate::membership::Membership;
use crate::table_handle::TableHandle;
use crate::tables::Tables;

const TEND_INTERVAL: Duration = Duration::from_millis(250);

/// Runs until it is dropped.
pub async fn adopt_orphans(tables: Arc<Tables>, membership: Arc<Membership>) {
    let fleet = &membership.fleet;
    loop {
        sleep(HEARTBEAT_INTERVAL).await;
        let Some(since) = fleet.view().in_contact_since else { continue };
        let Ok((mut own, mut orphans)) = fleet.copies.list().await else { continue };
        // A key may be set on a table that stands for the journal's.
        if !orphans.is_empty() && tables.routing.recent(None).await.is_err() {
            continue;
        }
        let open = block_in_place(|| tables.journal_ids());
        own.retain(|id| !open.contains(id));
        orphans.retain(|orphan| !open.contains(&orphan.journal_id));
        orphans.retain(|orphan| orphan.owner_has_left || since.elapsed() >= RENEWAL_TIME);
        // Rows first. Among equals, instances that adopt at the same time share the work.
        fastrand::shuffle(&mut orphans);
        orphans.sort_by_key(|orphan| !orphan.has_rows);
        let orphans = orphans.into_iter().map(|orphan| (orphan.journal_id, Some(orphan.table)));
        for (journal_id, table) in orphans.chain(own.into_iter().map(|id| (id, None))) {
            if !tables.disk_reserve.has_room() {
                break;
            } else if let Err(error) = adopt(&tables, &membership, journal_id, table).await {
                tracing::warn!("the journal {journal_id:016x} is not adopted yet: {error:#}");
            }
            tables.adopting.send_replace(None);
        }
    }
}

async fn adopt(
    tables: &Tables,
    membership: &Membership,
    journal_id: u64,
    expected: Option<TableName>,
) -> anyhow::Result<()> {
    let (copies, data) = (&*membership.fleet.copies, tables.data_dir());
    tables.adopting.send_replace(expected);
    let Some(Adopted { tenure, table, written_ms, contents }) = copies.adopt(journal_id).await?
    else {
        return Ok(());
    };
    tables.adopting.send_replace(Some(table.clone()));
    let draft = block_in_place(|| data.begin_adoption(journal_id))?;
    restore(copies, tenure, &contents, &|part| draft.disk(&table, part)).await?;
    block_in_place(|| data.finish_adoption(journal_id, draft))?;
    let opened = block_in_place(|| tables.open_adopted(journal_id));
    let handle = opened.inspect_err(|error| tables.fail(Fatal(format!("{error:#}"))))?;
    tracing::warn!(%table, "the journal {journal_id:016x} of a silent instance is adopted");
    let last = membership.pauses().last_of(&table);
    let is_resumed = last.is_some_and(|last| !last.pauses && last.at_ms > written_ms);
    if is_resumed && handle.table.is_paused() && !tables.would_pause(&table) {
        handle.table.resume().await?;
    }
    Ok(())
}

/// Runs until it is dropped.
pub async fn tend_adoptions(tables: Arc<Tables>) {
    loop {
        sleep(TEND_INTERVAL).await;
        for handle in tables.unsorted_journals() {
            if let Some(end) = handle.table.adopted().now_or_never() {
                if let Err(error) = give_up(&tables, &handle, end).await {
                    return tables.fail(Fatal(format!("{}: {error:#}", handle.table.name())));
                }
            } else if handle.is_adopted
                && let Err(error) = hand_over(&tables, &handle).await
            {
                tracing::debug!("an adopted journal stays open: {error:#}");
            }
        }
    }
}

/// Moves an adopted journal's dead letters to the table's own, and deletes it once it is empty.
async fn hand_over(tables: &Arc<Tables>, handle: &TableHandle) -> anyhow::Result<()> {
    let table = &handle.table;
    let is_delivered = !handle.has_rows() && !table.holds_rows();
    if !block_in_place(|| table.dead_letters().ids())?.is_empty() {
        tables.host(table.name()).await?.table.take_letters(table).await?;
    }
    let views = block_in_place(|| table.view_status());
    if is_delivered && views.groups == 0 && !views.is_pending {
        handle.stop().await;
        table.remove_copy().await?;
        block_in_place(|| tables.discard(handle, false))?;
        tracing::info!(table = %table.name(), "an adopted journal is delivered");
    }
    Ok(())
}

/// The heir has the records before `end`. Any later ones go on in a journal of their own.
async fn give_up(tables: &Tables, handle: &TableHandle, end: Seq) -> anyhow::Result<()> {
    let (table, data) = (&handle.table, tables.data_dir());
    tracing::warn!(table = %table.name(), "this disk's journal is given up, since another has adopted it");
    let _gate = handle.gate.write().await;
    handle.stop().await;
    // It follows from the old id, so that a second try finds what the first has saved.
    let rest_id = !table.journal_id();
    let mut has_rest = false;
    if end < table.end() && !data.adopted(rest_id).path().try_exists()? {
        let draft = block_in_place(|| data.begin_adoption(rest_id))?;
        has_rest = table.save_rest(end, rest_id, || draft.disk(table.name(), "journal")).await?;
        if has_rest {
            if let Some(shard) = &handle.shard {
                block_in_place(|| draft.mark_shard(table.name(), &shard.address()))?;
            }
            block_in_place(|| data.finish_adoption(rest_id, draft))?;
        }
    }
    block_in_place(|| {
        tables.discard(handle, table.is_ahead_of(end))?;
        has_rest.then(|| tables.open_adopted(rest_id)).transpose().map(drop)
    })
}
