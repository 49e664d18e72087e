//! Identifies each partition's share of an INSERT as ClickHouse does: by the token, or without one
//! by the content. `proto/records.md` specifies the digests.

use std::collections::BTreeMap;

use weir_columns::{Column, DataType, Put};
use weir_upstream::TableInfo;

use super::token_cache::{Id, TokenEntry};
use crate::batch::Batch;
use crate::derived::Derived;
use crate::plan::Group;

/// Up to this version a server hashes each part that it is about to write.
const HASHES_PARTS_UNTIL: [u64; 2] = [25, 8];
/// From this one on it hashes the whole INSERT, before it adds the columns that are not listed.
/// Between the two, only what both would drop counts as a repeat.
const HASHES_INSERTS_FROM: [u64; 2] = [26, 11];

/// One INSERT's rows in one partition, in the client's order.
pub(super) struct Share {
    pub id: Id,
    pub has_token: bool,
    pub token_entry: TokenEntry,
    pub rows: Vec<usize>,
}

pub(super) struct Source<'a> {
    pub journal_id: u64,
    pub seen_ms: u64,
    pub identity: &'a str,
    pub table: &'a TableInfo,
}

/// In the order of their acknowledgement.
pub(super) fn shares(source: &Source<'_>, batch: &Batch, groups: &[Group]) -> Vec<Share> {
    let Source { journal_id, seen_ms, identity, table } = *source;
    let mut members = BTreeMap::<_, BTreeMap<_, Vec<usize>>>::new();
    for group in groups {
        for row in group.rows.iter().filter(|row| batch.origin(**row).deduplicate) {
            let record = members.entry(batch.rows[*row].seq).or_default();
            record.entry(&group.partition).or_default().push(*row);
        }
    }
    let repeatable = repeatable_shapes(batch, table);
    let mut shares = Vec::new();
    for (seq, partitions) in members {
        let token = &batch.origins[&seq].token;
        let mut all: Vec<_> = partitions.values().flatten().copied().collect();
        let is_identified =
            !token.is_empty() || all.iter().all(|row| repeatable[batch.rows[*row].shape]);
        let is_whole =
            token.is_empty() && partitions.len() > 1 && table.server_version > HASHES_PARTS_UNTIL;
        let whole = is_whole.then(|| {
            all.sort_unstable();
            content(batch, &all)
        });
        for (partition, mut rows) in partitions {
            rows.sort_unstable();
            let (content, mut id) = (content(batch, &rows), Vec::new());
            [identity.as_bytes(), partition, token].iter().for_each(|part| id.put_string(part));
            if token.is_empty() {
                id.extend(whole.unwrap_or(content));
                let client = batch.conditions_of(rows[0]).client();
                id.extend(crate::Conditions::of_client(client.clone()).as_bytes());
            }
            if !is_identified {
                // The server would store these rows however often they came.
                [journal_id, seq].into_iter().for_each(|number| id.put_u64(number));
            }
            let token_entry = TokenEntry { content, journal_id, seq, seen_ms };
            shares.push(Share { id: digest(&id), has_token: !token.is_empty(), token_entry, rows });
        }
    }
    shares
}

/// For each shape, whether the server would hash the same values if its rows came again.
fn repeatable_shapes(batch: &Batch, table: &TableInfo) -> Vec<bool> {
    let is_repeatable = |shape: usize| {
        let rows = &batch.shapes[shape];
        let is_hashed_as_sent = table.server_version >= HASHES_INSERTS_FROM
            && batch.conditions[shape].is_whole_list(rows.columns.len());
        is_hashed_as_sent || Derived::new(table, rows).is_repeatable()
    };
    (0..batch.shapes.len()).map(is_repeatable).collect()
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Entry;
    use crate::plan::plan;
    use crate::testing::{NOW_MS, column, fixture, table};

    #[test]
    fn the_entry_fixture_has_the_id_and_content_of_the_token_cache_fixture() {
        let (mut batch, mut table) = (Batch::default(), table("MergeTree", &["id"], "", "id"));
        table.columns.push(column("note", "String", ""));
        batch.push(10, Entry::decode(&fixture("entry.bin")).unwrap());
        let source =
            Source { journal_id: 77, seen_ms: NOW_MS, identity: "/tables/t", table: &table };
        let shares = shares(&source, &batch, &plan(&batch, &table, &[], NOW_MS));
        let digests = shares.iter().flat_map(|share| [share.id, share.token_entry.content]);
        assert_eq!(Vec::from_iter(digests).concat(), fixture("repeats.bin")[1..33]);
    }
}
