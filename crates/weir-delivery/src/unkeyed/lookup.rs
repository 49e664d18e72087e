//! Finds rows in a table without a key, by their values.

use std::collections::HashMap;

use weir_columns::{Block, Column, DataType, Field};
use weir_upstream::{Current, Lookup, PartName, Survey, TableInfo};

use crate::context::{Context, blocking, same_types};
use crate::fault::Fault;
use crate::parts::part_field;
use crate::plan::indexed;

/// Whether the table stores this column, in a type that `IN` matches.
pub(super) fn is_searchable(table: &TableInfo, field: &Field) -> bool {
    let scalar = field.data_type.non_null();
    scalar.children().is_empty()
        && !matches!(scalar, DataType::Float32 | DataType::Float64 | DataType::BFloat16)
        && table.column(&field.name).is_some_and(|column| column.default.is_stored())
}

/// Whether some stored row keeps this column's value through merges.
pub(super) fn survives_merges(table: &TableInfo, field: &Field) -> bool {
    let sorts = || table.sorting_key.split(", ").any(|part| part == field.name);
    is_searchable(table, field) && (!table.combines_rows() || (table.is_replacing() && sorts()))
}

/// For each replica, and each of the block's rows, the parts in which a row agrees with it on the
/// `wanted` columns. `None` if the block has none of them.
pub(super) async fn find(
    context: &Context,
    replicas: &mut Survey,
    table: &TableInfo,
    block: &Block,
    wanted: fn(&TableInfo, &Field) -> bool,
) -> Result<Option<Vec<Vec<Vec<PartName>>>>, Fault> {
    let columns = block.fields.iter().zip(&block.columns).filter(|(field, _)| wanted(table, field));
    let keys: Block = columns.map(|(field, column)| (field.clone(), column.clone())).collect();
    if keys.columns.is_empty() {
        return Ok(None);
    }
    let names: Vec<_> = keys.fields.iter().map(|field| field.name.as_str()).collect();
    let columns = keys.fields.iter().cloned().chain([part_field()]).collect();
    let lookup =
        Lookup { indexed: indexed(table, &names), keys, columns, current: Current::EachPart };
    context.metrics.lookups.inc();
    let answers = replicas.lookup(&lookup).await?;
    let expected = Block::new(lookup.columns.clone());
    if !answers.iter().all(|answer| same_types(answer, &expected)) {
        return Err(Fault::passing("the table's columns are changing"));
    }
    Ok(Some(blocking(|| {
        answers.iter().map(|answer| parts_of_rows(&lookup.keys, answer)).collect()
    })))
}

fn parts_of_rows(keys: &Block, answer: &Block) -> Vec<Vec<PartName>> {
    let (values, part) = answer.columns.split_at(keys.columns.len());
    let mut stored = HashMap::<_, Vec<_>>::new();
    for row in 0..answer.rows() {
        let name = part[0].scalar(row).and_then(PartName::parse);
        stored.entry(cells(values, row)).or_default().extend(name);
    }
    let parts = |row| stored.get(&cells(&keys.columns, row)).cloned().unwrap_or_default();
    (0..keys.rows()).map(parts).collect()
}

fn cells(columns: &[Column], row: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    columns.iter().for_each(|column| column.write_cell(row, &mut bytes));
    bytes
}
