//! The SQL that weir writes. Every name and value goes through the two quoting functions.

use weir_columns::{DataType, Field};

use crate::defaults::carried;
use crate::quote::quote_name;
use crate::session::{Current, KeyRange, Lookup};
use crate::table::TableName;

/// The external table that carries keys or a sample row.
pub(super) const EXTERNAL: &str = "_weir";
/// A table that was filled without weir may hold one key any number of times.
const ROWS_PER_KEY_MAX: usize = 16;

fn names(fields: &[Field]) -> String {
    fields.iter().map(|field| quote_name(&field.name)).collect::<Vec<_>>().join(", ")
}

pub(super) fn insert(table: &TableName, columns: &[String]) -> String {
    let columns: Vec<_> = columns.iter().map(|name| quote_name(name)).collect();
    format!("INSERT INTO {} ({}) VALUES", table.quoted(), columns.join(", "))
}

/// The conditions on single columns let the primary index work on sets that it can search.
pub(super) fn lookup(table: &TableName, lookup: &Lookup) -> String {
    let key = names(&lookup.keys.fields);
    let conditions = lookup.indexed.iter().map(|name| quote_name(name)).chain([key.clone()]);
    let conditions: Vec<_> = conditions
        .map(|column| format!("({column}) IN (SELECT {column} FROM {EXTERNAL})"))
        .collect();
    let (modifier, order, rows) = match &lookup.current {
        Current::Any => ("", String::new(), ROWS_PER_KEY_MAX),
        Current::EachPart => ("", String::new(), 1),
        Current::Final => (" FINAL", String::new(), ROWS_PER_KEY_MAX),
        Current::Highest(column) => ("", format!(" ORDER BY {} DESC", quote_name(column)), 1),
    };
    let columns = lookup.columns.iter().map(|field| carried(&quote_name(&field.name), field));
    let part = if lookup.current == Current::EachPart { ", _part" } else { "" };
    format!(
        "SELECT {} FROM {}{modifier} WHERE {}{order} LIMIT {rows} BY {key}{part}",
        Vec::from_iter(columns).join(", "),
        table.quoted(),
        conditions.join(" AND ")
    )
}

pub(super) fn scan(table: &TableName, range: &KeyRange) -> String {
    let condition = range.within.as_ref().map_or(String::new(), |(field, values)| {
        let column = quote_name(&field.name);
        let [start, end] = [values.start, values.end].map(|value| stored(&field.data_type, value));
        format!(" WHERE {column} >= {start} AND {column} < {end}")
    });
    let (key, limit) = (names(&range.key), range.rows_max);
    format!("SELECT {key} FROM {}{condition} LIMIT {limit}", table.quoted())
}

/// A constant that compares with a column as the stored integer `value` does.
fn stored(data_type: &DataType, value: i128) -> String {
    match data_type.non_null() {
        DataType::Date => format!("addDays(toDate('1970-01-01'), {value})"),
        DataType::Date32 => format!("addDays(toDate32('1970-01-01'), {value})"),
        DataType::DateTime { .. } => format!("toDateTime({value})"),
        DataType::DateTime64 { scale, .. } => {
            format!("fromUnixTimestamp64Nano(toInt64({}))", value * 10_i128.pow(9 - *scale as u32))
        }
        _ => value.to_string(),
    }
}
