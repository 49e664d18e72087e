//! The one check of a key against its table, for the start, a reload, `weir check` and each INSERT.

use weir_columns::DataType;
use weir_delivery::{KeyPolicy, Upsert};
use weir_formats::sql::clauses::{elements, plain_name};
use weir_upstream::{ColumnDefault, TableInfo};

/// What is wrong with a key for this table, if anything.
pub fn check_key(key: &KeyPolicy, table: &TableInfo) -> Result<(), String> {
    check_engine(table)?;
    for name in key.columns.iter().chain(&key.version) {
        let column = table.column(name).ok_or(format!("the table has no column {name:?}"))?;
        if !matches!(column.default, ColumnDefault::None | ColumnDefault::Expression(_)) {
            return Err(format!("the column {name:?} is MATERIALIZED, ALIAS or EPHEMERAL"));
        }
        let data_type = column.type_name.parse::<DataType>().map_err(|error| error.to_string())?;
        let is_time = matches!(
            data_type.non_null(),
            DataType::Int { bytes: ..=8 }
                | DataType::UInt { bytes: ..=8 }
                | DataType::Date
                | DataType::Date32
                | DataType::DateTime { .. }
                | DataType::DateTime64 { .. }
        );
        if key.time.as_ref() == Some(name) && !is_time {
            return Err(format!("time = {name:?} is not a date, a time or an integer"));
        }
    }
    key.upsert.as_ref().map_or(Ok(()), |upsert| check_upsert(key, upsert, table))
}

fn check_upsert(key: &KeyPolicy, upsert: &Upsert, table: &TableInfo) -> Result<(), String> {
    let engine = &table.engine;
    if table.combines_rows() && !table.is_replacing() {
        return Err(format!(
            "`on_conflict` needs a MergeTree or a ReplacingMergeTree, and {engine} combines rows"
        ));
    }
    let sorted =
        Vec::from_iter(elements(&table.sorting_key).iter().filter_map(|text| plain_name(text)));
    if let Some(name) =
        key.columns.iter().find(|name| table.is_replacing() && !sorted.contains(name))
    {
        return Err(format!(
            "{engine} would merge rows of different keys: ORDER BY lacks {name:?}"
        ));
    }
    for column in table
        .columns
        .iter()
        .filter(|column| column.default.is_stored() && !column.default.is_computed())
    {
        let unreadable =
            |error| format!("`on_conflict` must read the column {:?}: {error}", column.name);
        column.type_name.parse::<DataType>().map_err(unreadable)?;
    }
    upsert.deleted.as_ref().map_or(Ok(()), |name| check_deleted(name, table))
}

fn check_deleted(name: &str, table: &TableInfo) -> Result<(), String> {
    let column =
        table.column(name).ok_or(format!("the table has no column {name:?} for `deleted`"))?;
    let data_type = column.type_name.parse::<DataType>().map_err(|error| error.to_string())?;
    if !matches!(
        data_type.non_null(),
        DataType::Int { .. } | DataType::UInt { .. } | DataType::Bool | DataType::String
    ) {
        return Err(format!("deleted = {name:?} is not an integer, a Bool or a String"));
    }
    // A row that leaves the column out must mean the same to weir as to the table.
    let default = column.default.expression().unwrap_or_default();
    let says_no = ["", "0", "false", "NULL"].contains(&default.trim_matches('\''))
        || default.starts_with("defaultValueOfTypeName(");
    if column.default.is_computed() || !says_no {
        return Err(format!(
            "deleted = {name:?} is computed, or has a DEFAULT other than 0 or false"
        ));
    }
    Ok(())
}

pub fn check_engine(table: &TableInfo) -> Result<(), String> {
    if table.is_merge_tree() { Ok(()) } else { Err(format!("its engine is {}", table.engine)) }
}
