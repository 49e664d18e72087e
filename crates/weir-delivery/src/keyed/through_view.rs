//! What the rows of a `Null` table become in the table that their keys are looked up in.

use std::collections::HashMap;

use weir_columns::{Block, Field};
use weir_formats::sql::clauses::following;
use weir_upstream::{Computation, Error, Pinned, Store, TableInfo, TableName};

use crate::bad_rows::Trial;
use crate::derived::Derived;
use crate::fill::blank;
use crate::plan::Group;

/// The columns that the view fills with the same values each time that it gets these rows.
pub(crate) fn repeatable_columns(
    store: &Store,
    table: &TableInfo,
    rows: &Block,
    ignored: &[String],
) -> Vec<Field> {
    let differing = [Derived::new(table, rows).unrepeatable_columns(), ignored.to_vec()].concat();
    let differing = following(&store.view.select, differing);
    let columns = store.table.columns.iter().filter(|column| {
        column.default.is_stored()
            && store.view.columns.contains(&column.name)
            && !differing.contains(&column.name)
    });
    columns.filter_map(|column| Field::new(&column.name, &column.type_name).ok()).collect()
}

fn bytes<'a>(columns: impl Iterator<Item = &'a weir_columns::Column>, row: usize) -> Vec<u8> {
    let mut out = Vec::new();
    columns.for_each(|column| column.write_cell(row, &mut out));
    out
}

/// For each of the group's rows, the first that the view makes of it. One that the view leaves out
/// gets blanks.
pub(super) async fn outputs(
    name: &TableName,
    pinned: &mut Pinned,
    group: &Group,
    (key, fields): (&[String], &[Field]),
) -> Result<Block, Error> {
    let store = pinned.store.clone().ok_or(Error::NoTable)?;
    let key_of =
        |block: &Block, row| bytes(key.iter().filter_map(|name| Some(block.column(name)?.1)), row);
    // Only its key tells which row an output is of, so each run has one row of each key.
    let (mut runs, mut contents, mut places) =
        (Vec::<Vec<usize>>::new(), HashMap::<_, Vec<usize>>::new(), Vec::new());
    let content = |row| bytes(group.block.columns.iter(), row);
    for row in 0..group.rows.len() {
        let earlier = contents.entry(key_of(&group.block, row)).or_default();
        let run =
            earlier.iter().position(|other| content(*other) == content(row)).unwrap_or_else(|| {
                earlier.push(row);
                runs.resize(runs.len().max(earlier.len()), Vec::new());
                runs[earlier.len() - 1].push(row);
                earlier.len() - 1
            });
        places.push(run);
    }
    let mut all: Block = fields.iter().map(|field| (field.clone(), blank(field))).collect();
    let mut found = HashMap::new();
    for (run, rows) in runs.iter().enumerate() {
        let (block, computation) =
            (&group.block.take(rows), Computation::Output(&store.view, fields));
        let output = Trial { name, client: &group.client, block, computation }.run(pinned).await?;
        for row in 0..output.rows() {
            found.entry((run, key_of(&output, row))).or_insert(all.rows() + row);
        }
        all.append(&output);
    }
    let output = |(row, run)| found.get(&(run, key_of(&group.block, row))).copied().unwrap_or(0);
    Ok(all.take(&Vec::from_iter(places.into_iter().enumerate().map(output))))
}
