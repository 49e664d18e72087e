//! The columns that an INSERT fills, and what its omitted cells get.

use weir_columns::{Column, DataType, Field};
use weir_delivery::KeyPolicy;
use weir_formats::sql::Columns;
use weir_formats::{Fill, Layout};
use weir_upstream::{ColumnDefault, ColumnInfo, Error, Session, TableInfo, quote_text};

/// Why weir cannot batch an INSERT, whatever its data.
#[derive(Clone, Debug)]
pub struct Obstacle {
    /// A metric label.
    pub reason: &'static str,
    pub detail: String,
}

impl Obstacle {
    pub fn new(reason: &'static str, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into() }
    }

    pub fn too_large() -> Self {
        Self::new("too_large", "the INSERT is larger than [limits] max_insert_bytes")
    }
}

pub struct Schema {
    pub layout: Layout,
    /// For each of the layout's columns.
    pub defaults: Vec<DefaultClause>,
    /// The columns that every row must have a value for when it is acknowledged.
    pub required: Vec<String>,
    /// Those of them that the INSERT does not name, each with its one constant value.
    pub implied: Vec<(Field, Column)>,
}

pub enum DefaultClause {
    None,
    Constant(String),
    Deferred(String),
}

/// The columns that a column list stands for.
pub fn listed<'a>(table: &'a TableInfo, list: &Columns) -> Result<Vec<&'a ColumnInfo>, Obstacle> {
    let ordinary = |column: &&ColumnInfo| {
        matches!(column.default, ColumnDefault::None | ColumnDefault::Expression(_))
    };
    let all = table.columns.iter().filter(ordinary);
    let named = |name: &String| {
        let column = table.column(name).filter(|column| !column.default.is_computed());
        column.ok_or_else(|| Obstacle::new("columns", format!("{name:?} is not a plain column")))
    };
    match list {
        Columns::All => Ok(all.collect()),
        Columns::Named(names) => names.iter().map(named).collect(),
        Columns::Except(names) => Ok(all.filter(|column| !names.contains(&column.name)).collect()),
        Columns::Pattern => Err(Obstacle::new("columns", "the column list is a pattern")),
    }
}

/// What is wrong with a key for this table, if anything.
pub fn check_key(key: &KeyPolicy, table: &TableInfo) -> Result<(), String> {
    for name in key.columns.iter().chain(&key.version) {
        let column = table.column(name).ok_or(format!("the table has no column {name:?}"))?;
        if !matches!(column.default, ColumnDefault::None | ColumnDefault::Expression(_)) {
            return Err(format!("the column {name:?} is MATERIALIZED, ALIAS or EPHEMERAL"));
        }
        let data_type = column.type_name.parse::<DataType>().map_err(|error| error.to_string())?;
        let is_time = matches!(
            data_type.non_null(),
            DataType::Int { bytes: ..=8 }
                | DataType::UInt { bytes: ..=8 }
                | DataType::Date
                | DataType::Date32
                | DataType::DateTime { .. }
                | DataType::DateTime64 { .. }
        );
        if key.time.as_ref() == Some(name) && !is_time {
            return Err(format!("time = {name:?} is not a date, a time or an integer"));
        }
    }
    Ok(())
}

impl Schema {
    pub async fn new(
        session: &mut dyn Session,
        table: &TableInfo,
        list: &Columns,
        key: Option<&KeyPolicy>,
    ) -> Result<Result<Self, Obstacle>, Error> {
        let required: Vec<_> =
            key.iter().flat_map(|key| key.columns.iter().chain(&key.version)).cloned().collect();
        let (columns, fields, named) = match columns(table, list, key, &required) {
            Ok(found) => found,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        let mut fills = fills(session, &columns, &fields).await?;
        let mut implied = Vec::new();
        for (field, fill) in fields[named..].iter().zip(fills.split_off(named)) {
            let mut value = Column::new(&field.data_type);
            match fill {
                Fill::TypeDefault => value.push_default(&field.data_type),
                Fill::Constant(constant) => value = constant,
                Fill::Deferred => {
                    let detail = format!("the column list lacks {:?}", field.name);
                    return Ok(Err(Obstacle::new("key", detail)));
                }
            }
            implied.push((field.clone(), value));
        }
        let default = |(column, fill): (&&ColumnInfo, &Fill)| match (expression(column), fill) {
            (Some(text), Fill::Constant(_)) => DefaultClause::Constant(text.to_owned()),
            (Some(text), _) => DefaultClause::Deferred(text.to_owned()),
            (None, _) => DefaultClause::None,
        };
        let defaults = columns.iter().zip(&fills).map(default).collect();
        let layout = Layout::new(fields[..named].into(), fills, &table.time_zone);
        Ok(Ok(Self { layout, defaults, required, implied }))
    }
}

/// The listed columns, then the required ones that the list lacks, and the number of the former.
fn columns<'a>(
    table: &'a TableInfo,
    list: &Columns,
    key: Option<&KeyPolicy>,
    required: &[String],
) -> Result<(Vec<&'a ColumnInfo>, Vec<Field>, usize), Obstacle> {
    if !table.is_merge_tree() {
        return Err(Obstacle::new("engine", format!("its engine is {}", table.engine)));
    }
    key.map_or(Ok(()), |key| check_key(key, table)).map_err(|why| Obstacle::new("key", why))?;
    let mut columns = listed(table, list)?;
    let named = columns.len();
    let unlisted =
        required.iter().filter(|name| columns.iter().all(|column| column.name != **name));
    columns.extend(unlisted.filter_map(|name| table.column(name)).collect::<Vec<_>>());
    let field = |column: &&ColumnInfo| {
        // The catalog puts this character for bytes that are not UTF-8.
        let texts = [&column.name, &column.type_name, expression(column).unwrap_or_default()];
        if texts.iter().any(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
            let detail = format!("the definition of the column {:?} is not UTF-8", column.name);
            return Err(Obstacle::new("type", detail));
        }
        Field::new(&column.name, &column.type_name)
            .map_err(|error| Obstacle::new("type", format!("column {:?}: {error}", column.name)))
    };
    let fields = columns.iter().map(field).collect::<Result<_, _>>()?;
    Ok((columns, fields, named))
}

fn expression(column: &ColumnInfo) -> Option<&str> {
    match &column.default {
        ColumnDefault::Expression(text) | ColumnDefault::Ephemeral(text) => Some(text),
        _ => None,
    }
}

/// The server casts each literal DEFAULT to its column's type, as it would in an INSERT.
async fn fills(
    session: &mut dyn Session,
    columns: &[&ColumnInfo],
    fields: &[Field],
) -> Result<Vec<Fill>, Error> {
    let unevaluated =
        |column: &&ColumnInfo| expression(column).map_or(Fill::TypeDefault, |_| Fill::Deferred);
    let mut fills: Vec<_> = columns.iter().map(unevaluated).collect();
    let cast = |(at, column): (usize, &&ColumnInfo)| {
        let literal = expression(column).filter(|text| is_literal(text))?;
        Some((at, format!("CAST({literal}, {}) AS c{at}", quote_text(&column.type_name))))
    };
    let (places, casts): (Vec<_>, Vec<_>) = columns.iter().enumerate().filter_map(cast).unzip();
    if casts.is_empty() {
        return Ok(fills);
    }
    match session.select(&format!("SELECT {}", casts.join(", "))).await {
        Ok(values) => {
            for (at, value) in places.into_iter().zip(values.columns) {
                if value.len() == 1 && same_layout(&value, &fields[at]) {
                    fills[at] = Fill::Constant(value);
                }
            }
        }
        // A DEFAULT that cannot be evaluated here is still right when left to the write.
        Err(Error::Refused(_)) => {}
        Err(error) => return Err(error),
    }
    Ok(fills)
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
fn is_literal(expression: &str) -> bool {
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
