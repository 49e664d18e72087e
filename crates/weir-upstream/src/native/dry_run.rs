//! Dry runs: SELECTs that compute from rows what an INSERT of them would.

use weir_columns::{Block, Field};
use weir_formats::sql::printed::{References, replace_source, without_parentheses};

use super::session::{NativeSession, READ_SETTINGS, READ_TIME_MAX};
use super::sql::EXTERNAL;
use crate::defaults::{carried, cast_column, restore_states, with_defaults};
use crate::error::Error;
use crate::quote::{quote_name, quote_text};
use crate::session::{Computation, DryRun, Session};
use crate::table::{ColumnInfo, TableInfo, TableName, View};

/// One thread keeps the rows in their order.
const SETTINGS: [(&str, &str); 2] =
    [("max_threads", "1"), ("allow_suspicious_low_cardinality_types", "1")];

impl NativeSession {
    pub(super) async fn compute(&mut self, run: &DryRun<'_>) -> Result<Block, Error> {
        let supplied = run.block.fields.iter().map(|field| field.name.clone()).collect();
        let input = Input { name: run.name, table: run.table, supplied, from: EXTERNAL.into() };
        let sql = match run.computation {
            Computation::Derive(fields) => {
                input.select(&list(fields, |field| carried(&quote_name(&field.name), field)))
            }
            Computation::Convert(fields) => {
                let values = list(fields, |field| carried(&converted(run, field), field));
                format!("SELECT {values} FROM {EXTERNAL}")
            }
            Computation::PartitionIds => {
                let id = match without_parentheses(&run.table.partition_key) {
                    "" | "tuple()" => "'all'".to_owned(),
                    key => format!("partitionId({key})"),
                };
                input.select(&format!("_CAST(materialize({id}), 'String')"))
            }
            Computation::Table => input.select(&input.violation(false)),
            Computation::Output(view, fields) => {
                let output =
                    input.output(view).ok_or(Error::NotNow("the view has changed".into()))?;
                let cast = |field: &Field| {
                    carried(
                        &format!(
                            "_CAST({}, {})",
                            quote_name(&field.name),
                            quote_text(&field.type_name)
                        ),
                        field,
                    )
                };
                let answer = self
                    .select_from_rows(
                        run,
                        &format!("SELECT {} FROM ({output})", list(fields, cast)),
                    )
                    .await?;
                let Block { fields: sent, columns } = restore_states(answer, fields);
                let is_same = sent
                    .iter()
                    .map(|it| it.data_type.plain())
                    .eq(fields.iter().map(|it| it.data_type.plain()));
                let changing = || Error::NotNow("the view's columns are changing".into());
                return is_same
                    .then(|| Block { fields: fields.into(), columns })
                    .ok_or_else(changing);
            }
            Computation::Views(views) => {
                for variants in input.view_checks(views) {
                    self.check_view(run, &variants).await?;
                }
                return Ok(Block::default());
            }
        };
        let answer = self.select_from_rows(run, &sql).await?;
        if answer.rows() != run.block.rows() {
            return Err(Error::Protocol("a dry run changed the number of rows".into()));
        }
        Ok(match run.computation {
            Computation::Derive(fields) | Computation::Convert(fields) => {
                restore_states(answer, fields)
            }
            _ => answer,
        })
    }

    /// Runs the first variant that the server can analyse. One that it cannot, for want of a grant
    /// or because the view is too unusual, says nothing of the rows.
    async fn check_view(&mut self, run: &DryRun<'_>, variants: &[String]) -> Result<(), Error> {
        for sql in variants {
            let refusal = match self.select_from_rows(run, sql).await {
                Err(refusal @ Error::Refused(_)) => refusal,
                other => return other.map(drop),
            };
            let empty = DryRun { block: &run.block.take(&[]), ..*run };
            match self.select_from_rows(&empty, &format!("{sql} LIMIT 0")).await {
                Ok(_) => return Err(refusal),
                Err(Error::Refused(why)) if !why.code.is_server_fault() => {
                    tracing::debug!(table = %run.name, "a view cannot be tried out: {why}");
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Sends only the columns that the query names, and one at least.
    async fn select_from_rows(&mut self, run: &DryRun<'_>, sql: &str) -> Result<Block, Error> {
        let references = References::of(sql);
        let columns = run.block.fields.iter().zip(&run.block.columns).enumerate();
        let rows = columns
            .filter(|(at, (field, _))| *at == 0 || references.may_read(&field.name))
            .map(|(_, (field, column))| (field.clone(), column.clone()));
        let query = self.query("", sql, &[&READ_SETTINGS[..], &SETTINGS].concat(), run.client);
        let answer = self.read(query, rows.collect(), READ_TIME_MAX).await;
        if matches!(answer, Err(Error::Refused(_))) {
            self.ping().await?;
        }
        answer
    }
}

/// Rows on their way into a table.
struct Input<'a> {
    name: &'a TableName,
    table: &'a TableInfo,
    supplied: Vec<String>,
    /// A table or a subquery that has the supplied columns, in the table's types.
    from: String,
}

impl Input<'_> {
    fn select(&self, expressions: &str) -> String {
        format!("SELECT {expressions} FROM ({})", self.completed(&References::of(expressions)))
    }

    fn completed(&self, read: &References) -> String {
        with_defaults(self.table, &self.supplied, &self.from, read)
    }

    /// An expression that computes all that the table would, and gives the number of the first
    /// constraint that a row breaks. `with_supplied` makes it compute the supplied columns too.
    fn violation(&self, with_supplied: bool) -> String {
        let table = self.table;
        let is_computed = |column: &&ColumnInfo| match self.supplied.contains(&column.name) {
            true => with_supplied,
            false => column.default.is_stored() && column.default.expression().is_some(),
        };
        let columns =
            table.columns.iter().filter(is_computed).map(|column| quote_name(&column.name));
        let keys = [&table.partition_key, &table.sorting_key].into_iter().chain(&table.indexes);
        let keys = keys.filter(|text| !text.is_empty()).map(|text| text.replace(" DESC", ""));
        let computed: String = columns.chain(keys).map(|text| format!(", {text}")).collect();
        let first = table
            .constraints
            .iter()
            .enumerate()
            .rev()
            .fold("0".to_owned(), |later, (at, (_, check))| {
                format!("if(ifNull({check}, 0), {later}, {})", at + 1)
            });
        format!("_CAST(materialize({first}) + ignore(0{computed}), 'UInt16')")
    }

    /// The view's query over these rows. `None` if it does not read their table.
    fn output(&self, view: &View) -> Option<String> {
        let (source, TableName { database, name }) =
            (self.completed(&References::of(&view.select)), self.name);
        replace_source(&view.select, database, name, &source)
    }

    /// For each view in the cascade, queries that fail if it refuses a row, the most thorough
    /// first.
    fn view_checks(&self, views: &[View]) -> Vec<Vec<String>> {
        let mut checks = Vec::new();
        for view in views {
            let Some(output) = self.output(view) else { continue };
            let columns = list(&view.columns, |name| quote_name(name));
            let alone = format!("SELECT sum(ignore({columns})) FROM ({output})");
            let Some(target) = &view.target else {
                checks.push(vec![alone]);
                continue;
            };
            let written =
                target.table.columns.iter().filter(|column| view.columns.contains(&column.name));
            let written: Vec<_> = written.collect();
            let casts = list(&written, |column| cast_column(&column.name, &column.type_name));
            let input = Input {
                name: &target.name,
                table: &target.table,
                supplied: written.iter().map(|column| column.name.clone()).collect(),
                from: format!("(SELECT {casts} FROM ({output}))"),
            };
            checks.push(vec![
                input.select(&format!("sum(throwIf({}))", input.violation(true))),
                alone,
            ]);
            checks.extend(input.view_checks(&target.views));
        }
        checks
    }
}

/// An `ALTER` that takes `Nullable` away gives each NULL the column's default.
fn converted(run: &DryRun<'_>, to: &Field) -> String {
    let is_nullable = |field: &Field| field.data_type.plain() != field.data_type.non_null();
    let loses_null =
        run.block.column(&to.name).is_some_and(|(from, _)| is_nullable(from) && !is_nullable(to));
    let default = run.table.column(&to.name).and_then(|column| column.default.expression());
    let (name, type_name) = (quote_name(&to.name), quote_text(&to.type_name));
    match default.filter(|_| loses_null) {
        Some(default) => format!(
            "_CAST(if(isNull({name}), _CAST({default}, {type_name}), _CAST(assumeNotNull({name}), {type_name})), {type_name})"
        ),
        None => format!("_CAST({name}, {type_name})"),
    }
}

fn list<T>(items: &[T], text: impl Fn(&T) -> String) -> String {
    items.iter().map(text).collect::<Vec<_>>().join(", ")
}
