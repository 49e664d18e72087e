//! The business key against the table's own keys, and what weir can make of the table's layout.

use weir_catalog::{Destination, check_key};
use weir_columns::{DataType, KeyExpr};
use weir_delivery::KeyPolicy;
use weir_filter::FINGERPRINT_BYTES;
use weir_upstream::{TableInfo, TableName, quote_name};

use super::report::{Findings, Promise};
use crate::key_text::columns_by_element;
use crate::output::{bytes, grouped};

const TOPIC: &str = "key";

pub fn refuse(why: &str, findings: &mut Findings) {
    findings
        .fault(TOPIC, format!("INSERTs will be refused: {why}"))
        .fix("correct the table's section of the configuration")
        .affects(&[Promise::Once, Promise::DropIn]);
}

pub fn check(destination: &Destination, key: &KeyPolicy, rows: u64, findings: &mut Findings) {
    if let Err(why) = check_key(key, destination) {
        return refuse(&why, findings);
    }
    let (table, info) = destination.stored();
    check_lookups(table, key, info, findings);
    check_merges(key, info, findings);
    for name in key
        .ignore
        .iter()
        .filter(|name| info.column(name).or(destination.table.column(name)).is_none())
    {
        findings
            .warning(TOPIC, format!("the table has no column {name:?}"))
            .fix("correct `ignore`");
    }
    let needed = rows.saturating_mul(FINGERPRINT_BYTES as u64);
    if key.time.is_none() && !key.verify_all && needed > key.mirror_bytes as u64 {
        let (rows, needed) = (grouped(rows), bytes(needed));
        findings
            .warning(TOPIC, format!("{rows} keys take {needed}, so each row will be looked up"))
            .fix("set `time`, or raise `filter_memory`");
    }
}

fn check_lookups(table: &TableName, key: &KeyPolicy, info: &TableInfo, findings: &mut Findings) {
    let in_key = |columns: &Vec<String>| {
        !columns.is_empty() && columns.iter().all(|column| key.columns.contains(column))
    };
    let (named, sorting) = (key.columns.join(", "), &info.sorting_key);
    if columns_by_element(sorting, info).first().is_some_and(in_key) {
        return findings.ok(TOPIC, format!("lookups of ({named}) use the sorting key ({sorting})"));
    }
    let indexed =
        info.indexes.iter().find(|text| columns_by_element(text, info).iter().all(in_key));
    if let Some(index) = indexed {
        return findings
            .ok(TOPIC, format!("lookups of ({named}) can use the skipping index on {index}"));
    }
    let extent = match columns_by_element(&info.partition_key, info).iter().any(in_key) {
        true => "whole partitions",
        false => "the whole table",
    };
    let why = format!("the sorting key ({sorting}) does not start with a column of ({named})");
    let column =
        key.columns.iter().find(|name| key.time.as_ref() != Some(name)).unwrap_or(&key.columns[0]);
    let (table, column) = (table.quoted(), quote_name(column));
    let index = format!(
        "ALTER TABLE {table} ADD INDEX weir_key {column} TYPE bloom_filter(0.001) GRANULARITY 1; \
         ALTER TABLE {table} MATERIALIZE INDEX weir_key"
    );
    findings.warning(TOPIC, format!("a lookup may scan {extent}: {why}")).fix(match key.upsert {
        Some(_) => index,
        None => format!(
            "if the copies of a row always agree in the first sorting column, add it to `key`; \
             otherwise run {index}"
        ),
    });
}

/// A key that a merge has folded into another row counts as new again.
fn check_merges(key: &KeyPolicy, info: &TableInfo, findings: &mut Findings) {
    if !info.combines_rows() || key.upsert.is_some() {
        return;
    }
    let kept_apart = [&info.sorting_key, &info.partition_key];
    let kept_apart = kept_apart.map(|text| columns_by_element(text, info).concat()).concat();
    let engine = &info.engine;
    if let Some(column) = key.columns.iter().find(|column| !kept_apart.contains(column)) {
        let why = format!("{engine} merges rows that differ in {column:?}");
        findings
            .warning(TOPIC, format!("{why}, and a key that was merged away counts as new"))
            .fix(format!(
                "add {column:?} to ORDER BY, or insert into a MergeTree and merge in a view"
            ))
            .affects(&[Promise::Once]);
    } else if !info.is_replacing() {
        findings
            .warning(
                TOPIC,
                format!("{engine} can merge a row away, and its key then counts as new"),
            )
            .fix("insert into a MergeTree, and merge in a view")
            .affects(&[Promise::Once]);
    } else if key.version.is_none() {
        findings
            .note(TOPIC, "a replay of an old row undoes its correction until that is replayed too")
            .fix("set `version`");
    }
}

/// Whether weir can decode the columns, and split and sort the rows itself.
pub fn check_layout(info: &TableInfo, keyed: bool, findings: &mut Findings) {
    const TOPIC: &str = "layout";
    let inserted = info.columns.iter().filter(|column| !column.default.is_computed());
    for column in inserted.filter(|column| column.type_name.parse::<DataType>().is_err()) {
        let (fate, promise): (_, &[_]) = match keyed {
            true => ("is refused", &[Promise::DropIn]),
            false => ("is not batched", &[Promise::FewParts]),
        };
        let (name, type_name) = (&column.name, &column.type_name);
        findings
            .warning(TOPIC, format!("an INSERT that fills {name:?}, of type {type_name}, {fate}"))
            .fix(
                "leave the column out of the INSERT's list, or let a DEFAULT fill it from a String",
            )
            .affects(promise);
    }
    for (key, work) in [(&info.partition_key, "split"), (&info.sorting_key, "sort")] {
        if !key.is_empty() && KeyExpr::parse(key, &info.time_zone).is_none() {
            findings
                .note(TOPIC, format!("weir cannot evaluate {key}: the server will {work} batches"));
        }
    }
    findings.otherwise_ok(TOPIC, format!("{}, {} columns", info.engine, info.columns.len()));
}
