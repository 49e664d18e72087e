use super::*;
use crate::testing::{NOW_MS, batch, block, column, table};

const COLUMNS: [&str; 3] = ["id", "day", "rank"];

/// Each group's wave and batch rows, in the order of sending.
fn layout(table: &TableInfo, key: &[&str], blocks: Vec<Block>) -> Vec<(usize, Vec<usize>)> {
    let key: Vec<_> = key.iter().map(ToString::to_string).collect();
    let groups = plan(&batch(blocks), table, &key, NOW_MS);
    groups.into_iter().map(|group| (group.wave, group.rows)).collect()
}

#[test]
fn a_partition_is_one_stably_sorted_group() {
    let rows = block(COLUMNS, &[[1, 7, 5], [2, 6, 9], [3, 7, 1], [4, 7, 5]]);
    let table = table("MergeTree", &COLUMNS, "day", "rank");
    assert_eq!(layout(&table, &["id"], vec![rows]), [(0, vec![1]), (0, vec![2, 0, 3])]);
}

#[test]
fn keys_that_weir_cannot_evaluate_leave_the_rows_as_they_came() {
    let rows = block(COLUMNS, &[[1, 7, 5], [2, 6, 9], [1, 7, 1]]);
    let table = table("MergeTree", &COLUMNS, "sipHash64(day)", "sipHash64(rank)");
    assert_eq!(layout(&table, &["id"], vec![rows]), [(0, vec![0, 1, 2])]);
}

#[test]
fn a_key_that_returns_in_another_partition_waits_a_wave() {
    let rows = block(COLUMNS, &[[1, 7, 0], [1, 6, 0], [2, 6, 0], [1, 7, 0]]);
    let table = table("MergeTree", &COLUMNS, "day", "id");
    let expected = [(0, vec![2]), (0, vec![0]), (1, vec![1]), (2, vec![3])];
    assert_eq!(layout(&table, &["id"], vec![rows]), expected);
}

#[test]
fn sorting_never_swaps_two_rows_with_one_key() {
    let rows = block(COLUMNS, &[[1, 0, 9], [1, 0, 9], [1, 0, 2], [2, 0, 1]]);
    let table = table("MergeTree", &COLUMNS, "", "rank");
    assert_eq!(layout(&table, &["id"], vec![rows]), [(0, vec![3, 0, 1]), (1, vec![2])]);
}

#[test]
fn rows_that_merges_combine_keep_their_order_across_column_sets() {
    let full = || block(COLUMNS, &[[1, 0, 5]]);
    let blocks = || vec![full(), block(["id", "rank"], &[[2, 5], [3, 6]]), full()];
    let expected = [(0, vec![0]), (0, vec![2]), (1, vec![1]), (2, vec![3])];
    assert_eq!(layout(&table("SummingMergeTree", &COLUMNS, "", "rank"), &[], blocks()), expected);
    let expected = [(0, vec![0, 3]), (0, vec![1, 2])];
    assert_eq!(layout(&table("MergeTree", &COLUMNS, "", "rank"), &[], blocks()), expected);
}

#[test]
fn a_row_that_waits_a_wave_holds_back_those_that_merges_combine_with_it() {
    let rows = block(COLUMNS, &[[1, 0, 1], [1, 0, 2], [2, 0, 2], [3, 7, 2]]);
    let table = table("SummingMergeTree", &COLUMNS, "day", "rank");
    assert_eq!(layout(&table, &["id"], vec![rows]), [(0, vec![0]), (0, vec![3]), (1, vec![1, 2])]);
}

#[test]
fn a_filled_column_joins_rows_with_and_without_it() {
    let mut table = table("MergeTree", &["id"], "", "id");
    table.columns.push(column("rank", "UInt64", ""));
    let batch = batch([block(["id"], &[[2]]), block(["rank", "id"], &[[9, 1]])]);
    let blocks: Vec<_> =
        plan(&batch, &table, &[], NOW_MS).into_iter().map(|group| group.block).collect();
    assert_eq!(blocks, [block(["id", "rank"], &[[1, 9], [2, 0]])]);
}

#[test]
fn a_part_of_a_group_follows_only_across_unbroken_ties() {
    let rows = block(COLUMNS, &[[1, 0, 1], [2, 0, 1], [3, 0, 1], [4, 0, 2], [5, 0, 2]]);
    let table = table("SummingMergeTree", &COLUMNS, "", "rank");
    let group = plan(&batch([rows]), &table, &[], NOW_MS).remove(0);
    assert_eq!(group.follows, [false, true, true, false, true]);
    assert_eq!(group.take(&[0, 2, 4]).follows, [false, true, false]);
}

#[test]
fn a_wide_table_does_not_multiply_a_batch() {
    let mut table = table("MergeTree", &["id"], "", "id");
    table.columns.extend((0..700).map(|at| column(&format!("c{at}"), "UInt64", "")));
    let names = table.columns.iter().map(|column| column.name.as_str());
    let full: Block = names.map(|name| crate::testing::numbers(name, "UInt64", &[1])).collect();
    let batch = batch([block(["id", "c5"], &vec![[1, 2]; 100_000]), full]);
    let groups = plan(&batch, &table, &[], NOW_MS);
    let sizes =
        Vec::from_iter(groups.iter().map(|group| (group.block.columns.len(), group.rows.len())));
    assert_eq!(sizes, [(2, 47_866), (2, 47_866), (2, 4268), (701, 1)]);
}
