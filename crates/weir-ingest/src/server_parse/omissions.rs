//! Finds the cells that data leaves out, where only the server can read it.
//!
//! A parse fills them in. Under `on_conflict` they keep their stored values, or refuse the INSERT.

use weir_catalog::Refusal;
use weir_catalog::authorization::{Caller, DefaultClause};
use weir_columns::{Block, Column};
use weir_formats::Format;
use weir_upstream::quote_name;

use super::RowsByColumn;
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

impl ServerParse<'_> {
    /// Rewrites `omitted` for the columns whose omissions count, and returns the unknown fields.
    pub async fn find_omissions(
        &self,
        caller: &mut dyn Caller,
        block: &Block,
        omitted: &mut RowsByColumn,
    ) -> Result<Vec<String>, Refusal> {
        let (layout, format) = (&self.schema.layout, self.payload.format.to_lowercase());
        let position = |name: &str| layout.position(name.as_bytes());
        let is_reported = |at: &usize| {
            position(&block.fields[*at].name).is_some_and(|at| layout.reports_omissions(at))
        };
        let mut doubtful = Vec::from_iter((0..block.fields.len()).filter(is_reported));
        omitted.resize(block.fields.len(), Vec::new());
        doubtful.iter().for_each(|at| omitted[*at].clear());
        if block.rows() == 0
            || matches!(Format::from_name(self.payload.format), Some(Format::Values))
        {
            return Ok(Vec::new());
        }
        let defaulted = |at: usize| match self.default(&block.fields[at]) {
            DefaultClause::Deferred(_) => block.rows(),
            _ => self.default_rows(block, &block.fields[at].name).len(),
        };
        doubtful.retain(|at| defaulted(*at) > 0);
        let names = field_names(caller, &self.admitted.profile, self.payload).await?;
        let unknown = names
            .iter()
            .flatten()
            .filter(|name| !layout.fields().iter().any(|field| reads(&field.name, name)));
        let unknown = Vec::from_iter(unknown.cloned());
        let untold = |at: usize| {
            let (name, format) = (&block.fields[at].name, self.payload.format);
            let why = format!(
                "it has `on_conflict`, and weir cannot tell whether this {format} data leaves {name:?} out"
            );
            Refusal::unchecked(&self.admitted.table, why)
        };
        if let Some(at) =
            doubtful.first().filter(|_| UNTOLD.iter().any(|name| format.starts_with(name)))
        {
            return if self.schema.merges() { Err(untold(*at)) } else { Ok(unknown) };
        }
        if FIELDS_BY_ROW.iter().any(|part| format.contains(part)) && !format.contains("compact") {
            self.probe(caller, block, &doubtful, omitted).await?;
            return Ok(unknown);
        }
        for at in doubtful.into_iter().filter(|at| defaulted(*at) == block.rows()) {
            match &names {
                Some(names) if !names.is_empty() => {
                    let is_named = names.iter().any(|name| reads(&block.fields[at].name, name));
                    omitted[at].extend((0..block.rows()).filter(|_| !is_named));
                }
                _ if format.starts_with("rowbinary") && !format.contains("names") => {}
                _ if self.is_positional(caller, &format).await? => {}
                _ => return Err(untold(at)),
            }
        }
        Ok(unknown)
    }

    /// Whether each row has a cell for each listed column: read without a header, the data has that
    /// many columns.
    async fn is_positional(&self, caller: &mut dyn Caller, format: &str) -> Result<bool, Refusal> {
        let sql = format!("DESCRIBE {}", format_call(self.payload.format, None));
        match self.select(caller, &sql, &[]).await {
            Err(refusal) if refusal.is_outage() => Err(refusal),
            described => Ok(!format.contains("names")
                && described
                    .is_ok_and(|columns| columns.rows() >= self.schema.layout.fields().len())),
        }
    }

    /// Reads the fields as text, without a DEFAULT and with one. Only an omitted cell is NULL in the
    /// first reading alone.
    async fn probe(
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
            let from =
                format_call(self.payload.format, Some(&Vec::from_iter(structure).join(", ")));
            let sql = format!("SELECT groupArrayArray([{tests}]) FROM {from}");
            match self.select(caller, &sql, &AS_TEXT).await?.columns.pop() {
                Some(Column::Array { items, .. })
                    if items.len() == block.rows() * columns.len() =>
                {
                    nulls.push(items)
                }
                _ => {
                    return Err(Refusal::unchecked(
                        &self.admitted.table,
                        "they parse differently each time",
                    ));
                }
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
