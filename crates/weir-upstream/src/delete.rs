//! Deletes rows by their keys.
//!
//! A mutation can read no external table, so the keys stand in its text.

use std::fmt::Write;

use weir_columns::{Block, Column, DataType, Field};
use weir_formats::sql::printed::References;

use crate::quote::{quote_name, quote_text};
use crate::table::{ColumnDefault, ColumnInfo, TableInfo, TableName};

/// Keeper holds a mutation in one node, which has 1 MB at most.
const TEXT_BYTES_MAX: usize = 900_000;

/// One statement.
#[derive(Clone, Debug)]
pub struct Delete {
    pub partition_id: String,
    pub keys: Block,
    pub method: DeleteMethod,
    /// Whether it returns only once its replica has carried it out.
    pub waits: bool,
}

/// Before this version, any `UPDATE` may fail if a MATERIALIZED column reads an EPHEMERAL one.
const UPDATES_BESIDE_EPHEMERAL: [u64; 2] = [26, 11];

/// Patch parts were measured to be no faster, and slow every query down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeleteMethod {
    /// A mutation that rewrites the column `_row_exists` of each part with one of the rows.
    Mask,
    /// A mutation that rewrites all of those parts. A projection would still show a masked row.
    Rewrite,
}

/// What `system.mutations` says of a table on one replica.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mutations {
    /// The number of the last one that the replica has heard of, counting from 1.
    pub latest: u64,
    pub unfinished: u64,
    /// Why one of those has failed. Empty if none has.
    pub failure: String,
}

impl DeleteMethod {
    pub fn of(table: &TableInfo) -> Self {
        let is_ephemeral =
            |column: &&ColumnInfo| matches!(column.default, ColumnDefault::Ephemeral(_));
        let reads_ephemeral = |column: &ColumnInfo| match &column.default {
            ColumnDefault::Materialized(text) => {
                let read = References::of(text);
                table.columns.iter().filter(is_ephemeral).any(|other| read.may_read(&other.name))
            }
            _ => false,
        };
        let cannot_update = table.server_version < UPDATES_BESIDE_EPHEMERAL
            && table.columns.iter().any(reads_ephemeral);
        if table.has_projections || cannot_update { Self::Rewrite } else { Self::Mask }
    }

    pub fn privileges(self) -> &'static str {
        match self {
            Self::Mask => "ALTER DELETE, ALTER UPDATE(_row_exists)",
            Self::Rewrite => "ALTER DELETE",
        }
    }
}

impl Delete {
    /// One statement, or several if the keys do not fit in one.
    pub fn of(table: &TableInfo, partition_id: &str, keys: &Block) -> Vec<Self> {
        let (mut sets, mut text) = (vec![Vec::new()], String::new());
        for row in 0..keys.rows() {
            if text.len() >= TEXT_BYTES_MAX {
                sets.push(Vec::new());
                text.clear();
            }
            write_key(keys, row, &mut text);
            // The server prints the list anew, with a space after each comma.
            text += ", ";
            sets.last_mut().expect("it starts with one").push(row);
        }
        let (partition_id, method) = (partition_id.to_owned(), DeleteMethod::of(table));
        let delete = |rows: Vec<usize>| Self {
            partition_id: partition_id.clone(),
            keys: keys.take(&rows),
            method,
            waits: false,
        };
        sets.into_iter().map(delete).collect()
    }

    pub(crate) fn sql(&self, table: &TableName) -> String {
        let operands = Vec::from_iter(self.keys.fields.iter().map(operand)).join(", ");
        let (table, partition) = (table.quoted(), quote_text(&self.partition_id));
        let mut sql = match self.method {
            // `DELETE FROM` takes no partition on 24.8, and is this mutation everywhere.
            DeleteMethod::Mask => format!("ALTER TABLE {table} UPDATE _row_exists = 0"),
            DeleteMethod::Rewrite => format!("ALTER TABLE {table} DELETE"),
        };
        sql += &format!(" IN PARTITION ID {partition} WHERE ({operands}) IN (");
        for row in 0..self.keys.rows() {
            sql += if row > 0 { ", " } else { "" };
            write_key(&self.keys, row, &mut sql);
        }
        sql + ")"
    }

    pub(crate) fn settings(&self) -> Vec<(&'static str, &'static str)> {
        let sync = if self.waits { "1" } else { "0" };
        vec![
            ("mutations_sync", sync),
            ("lightweight_deletes_sync", sync),
            ("max_query_size", "16000000"),
            ("max_ast_elements", "2000000"),
            ("max_expanded_ast_elements", "5000000"),
        ]
    }
}

/// How a value is written so that the server reads back the very same.
enum Spelling {
    Signed,
    Unsigned,
    Bytes,
    Uuid,
    /// Its RowBinary form, which no index knows.
    Binary,
}

fn spelling(data_type: &DataType) -> Spelling {
    match data_type.plain() {
        DataType::Int { bytes: ..=8 } | DataType::Enum { .. } | DataType::Date32 => {
            Spelling::Signed
        }
        DataType::UInt { bytes: ..=8 } | DataType::Date | DataType::DateTime { .. } => {
            Spelling::Unsigned
        }
        DataType::String | DataType::FixedString(_) => Spelling::Bytes,
        DataType::Uuid => Spelling::Uuid,
        _ => Spelling::Binary,
    }
}

fn operand(field: &Field) -> String {
    match spelling(&field.data_type) {
        // `formatRowNoNewline` would cut off a last byte that looks like a line's end.
        Spelling::Binary => format!("formatRow('RowBinary', {})", quote_name(&field.name)),
        _ => quote_name(&field.name),
    }
}

fn write_key(keys: &Block, row: usize, out: &mut String) {
    let is_tuple = keys.columns.len() > 1;
    out.extend(is_tuple.then_some('('));
    for (at, (field, column)) in keys.fields.iter().zip(&keys.columns).enumerate() {
        out.push_str(if at > 0 { ", " } else { "" });
        write_value(&field.data_type, column, row, out);
    }
    out.extend(is_tuple.then_some(')'));
}

fn write_value(data_type: &DataType, column: &Column, row: usize, out: &mut String) {
    let scalar = column.scalar(row).unwrap_or_default();
    let _ = match spelling(data_type) {
        Spelling::Signed => write!(out, "{}", column.integer(row, true).unwrap_or(0)),
        Spelling::Unsigned => write!(out, "{}", column.integer(row, false).unwrap_or(0)),
        Spelling::Bytes => write_bytes(scalar, out),
        Spelling::Uuid => {
            let half = |at: usize| u64::from_le_bytes(scalar.as_chunks().0[at]);
            write!(out, "'{}'", uuid::Uuid::from_u64_pair(half(0), half(1)))
        }
        Spelling::Binary => {
            let mut bytes = Vec::new();
            column.write_cell(row, &mut bytes);
            write_bytes(&bytes, out)
        }
    };
}

fn write_bytes(bytes: &[u8], out: &mut String) -> std::fmt::Result {
    out.push('\'');
    for byte in bytes {
        match byte {
            b' '..=b'~' if !matches!(byte, b'\'' | b'\\') => out.push(char::from(*byte)),
            _ => write!(out, "\\x{byte:02X}")?,
        }
    }
    out.write_char('\'')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(count: u64) -> Block {
        let field = |name, type_name| Field::new(name, type_name).unwrap();
        let mut keys = Block::new([field("id", "UInt64"), field("name", "String")]);
        for id in 0..count {
            keys.columns[0].push_scalar(&id.to_le_bytes());
            keys.columns[1].push_scalar(b"it's");
        }
        keys
    }

    #[test]
    fn a_delete_names_its_partition_and_cannot_be_left_by_a_key() {
        let deletes = Delete::of(&TableInfo::default(), "202701", &keys(2));
        let sql =
            Vec::from_iter(deletes.iter().map(|delete| delete.sql(&TableName::new("d", "t"))));
        let wanted = "ALTER TABLE `d`.`t` UPDATE _row_exists = 0 IN PARTITION ID '202701' \
                      WHERE (`id`, `name`) IN ((0, 'it\\x27s'), (1, 'it\\x27s'))";
        assert_eq!(sql, [wanted]);
    }

    #[test]
    fn keys_that_would_not_fit_in_keeper_take_a_second_statement() {
        let deletes = Delete::of(&TableInfo::default(), "all", &keys(60_000));
        assert_eq!(deletes.iter().map(|delete| delete.keys.rows()).sum::<usize>(), 60_000);
        assert_eq!(deletes.len(), 2);
        assert!(deletes[0].sql(&TableName::new("d", "t")).len() < 1_000_000);
    }
}
