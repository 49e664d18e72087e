//! Finds out whether the fields of data that only the server can read have reached the key.

use weir_catalog::Refusal;
use weir_catalog::authorization::{Caller, DefaultClause, External, Profile};

use super::defaults::Tally;
use super::parse::ServerParse;
use super::query::format_call;
use super::structure::Structure;
use crate::key_fields::KeyFields;
use crate::payload::Unparsed;

/// A field may first appear in the last row, or have a type that the server cannot infer.
const WHOLE_DATA: [(&str, &str); 5] = [
    ("input_format_parquet_skip_columns_with_unsupported_types_in_schema_inference", "0"),
    ("input_format_arrow_skip_columns_with_unsupported_types_in_schema_inference", "0"),
    ("input_format_orc_skip_columns_with_unsupported_types_in_schema_inference", "0"),
    ("input_format_max_rows_to_read_for_schema_inference", "1000000000000"),
    ("input_format_max_bytes_to_read_for_schema_inference", "1000000000000"),
];
/// What the server calls the one column of a format that has no names.
const MADE_UP_NAMES: [&str; 4] = ["json", "line", "raw_blob", "array"];
/// In lower case, a part of the name of each format in which a row chooses its own fields.
pub(super) const FIELDS_BY_ROW: [&str; 3] = ["json", "tskv", "bson"];

/// The names that the data gives its fields. `None` if the server cannot infer them.
pub async fn field_names(
    caller: &mut dyn Caller,
    profile: &Profile,
    payload: Unparsed<'_>,
) -> Result<Option<Vec<String>>, Refusal> {
    let (call, clause) = (format_call(profile, payload, None), profile.select_clause(&WHOLE_DATA));
    let sql = format!("DESCRIBE {call}{clause}");
    let described = match caller.select(&sql, Some(External::Blob(payload.data))).await {
        Err(refusal) if refusal.is_outage() => return Err(refusal),
        Err(_) => return Ok(None),
        Ok(described) => described,
    };
    let name = |row| Some(String::from_utf8_lossy(described.columns.first()?.scalar(row)?).into());
    let names: Vec<String> = (0..described.rows()).filter_map(name).collect();
    let is_made_up = |(at, name): (usize, &String)| {
        *name == format!("c{}", at + 1) || (names.len() == 1 && MADE_UP_NAMES.contains(&&**name))
    };
    Ok(Some(if names.iter().enumerate().all(is_made_up) { Vec::new() } else { names }))
}

impl ServerParse<'_> {
    /// In the first parse, a key that no field has reached holds its default.
    pub(super) async fn check_fields(
        &self,
        caller: &mut dyn Caller,
        structure: &Structure<'_>,
        tally: &Tally,
    ) -> Result<(), Refusal> {
        let (schema, rows, defaulted) =
            (self.schema, tally.rows, |name: &str| tally.defaulted(name));
        let suspects = Vec::from_iter(schema.identifying.iter().filter(|name| defaulted(name) > 0));
        if suspects.is_empty() || self.admitted.insert.input.is_some() {
            return Ok(());
        }
        let inferred = field_names(caller, &self.admitted.profile, self.payload).await?;
        let (is_whole, names) = match inferred {
            Some(names) => (true, names),
            None => (false, Vec::from_iter(self.first_unknown_field(caller, structure).await?)),
        };
        let (known, unknown): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|name| schema.layout.position(name.as_bytes()).is_some());
        let format = self.payload.format.to_lowercase();
        let varies = FIELDS_BY_ROW.iter().any(|part| format.contains(part));
        // A column with any value of its own was reached, if not by its name then by its position.
        let is_unreached = |name: &String| !known.contains(name) && defaulted(name) == rows;
        let is_missed =
            |name: &String| is_unreached(name) || (varies && (known.contains(name) || !is_whole));
        let matches_nothing = tally.fields.iter().all(|field| is_unreached(&field.name));
        let is_derived = |name: &String| schema.derived.iter().any(|field| field.name == *name);
        let missed = suspects
            .into_iter()
            .filter(|name| is_missed(name) && (matches_nothing || !is_derived(name)));
        let lacks_key = matches_nothing
            || schema.key.iter().all(|name| is_unreached(name) && !self.is_computed(name));
        let missed = Vec::from_iter(missed.cloned());
        KeyFields { unknown: &unknown, missed: &missed, lacks_key }.check(&self.admitted.table)
    }

    /// Whether the server makes a value for the column that may differ from row to row.
    fn is_computed(&self, name: &str) -> bool {
        let at = self.schema.layout.position(name.as_bytes());
        at.is_some_and(|at| matches!(self.schema.defaults[at], DefaultClause::Deferred(_)))
            || self.schema.derived.iter().any(|field| field.name == name)
    }

    /// For data whose schema cannot be inferred: the server names the field that it may not skip.
    async fn first_unknown_field(
        &self,
        caller: &mut dyn Caller,
        structure: &Structure<'_>,
    ) -> Result<Option<String>, Refusal> {
        let from =
            format_call(&self.admitted.profile, self.payload, Some(&structure.with_constants()));
        let strict = [("input_format_skip_unknown_fields", "0")];
        let message =
            match self.select(caller, &format!("SELECT count() FROM {from}"), &strict).await {
                Err(refusal) if refusal.is_outage() => return Err(refusal),
                Err(refusal) => refusal.exception.message,
                Ok(_) => return Ok(None),
            };
        let rest =
            message.split_once("Unknown field found ").and_then(|(_, rest)| rest.split_once(": "));
        let field = rest.and_then(|(_, rest)| rest.split([':', '\n']).next());
        Ok(field.map(|field| {
            field.split(" at position ").next().unwrap_or(field).trim_matches('\'').into()
        }))
    }
}
