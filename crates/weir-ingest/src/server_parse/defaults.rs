//! Finds the cells that data leaves to their DEFAULTs.
//!
//! The first parse has the constant DEFAULTs alone, so another omitted cell comes back blank. So do
//! some given ones, and only a second parse with all DEFAULTs tells the two apart.

use std::sync::Arc;

use weir_catalog::Refusal;
use weir_catalog::authorization::DefaultClause;
use weir_columns::{Block, Column, Field};

use super::RowsByColumn;
use super::parse::ServerParse;

/// What the first parse has given, over all its blocks.
#[derive(Default)]
pub struct Tally {
    pub fields: Arc<[Field]>,
    pub rows: usize,
    /// For each field, the rows in which it holds what an omitted cell gets.
    defaulted: Vec<usize>,
}

impl Tally {
    /// A column that was not parsed is left to its DEFAULT in every row.
    pub fn defaulted(&self, name: &str) -> usize {
        self.fields
            .iter()
            .position(|field| field.name == name)
            .map_or(self.rows, |at| self.defaulted[at])
    }
}

pub struct SecondParse {
    /// Those of the first, and any that the key needs.
    pub fields: Vec<Field>,
    derives_key: bool,
}

impl ServerParse<'_> {
    pub(super) fn count(&self, blank: &Block, tally: &mut Tally) {
        (tally.fields, tally.rows) = (blank.fields.clone(), tally.rows + blank.rows());
        tally.defaulted.resize(blank.fields.len(), 0);
        for ((field, column), sum) in
            blank.fields.iter().zip(&blank.columns).zip(&mut tally.defaulted)
        {
            *sum += self.default_rows(field, column).len();
        }
    }

    /// `None` if the first parse has left no doubt.
    pub(super) fn second_parse(&self, tally: &Tally) -> Result<Option<SecondParse>, Refusal> {
        let schema = self.schema;
        let doubtful = tally
            .fields
            .iter()
            .filter(|field| self.is_deferred(field) && tally.defaulted(&field.name) > 0);
        let doubtful = Vec::from_iter(doubtful.map(|field| &field.name));
        if let Some((_, fallback)) =
            schema.unrepeatable.iter().find(|(name, _)| doubtful.contains(&name))
        {
            return Err(self.admitted.refusal(fallback));
        }
        let derives_key = schema.derived_key().is_some()
            || schema.pinned.iter().any(|name| doubtful.contains(&name));
        let derived = schema.derived.iter().filter(|_| derives_key);
        let second = SecondParse {
            fields: tally.fields.iter().chain(derived).cloned().collect(),
            derives_key,
        };
        Ok((tally.rows > 0 && (derives_key || !doubtful.is_empty())).then_some(second))
    }

    /// For each column of `blank`, the rows whose cell is to be filled at delivery.
    pub(super) fn left_to_defaults(
        &self,
        second: &SecondParse,
        blank: &Block,
        filled: &Block,
    ) -> Result<RowsByColumn, Refusal> {
        let omitted = |(at, field): (usize, &Field)| {
            let (schema, name) = (self.schema, &field.name);
            let stands = schema.required.contains(name)
                || (second.derives_key && schema.key_sources.contains(name));
            let (blank, filled) = (&blank.columns[at], &filled.columns[at]);
            let mut rows = if self.is_deferred(field) && !stands {
                blank_rows(field, blank)
            } else {
                Vec::new()
            };
            rows.retain(|row| cell(blank, *row) != cell(filled, *row));
            rows
        };
        if filled.rows() != blank.rows() {
            return Err(self.unsteady());
        }
        Ok(blank.fields.iter().enumerate().map(omitted).collect())
    }

    fn default(&self, field: &Field) -> &DefaultClause {
        let at = self.schema.layout.position(field.name.as_bytes());
        at.map_or(&DefaultClause::None, |at| &self.schema.defaults[at])
    }

    pub(super) fn is_deferred(&self, field: &Field) -> bool {
        matches!(self.default(field), DefaultClause::Deferred(_))
    }

    fn default_rows(&self, field: &Field, column: &Column) -> Vec<usize> {
        match self.default(field) {
            DefaultClause::Constant(_, value) => rows_with(column, value),
            _ => blank_rows(field, column),
        }
    }
}

/// weir does not know what a blank aggregate state looks like, so any may be one.
pub fn blank_rows(field: &Field, column: &Column) -> Vec<usize> {
    if field.data_type.has_state() {
        return Vec::from_iter(0..column.len());
    }
    let mut blank = Column::new(&field.data_type);
    blank.push_default(&field.data_type);
    rows_with(column, &blank)
}

fn rows_with(column: &Column, value: &Column) -> Vec<usize> {
    let (value, mut bytes) = (cell(value, 0), Vec::new());
    let is_same = |row: &usize| {
        bytes.clear();
        column.write_cell(*row, &mut bytes);
        bytes == value
    };
    (0..column.len()).filter(is_same).collect()
}

fn cell(column: &Column, row: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    column.write_cell(row, &mut bytes);
    bytes
}
