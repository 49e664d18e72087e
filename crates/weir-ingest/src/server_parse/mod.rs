//! Has ClickHouse parse an INSERT that weir is unsure of, as the client's user.
//!
//! Passing it through would take its rows around the table's key. This gives the very rows that it
//! would have stored, or the very error.

mod fields;
mod omissions;
mod parse;
mod query;
mod structure;
mod wide;

use weir_catalog::Refusal;
use weir_catalog::authorization::{Caller, DefaultClause};
use weir_columns::{Block, Column, Field};
use weir_upstream::quote_name;
use weir_wire::Code;

pub use self::fields::field_names;
pub use self::parse::ServerParse;
pub use self::query::{format_call, has_no_rows};
use self::structure::Structure;
use crate::budget::Reservation;

/// No such function, a read-only profile, no grant: `format()` cannot be used.
const UNAVAILABLE_CODES: [Code; 3] = [Code::UNKNOWN_FUNCTION, Code::READONLY, Code::ACCESS_DENIED];

/// For each column of a block, some of its rows.
type RowsByColumn = Vec<Vec<usize>>;

impl ServerParse<'_> {
    /// The rows, and for each column those whose cell is left to its DEFAULT.
    pub async fn run(
        &self,
        caller: &mut dyn Caller,
        reservation: &mut Reservation,
        why: &str,
    ) -> Result<(Block, RowsByColumn), Refusal> {
        let structure = Structure::new(self, self.columns_in_file(caller).await?)?;
        if self.needs_server_zone() && self.payload.format.to_ascii_lowercase().ends_with("types") {
            // The parse will skip the header's types, so they are checked here.
            let own = Structure::of_table(self.schema, structure.is_parsed.clone());
            self.find_error(caller, &own).await?;
        }
        let blank = match self.first_parse(caller, reservation, &structure).await {
            Ok(None) => {
                self.find_error(caller, &structure).await?;
                return Ok((Block::new(self.schema.layout.fields().clone()), Vec::new()));
            }
            Err(refusal) if UNAVAILABLE_CODES.contains(&refusal.code()) => {
                self.find_error(caller, &structure).await?;
                return Err(self.needs_grant(caller, why));
            }
            Ok(Some(blank)) => blank,
            Err(refusal) => return Err(refusal),
        };
        // Without its DEFAULT, an omitted cell comes back blank. So do some given ones, and only a
        // second parse with the DEFAULTs tells the two apart.
        let doubtful = Vec::from_iter(blank.fields.iter().map(|field| match self.default(field) {
            DefaultClause::Deferred(_) => self.default_rows(&blank, &field.name),
            _ => Vec::new(),
        }));
        self.check_fields(caller, &structure, &blank).await?;
        self.apply_defaults(caller, reservation, &structure, blank, doubtful).await
    }

    /// With the constant DEFAULTs alone. `None` if the data holds no rows.
    async fn first_parse(
        &self,
        caller: &mut dyn Caller,
        reservation: &mut Reservation,
        structure: &Structure<'_>,
    ) -> Result<Option<Block>, Refusal> {
        if self.payload.data.is_empty() {
            return Ok(None);
        }
        let parsed = async {
            let fields = self.fields_in_use(caller, structure).await?;
            self.parse(caller, reservation, &structure.with_constants(), fields).await
        };
        match parsed.await {
            Err(refusal) if has_no_rows(&refusal) => Ok(None),
            parsed => parsed.map(Some),
        }
    }

    async fn apply_defaults(
        &self,
        caller: &mut dyn Caller,
        reservation: &mut Reservation,
        structure: &Structure<'_>,
        blank: Block,
        doubtful: RowsByColumn,
    ) -> Result<(Block, RowsByColumn), Refusal> {
        let schema = self.schema;
        let is_doubtful =
            |name: &str| blank.position(name).is_some_and(|at| !doubtful[at].is_empty());
        if let Some((_, fallback)) = schema.unrepeatable.iter().find(|(name, _)| is_doubtful(name))
        {
            return Err(self.admitted.refusal(fallback));
        }
        let derives_key = schema.derived_key().is_some()
            || schema.identifying.iter().any(|name| is_doubtful(name));
        if blank.rows() == 0 || (!derives_key && doubtful.iter().all(Vec::is_empty)) {
            return Ok((blank, Vec::new()));
        }
        let derived = schema.derived.iter().filter(|_| derives_key);
        let fields = blank.fields.iter().chain(derived).cloned().collect();
        let filled =
            self.parse(caller, reservation, &structure.with_all_defaults(), fields).await?;
        if filled.rows() != blank.rows() {
            return Err(Refusal::unchecked(
                &self.admitted.table,
                "they parse differently each time",
            ));
        }
        let omitted = doubtful.into_iter().enumerate().map(|(at, mut rows)| {
            let name = &blank.fields[at].name;
            let stands = schema.required.contains(name)
                || (derives_key && schema.key_sources.contains(name));
            rows.retain(|row| {
                !stands && cell(&blank.columns[at], *row) != cell(&filled.columns[at], *row)
            });
            rows
        });
        let omitted = omitted.collect();
        Ok((filled, omitted))
    }

    fn needs_grant(&self, caller: &dyn Caller, why: &str) -> Refusal {
        let why = format!(
            "weir cannot read them itself ({why}), and having ClickHouse parse them needs \
             GRANT CREATE TEMPORARY TABLE ON *.* TO {}",
            quote_name(caller.user())
        );
        Refusal::unchecked(&self.admitted.table, why)
    }

    fn default(&self, field: &Field) -> &DefaultClause {
        let at = self.schema.layout.position(field.name.as_bytes());
        at.map_or(&DefaultClause::None, |at| &self.schema.defaults[at])
    }

    /// The rows of the first parse in which a column holds what an omitted cell gets.
    fn default_rows(&self, block: &Block, name: &str) -> Vec<usize> {
        let Some((field, column)) = block.column(name) else { return Vec::new() };
        match self.default(field) {
            DefaultClause::Constant(_, value) => rows_with(column, value),
            _ => blank_rows(field, column),
        }
    }
}

pub fn blank_rows(field: &Field, column: &Column) -> Vec<usize> {
    let mut blank = Column::new(&field.data_type);
    blank.push_default(&field.data_type);
    rows_with(column, &blank)
}

fn rows_with(column: &Column, value: &Column) -> Vec<usize> {
    let value = cell(value, 0);
    (0..column.len()).filter(|row| cell(column, *row) == value).collect()
}

fn cell(column: &Column, row: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    column.write_cell(row, &mut bytes);
    bytes
}
