//! Has ClickHouse parse an INSERT that weir is unsure of, as the client's user.
//!
//! Passing it through would take its rows around the table's key. This gives the very rows that it
//! would have stored, or the very error.

mod defaults;
mod download;
mod fields;
mod omissions;
mod parse;
mod query;
mod structure;
mod wide;

use weir_catalog::Refusal;
use weir_catalog::authorization::Caller;
use weir_columns::{Block, Column, DataType};
use weir_delivery::Rows;
use weir_upstream::quote_name;
use weir_wire::Code;

use self::defaults::Tally;
pub use self::defaults::blank_rows;
pub use self::fields::field_names;
pub use self::parse::ServerParse;
pub use self::query::{format_call, has_no_rows, with_fields};
use self::structure::Structure;
use crate::bounds;
use crate::budget::Reservation;
use crate::decoding::{complete, scattered};
use crate::upserts::Changes;

/// No such function, a read-only profile, no grant: `format()` cannot be used.
const UNAVAILABLE_CODES: [Code; 3] = [Code::UNKNOWN_FUNCTION, Code::READONLY, Code::ACCESS_DENIED];

/// For each column of a block, some of its rows.
type RowsByColumn = Vec<Vec<usize>>;

impl ServerParse<'_> {
    /// `None` if the rows are too many to hold. `why` is why weir does not read them.
    pub async fn rows(
        &self,
        caller: &mut dyn Caller,
        reservation: &mut Reservation,
        why: &str,
    ) -> Result<Option<Vec<Rows>>, Refusal> {
        let structure = self.structure(caller).await?;
        if self.payload.data.bytes() == 0 {
            return self.find_error(caller, &structure).await.map(|()| Some(Vec::new()));
        }
        let parsed = async {
            let fields = self.fields_in_use(caller, &structure).await?;
            self.parse(caller, reservation, &structure.with_constants(), fields).await
        };
        let blank = match parsed.await {
            Ok(Some(blank)) => blank,
            Ok(None) => return Ok(None),
            Err(refusal) => {
                return self
                    .explain(caller, &structure, refusal, why)
                    .await
                    .map(|()| Some(Vec::new()));
            }
        };
        let mut tally = Tally::default();
        self.count(&blank, &mut tally);
        self.check_fields(caller, &structure, &tally).await?;
        let (block, mut omitted) = match self.second_parse(&tally)? {
            Some(second) => {
                let (text, fields) = (structure.with_all_defaults(), second.fields.clone());
                let Some(filled) = self.parse(caller, reservation, &text, fields).await? else {
                    return Ok(None);
                };
                let omitted = self.left_to_defaults(&second, &blank, &filled)?;
                (filled, omitted)
            }
            None => (blank, Vec::new()),
        };
        let omissions = Box::pin(self.find_omissions(caller, &block.fields, &tally)).await?;
        omissions.apply(block.rows(), &mut omitted);
        Box::pin(self.probe(caller, &block, &omissions.by_row, &mut omitted)).await?;
        self.finish(block, omitted, &omissions.unknown).map(Some)
    }

    async fn structure(&self, caller: &mut dyn Caller) -> Result<Structure<'_>, Refusal> {
        let structure = Structure::new(self, self.columns_in_file(caller).await?)?;
        if self.needs_server_zone() && self.payload.format.to_ascii_lowercase().ends_with("types") {
            // The parse will skip the header's types, so they are checked here.
            let own = Structure::of_table(self.schema, structure.is_parsed.clone());
            self.find_error(caller, &own).await?;
        }
        Ok(structure)
    }

    /// What the client is told of a first parse that has failed. `Ok` if the data has no rows.
    async fn explain(
        &self,
        caller: &mut dyn Caller,
        structure: &Structure<'_>,
        refusal: Refusal,
        why: &str,
    ) -> Result<(), Refusal> {
        if has_no_rows(&refusal) {
            return self.find_error(caller, structure).await;
        } else if !UNAVAILABLE_CODES.contains(&refusal.code()) {
            return Err(refusal);
        }
        self.find_error(caller, structure).await?;
        let why = format!(
            "weir cannot read them itself ({why}), and having ClickHouse parse them needs \
             GRANT CREATE TEMPORARY TABLE ON *.* TO {}",
            quote_name(caller.user())
        );
        Err(Refusal::unchecked(&self.admitted.table, why))
    }

    fn finish(
        &self,
        block: Block,
        omitted: RowsByColumn,
        unknown: &[String],
    ) -> Result<Vec<Rows>, Refusal> {
        bounds::check(&self.admitted.ingest.config.limits, &block)?;
        check_nested(&block)?;
        Changes { block: &block, omitted: &omitted, unknown }
            .check(self.schema, &self.admitted.table)?;
        // The omitted cells hold their DEFAULTs, which can stand if they must.
        let rows = complete(self.schema, block.clone(), omitted)
            .or_else(|| complete(self.schema, block, Vec::new()));
        rows.ok_or_else(|| self.admitted.refusal(&scattered()))
    }

    fn unsteady(&self) -> Refusal {
        Refusal::unchecked(&self.admitted.table, "they parse differently each time")
    }
}

/// The server checks this when it writes, and so not when it only parses.
fn check_nested(block: &Block) -> Result<(), Refusal> {
    let arrays = block.fields.iter().zip(&block.columns).filter_map(|(field, column)| {
        match (field.name.split_once('.'), &field.data_type, column) {
            (Some((nested, _)), DataType::Array(_), Column::Array { ends, .. }) => {
                Some((nested, ends))
            }
            _ => None,
        }
    });
    let mut first = std::collections::HashMap::new();
    for (nested, ends) in arrays {
        if *first.entry(nested).or_insert(ends) != ends {
            let message = format!("the arrays of the Nested column {nested:?} differ in length");
            return Err(Refusal::new(Code::SIZES_OF_ARRAYS_DONT_MATCH, message));
        }
    }
    Ok(())
}
