//! The values that the server adds to a row, and whether it would add the same ones again.

use std::collections::BTreeSet;

use weir_columns::Block;
use weir_formats::sql::printed::References;
use weir_upstream::{ColumnDefault, ColumnInfo, TableInfo};

/// The columns that rows lack, and that the server works out from an expression.
pub(crate) struct Derived<'a> {
    table: &'a TableInfo,
    rows: &'a Block,
    expressions: Vec<(&'a ColumnInfo, References)>,
}

impl<'a> Derived<'a> {
    pub fn new(table: &'a TableInfo, rows: &'a Block) -> Self {
        let lacking = table.columns.iter().filter(|column| rows.position(&column.name).is_none());
        let expression =
            |column: &'a ColumnInfo| Some((column, References::of(column.default.expression()?)));
        Self { table, rows, expressions: lacking.filter_map(expression).collect() }
    }

    /// Whether the same rows would be stored with the same values again.
    pub fn is_repeatable(&self) -> bool {
        let volatile = self.volatile(&[]);
        !self
            .expressions
            .iter()
            .any(|(column, _)| column.default.is_stored() && volatile.contains(&*column.name))
    }

    /// The columns whose values would differ if the same rows were stored again.
    pub fn unrepeatable_columns(&self) -> Vec<String> {
        self.volatile(&[]).into_iter().map(str::to_owned).collect()
    }

    /// Whether an expression would have the same values for the same rows again.
    pub fn is_stable(&self, expression: &str) -> bool {
        let references = References::of(expression);
        !self.volatile(&[]).iter().any(|column| references.may_read(column))
    }

    /// The columns that the rows lack, and that can tell a row from an earlier one with the same
    /// supplied values. They include all that an EPHEMERAL value flows into. `with_omitted` adds
    /// those that the earlier row may have supplied, or had computed under other settings.
    pub fn distinguishing(&self, ignored: &[String], with_omitted: bool) -> Vec<&'a ColumnInfo> {
        let ephemeral = self
            .table
            .columns
            .iter()
            .filter(|column| matches!(column.default, ColumnDefault::Ephemeral(_)));
        let from_ephemeral = self.with_dependents(ephemeral.map(|column| &*column.name).collect());
        let volatile = self.volatile(ignored);
        let tells = |column: &&ColumnInfo| {
            let name = column.name.as_str();
            // An omitted member of a Nested structure takes its length from its siblings.
            let is_padded = column.default == ColumnDefault::None && name.contains('.');
            (with_omitted || from_ephemeral.contains(name))
                && column.default.is_stored()
                && !(is_padded || volatile.contains(name))
                && self.rows.position(name).is_none()
        };
        self.table.columns.iter().filter(tells).collect()
    }

    fn volatile<'b>(&'b self, also: &'b [String]) -> BTreeSet<&'b str> {
        let own = self
            .expressions
            .iter()
            .filter(|(_, references)| references.volatile_function().is_some());
        self.with_dependents(
            own.map(|(column, _)| &*column.name).chain(also.iter().map(String::as_str)).collect(),
        )
    }

    fn with_dependents<'b>(&'b self, mut names: BTreeSet<&'b str>) -> BTreeSet<&'b str> {
        let mut unexplored = Vec::from_iter(names.iter().copied());
        while let Some(input) = unexplored.pop() {
            let readers =
                self.expressions.iter().filter(|(_, references)| references.may_read(input));
            unexplored
                .extend(readers.map(|(column, _)| &*column.name).filter(|name| names.insert(name)));
        }
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{block, column};

    fn table() -> TableInfo {
        let with = |name: &str, default| ColumnInfo { default, ..column(name, "UInt64", "") };
        let columns = vec![
            column("id", "UInt64", ""),
            column("plain", "UInt64", ""),
            column("seen", "UInt64", "toUInt64(now())"),
            column("day", "UInt64", "intDiv(seen, 86400)"),
            with("raw", ColumnDefault::Ephemeral("0".into())),
            with("twice", ColumnDefault::Materialized("raw * 2".into())),
            with("luck", ColumnDefault::Alias("rand()".into())),
        ];
        TableInfo { columns, ..TableInfo::default() }
    }

    #[test]
    fn a_clock_makes_rows_differ_only_where_it_is_read() {
        assert!(!Derived::new(&table(), &block(["id"], &[[1]])).is_repeatable());
        assert!(Derived::new(&table(), &block(["id", "seen"], &[[1, 2]])).is_repeatable());
    }

    #[test]
    fn columns_tell_rows_apart_unless_they_follow_the_clock_or_an_ignored_column() {
        let (table, rows) = (table(), block(["id", "raw"], &[[1, 2]]));
        let distinguishing = |ignored: &[String], with_omitted| {
            let columns = Derived::new(&table, &rows).distinguishing(ignored, with_omitted);
            Vec::from_iter(columns.iter().map(|column| column.name.as_str())).join(" ")
        };
        assert_eq!(
            [distinguishing(&[], false), distinguishing(&[], true)],
            ["twice", "plain twice"]
        );
        assert_eq!(distinguishing(&["raw".into()], true), "plain");
    }
}
