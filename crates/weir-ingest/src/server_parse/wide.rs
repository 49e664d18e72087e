//! Keeps the columns of a wide table that the data does not fill out of the server's answer.

use weir_catalog::Refusal;
use weir_catalog::authorization::{Caller, DefaultClause};
use weir_columns::{Column, DataType, Field};
use weir_formats::resembles;
use weir_upstream::{quote_name, quote_text};

use super::fields::field_names;
use super::parse::ServerParse;
use super::query::format_call;
use super::structure::Structure;

/// Formats that are read by name, and that list all their columns in one place.
const FILE_FORMATS: [&str; 4] = ["Parquet", "Arrow", "ArrowStream", "ORC"];

impl ServerParse<'_> {
    /// For each listed column, whether the parse must have it. The server too would spend most of
    /// its time and memory on the others.
    pub(super) async fn columns_in_file(
        &self,
        caller: &mut dyn Caller,
    ) -> Result<Vec<bool>, Refusal> {
        let (layout, profile) = (&self.schema.layout, &self.admitted.profile);
        let columns = 0..layout.fields().len();
        let is_file =
            FILE_FORMATS.iter().any(|name| name.eq_ignore_ascii_case(self.payload.format));
        let names = match is_file && columns.clone().any(|at| layout.is_optional(at)) {
            true => field_names(caller, profile, self.payload).await?.unwrap_or_default(),
            false => Vec::new(),
        };
        let is_needed = |at: usize| {
            let name = &layout.fields()[at].name;
            // A name with a dot may be read from a part of a field.
            names.is_empty()
                || !layout.is_optional(at)
                || name.contains('.')
                || self.schema.key_sources.contains(name)
                || names.iter().any(|field| field == name || resembles(field, name))
        };
        Ok(columns.map(is_needed).collect())
    }

    /// The parsed columns, without those in which no row differs from the DEFAULT.
    pub(super) async fn fields_in_use(
        &self,
        caller: &mut dyn Caller,
        structure: &Structure<'_>,
    ) -> Result<Vec<Field>, Refusal> {
        let (layout, mut is_used) = (&self.schema.layout, structure.is_parsed.clone());
        let test = |at: usize| {
            let test = is_given(&layout.fields()[at], &self.schema.defaults[at]);
            Some((
                at,
                format!(
                    "max({})",
                    test.filter(|_| layout.is_optional(at) && !self.schema.merges())?
                ),
            ))
        };
        let (places, tests): (Vec<_>, Vec<_>) = (0..is_used.len()).filter_map(test).unzip();
        if !tests.is_empty() && !is_used.contains(&false) {
            let from = format_call(
                &self.admitted.profile,
                self.payload,
                Some(&structure.with_constants()),
            );
            let sql = format!("SELECT [{}] FROM {from}", tests.join(", "));
            if let Some(Column::Array { items, .. }) =
                self.select(caller, &sql, &[]).await?.columns.pop()
                && items.len() == places.len()
            {
                for (item, at) in places.into_iter().enumerate() {
                    is_used[at] = items.integer(item, false) != Some(0);
                }
            }
        }
        let used = layout.fields().iter().zip(is_used).filter(|(_, is_used)| *is_used);
        Ok(used.map(|(field, _)| field.clone()).collect())
    }
}

/// A condition that a cell differs from what the server would put there. Hashes tell -0 from 0.
fn is_given(field: &Field, default: &DefaultClause) -> Option<String> {
    let name = quote_name(&field.name);
    let differs = |value: String| format!("ifNull(cityHash64({name}) != cityHash64({value}), 1)");
    match (default, field.data_type.plain()) {
        _ if field.data_type.has_opaque() => None,
        (DefaultClause::None, DataType::Nullable(_)) => Some(format!("isNotNull({name})")),
        (DefaultClause::None, DataType::Array(_) | DataType::Map(_)) => {
            Some(format!("notEmpty({name})"))
        }
        (DefaultClause::Deferred(_), _)
        | (_, DataType::Array(_) | DataType::Map(_) | DataType::Tuple { .. }) => None,
        (DefaultClause::None, _) => Some(differs(format!("defaultValueOfArgumentType({name})"))),
        (DefaultClause::Constant(text, _), _) => {
            Some(differs(format!("CAST({text}, {})", quote_text(&field.type_name))))
        }
    }
}
