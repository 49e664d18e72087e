//! The grants that ClickHouse asks for only once an INSERT has rows: those of the table's views, and
//! of DEFAULTs that read a dictionary. weir's account runs both, so the client is tried on them first.

use weir_upstream::{ColumnDefault, TableInfo, quote_name, quote_text};
use weir_wire::Code;

use super::caller::Caller;
use super::defaults::named_in;
use super::flow::Flow;
use super::schema::Schema;
use crate::refusal::Refusal;

/// In small letters, a part of each call that reads outside its row.
const READERS: [&str; 3] = ["dict", "joinget", "file("];

/// Queries that need what the rows will need.
pub struct RowRights {
    views: Vec<String>,
    /// Each with the column whose DEFAULT it stands for.
    defaults: Vec<(String, String)>,
}

impl RowRights {
    pub fn new(table: &TableInfo, flow: &Flow) -> Self {
        let views = flow.views_without_definer().map(|view| format!("DESCRIBE ({})", view.query));
        let columns =
            table.columns.iter().filter(|of| !matches!(of.default, ColumnDefault::Alias(_)));
        let defaults = columns.filter_map(|column| {
            let expression = column.default.expression().filter(|text| reads(text))?;
            Some((column.name.clone(), trial(table, expression)))
        });
        Self { views: views.collect(), defaults: defaults.collect() }
    }

    pub fn queries(&self) -> impl Iterator<Item = &str> {
        self.views.iter().chain(self.defaults.iter().map(|(_, sql)| sql)).map(String::as_str)
    }

    /// A column whose DEFAULT the client may not work out becomes one that it must give.
    pub async fn check(self, caller: &mut dyn Caller, schema: &mut Schema) -> Result<(), Refusal> {
        for sql in &self.views {
            denial(caller, sql).await?.map_or(Ok(()), Err)?;
        }
        for (column, sql) in self.defaults {
            let is_listed = schema.layout.fields().iter().any(|field| field.name == column);
            match denial(caller, &sql).await? {
                Some(_) if is_listed => schema.required.push(column),
                Some(refusal) => return Err(refusal),
                None => {}
            }
        }
        Ok(())
    }
}

/// Any other error says nothing of the client's rights.
async fn denial(caller: &mut dyn Caller, sql: &str) -> Result<Option<Refusal>, Refusal> {
    match caller.select(sql, None).await {
        Err(refusal) if refusal.is_outage() => Err(refusal),
        answer => Ok(answer.err().filter(|refusal| refusal.code() == Code::ACCESS_DENIED)),
    }
}

fn reads(expression: &str) -> bool {
    let text = expression.to_lowercase();
    text.contains('(') && READERS.iter().any(|part| text.contains(part))
}

/// A query that works out the expression for a blank row.
fn trial(table: &TableInfo, expression: &str) -> String {
    let blanks = named_in(table, expression).into_iter().map(|column| {
        let (type_name, name) = (quote_text(&column.type_name), quote_name(&column.name));
        format!(", defaultValueOfTypeName({type_name}) AS {name}")
    });
    format!("SELECT ignore({expression}) FROM (SELECT 1{})", blanks.collect::<String>())
}
