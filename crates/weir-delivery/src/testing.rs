//! Small tables, blocks and batches for the unit tests.

use std::path::Path;
use std::sync::Arc;

use weir_columns::{Block, Column, Field};
use weir_upstream::{ClientContext, ColumnDefault, ColumnInfo, Part, PartName, TableInfo};

use crate::batch::Batch;
use crate::conditions::Conditions;
use crate::entry::{Entry, Rows};

/// The time in the fixtures.
pub const NOW_MS: u64 = 1_800_000_000_000;

pub fn fixture(name: &str) -> Vec<u8> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../proto/fixtures/records-v1");
    std::fs::read(directory.join(name)).unwrap()
}

pub fn fixture_v2(name: &str) -> Vec<u8> {
    fixture(&format!("../records-v2/{name}"))
}

#[track_caller]
pub fn assert_fixture(name: &str, written: &[u8]) {
    assert_eq!(written, fixture_v2(name));
}

/// Those of the fixtures of version 2.
pub fn conditions() -> Arc<Conditions> {
    let settings = vec![("session_timezone".into(), "Asia/Tokyo".into())];
    let client = ClientContext { initial_user: Some("sink".into()), settings };
    Arc::new(Conditions::new(client, &table("MergeTree", &["id", "note"], "", "id")).with_listed(2))
}

/// A column of a fixed-width type.
pub fn numbers(name: &str, type_name: &str, values: &[i128]) -> (Field, Column) {
    let field = Field::new(name, type_name).unwrap();
    let (mut column, width) = (Column::new(&field.data_type), field.data_type.non_null().width());
    values.iter().for_each(|value| column.push_scalar(&value.to_le_bytes()[..width.unwrap()]));
    (field, column)
}

/// Rows of `UInt64` columns.
pub fn block<const N: usize>(names: [&str; N], rows: &[[i128; N]]) -> Block {
    let values = |at: usize| rows.iter().map(|row| row[at]).collect::<Vec<_>>();
    names.iter().enumerate().map(|(at, name)| numbers(name, "UInt64", &values(at))).collect()
}

/// The columns `id` and `note` of the fixtures.
pub fn notes(rows: &[(i128, &str)]) -> Block {
    let field = Field::new("note", "String").unwrap();
    let mut column = Column::new(&field.data_type);
    rows.iter().for_each(|(_, note)| column.push_scalar(note.as_bytes()));
    let ids: Vec<_> = rows.iter().map(|(id, _)| *id).collect();
    [numbers("id", "UInt64", &ids), (field, column)].into_iter().collect()
}

/// An empty `default` stands for none.
pub fn column(name: &str, type_name: &str, default: &str) -> ColumnInfo {
    let default = match default {
        "" => ColumnDefault::None,
        expression => ColumnDefault::Expression(expression.into()),
    };
    ColumnInfo { name: name.into(), type_name: type_name.into(), default }
}

/// `UInt64` columns, each with a default that only the server can work out.
pub fn table(engine: &str, columns: &[&str], partition_key: &str, sorting_key: &str) -> TableInfo {
    TableInfo {
        engine: engine.into(),
        partition_key: partition_key.into(),
        sorting_key: sorting_key.into(),
        time_zone: "UTC".into(),
        columns: columns.iter().map(|name| column(name, "UInt64", "rand()")).collect(),
        ..TableInfo::default()
    }
}

/// One record for each block.
pub fn batch(blocks: impl IntoIterator<Item = Block>) -> Batch {
    let mut batch = Batch::default();
    for (seq, block) in (0..).zip(blocks) {
        let (token, rows) = (Vec::new(), Rows::from(block));
        batch.push(
            seq,
            Entry {
                accepted_ms: 0,
                token,
                deduplicate: true,
                conditions: Default::default(),
                rows,
            },
        );
    }
    batch
}

/// Active parts, by name and rows.
pub fn parts(parts: &[(&str, u64)]) -> Vec<Part> {
    let name = |name: &str| PartName::parse(name.as_bytes()).unwrap();
    parts.iter().map(|(text, rows)| Part { name: name(text), rows: *rows, active: true }).collect()
}
