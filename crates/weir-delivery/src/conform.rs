//! Fits journaled rows to a table that was altered after they were acknowledged, as the `ALTER`
//! fitted the rows that were stored already.

use weir_columns::{Block, Column, Field};
use weir_journal::Seq;
use weir_upstream::{ColumnDefault, ColumnInfo, Computation, Pinned, TableInfo};

use crate::bad_rows::{BadRows, Trial};
use crate::conditions::Conditions;
use crate::context::{Context, same_types};
use crate::fault::Fault;
use crate::fill::blank;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Fit {
    Exact,
    /// The rows lose the columns that were dropped, and these are converted.
    Convert(Vec<Field>),
    /// The rows must wait for another change of the table, for this reason.
    Wait(String),
}

pub(crate) fn fit(block: &Block, conditions: &Conditions, table: &TableInfo) -> Fit {
    let (mut retyped, mut kept) = (Vec::new(), 0);
    for (field, column) in block.fields.iter().zip(&block.columns) {
        let wait = |why: String| {
            Fit::Wait(format!(
                "journaled rows have the column {:?} {}, {why}",
                field.name, field.type_name
            ))
        };
        match current(table, field) {
            Some(now) if now.type_name == field.type_name => kept += 1,
            Some(now) => match Field::new(&now.name, &now.type_name) {
                Ok(field) => retyped.push(field),
                Err(_) => return wait(format!("now of type {}", now.type_name)),
            },
            None => {
                // If the rows hold only zeros and the column has no DEFAULT, a rename changes no
                // value.
                let matters = |new: &&ColumnInfo| {
                    new.default != ColumnDefault::None || !is_blank(field, column)
                };
                if let Some(new) = successors(field, block, conditions, table).find(matters) {
                    return wait(format!("which may have been renamed to {:?}", new.name));
                }
            }
        }
    }
    match kept {
        _ if kept == block.fields.len() => Fit::Exact,
        0 if retyped.is_empty() => {
            Fit::Wait("the table has none of the journaled rows' columns".into())
        }
        _ => Fit::Convert(retyped),
    }
}

fn current<'a>(table: &'a TableInfo, field: &Field) -> Option<&'a ColumnInfo> {
    table.column(&field.name).filter(|column| !matches!(column.default, ColumnDefault::Alias(_)))
}

/// The columns that may be `gone` under a new name: new ones that have its type or its place.
fn successors<'a>(
    gone: &'a Field,
    block: &'a Block,
    conditions: &'a Conditions,
    table: &'a TableInfo,
) -> impl Iterator<Item = &'a ColumnInfo> {
    let former = |column: &ColumnInfo| conditions.position(&column.name);
    let has_its_place = move |at: usize| {
        conditions.position(&gone.name).is_none_or(|place| {
            let (before, after) = table.columns.split_at(at);
            before.iter().rev().find_map(former).is_none_or(|other| other < place)
                && after.iter().find_map(former).is_none_or(|other| other > place)
        })
    };
    let is_successor = move |(at, column): &(usize, &ColumnInfo)| {
        former(column).is_none()
            && block.position(&column.name).is_none()
            && (column.type_name == gone.type_name || has_its_place(*at))
    };
    table.columns.iter().enumerate().filter(is_successor).map(|(_, column)| column)
}

fn is_blank(field: &Field, column: &Column) -> bool {
    let mut blanks = Column::new(&field.data_type);
    blanks.extend_from(&blank(field), &vec![0; column.len()]);
    blanks == *column
}

/// A replica that is behind on an `ALTER` lacks a column just as one that has dropped it does.
pub(crate) async fn confirm_columns(context: &Context, pinned: &mut Pinned) -> Result<(), Fault> {
    let tables =
        context.replicas.quorum(&pinned.pin_state()).await?.describe(context.name()).await?;
    match tables.iter().all(|table| table.columns == pinned.table.columns) {
        true => Ok(()),
        false => Err(Fault::passing("the replicas disagree on the table's columns")),
    }
}

/// Carries out [`Fit::Convert`]. If the server cannot convert some rows, it returns those and
/// leaves the block as it is. `seqs` has the record of each row.
pub(crate) async fn convert(
    context: &Context,
    pinned: &mut Pinned,
    block: &mut Block,
    retyped: &[Field],
    seqs: &[Seq],
) -> Result<BadRows, Fault> {
    let mut converted = Block::new(retyped);
    if !retyped.is_empty() {
        let computation = Computation::Convert(retyped);
        let trial = Trial { name: context.name(), client: &Default::default(), block, computation };
        match trial.run(pinned).await {
            Ok(answer) if same_types(&answer, &converted) => converted.columns = answer.columns,
            Ok(_) => return Err(Fault::passing("the table's columns are changing")),
            Err(error) if error.code().is_none() => return Err(error.into()),
            Err(error) => {
                let bad_rows = trial.bad_rows(pinned, seqs).await?;
                return match error {
                    _ if !bad_rows.is_empty() => Ok(bad_rows),
                    // No value of the former type converts, so the table was empty when it changed.
                    weir_upstream::Error::Refused(why) if !why.code.is_server_fault() => {
                        let why = std::sync::Arc::new(why);
                        Ok((0..seqs.len()).map(|row| (row, why.clone())).collect())
                    }
                    error => Err(error.into()),
                };
            }
        }
    }
    let Block { fields, columns } = std::mem::take(block);
    let kept = fields
        .iter()
        .cloned()
        .zip(columns)
        .filter(|(field, _)| current(&pinned.table, field).is_some());
    let newest = |(field, column): (Field, Column)| match converted.column(&field.name) {
        Some((field, column)) => (field.clone(), column.clone()),
        None => (field, column),
    };
    *block = kept.map(newest).collect();
    Ok(Vec::new())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{block, column};

    /// Each column is `name Type`.
    fn table(columns: &str) -> TableInfo {
        let columns = columns.split(", ").filter_map(|text| text.split_once(' '));
        let columns = columns.map(|(name, type_name)| column(name, type_name, "")).collect();
        TableInfo { columns, ..TableInfo::default() }
    }

    fn after(columns: &str, old: i128) -> Fit {
        let before = table("id UInt64, old UInt64, unsent UInt64");
        let conditions = Conditions::new(Default::default(), &before);
        fit(&block(["id", "old"], &[[1, old]]), &conditions, &table(columns))
    }

    #[test]
    fn a_dropped_column_is_left_out_and_a_retyped_one_converted() {
        assert_eq!(after("new UInt64, id UInt64, old UInt64", 5), Fit::Exact);
        assert_eq!(after("id UInt64, unsent UInt64", 5), Fit::Convert(vec![]));
        assert_eq!(after("id UInt64, unsent UInt64, new String", 5), Fit::Convert(vec![]));
        let retyped = vec![Field::new("old", "String").unwrap()];
        assert_eq!(after("id UInt64, old String", 5), Fit::Convert(retyped));
    }

    #[test]
    fn rows_wait_if_a_new_column_has_the_type_or_the_place_of_a_missing_one() {
        for columns in [
            "id UInt64, unsent UInt64, new UInt64",
            "id UInt64, new String, unsent UInt64",
            "unsent UInt64",
        ] {
            assert!(matches!(after(columns, 5), Fit::Wait(_)), "{columns}");
        }
        assert_eq!(after("id UInt64, new UInt64", 0), Fit::Convert(vec![]));
    }
}
