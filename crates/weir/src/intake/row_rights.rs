//! The grants that ClickHouse asks for only once an INSERT has rows: those of the table's views, and
//! of DEFAULTs that read a dictionary. weir's account runs both, so the client is tried on them first.

use weir_columns::Block;
use weir_formats::sql::outline;
use weir_upstream::{ColumnDefault, Error, Session, TableInfo, TableName, quote_name, quote_text};
use weir_wire::Code;

use super::caller::Caller;
use super::schema::Schema;
use crate::refusal::Refusal;

/// In small letters, a part of each call that reads outside its row.
const READERS: [&str; 3] = ["dict", "joinget", "file("];

/// Queries that need what the rows will need.
#[derive(Default)]
pub struct RowRights {
    views: Vec<String>,
    /// Each with the column whose DEFAULT it stands for.
    defaults: Vec<(String, String)>,
}

impl RowRights {
    pub async fn read(
        session: &mut dyn Session,
        name: &TableName,
        table: &TableInfo,
    ) -> Result<Self, Error> {
        let (database, name) = (quote_text(&name.database), quote_text(&name.name));
        let mut rights = Self::default();
        // A server without UUIDs is also from before grants.
        if table.uuid.is_empty() {
            return Ok(rights);
        }
        if table.has_views {
            // A view with a definer runs with the definer's rights, whoever inserts.
            let sql = format!(
                "SELECT name, as_select FROM system.tables WHERE engine = 'MaterializedView' \
                 AND (database, name) IN (SELECT d, t FROM system.tables \
                 ARRAY JOIN dependencies_database AS d, dependencies_table AS t \
                 WHERE database = {database} AND name = {name}) \
                 AND as_select != '' AND create_table_query NOT LIKE '% SQL SECURITY %'"
            );
            let views = pairs(&session.select(&sql).await?);
            rights.views = views.iter().map(|(_, query)| format!("DESCRIBE ({query})")).collect();
        }
        let may_read = |default: &ColumnDefault| match default {
            ColumnDefault::Expression(text) | ColumnDefault::Ephemeral(text) => reads(text),
            other => other.is_computed(),
        };
        if table.columns.iter().any(|column| may_read(&column.default)) {
            let sql = format!(
                "SELECT name, default_expression FROM system.columns \
                 WHERE database = {database} AND table = {name} AND default_kind != 'ALIAS'"
            );
            let defaults = pairs(&session.select(&sql).await?).into_iter();
            let reading = defaults.filter(|(_, expression)| reads(expression));
            rights.defaults = reading.map(|(name, text)| (name, trial(table, &text))).collect();
        }
        Ok(rights)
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
    let names = outline(format!("SELECT {expression}").as_bytes(), &[]).names;
    let used = table.columns.iter().filter(|column| {
        names.contains(&column.name) || column.name.split('.').all(|p| names.contains(&p.into()))
    });
    let blanks = used.map(|column| {
        let (type_name, name) = (quote_text(&column.type_name), quote_name(&column.name));
        format!(", defaultValueOfTypeName({type_name}) AS {name}")
    });
    format!("SELECT ignore({expression}) FROM (SELECT 1{})", blanks.collect::<String>())
}

fn pairs(rows: &Block) -> Vec<(String, String)> {
    let text = |at: usize, row| String::from_utf8(rows.columns.get(at)?.scalar(row)?.into()).ok();
    (0..rows.rows()).filter_map(|row| text(0, row).zip(text(1, row))).collect()
}
