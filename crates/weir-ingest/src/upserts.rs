//! Refuses rows that would change the wrong key, or nothing, in a table with `on_conflict`.

use weir_catalog::Refusal;
use weir_catalog::authorization::Schema;
use weir_columns::Block;
use weir_delivery::Upsert;
use weir_upstream::TableName;
use weir_wire::Code;

use crate::key_fields::is_meant_for;

/// The rows of an INSERT, before they are split by the columns that they give.
pub struct Changes<'a> {
    pub block: &'a Block,
    /// For each column, the rows that leave it out. It may end early.
    pub omitted: &'a [Vec<usize>],
    /// The fields that match no column.
    pub unknown: &'a [String],
}

impl Changes<'_> {
    pub fn check(&self, schema: &Schema, table: &TableName) -> Result<(), Refusal> {
        let Some(upsert) = schema.upsert.as_ref().filter(|_| self.block.rows() > 0) else {
            return Ok(());
        };
        let flaw = self
            .lacking_key(schema)
            .or_else(|| self.unclear_delete(upsert))
            .or_else(|| self.stray_field(schema, upsert));
        flaw.map_or(Ok(()), |why| {
            Err(Refusal::new(Code::INCORRECT_DATA, format!("{table} has `on_conflict`, and {why}")))
        })
    }

    fn first_without(&self, column: &str) -> Option<usize> {
        self.block.position(column).map_or(Some(0), |at| self.omitted.get(at)?.first().copied())
    }

    fn is_given(&self, column: &str) -> bool {
        let omissions = |at: usize| self.omitted.get(at).map_or(0, Vec::len);
        self.block.position(column).is_some_and(|at| omissions(at) < self.block.rows())
    }

    fn lacking_key(&self, schema: &Schema) -> Option<String> {
        let (name, row) =
            schema.mandatory.iter().find_map(|name| Some((name, self.first_without(name)?)))?;
        let role = if schema.key.contains(name) { "key" } else { "version" };
        Some(format!("row {} lacks the {role} column {name:?}", row + 1))
    }

    fn unclear_delete(&self, upsert: &Upsert) -> Option<String> {
        let (field, column) = self.block.column(upsert.deleted.as_ref()?)?;
        let row = (0..column.len())
            .find(|row| Upsert::deletes(&field.data_type, column, *row).is_none())?;
        Some(format!("row {} says neither true nor false in {:?}", row + 1, field.name))
    }

    /// ClickHouse skips an unknown field, which here would drop a change or a delete unnoticed.
    fn stray_field(&self, schema: &Schema, upsert: &Upsert) -> Option<String> {
        let first = self.unknown.first()?;
        let listed =
            schema.layout.fields().iter().map(|field| &field.name).filter(|_| upsert.merges);
        let mut missed = listed.chain(&upsert.deleted).filter(|name| !self.is_given(name));
        let meant = |column: &String| {
            Some((column.clone(), self.unknown.iter().find(|field| is_meant_for(field, column))?))
        };
        if let Some((column, field)) = missed.find_map(meant) {
            return Some(match column == *field {
                true => {
                    format!("the field {field:?} is read only if the INSERT's column list names it")
                }
                false => {
                    format!("the field {field:?} matches no column. Is it meant for {column:?}?")
                }
            });
        }
        let mut others =
            self.block.fields.iter().filter(|field| !schema.identifying.contains(&field.name));
        let changes_nothing = upsert.merges && !others.any(|field| self.is_given(&field.name));
        changes_nothing
            .then(|| format!("the rows change no column: the field {first:?} matches none"))
    }
}
