//! The queries that parse a client's data.

use weir_catalog::Refusal;
use weir_catalog::authorization::{
    AGGREGATE_SHAPING, Blob, Caller, EXTERNAL, External, Profile, same_layout,
};
use weir_columns::{Block, Column, Field};
use weir_upstream::{carried, quote_name, quote_text};
use weir_wire::Code;

use super::parse::ServerParse;
use super::structure::Structure;
use crate::budget::Reservation;
use crate::decoding::room;
use crate::payload::Unparsed;

/// An experimental or a suspicious type.
pub(super) const TYPE_CODES: [Code; 2] =
    [Code::ILLEGAL_COLUMN, Code::SUSPICIOUS_TYPE_FOR_LOW_CARDINALITY];
/// How many times its own room compressed data is first allowed to parse to.
const EXPANSION: usize = 2;
/// Parsed rows are held as the answer's bytes, as a block, and as a second parse or a record.
const COPIES: usize = 3;

/// A table function that reads the data which [`External::Blob`] carries.
pub fn format_call(profile: &Profile, payload: Unparsed<'_>, structure: Option<&str>) -> String {
    let structure = structure.map_or(String::new(), |text| format!("{}, ", quote_text(text)));
    // The server spells a subquery's string out in the names of columns, and a tuple only by its
    // hash. That is five times as fast, and the old analyzer does not take it.
    let data = match payload.data {
        Blob::Spooled(_) if profile.has_analyzer => format!("(SELECT (data, 1) FROM {EXTERNAL}).1"),
        _ => format!("(SELECT data FROM {EXTERNAL})"),
    };
    format!("format({}, {structure}{data})", quote_text(payload.format))
}

/// Up to 25.8, `format()` makes a block without columns out of data without rows.
pub fn has_no_rows(refusal: &Refusal) -> bool {
    let message = &refusal.exception.message;
    let columns = message.split_once(" in block. There are only columns: ");
    refusal.code() == Code::NOT_FOUND_COLUMN_IN_BLOCK
        && columns.is_some_and(|(_, rest)| rest.is_empty() || rest.starts_with('.'))
}

impl ServerParse<'_> {
    /// `own`, and what it takes for a query to read the data as the INSERT would.
    pub(super) fn overrides<'a>(&self, own: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
        let (profile, mut overrides) = (&self.admitted.profile, own.to_vec());
        overrides.extend(
            AGGREGATE_SHAPING.iter().filter(|setting| profile.changed.contains_key(setting.0)),
        );
        if self.admitted.insert.input.is_some() {
            // The data is a query's result, which is cast as `INSERT ... SELECT` casts it.
            let null_as_default = if profile.selects_null_as_default { "1" } else { "0" };
            overrides.extend([
                ("input_format_native_allow_types_conversion", "1"),
                ("input_format_defaults_for_omitted_fields", "1"),
                ("input_format_null_as_default", null_as_default),
            ]);
        }
        if self.needs_server_zone() {
            // A header names the table's types, and the structure has added zones to them.
            overrides.push(("input_format_with_types_use_header", "0"));
        }
        overrides
    }

    pub(super) async fn select(
        &self,
        caller: &mut dyn Caller,
        query: &str,
        overrides: &[(&str, &str)],
    ) -> Result<Block, Refusal> {
        let (profile, mut overrides) = (&self.admitted.profile, self.overrides(overrides));
        let sql = |overrides: &[_]| format!("{query}{}", profile.select_clause(overrides));
        let data = Some(External::Blob(self.payload.data));
        match caller.select(&sql(&overrides), data).await {
            // They are not set at first, since the client's profile may forbid that.
            Err(refusal) if TYPE_CODES.contains(&refusal.code()) => {
                overrides.extend(profile.type_switches.iter().map(|name| (*name, "1")));
                caller.select(&sql(&overrides), data).await
            }
            answer => answer,
        }
    }

    /// The server holds back rows for which there is no memory yet. `None` if there never will be.
    pub(super) async fn parse(
        &self,
        caller: &mut dyn Caller,
        reservation: &mut Reservation,
        structure: &str,
        fields: Vec<Field>,
    ) -> Result<Option<Block>, Refusal> {
        let (ingest, data_bytes) = (self.admitted.ingest, self.payload.data.bytes());
        let names =
            Vec::from_iter(fields.iter().map(|field| carried(&quote_name(&field.name), field)))
                .join(", ");
        let from = format_call(&self.admitted.profile, self.payload, Some(structure));
        let most = ingest.config.limits.max_insert_bytes.max(room(data_bytes));
        let mut bytes_max = most.min(EXPANSION * room(data_bytes));
        loop {
            ingest.budget.grow(reservation, data_bytes + COPIES * bytes_max).await?;
            // As one row, which a `limit` in the client's settings cannot cut short unnoticed.
            let sql = format!(
                "SELECT groupArray(_row) FROM (SELECT tuple({names}) AS _row FROM {from}) \
                 HAVING sum(byteSize(_row)) <= {bytes_max}"
            );
            let answer = self.select(caller, &sql, &[]).await?;
            if answer.rows() > 0 {
                let why = "ClickHouse parsed them into something unexpected";
                return unpack(answer, fields)
                    .map(Some)
                    .ok_or(Refusal::unchecked(&self.admitted.table, why));
            }
            if bytes_max == most {
                return Ok(None);
            }
            bytes_max = most.min(8 * bytes_max);
        }
    }

    /// External data needs no grant. It knows no DEFAULTs, so it is good for errors alone.
    pub(super) async fn find_error(
        &self,
        caller: &mut dyn Caller,
        structure: &Structure<'_>,
    ) -> Result<(), Refusal> {
        let external = External::Parsed {
            data: self.payload.data,
            format: self.payload.format,
            structure: &structure.without_defaults(),
            settings: &self.admitted.insert.settings,
        };
        caller.select(&format!("SELECT count() FROM {EXTERNAL}"), Some(external)).await.map(drop)
    }
}

fn unpack(mut answer: Block, fields: Vec<Field>) -> Option<Block> {
    let Column::Array { ends, items } = answer.columns.pop()? else { return None };
    let Column::Tuple(columns) = *items else { return None };
    with_fields(columns, fields).filter(|_| ends.len() == 1)
}

/// The columns of a result as these fields, if they fit them.
pub fn with_fields(columns: Vec<Column>, fields: Vec<Field>) -> Option<Block> {
    let fits = columns.len() == fields.len()
        && columns.iter().zip(&fields).all(|(column, field)| same_layout(column, field));
    fits.then(|| Block { fields: fields.into(), columns })
}
