//! Runs the query of an `INSERT ... SELECT ... FROM input()` as the client, so that its result can
//! be checked against the key like any other rows.

use weir_catalog::Refusal;
use weir_catalog::authorization::{Blob, Caller, External, Schema};
use weir_columns::{Block, Field};
use weir_formats::sql::{Input, outline};
use weir_upstream::{quote_name, quote_text, texts};
use weir_wire::Code;

use crate::admit::Admitted;
use crate::blocks::native_slices;
use crate::bounds::past;
use crate::budget::Reservation;
use crate::decoding::cost;
use crate::key_fields::{KeyFields, is_meant_for};
use crate::payload::Payload;
use crate::server_parse::{blank_rows, field_names, format_call, has_no_rows};

impl Admitted<'_> {
    /// The columns that a native client is asked for, if they are those of `input()`.
    pub async fn input_header(&self, caller: &mut dyn Caller) -> Result<Option<Block>, Refusal> {
        let Some(input) = &self.insert.input else { return Ok(None) };
        let schema = self.schema().map_err(|fallback| self.refusal(&fallback))?;
        let sql = format!("SELECT * FROM null({})", quote_text(&structure(input, schema)));
        caller.select(&sql, None).await.map(Some)
    }

    /// The result in the Native format, with the names of the columns that it fills.
    pub(super) async fn run_input_query(
        &self,
        caller: &mut dyn Caller,
        input: &Input,
        payload: Payload<'_>,
        reservation: &mut Reservation,
    ) -> Result<Vec<u8>, Refusal> {
        let schema = self.schema().map_err(|fallback| self.refusal(&fallback))?;
        let structure = structure(input, schema);
        let nothing = format!("null({})", quote_text(&structure));
        let source = match payload.data {
            [] => nothing.clone(),
            _ => format_call(&self.profile, payload.into(), Some(&structure)),
        };
        let mut result = match self.select_from(caller, input, &source, payload, reservation).await
        {
            Err(refusal) if has_no_rows(&refusal) => {
                self.select_from(caller, input, &nothing, payload, reservation).await?
            }
            result => result?,
        };
        let listed = schema.layout.fields();
        if result.rows() > 0 && result.fields.len() != listed.len() {
            let (selected, listed) = (result.fields.len(), listed.len());
            let why =
                format!("the query selects {selected} columns, and the INSERT fills {listed}");
            return Err(Refusal::new(Code::NUMBER_OF_COLUMNS_DOESNT_MATCH, why));
        }
        let rename =
            |(field, to): (&Field, &Field)| Field { name: to.name.clone(), ..field.clone() };
        result.fields = result.fields.iter().zip(&**listed).map(rename).collect();
        self.check_input_fields(caller, &structure, payload, &result).await?;
        Ok(native_slices(&result).flatten().collect())
    }

    /// Asks for the result's size first, and reserves the memory.
    async fn select_from(
        &self,
        caller: &mut dyn Caller,
        input: &Input,
        source: &str,
        payload: Payload<'_>,
        reservation: &mut Reservation,
    ) -> Result<Block, Refusal> {
        let Input { before, after, .. } = input;
        let from = format!("FROM ({before} {source}{after}\n){}", self.profile.select_clause(&[]));
        let data = Some(External::Blob(Blob::Held(payload.data)));
        let size =
            caller.select(&format!("SELECT toString(sum(byteSize(*))) {from}"), data).await?;
        let bytes = texts(&size)?.pop().and_then(|[bytes]| bytes.parse().ok()).unwrap_or(0);
        if bytes > self.ingest.config.limits.max_block_bytes {
            return Err(past("the result of this INSERT's query", "max_block_bytes"));
        }
        self.ingest.budget.grow(reservation, payload.data.len() + cost(bytes)).await?;
        caller.select(&format!("SELECT * {from}"), data).await
    }

    /// Which of the structure's columns make the key is not known, so a miss of any counts.
    async fn check_input_fields(
        &self,
        caller: &mut dyn Caller,
        structure: &str,
        payload: Payload<'_>,
        result: &Block,
    ) -> Result<(), Refusal> {
        let is_blank = |name: &&String| {
            result.column(name).is_some_and(|(field, column)| !blank_rows(field, column).is_empty())
        };
        let identifying = self.schema().map_or(&[][..], |schema| &schema.identifying);
        let missed = Vec::from_iter(identifying.iter().filter(is_blank).cloned());
        if missed.is_empty() {
            return Ok(());
        }
        let names = field_names(caller, &self.profile, payload.into()).await?.unwrap_or_default();
        let words = outline(structure.as_bytes(), &[]).names;
        let (known, unknown): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|name| words.contains(name));
        let is_misspelled = |field: &String| words.iter().any(|word| is_meant_for(field, word));
        let lacks_key = known.is_empty() || unknown.iter().any(is_misspelled);
        KeyFields { unknown: &unknown, missed: &missed, lacks_key }.check(&self.table)
    }
}

fn structure(input: &Input, schema: &Schema) -> String {
    input.structure.clone().unwrap_or_else(|| {
        let column = |field: &Field| format!("{} {}", quote_name(&field.name), field.type_name);
        Vec::from_iter(schema.layout.fields().iter().map(column)).join(", ")
    })
}
