//! SQL that completes rows as an INSERT would.

use weir_columns::{Block, Field};
use weir_formats::sql::printed::References;

use crate::quote::{quote_name, quote_text};
use crate::table::{ColumnInfo, TableInfo};

/// A query for the columns that are `read`, with defaults for those that were not `supplied`. `from`
/// is a table or a subquery that has the supplied columns, in the table's types.
pub fn with_defaults(
    table: &TableInfo,
    supplied: &[String],
    from: &str,
    read: &References,
) -> String {
    let columns = &table.columns;
    let mut needed: Vec<_> = columns.iter().map(|column| read.may_read(&column.name)).collect();
    let mut unexplored: Vec<_> = (0..columns.len()).filter(|at| needed[*at]).collect();
    while let Some(at) = unexplored.pop() {
        let Some(inputs) = default_of(&columns[at], supplied).map(References::of) else { continue };
        for (other, column) in columns.iter().enumerate() {
            if inputs.may_read(&column.name) && !std::mem::replace(&mut needed[other], true) {
                unexplored.push(other);
            }
        }
    }
    let needed = columns.iter().zip(needed).filter(|(_, needed)| *needed);
    let values: Vec<_> = needed.map(|(column, _)| value(column, supplied)).collect();
    let values = if values.is_empty() { "1".into() } else { values.join(", ") };
    format!("SELECT {values} FROM {from}")
}

fn default_of<'a>(column: &'a ColumnInfo, supplied: &[String]) -> Option<&'a str> {
    let expression = column.default.expression().filter(|text| !text.is_empty());
    expression.filter(|_| !supplied.contains(&column.name))
}

fn value(column: &ColumnInfo, supplied: &[String]) -> String {
    let (name, type_name) = (quote_name(&column.name), quote_text(&column.type_name));
    if supplied.contains(&column.name) {
        return name;
    }
    let blank = format!("defaultValueOfTypeName({type_name})");
    let value = default_of(column, supplied).unwrap_or(&blank);
    format!("materialize(_CAST({value}, {type_name})) AS {name}")
}

/// The column under its own name, in another type.
pub fn cast_column(column: &str, type_name: &str) -> String {
    let name = quote_name(column);
    format!("_CAST({name}, {}) AS {name}", quote_text(type_name))
}

/// An expression of the field's type, in a form that weir can read: with each state as a string.
pub fn carried(expression: &str, field: &Field) -> String {
    if !field.data_type.has_state() {
        return expression.to_owned();
    }
    let [own, carrier] =
        [field.versioned_type(), field.carrier_type()].map(|name| quote_text(&name));
    format!("_CAST(_CAST({expression}, {own}), {carrier})")
}

/// Gives the columns of a result that were [`carried`] their fields back.
pub fn restore_states(mut result: Block, selected: &[Field]) -> Block {
    let has_state = |field: &Field| field.data_type.has_state();
    if selected.iter().any(has_state) && selected.len() == result.fields.len() {
        let restore = |(sent, field): (&Field, &Field)| {
            let is_carrier = field.carrier_type().parse() == Ok(sent.data_type.clone());
            if has_state(field) && is_carrier { field.clone() } else { sent.clone() }
        };
        result.fields = result.fields.iter().zip(selected).map(restore).collect();
    }
    result
}
