//! Has ClickHouse parse an INSERT that weir is unsure of, as the client's user.
//!
//! Passing it through would take its rows around the table's key. This gives the very rows that it
//! would have stored, or the very error.

use weir_columns::{Block, Column};
use weir_upstream::{TableName, quote_name, quote_text};

use super::caller::{Caller, EXTERNAL, External};
use super::profile::Profile;
use super::schema::{DefaultClause, Schema, same_layout};
use crate::refusal::Refusal;

/// No such function, a read-only profile, no grant: `format()` cannot be used.
const UNAVAILABLE_CODES: [i32; 3] = [46, 164, 497];

pub struct ServerParse<'a> {
    pub table: &'a TableName,
    pub schema: &'a Schema,
    pub profile: &'a Profile,
    /// The INSERT's `SETTINGS` clause.
    pub settings: &'a [(String, String)],
    pub format: &'a str,
    pub data: &'a [u8],
}

impl ServerParse<'_> {
    /// The rows, and for each column those whose cell is left to its DEFAULT.
    pub async fn run(
        &self,
        caller: &mut dyn Caller,
        why: &str,
    ) -> Result<(Block, Vec<Vec<usize>>), Refusal> {
        let fields = self.schema.layout.fields();
        let mut omitted = vec![Vec::new(); fields.len()];
        if self.data.is_empty() {
            self.find_error(caller).await?;
            return Ok((Block::new(fields.clone()), omitted));
        }
        let blank = match self.parse(caller, false).await {
            Err(refusal) if UNAVAILABLE_CODES.contains(&refusal.code().0) => {
                self.find_error(caller).await?;
                let why = format!(
                    "weir cannot read them itself ({why}), and having ClickHouse parse them needs \
                     GRANT CREATE TEMPORARY TABLE ON *.* TO {}",
                    quote_name(caller.user())
                );
                return Err(Refusal::unchecked(self.table, why));
            }
            parsed => parsed?,
        };
        // Without its DEFAULT, an omitted cell comes back blank. So do some given ones, and only a
        // second parse with the DEFAULTs tells the two apart.
        let doubtful = |(at, default): (usize, &DefaultClause)| match default {
            DefaultClause::Deferred(_) => self.blank_rows(&blank, at),
            _ => Vec::new(),
        };
        let doubtful: Vec<_> = self.schema.defaults.iter().enumerate().map(doubtful).collect();
        if doubtful.iter().all(Vec::is_empty) {
            return Ok((blank, omitted));
        }
        let filled = self.parse(caller, true).await?;
        if filled.rows() != blank.rows() {
            return Err(Refusal::unchecked(self.table, "they parse differently each time"));
        }
        for (at, rows) in doubtful.into_iter().enumerate() {
            if !self.schema.required.contains(&fields[at].name) {
                let differs =
                    |row: &usize| cell(&blank.columns[at], *row) != cell(&filled.columns[at], *row);
                omitted[at] = rows.into_iter().filter(differs).collect();
            }
        }
        Ok((filled, omitted))
    }

    fn blank_rows(&self, block: &Block, at: usize) -> Vec<usize> {
        let data_type = &block.fields[at].data_type;
        let mut blank = Column::new(data_type);
        blank.push_default(data_type);
        let blank = cell(&blank, 0);
        (0..block.rows()).filter(|row| cell(&block.columns[at], *row) == blank).collect()
    }

    async fn parse(&self, caller: &mut dyn Caller, all_defaults: bool) -> Result<Block, Refusal> {
        let structure = self.structure(|default| match default {
            DefaultClause::Constant(text) => Some(text),
            DefaultClause::Deferred(text) if all_defaults => Some(text),
            _ => None,
        });
        // As one row, which a `limit` in the client's settings cannot cut short unnoticed.
        let sql = format!(
            "SELECT groupArray(tuple(*)) FROM format({}, {}, (SELECT data FROM {EXTERNAL})){}",
            quote_text(self.format),
            quote_text(&structure),
            self.profile.parsing_clause
        );
        let mut answer = caller.select(&sql, Some(External::Blob(self.data))).await?;
        let fields = self.schema.layout.fields().clone();
        if let Some(Column::Array { ends, items }) = answer.columns.pop()
            && let Column::Tuple(columns) = *items
            && (ends.len(), columns.len()) == (1, fields.len())
            && columns.iter().zip(&*fields).all(|(column, field)| same_layout(column, field))
        {
            return Ok(Block { fields, columns });
        }
        Err(Refusal::unchecked(self.table, "ClickHouse parsed them into something unexpected"))
    }

    /// External data needs no grant. It knows no DEFAULTs, so it is good for errors alone.
    async fn find_error(&self, caller: &mut dyn Caller) -> Result<(), Refusal> {
        let structure = self.structure(|_| None);
        let external = External::Parsed {
            data: self.data,
            format: self.format,
            structure: &structure,
            settings: self.settings,
        };
        caller.select(&format!("SELECT count() FROM {EXTERNAL}"), Some(external)).await.map(drop)
    }

    fn structure(&self, default: impl Fn(&DefaultClause) -> Option<&String>) -> String {
        let columns =
            self.schema.layout.fields().iter().zip(&self.schema.defaults).map(|(field, of)| {
                let default = default(of).map_or(String::new(), |text| format!(" DEFAULT {text}"));
                format!("{} {}{default}", quote_name(&field.name), field.type_name)
            });
        columns.collect::<Vec<_>>().join(", ")
    }
}

fn cell(column: &Column, row: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    column.write_cell(row, &mut bytes);
    bytes
}
