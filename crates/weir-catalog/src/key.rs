//! The one check of a key against its table, for the start, a reload, `weir check` and each INSERT.

use weir_columns::DataType;
use weir_delivery::KeyPolicy;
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
    Ok(())
}

pub fn check_engine(table: &TableInfo) -> Result<(), String> {
    if table.is_merge_tree() { Ok(()) } else { Err(format!("its engine is {}", table.engine)) }
}
