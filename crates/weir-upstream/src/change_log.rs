//! The table beside one with `on_conflict`, in which instances leave each other what a DELETE would
//! destroy. `proto/records.md` specifies its rows.

use weir_columns::Field;

use crate::quote::quote_text;
use crate::table::TableName;

const COLUMNS: [(&str, &str); 6] = [
    ("key", "String"),
    ("slice", "Int64"),
    ("serial", "UInt64"),
    ("expires", "DateTime"),
    ("value", "String"),
    ("rows", "String"),
];

/// Where the replicas of a change log meet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeeperPlace {
    pub path: String,
    pub replica: String,
}

pub fn name(table: &TableName) -> TableName {
    TableName::new(&table.database, &format!("_weir_changes_{}", table.name))
}

/// The first `count` columns.
pub fn fields(count: usize) -> Vec<Field> {
    let field =
        |(name, type_name): &(&str, &str)| Field::new(name, type_name).expect("a plain type");
    COLUMNS[..count].iter().map(field).collect()
}

/// A `Replicated` database chooses the place in Keeper itself.
pub(crate) fn definition(
    log: &TableName,
    place: Option<&KeeperPlace>,
    is_in_replicated_database: bool,
) -> String {
    let columns = COLUMNS.map(|(name, type_name)| format!("`{name}` {type_name}")).join(", ");
    let engine = match place {
        None => "ReplacingMergeTree(serial)".into(),
        Some(_) if is_in_replicated_database => "ReplicatedReplacingMergeTree(serial)".into(),
        Some(KeeperPlace { path, replica }) => {
            let (path, replica) = (quote_text(path), quote_text(replica));
            format!("ReplicatedReplacingMergeTree({path}, {replica}, serial)")
        }
    };
    format!(
        "CREATE TABLE IF NOT EXISTS {} ({columns}) ENGINE = {engine} ORDER BY `key` TTL expires",
        log.quoted()
    )
}
