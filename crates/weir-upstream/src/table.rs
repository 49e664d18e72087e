//! What the catalog says of a table.

use std::fmt;

use weir_formats::sql::printed::{Definition, References};

use crate::quote::{quote_name, quote_text};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName {
    pub database: String,
    pub name: String,
}

impl TableName {
    pub fn new(database: &str, name: &str) -> Self {
        Self { database: database.to_owned(), name: name.to_owned() }
    }

    pub fn quoted(&self) -> String {
        format!("{}.{}", quote_name(&self.database), quote_name(&self.name))
    }

    /// The table that a view writes to, if its `CREATE` statement has a `TO` clause.
    pub fn view_target(definition: &str) -> Option<Self> {
        Definition::parse(definition).target.map(|(database, name)| Self { database, name })
    }

    /// Selects from `system.tables` the name of the table in which a view without `TO` keeps its rows.
    /// Newer servers have a column for it.
    pub const INNER_TABLE: &str = "coalesce(nullIf(concat('', '', COLUMNS('^target_table$')), ''), \
        if(empty(uuid), concat('.inner.', name), concat('.inner_id.', toString(uuid))))";

    /// The condition that picks this table's rows out of a system table.
    pub fn condition(&self, name_column: &str) -> String {
        let (database, name) = (quote_text(&self.database), quote_text(&self.name));
        format!("database = {database} AND {name_column} = {name}")
    }

    /// How the query id of each of weir's INSERTs into this table begins.
    pub fn query_id_prefix(&self) -> String {
        format!("weir:{self}:")
    }
}

/// No two tables are shown alike: the first dot outside backticks ends the database.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.database.contains(['.', '`']) {
            return write!(f, "{}.{}", quote_name(&self.database), self.name);
        }
        write!(f, "{}.{}", self.database, self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TableInfo {
    /// All zeros in an `Ordinary` database. Replicas of one table need not agree on it.
    pub uuid: String,
    pub engine: String,
    /// The engine with its arguments, keys, TTL and settings.
    pub engine_full: String,
    pub partition_key: String,
    pub sorting_key: String,
    /// The server's zone, which applies to columns that name none.
    pub time_zone: String,
    pub columns: Vec<ColumnInfo>,
    pub has_views: bool,
    /// How many of its latest blocks the server remembers, so that it drops one that comes again.
    pub deduplication_window: u64,
    /// For how long at most it remembers them, if there is a limit.
    pub deduplication_seconds: Option<u64>,
    /// The name and the condition of each `CHECK`.
    pub constraints: Vec<(String, String)>,
    /// The expression of each skipping index.
    pub indexes: Vec<String>,
    /// Whether the table or one of its columns has a TTL.
    pub has_ttl: bool,
    pub has_projections: bool,
    /// The server's major and minor version.
    pub server_version: [u64; 2],
}

/// A materialized view, and all that it feeds in turn.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct View {
    /// The server derives the deduplication tokens of the view's blocks from it.
    pub uuid: String,
    /// Empty if weir's account may not see it.
    pub select: String,
    pub columns: Vec<String>,
    /// `None` if weir's account may not see it.
    pub target: Option<Target>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub name: TableName,
    pub table: TableInfo,
    pub views: Vec<View>,
}

impl TableInfo {
    pub fn is_merge_tree(&self) -> bool {
        self.engine.ends_with("MergeTree")
    }

    pub fn is_null(&self) -> bool {
        self.engine == "Null"
    }

    pub fn is_replicated(&self) -> bool {
        self.is_merge_tree() && self.family().len() < self.engine.len()
    }

    pub fn remembers_blocks(&self) -> bool {
        self.deduplication_window > 0
    }

    pub fn is_replacing(&self) -> bool {
        self.family() == "ReplacingMergeTree"
    }

    /// Whether merges combine rows with the same sorting key, which makes their order matter.
    pub fn combines_rows(&self) -> bool {
        self.family() != "MergeTree"
    }

    pub fn column(&self, name: &str) -> Option<&ColumnInfo> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The engine, without `Replicated` or `Shared`.
    pub fn family(&self) -> &str {
        let engine = &self.engine;
        engine.strip_prefix("Replicated").or(engine.strip_prefix("Shared")).unwrap_or(engine)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnInfo {
    pub name: String,
    pub type_name: String,
    pub default: ColumnDefault,
}

impl ColumnInfo {
    /// Whether its default could give another value for the same row.
    pub fn is_volatile(&self) -> bool {
        let read = self.default.expression().map(References::of);
        read.is_some_and(|read| read.volatile_function().is_some())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnDefault {
    None,
    Expression(String),
    /// An INSERT may name it, and the table does not store it.
    Ephemeral(String),
    /// An INSERT names it only under `insert_allow_materialized_columns`.
    Materialized(String),
    /// No INSERT names it, and the table does not store it.
    Alias(String),
}

impl ColumnDefault {
    /// Whether an ordinary INSERT cannot name the column.
    pub fn is_computed(&self) -> bool {
        matches!(self, Self::Materialized(_) | Self::Alias(_))
    }

    pub fn is_stored(&self) -> bool {
        !matches!(self, Self::Ephemeral(_) | Self::Alias(_))
    }

    pub fn expression(&self) -> Option<&str> {
        match self {
            Self::None => None,
            Self::Expression(text)
            | Self::Ephemeral(text)
            | Self::Materialized(text)
            | Self::Alias(text) => Some(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_view_with_a_to_clause_names_its_target() {
        let to = "CREATE MATERIALIZED VIEW d.`v TO x.y` TO d.`the sums` (`n` UInt8) AS SELECT 1";
        assert_eq!(TableName::view_target(to), Some(TableName::new("d", "the sums")));
        let inner = "CREATE MATERIALIZED VIEW d.v (`n` UInt8) ENGINE = Log AS SELECT ' TO a.b'";
        assert_eq!(TableName::view_target(inner), None);
    }
}
