//! What a column's DEFAULT gives, and which columns it needs for that.

use weir_columns::{Column, Field};
use weir_formats::Fill;
use weir_formats::sql::outline;
use weir_upstream::{ClientContext, ColumnInfo, Error, Session, TableInfo, quote_text};

use super::profile::context_clause;
use super::verdict::unless_refused;

/// The server casts each literal DEFAULT to its column's type, as it would in the client's INSERT.
pub async fn fills(
    session: &mut dyn Session,
    columns: &[&ColumnInfo],
    fields: &[Field],
    client: &ClientContext,
) -> Result<Vec<Fill>, Error> {
    let unevaluated = |column: &&ColumnInfo| match column.default.expression() {
        Some(_) => Fill::Deferred,
        None => Fill::TypeDefault,
    };
    let mut fills: Vec<_> = columns.iter().map(unevaluated).collect();
    let cast = |(at, column): (usize, &&ColumnInfo)| {
        let literal = column
            .default
            .expression()
            .filter(|text| is_literal(text) && !fields[at].data_type.has_opaque())?;
        Some((at, format!("CAST({literal}, {}) AS c{at}", quote_text(&column.type_name))))
    };
    let (places, casts): (Vec<_>, Vec<_>) = columns.iter().enumerate().filter_map(cast).unzip();
    if casts.is_empty() {
        return Ok(fills);
    }
    let values =
        session.select(&format!("SELECT {}{}", casts.join(", "), context_clause(client))).await;
    // A DEFAULT that cannot be evaluated here is still right when left to the write.
    let values = unless_refused(values, session).await?.unwrap_or_default();
    for (at, value) in places.into_iter().zip(values.columns) {
        if value.len() == 1 && same_layout(&value, &fields[at]) {
            fills[at] = Fill::Constant(value);
        }
    }
    Ok(fills)
}

/// The columns that an expression may name.
pub fn named_in<'a>(table: &'a TableInfo, expression: &str) -> Vec<&'a ColumnInfo> {
    let names = outline(format!("SELECT {expression}").as_bytes(), &[]).names;
    let is_named = |name: &str| names.iter().any(|word| word == name);
    let columns = table.columns.iter();
    columns
        .filter(|column| is_named(&column.name) || column.name.split('.').all(is_named))
        .collect()
}

/// The columns that the DEFAULTs of these may need, however indirectly.
pub fn needed_by<'a>(table: &'a TableInfo, columns: &[&'a ColumnInfo]) -> Vec<&'a ColumnInfo> {
    let (mut unread, mut needed) = (columns.to_vec(), Vec::<&ColumnInfo>::new());
    while let Some(column) = unread.pop() {
        let expression = column.default.expression().filter(|text| !is_literal(text));
        for named in expression.into_iter().flat_map(|text| named_in(table, text)) {
            if needed.iter().all(|known| known.name != named.name) {
                needed.push(named);
                unread.push(named);
            }
        }
    }
    needed
}

/// Whether a column that the server sent can hold this field's values.
pub fn same_layout(column: &Column, field: &Field) -> bool {
    fn same(a: &Column, b: &Column) -> bool {
        match (a, b) {
            (Column::Fixed { width: a, .. }, Column::Fixed { width: b, .. }) => a == b,
            (Column::String { .. }, Column::String { .. }) => true,
            (Column::Nullable { values: a, .. }, Column::Nullable { values: b, .. })
            | (Column::Array { items: a, .. }, Column::Array { items: b, .. }) => same(a, b),
            (Column::Tuple(a), Column::Tuple(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
            }
            _ => false,
        }
    }
    same(column, &Column::new(&field.data_type))
}

/// Numbers, strings, `NULL`, `true` and `false`, alone or in arrays and tuples. It names no column
/// and calls no function, so it has one value, and weir's account may evaluate it.
pub fn is_literal(expression: &str) -> bool {
    let (mut outside, mut quoted, mut characters) = (String::new(), false, expression.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' if quoted => drop(characters.next()),
            '\'' => quoted = !quoted,
            _ if quoted => {}
            _ => outside.push(character),
        }
    }
    let is_atom = |atom: &str| {
        matches!(atom, "" | "NULL" | "true" | "false")
            || (atom.parse::<f64>().is_ok() && atom.contains(|c: char| c.is_ascii_digit()))
    };
    !quoted && outside.split([' ', ',', '(', ')', '[', ']']).all(is_atom)
}

#[cfg(test)]
mod tests {
    use super::is_literal;

    #[test]
    fn only_literals_are_constants() {
        for text in ["0", "-1.5e3", r"'it\'s now()'", "NULL", "[(1, 'a'), (2, '')]", "[]"] {
            assert!(is_literal(text), "{text}");
        }
        for text in ["now()", "id", "`1`", "1 + id", "inf", "(SELECT 1)", "'a' || s", "'open"] {
            assert!(!is_literal(text), "{text}");
        }
    }
}
