//! The grants that ClickHouse asks for only once an INSERT has rows: those of the table's views,
//! and of DEFAULTs and constraints that read a dictionary. The client and weir's account both need
//! them.

use std::collections::BTreeSet;

use weir_formats::sql::calls;
use weir_upstream::{ColumnDefault, TableInfo, quote_name, quote_text};
use weir_wire::Code;

use super::caller::Caller;
use super::defaults::named_in;
use super::schema::Schema;
use super::view_graph::ViewGraph;
use crate::refusal::Refusal;

/// In lower case, a part of each call that reads outside its row.
const READERS: [&str; 3] = ["dict", "joinget", "file("];

/// Queries that need what the rows will need.
pub struct RowRights {
    always: Vec<String>,
    /// Each with the column whose DEFAULT it stands for.
    defaults: Vec<(String, String)>,
}

impl RowRights {
    pub fn new(table: &TableInfo, view_graph: &ViewGraph) -> Self {
        let views = view_graph.without_definer().filter(|member| !member.query.is_empty());
        let views = views.map(|view| format!("DESCRIBE ({})", view.query));
        let columns = table
            .columns
            .iter()
            .filter(|column| !matches!(column.default, ColumnDefault::Alias(_)));
        let defaults = columns.filter_map(|column| {
            let expression = column.default.expression().filter(|text| reads(text))?;
            Some((column.name.clone(), trial(table, expression)))
        });
        Self {
            always: views.chain(dictionary_trials(view_graph)).collect(),
            defaults: defaults.collect(),
        }
    }

    pub fn queries(&self) -> impl Iterator<Item = &str> {
        self.always.iter().chain(self.defaults.iter().map(|(_, sql)| sql)).map(String::as_str)
    }

    /// A column whose DEFAULT the client may not work out becomes one that it must give.
    pub async fn check(self, caller: &mut dyn Caller, schema: &mut Schema) -> Result<(), Refusal> {
        for sql in &self.always {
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

/// The server checks the grant on a dictionary only when a row is looked up in it, and before it
/// finds that the key is of another type. The table's own columns are tried one by one.
fn dictionary_trials(view_graph: &ViewGraph) -> BTreeSet<String> {
    let texts = view_graph.without_definer().enumerate().map(|(at, member)| match at {
        0 => member.definition.split_once(", CONSTRAINT ").map_or("", |(_, rest)| rest),
        _ => &member.definition,
    });
    let calls = texts.filter_map(calls).flatten().filter(|call| call.function.starts_with("dict"));
    let names = calls.filter_map(|call| call.literal.or(call.qualified));
    names
        .map(|name| format!("SELECT dictHas({}, materialize(toUInt64(0)))", quote_text(&name)))
        .collect()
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
