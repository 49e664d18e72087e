//! Drops the client repeats that ClickHouse would have dropped, had it seen the client's INSERTs.
//!
//! It identifies a partition's share of an INSERT by the token, or without one by the content. It
//! also forgets when rows are removed, which weir may not see. So a repeat of an earlier batch is
//! dropped only as far as the table still shows its rows.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;
use weir_columns::{Block, Column, DataType, Field, Put};
use weir_upstream::{ColumnDefault, Current, Lookup, Pinned, TableInfo};
use weir_wire::{Code, Exception};

use super::Unkeyed;
use super::ledger::{Id, Sighting};
use crate::DropReason;
use crate::batch::Batch;
use crate::context::{Context, blocking, same_types};
use crate::fault::Fault;
use crate::keyed::indexed;
use crate::parts::{is_committed, part_field};
use crate::plan::Group;

/// How long a repeat waits for another instance to deliver the original.
const PATIENCE: Duration = Duration::from_secs(10);

/// One INSERT's rows in one partition, in the client's order.
struct Share {
    id: Id,
    sighting: Sighting,
    rows: Vec<usize>,
}

impl Unkeyed {
    /// The rows of the batch that are repeats. The caller drops them all or none, because a share
    /// that has lost some rows would look like other rows under the same token.
    pub(super) async fn repeats(
        &mut self,
        context: &Context,
        pinned: &mut Pinned,
        (batch, groups): (&mut Batch, &[Group]),
        not_before_ms: u64,
    ) -> Result<Vec<usize>, Fault> {
        let (identity, origin) =
            (pinned.shared_identity(), (context.journal.id(), (context.clock)()));
        let shares = blocking(|| shares(origin, identity, batch, groups));
        let candidates: Vec<_> = shares.iter().map(|share| (share.id, share.sighting)).collect();
        let table = context.name().to_string();
        let firsts = self.ledger.first_sightings(&table, &candidates, not_before_ms).await?;
        let (mut dropped, mut reused) = (Vec::new(), Vec::new());
        let (mut earlier, mut elsewhere) = (Vec::new(), Vec::new());
        // The first share of each id in this batch stands for it: later ones meet its fate.
        let mut ids = HashSet::new();
        for (share, first) in shares.into_iter().zip(firsts) {
            let local = first.journal_id == share.sighting.journal_id;
            if first.content != share.sighting.content {
                reused.extend(share.rows);
            } else if !ids.insert(share.id) {
                dropped.extend(share.rows);
            } else if !local {
                elsewhere.extend(share.rows);
            } else if first.seq != share.sighting.seq {
                earlier.extend(share.rows);
            }
        }
        let found = still_stored(context, pinned, batch, &elsewhere, pinned.copies()).await?;
        if found.len() < elsewhere.len()
            && self.awaiting_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE
        {
            return Err(Fault::passing("a repeated INSERT waits for another instance's original"));
        }
        self.awaiting_since = None;
        dropped.extend(found);
        // An earlier batch was released with all its copies, so any one of them is proof.
        dropped.extend(still_stored(context, pinned, batch, &earlier, 1).await?);
        let reason = "weir: an earlier INSERT with other rows had the same deduplication token";
        let reason = Exception::new(Code::INCORRECT_DATA, reason);
        context.set_aside(batch, (&reused, &[]), (DropReason::Conflict, &reason))?;
        Ok(dropped)
    }
}

/// In the order of their acknowledgement.
fn shares(
    (journal_id, seen_ms): (u64, u64),
    identity: &str,
    batch: &Batch,
    groups: &[Group],
) -> Vec<Share> {
    let mut members = BTreeMap::<_, Vec<usize>>::new();
    for group in groups {
        for row in group.rows.iter().filter(|row| batch.origin(**row).deduplicate) {
            members.entry((batch.rows[*row].seq, &group.partition)).or_default().push(*row);
        }
    }
    let share = |((seq, partition), mut rows): ((u64, &Vec<u8>), Vec<usize>)| {
        rows.sort_unstable();
        let content = content(batch, &rows);
        let token = &batch.origins[&seq].token;
        let mut id = Vec::new();
        [identity.as_bytes(), partition, token].iter().for_each(|part| id.put_string(part));
        id.extend(token.is_empty().then_some(content).iter().flatten());
        Share { id: digest(&id), sighting: Sighting { content, journal_id, seq, seen_ms }, rows }
    };
    members.into_iter().map(share).collect()
}

fn content(batch: &Batch, rows: &[usize]) -> [u8; 16] {
    let (mut bytes, mut shape) = (Vec::new(), None);
    for row in rows.iter().map(|row| &batch.rows[*row]) {
        let block = &batch.shapes[row.shape];
        let names = if shape.replace(row.shape) == Some(row.shape) { &[] } else { &*block.fields };
        bytes.put_size(names.len());
        names.iter().for_each(|field| bytes.put_string(&field.name));
        for (field, column) in block.fields.iter().zip(&block.columns) {
            write_value(field.data_type.non_null(), column, row.index, &mut bytes);
        }
    }
    digest(&bytes)
}

/// A number counts by its value, so that a repeat is recognised after its column was widened.
fn write_value(data_type: &DataType, column: &Column, row: usize, out: &mut Vec<u8>) {
    let number = data_type.width().and_then(|_| column.integer(row, data_type.is_signed_integer()));
    out.push(number.is_some().into());
    match number {
        Some(number) => out.extend_from_slice(&number.to_le_bytes()),
        None => column.write_cell(row, out),
    }
}

/// A collision would lose rows, and clients choose the input, so the hash is cryptographic.
fn digest(bytes: &[u8]) -> [u8; 16] {
    let mut digest = [0; 16];
    blake3::Hasher::new().update(bytes).finalize_xof().fill(&mut digest);
    digest
}

/// Those of `rows` that at least `copies` replicas show. The pinned one alone may be behind, or
/// show a part that was never committed.
async fn still_stored(
    context: &Context,
    pinned: &mut Pinned,
    batch: &Batch,
    rows: &[usize],
    copies: usize,
) -> Result<Vec<usize>, Fault> {
    let mut found = Vec::new();
    if rows.is_empty() {
        return Ok(found);
    }
    let (table, vantage) = (pinned.table.clone(), pinned.vantage());
    let mut replicas = context.replicas.quorum(&vantage).await?;
    for (block, rows) in batch.supplied(rows) {
        let columns = block.fields.iter().cloned().zip(block.columns);
        let keys: Block = columns.filter(|(field, _)| identifies(&table, field)).collect();
        if keys.columns.is_empty() {
            if replicas.parts().await?.iter().filter(|parts| **parts > 0).count() >= copies {
                found.extend(rows);
            }
            continue;
        }
        let names: Vec<_> = keys.fields.iter().map(|field| field.name.as_str()).collect();
        let columns = keys.fields.iter().cloned().chain(part_field(copies)).collect();
        let lookup =
            Lookup { indexed: indexed(&table, &names), keys, columns, current: Current::Any };
        context.metrics.lookups.inc();
        let answers = replicas.lookup(&lookup).await?;
        let expected = Block::new(lookup.columns.clone());
        if !answers.iter().all(|answer| same_types(answer, &expected)) {
            return Err(Fault::passing("the table's columns are changing"));
        }
        let width = lookup.keys.columns.len();
        let stored: Vec<_> = answers.iter().map(|answer| parts_by_row(answer, width)).collect();
        let shown = |(at, _): &(usize, usize)| {
            let row = cells(&lookup.keys.columns, *at);
            let holders = stored.iter().filter_map(|rows| rows.get(&row));
            holders.clone().count() >= copies && (copies == 1 || is_committed(holders.cloned()))
        };
        found.extend(rows.into_iter().enumerate().filter(shown).map(|(_, row)| row));
    }
    context.confirm_table(pinned).await?;
    Ok(found)
}

/// Whether a stored row keeps this column's value through merges, in a type that `IN` matches.
fn identifies(table: &TableInfo, field: &Field) -> bool {
    let sorts = || table.sorting_key.split(", ").any(|part| part == field.name);
    let scalar = field.data_type.non_null();
    let default = table.column(&field.name).map(|column| &column.default);
    scalar.children().is_empty()
        && !matches!(scalar, DataType::Float32 | DataType::Float64 | DataType::BFloat16)
        && !matches!(default, Some(ColumnDefault::Ephemeral(_)))
        && (!table.combines_rows() || (table.is_replacing() && sorts()))
}

/// For each distinct row of an answer's first `width` columns, the parts that a further one names.
fn parts_by_row(answer: &Block, width: usize) -> HashMap<Vec<u8>, Vec<&[u8]>> {
    let (values, part) = answer.columns.split_at(width);
    let mut rows = HashMap::<_, Vec<_>>::new();
    for row in 0..answer.rows() {
        rows.entry(cells(values, row))
            .or_default()
            .extend(part.first().and_then(|of| of.scalar(row)));
    }
    rows
}

fn cells(columns: &[Column], row: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    columns.iter().for_each(|column| column.write_cell(row, &mut bytes));
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Entry;
    use crate::plan::plan;
    use crate::testing::{NOW_MS, column, fixture, table};

    #[test]
    fn the_entry_fixture_has_the_id_and_content_of_the_ledger_fixture() {
        let (mut batch, mut table) = (Batch::default(), table("MergeTree", &["id"], "", "id"));
        table.columns.push(column("note", "String", ""));
        batch.push(10, Entry::decode(&fixture("entry.bin")).unwrap());
        let shares = shares((77, NOW_MS), "/tables/t", &batch, &plan(&batch, &table, &[], NOW_MS));
        let digests: Vec<_> = shares.iter().flat_map(|of| [of.id, of.sighting.content]).collect();
        assert_eq!(digests.concat(), fixture("repeats.bin")[1..33]);
    }
}
