//! The columns that `format()` is given, so that it reads data as an INSERT into the table does.

use weir_catalog::Refusal;
use weir_catalog::authorization::{Blob, DefaultClause, Schema};
use weir_columns::Field;
use weir_formats::Format;
use weir_formats::sql::values_cells;
use weir_upstream::{quote_name, quote_text};

use super::parse::ServerParse;
use crate::bounds::past;

pub struct Structure<'a> {
    schema: &'a Schema,
    /// Of each listed column.
    types: Vec<String>,
    /// False for a listed column that the data is known to lack.
    pub is_parsed: Vec<bool>,
}

impl<'a> Structure<'a> {
    /// The table's own types.
    pub fn of_table(schema: &'a Schema, is_parsed: Vec<bool>) -> Self {
        let types = schema.layout.fields().iter().map(|field| field.type_name.clone()).collect();
        Self { schema, types, is_parsed }
    }

    pub fn new(parse: &ServerParse<'a>, is_parsed: Vec<bool>) -> Result<Self, Refusal> {
        let mut structure = Self::of_table(parse.schema, is_parsed);
        if !parse.needs_server_zone() {
            return Ok(structure);
        }
        let (fields, zone) = (parse.schema.layout.fields(), parse.schema.layout.server_zone());
        let cells = match (Format::from_name(parse.payload.format), parse.payload.data) {
            (Some(Format::Values), Blob::Held(data)) => values_cells(data, fields.len()),
            (Some(Format::Values), Blob::Spooled(_)) => {
                return Err(past("under session_timezone, this Values INSERT", "max_insert_bytes"));
            }
            _ => vec![Default::default(); fields.len()],
        };
        for ((type_name, field), cells) in structure.types.iter_mut().zip(&**fields).zip(cells) {
            let zoned = with_zone(type_name, zone);
            // The value of an expression is cast in the session's zone.
            match (cells.has_expression, cells.has_string) {
                (true, true) if zoned != *type_name => return Err(two_zones(parse, field)),
                (true, _) => {}
                (false, _) => *type_name = zoned,
            }
        }
        Ok(structure)
    }

    pub fn without_defaults(&self) -> String {
        self.listed(|_| None)
    }

    pub fn with_constants(&self) -> String {
        self.listed(|default| match default {
            DefaultClause::Constant(text, _) => Some(text.as_str()),
            _ => None,
        })
    }

    /// Columns for which the data has no cells are aliases.
    pub fn with_all_defaults(&self) -> String {
        let listed = self.listed(DefaultClause::text);
        let unlisted = self.schema.unlisted.iter();
        let unlisted = unlisted
            .map(|column| alias(&column.name, &column.type_name, column.default.expression()));
        let fields = self.schema.layout.fields().iter().zip(&self.schema.defaults);
        let lacking = fields.zip(&self.is_parsed).filter(|(_, is_parsed)| !**is_parsed);
        let lacking = lacking
            .map(|((field, default), _)| alias(&field.name, &field.type_name, default.text()));
        listed + &String::from_iter(unlisted.chain(lacking))
    }

    fn listed(&self, default: impl Fn(&DefaultClause) -> Option<&str>) -> String {
        let fields = self.schema.layout.fields().iter().zip(&self.schema.defaults);
        let columns = fields.zip(&self.types).map(|((field, clause), type_name)| {
            let default = match default(clause) {
                None => String::new(),
                Some(text) if *type_name == field.type_name => format!(" DEFAULT {text}"),
                // A DEFAULT is cast in the session's zone too.
                Some(text) => format!(" DEFAULT CAST({text}, {})", quote_text(&field.type_name)),
            };
            format!("{} {type_name}{default}", quote_name(&field.name))
        });
        let parsed = columns.zip(&self.is_parsed).filter(|(_, is_parsed)| **is_parsed);
        Vec::from_iter(parsed.map(|(column, _)| column)).join(", ")
    }
}

impl ServerParse<'_> {
    /// Whether the times in the structure must name the server's zone. `format()` reads local times
    /// in the session's. Older servers read them for a table in the server's, and every server
    /// casts a query's result so. RowBinary holds no local times.
    pub(super) fn needs_server_zone(&self) -> bool {
        let profile = &self.admitted.profile;
        let session = profile.changed.get("session_timezone").filter(|name| !name.is_empty());
        let follows_session =
            parses_in_session_zone(&profile.server_version) && self.admitted.insert.input.is_none();
        session.is_some_and(|session| session != self.schema.layout.server_zone())
            && !follows_session
            && !self.payload.format.to_ascii_lowercase().starts_with("rowbinary")
    }
}

fn alias(name: &str, type_name: &str, expression: Option<&str>) -> String {
    let blank = format!("defaultValueOfTypeName({})", quote_text(type_name));
    format!(", {} {type_name} ALIAS {}", quote_name(name), expression.unwrap_or(&blank))
}

fn parses_in_session_zone(version: &[u64]) -> bool {
    match *version {
        [26, 2, patch, ..] => patch >= 7,
        [26, 3, patch, ..] => patch >= 3,
        _ => version >= &[26, 4][..],
    }
}

fn two_zones(parse: &ServerParse<'_>, field: &Field) -> Refusal {
    let why = format!(
        "under session_timezone, this server reads the strings and the expressions given for {:?} \
         in different time zones",
        field.name
    );
    Refusal::unchecked(&parse.admitted.table, why)
}

/// Gives each time in a type, as the server spells it, a zone if it names none.
fn with_zone(type_name: &str, zone: &str) -> String {
    let (mut zoned, mut rest, zone) = (String::new(), type_name, quote_text(zone));
    while let Some(first) = rest.chars().next() {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let length = match first {
            '\'' | '`' => quoted_length(rest, first),
            _ if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        zoned += token;
        rest = after;
        if token == "DateTime" && (rest.is_empty() || rest.starts_with([',', ')'])) {
            zoned += &format!("({zone})");
        } else if let ("DateTime64", [b'(', _, b')', ..]) = (token, rest.as_bytes()) {
            zoned += &format!("{}, {zone}", &rest[..2]);
            rest = &rest[2..];
        }
    }
    zoned
}

fn quoted_length(text: &str, quote: char) -> usize {
    let mut characters = text.char_indices().skip(1);
    while let Some((at, character)) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            _ if character == quote => return at + 1,
            _ => {}
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::with_zone;

    #[test]
    fn only_times_without_a_zone_get_one() {
        let given =
            "Tuple(DateTime DateTime, b DateTime64(3), c DateTime('A'), d Enum8('DateTime)' = 1))";
        let zoned = "Tuple(DateTime DateTime('Z'), b DateTime64(3, 'Z'), c DateTime('A'), \
                     d Enum8('DateTime)' = 1))";
        assert_eq!(with_zone(given, "Z"), zoned);
    }
}
