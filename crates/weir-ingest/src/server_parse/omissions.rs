//! Finds the cells that data leaves out, where only the server can read it.
//!
//! A parse fills them in. Under `on_conflict` they keep their stored values, or refuse the INSERT.

use weir_catalog::Refusal;
use weir_catalog::authorization::Caller;
use weir_columns::{Block, Column, Field};
use weir_formats::Format;
use weir_upstream::quote_name;

use super::RowsByColumn;
use super::defaults::Tally;
use super::fields::{FIELDS_BY_ROW, field_names};
use super::parse::ServerParse;
use super::query::format_call;

/// They let any value be read as text, whatever type the data declares.
const AS_TEXT: [(&str, &str); 7] = [
    ("input_format_defaults_for_omitted_fields", "1"),
    ("input_format_with_types_use_header", "0"),
    ("input_format_json_validate_types_from_metadata", "0"),
    ("input_format_json_read_numbers_as_strings", "1"),
    ("input_format_json_read_bools_as_strings", "1"),
    ("input_format_json_read_arrays_as_strings", "1"),
    ("input_format_json_read_objects_as_strings", "1"),
];
/// In lower case: a row of these can leave a column out, and no parse tells that from a value.
const UNTOLD: [&str; 4] = ["bsoneachrow", "rowbinarywithdefaults", "protobuf", "capnproto"];

/// What data leaves out of the columns whose omissions count. Each number is a column's place.
#[derive(Default)]
pub struct Omissions {
    /// The fields that match no column.
    pub unknown: Vec<String>,
    reported: Vec<usize>,
    /// No row has these.
    absent: Vec<usize>,
    /// Some rows may lack these, which takes [`ServerParse::probe`].
    pub by_row: Vec<usize>,
}

impl Omissions {
    /// Rewrites what the DEFAULTs have shown of a block's columns.
    pub fn apply(&self, rows: usize, omitted: &mut RowsByColumn) {
        omitted.resize(omitted.len().max(self.reported.last().map_or(0, |at| at + 1)), Vec::new());
        for at in &self.reported {
            omitted[*at] = Vec::from_iter((0..rows).filter(|_| self.absent.contains(at)));
        }
    }
}

impl ServerParse<'_> {
    /// `fields` are those of the last parse.
    pub(super) async fn find_omissions(
        &self,
        caller: &mut dyn Caller,
        fields: &[Field],
        tally: &Tally,
    ) -> Result<Omissions, Refusal> {
        let (layout, format) = (&self.schema.layout, self.payload.format.to_lowercase());
        let is_reported = |at: &usize| {
            layout
                .position(fields[*at].name.as_bytes())
                .is_some_and(|at| layout.reports_omissions(at))
        };
        let mut found = Omissions {
            reported: (0..fields.len()).filter(is_reported).collect(),
            ..Omissions::default()
        };
        let is_values = matches!(Format::from_name(self.payload.format), Some(Format::Values));
        if self.schema.upsert.is_none() || tally.rows == 0 || is_values {
            return Ok(found);
        }
        let defaulted = |at: usize| {
            if self.is_deferred(&fields[at]) {
                tally.rows
            } else {
                tally.defaulted(&fields[at].name)
            }
        };
        let doubtful =
            Vec::from_iter(found.reported.iter().copied().filter(|at| defaulted(*at) > 0));
        let names = field_names(caller, &self.admitted.profile, self.payload).await?;
        let unknown = names
            .iter()
            .flatten()
            .filter(|name| !layout.fields().iter().any(|field| reads(&field.name, name)));
        found.unknown = unknown.cloned().collect();
        let untold = |at: usize| {
            let (name, format) = (&fields[at].name, self.payload.format);
            let why = format!(
                "it has `on_conflict`, and weir cannot tell whether this {format} data leaves {name:?} out"
            );
            Refusal::unchecked(&self.admitted.table, why)
        };
        if let Some(at) =
            doubtful.first().filter(|_| UNTOLD.iter().any(|name| format.starts_with(name)))
        {
            return if self.schema.merges() { Err(untold(*at)) } else { Ok(found) };
        }
        if FIELDS_BY_ROW.iter().any(|part| format.contains(part)) && !format.contains("compact") {
            return Ok(Omissions { by_row: doubtful, ..found });
        }
        for at in doubtful.into_iter().filter(|at| defaulted(*at) == tally.rows) {
            match &names {
                Some(names) if !names.is_empty() => {
                    let is_named = names.iter().any(|name| reads(&fields[at].name, name));
                    found.absent.extend((!is_named).then_some(at));
                }
                _ if format.starts_with("rowbinary") && !format.contains("names") => {}
                _ if self.is_positional(caller, &format).await? => {}
                _ => return Err(untold(at)),
            }
        }
        Ok(found)
    }

    /// Whether each row has a cell for each listed column: read without a header, the data has that
    /// many columns.
    async fn is_positional(&self, caller: &mut dyn Caller, format: &str) -> Result<bool, Refusal> {
        let sql = format!("DESCRIBE {}", format_call(&self.admitted.profile, self.payload, None));
        match self.select(caller, &sql, &[]).await {
            Err(refusal) if refusal.is_outage() => Err(refusal),
            described => Ok(!format.contains("names")
                && described
                    .is_ok_and(|columns| columns.rows() >= self.schema.layout.fields().len())),
        }
    }

    /// Reads the fields as text, without a DEFAULT and with one. Only an omitted cell is NULL in the
    /// first reading alone.
    pub(super) async fn probe(
        &self,
        caller: &mut dyn Caller,
        block: &Block,
        columns: &[usize],
        omitted: &mut RowsByColumn,
    ) -> Result<(), Refusal> {
        if columns.is_empty() {
            return Ok(());
        }
        let tests =
            columns.iter().map(|at| format!("isNull({})", quote_name(&block.fields[*at].name)));
        let (tests, mut nulls) = (Vec::from_iter(tests).join(", "), Vec::new());
        for default in ["", " DEFAULT ''"] {
            let fields = self.schema.layout.fields().iter();
            let structure = fields
                .map(|field| format!("{} Nullable(String){default}", quote_name(&field.name)));
            let from = format_call(
                &self.admitted.profile,
                self.payload,
                Some(&Vec::from_iter(structure).join(", ")),
            );
            let sql = format!("SELECT groupArrayArray([{tests}]) FROM {from}");
            match self.select(caller, &sql, &AS_TEXT).await?.columns.pop() {
                Some(Column::Array { items, .. })
                    if items.len() == block.rows() * columns.len() =>
                {
                    nulls.push(items)
                }
                _ => return Err(self.unsteady()),
            }
        }
        for cell in
            (0..nulls[0].len()).filter(|cell| nulls[0].scalar(*cell) != nulls[1].scalar(*cell))
        {
            omitted[columns[cell % columns.len()]].push(cell / columns.len());
        }
        Ok(())
    }
}

/// Whether the server may read a column from a field of this name, or from a part of it.
fn reads(column: &str, field: &str) -> bool {
    let is_part = column.strip_prefix(field).is_some_and(|rest| rest.starts_with('.'));
    column == field || is_part
}
