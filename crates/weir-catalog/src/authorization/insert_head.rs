//! An INSERT's text up to its data, as weir repeats it in its own queries.

use weir_formats::sql::{Columns, Insert};
use weir_upstream::{quote_name, quote_text};

use super::caller::stand_in;
use super::profile::{Literals, clause};

/// The INSERT's `SETTINGS` clause, as weir's questions repeat it.
pub fn own_settings(insert: &Insert) -> Literals {
    let literal = |(at, (name, value)): (usize, &(String, String))| {
        let literal = match (stand_in(name, value.as_bytes()), insert.unquoted.get(at)) {
            (None, Some(Some(unquoted))) => unquoted.clone(),
            (stand_in, _) => quote_text(stand_in.unwrap_or(value)),
        };
        (name.clone(), literal)
    };
    insert.settings.iter().enumerate().map(literal).collect()
}

/// An INSERT up to its data. `table` is quoted.
pub fn insert_head(table: &str, insert: &Insert) -> String {
    let list =
        |names: &[String]| names.iter().map(|name| quote_name(name)).collect::<Vec<_>>().join(", ");
    let columns = match &insert.columns {
        Columns::All | Columns::Pattern => String::new(),
        Columns::Named(names) => format!(" ({})", list(names)),
        Columns::Except(names) => format!(" (* EXCEPT ({}))", list(names)),
        Columns::Matched { text, .. } => format!(" {text}"),
    };
    format!("INSERT INTO {table}{columns}{}", clause(&own_settings(insert)))
}
