//! Composes the views' own SELECTs into queries for what their targets should hold.

use weir_formats::sql::printed::{References, replace_source};
use weir_upstream::{ColumnDefault, TableName, cast_column, with_defaults};

use crate::lineage::{Lineage, View};
use crate::sql::{list, names, union};

impl Lineage {
    /// The columns of a table that its views read, and those that tell its rows apart.
    pub(crate) fn read_columns(&self, name: &TableName) -> Vec<String> {
        let queries = Vec::from_iter(self.readers(name).map(|view| References::of(&view.text)));
        let key = (self.keys)(name).unwrap_or_default().columns;
        let identity = self.versioning(name).map(|found| found.identity).unwrap_or_default();
        let columns = self.tables[name].columns.iter();
        let columns =
            columns.filter(|column| !matches!(column.default, ColumnDefault::Ephemeral(_)));
        let is_read = |column: &&String| {
            key.contains(column)
                || identity.contains(column)
                || queries.iter().any(|query| query.may_read(column))
        };
        let mut all = columns.map(|column| &column.name);
        let read = Vec::from_iter(all.clone().filter(is_read).cloned());
        if read.is_empty() { Vec::from_iter(all.next().cloned()) } else { read }
    }

    /// The read columns of every stored row.
    pub(crate) fn stored_rows(&self, name: &TableName) -> String {
        format!("SELECT {} FROM {}", names(self.read_columns(name)), name.quoted())
    }

    /// The read columns of the rows that the views should count.
    pub(crate) fn current_rows(&self, name: &TableName) -> String {
        match self.versioning(name) {
            Some(versioning) => versioning.select(name, &self.read_columns(name)),
            None => self.stored_rows(name),
        }
    }

    /// What all views of a target make of their sources, in all of the target's columns. `root`
    /// stands for the rows of the root.
    pub(crate) fn recomputed(&self, target: &TableName, root: &str) -> String {
        let output = |view: &View| {
            let source = view.source.as_ref()?;
            let rows = match source {
                _ if *source == self.root => root.to_owned(),
                _ if self.is_null(source) => self.recomputed(source, root),
                _ => self.current_rows(source),
            };
            self.output(view, &rows)
        };
        union(self.writers(target).filter_map(output)).unwrap_or_default()
    }

    /// What reaches a table if `rows` are inserted into the root. `None` if nothing does. With
    /// `as_versions`, the way does not lead through a table that keeps every version.
    pub(crate) fn arriving(
        &self,
        table: &TableName,
        rows: &str,
        as_versions: bool,
    ) -> Option<String> {
        if *table == self.root {
            return Some(rows.to_owned());
        } else if as_versions && !self.follows_corrections(table) {
            return None;
        }
        let output = |view: &View| {
            self.output(view, &self.arriving(view.source.as_ref()?, rows, as_versions)?)
        };
        union(self.writers(table).filter_map(output))
    }

    /// What a view writes for some rows of its source, with the target's types and defaults.
    fn output(&self, view: &View, rows: &str) -> Option<String> {
        let (source, target) = (view.source.as_ref()?, self.tables.get(&view.target)?);
        let select = replace_source(&view.text, &source.database, &source.name, rows)?;
        let written = target.columns.iter().filter(|column| view.columns.contains(&column.name));
        let casts = list(written.clone(), |column| cast_column(&column.name, &column.type_name));
        let supplied = Vec::from_iter(written.map(|column| column.name.clone()));
        let from = format!("(SELECT {casts} FROM ({select}))");
        Some(with_defaults(target, &supplied, &from, &References::of("SELECT *")))
    }
}
