//! Fits journaled rows to a table that was altered after they were acknowledged.
//!
//! A value is converted only if it stays the same value. Otherwise the rows are held.

use weir_columns::{Block, Column, DataType, Field};
use weir_upstream::{ColumnDefault, TableInfo};

use crate::fault::Fault;

pub(crate) fn conform(block: &mut Block, table: &TableInfo) -> Result<(), Fault> {
    let current = |field: &Field| {
        table
            .column(&field.name)
            .filter(|column| !matches!(column.default, ColumnDefault::Alias(_)))
    };
    if block.fields.iter().all(|f| current(f).is_some_and(|now| now.type_name == f.type_name)) {
        return Ok(());
    }
    let mut columns = Vec::new();
    for (field, column) in block.fields.iter().zip(&block.columns) {
        let held = |what: &str| {
            let (name, type_name) = (&field.name, &field.type_name);
            Fault::held(format!("journaled rows have the column {name:?} {type_name}, {what}"))
        };
        let Some(now) = current(field) else {
            // A column of zeros is what a client that never heard of it leaves.
            if is_blank(&field.data_type, column) {
                continue;
            }
            return Err(held("which the table no longer takes"));
        };
        let converted = Field::new(&now.name, &now.type_name).ok().and_then(|to| {
            widen(column, &field.data_type, &to.data_type).map(|column| (to, column))
        });
        columns.push(converted.ok_or_else(|| held(&format!("now of type {}", now.type_name)))?);
    }
    if columns.is_empty() {
        return Err(Fault::held("the table has none of the journaled rows' columns"));
    }
    *block = columns.into_iter().collect();
    Ok(())
}

fn is_blank(data_type: &DataType, column: &Column) -> bool {
    let mut blank = Column::new(data_type);
    (0..column.len()).for_each(|_| blank.push_default(data_type));
    blank == *column
}

fn widen(column: &Column, from: &DataType, to: &DataType) -> Option<Column> {
    use DataType::{Array, DateTime, DateTime64, Decimal, Enum, Int, Nullable, UInt};
    let (from, to) = (from.plain(), to.plain());
    match (column, from, to) {
        _ if from == to => Some(column.clone()),
        (Column::Nullable { nulls, values }, Nullable(from), Nullable(to)) => {
            let values = Box::new(widen(values, from, to)?);
            Some(Column::Nullable { nulls: nulls.clone(), values })
        }
        (_, _, Nullable(to)) => {
            let values = Box::new(widen(column, from, to)?);
            Some(Column::Nullable { nulls: vec![0; column.len()], values })
        }
        (Column::Array { ends, items }, Array(from), Array(to)) => {
            Some(Column::Array { ends: ends.clone(), items: Box::new(widen(items, from, to)?) })
        }
        (Column::Fixed { width, data }, _, _) => {
            let keeps_values = match (from, to) {
                (UInt { bytes: a }, UInt { bytes: b } | Int { bytes: b }) => a < b,
                (Int { bytes: a }, Int { bytes: b }) => a < b,
                (Enum { values: a, .. }, Enum { values: b, .. }) => a.iter().all(|v| b.contains(v)),
                (Decimal { precision: p, scale: a }, Decimal { precision: q, scale: b }) => {
                    a == b && p < q
                }
                (DateTime { .. }, DateTime { .. }) => true,
                (DateTime64 { scale: a, .. }, DateTime64 { scale: b, .. }) => a == b,
                _ => false,
            };
            let wider = to.width().filter(|wider| keeps_values && wider >= width)?;
            let extend = |value: &[u8]| {
                let negative = from.is_signed_integer() && value[width - 1] >= 0x80;
                let mut value = value.to_vec();
                value.resize(wider, if negative { 0xFF } else { 0 });
                value
            };
            Some(Column::Fixed {
                width: wider,
                data: data.chunks(*width).flat_map(extend).collect(),
            })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Trouble;
    use crate::testing::{block, column, numbers, table};

    /// `None` if the rows are held.
    fn conformed(mut block: Block, table: &TableInfo) -> Option<Block> {
        match conform(&mut block, table) {
            Ok(()) => Some(block),
            Err(Fault::Trouble(Trouble { held: true, .. })) => None,
            Err(other) => panic!("{other:?}"),
        }
    }

    fn retyped(from: &str, to: &str, value: i128) -> Option<Block> {
        let table = TableInfo { columns: vec![column("x", to, "")], ..TableInfo::default() };
        conformed(Block::from_iter([numbers("x", from, &[value])]), &table)
    }

    #[test]
    fn a_wider_type_keeps_the_value() {
        for (from, to, value) in [
            ("UInt8", "UInt64", 255),
            ("UInt8", "Int16", 255),
            ("Int8", "Int128", -128),
            ("Int32", "Nullable(Int64)", -1),
            ("Nullable(UInt16)", "Nullable(UInt32)", 65_535),
            ("Decimal(9, 2)", "Decimal(20, 2)", -150),
            ("Enum8('a' = -1)", "Enum16('a' = -1, 'b' = 300)", -1),
            ("DateTime", "DateTime('Asia/Tokyo')", 4_000_000_000),
        ] {
            let expected = Block::from_iter([numbers("x", to, &[value])]);
            assert_eq!(retyped(from, to, value), Some(expected), "{from} to {to}");
        }
    }

    #[test]
    fn a_type_that_could_change_a_value_holds_the_rows() {
        for (from, to) in [
            ("UInt64", "UInt32"),
            ("UInt32", "Int32"),
            ("Int8", "UInt64"),
            ("Nullable(UInt8)", "UInt8"),
            ("UInt32", "Float64"),
            ("UInt8", "String"),
            ("Decimal(9, 2)", "Decimal(20, 3)"),
            ("Enum8('a' = 1)", "Enum8('b' = 1)"),
            ("DateTime64(3)", "DateTime64(6)"),
        ] {
            assert_eq!(retyped(from, to, 1), None, "{from} to {to}");
        }
    }

    #[test]
    fn a_dropped_column_holds_the_rows_unless_it_is_blank() {
        let table = table("MergeTree", &["id"], "", "id");
        let rows = |gone| block(["id", "gone"], &[[1, 0], [2, gone]]);
        assert_eq!(conformed(rows(0), &table), Some(block(["id"], &[[1], [2]])));
        assert_eq!(conformed(rows(5), &table), None);
        assert_eq!(conformed(block(["gone"], &[[0]]), &table), None);
    }
}
