//! Which of a keyed table's stored rows are current.

use weir_formats::sql::clauses::{Engine, elements, plain_name};
use weir_formats::sql::printed::References;
use weir_upstream::{TableInfo, TableName, quote_name};

use crate::sql::{list, names};

/// What the configuration says of a table whose key is enforced.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Key {
    pub columns: Vec<String>,
    pub version: Option<String>,
    pub ignore: Vec<String>,
    /// `views = "append"`: a view counts each correction as one more row.
    pub appends: bool,
    /// `on_conflict`: weir deletes a row before it stores its successor.
    pub upserts: bool,
}

impl Key {
    /// The columns in which two stored rows agree if one of them should not be there.
    pub fn unique_columns(&self) -> Vec<String> {
        let version = self.version.iter().filter(|_| !self.upserts);
        self.columns.iter().chain(version).cloned().collect()
    }
}

/// How one row of a table replaces another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Versioning {
    /// A row replaces the stored one that agrees with it in these columns.
    pub identity: Vec<String>,
    /// Whether a row can replace one with another key, which the filter does not foresee.
    pub crosses_keys: bool,
    /// The engine's version column. A row with a lower value than the stored one is never current.
    pub engine_version: Option<String>,
    /// The engine's column that marks a tombstone.
    pub deleted: Option<String>,
    /// Whether the server keeps only the last of a block's rows with one identity.
    pub collapses: bool,
    /// Why the views cannot follow every correction, and what to change.
    pub flaw: Option<&'static str>,
    current: Current,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Current {
    All,
    Final,
    /// `FINAL`, where a filter must not prune the partition of a row's successor.
    FinalAcrossPartitions,
    Highest(String),
}

impl Versioning {
    /// `None` if every stored row is to be counted.
    pub fn of(table: &TableInfo, key: &Key) -> Option<Self> {
        if key.appends || !(table.is_replacing() || key.version.is_some() || key.upserts) {
            return None;
        }
        let read = |expression: &str| {
            let references = References::of(expression);
            let columns = table.columns.iter().filter(|column| references.may_read(&column.name));
            Vec::from_iter(columns.map(|column| column.name.clone()))
        };
        let within = |some: &[String], all: &[String]| some.iter().all(|name| all.contains(name));
        let (sorting, partition) = (read(&table.sorting_key), read(&table.partition_key));
        let mut arguments = Engine::parse(&table.engine_full).arguments.into_iter();
        let mut argument = || plain_name(&arguments.next().filter(|_| table.is_replacing())?);
        let (engine_version, deleted) = (argument(), argument());

        if key.upserts {
            return Some(Self {
                identity: key.columns.clone(),
                current: if table.is_replacing() { Current::Final } else { Current::All },
                crosses_keys: false,
                collapses: false,
                flaw: None,
                engine_version,
                deleted,
            });
        }
        let is_plain = elements(&table.sorting_key).iter().all(|text| plain_name(text).is_some());
        let is_coarser = table.is_replacing() && !(within(&key.columns, &sorting) && is_plain);
        let crosses_keys = is_coarser && is_plain && !sorting.is_empty();
        let by_engine = table.is_replacing() && (crosses_keys || key.version.is_none());
        let identity = match by_engine && is_plain && !sorting.is_empty() {
            true => sorting.clone(),
            false => key.columns.clone(),
        };
        let stays = within(&partition, &identity);
        let collapses = table.is_replacing() && stays && within(&sorting, &identity);
        let current = match &key.version {
            Some(version) if !by_engine && !collapses => Current::Highest(version.clone()),
            _ if stays => Current::Final,
            _ => Current::FinalAcrossPartitions,
        };
        let flaw = if !within(&key.columns, &sorting) && is_coarser && !crosses_keys {
            Some("a merge can replace a row by one with another key: order the table by its key")
        } else if by_engine && !stays && engine_version.is_none() {
            Some("a correction can move a row to another partition: set `version`")
        } else {
            None
        };
        Some(Self { identity, crosses_keys, engine_version, deleted, collapses, flaw, current })
    }

    /// A query for these columns of the current rows. A filter on it can use the table's indexes:
    /// any filter where a row's versions stay in one place, and otherwise one on the identity.
    pub(crate) fn select(&self, table: &TableName, columns: &[String]) -> String {
        let (table, identity) = (table.quoted(), names(&self.identity));
        let mut others = Vec::from_iter(columns.iter().chain(&self.deleted));
        others.retain(|name| !self.identity.contains(name));
        let row = format!("tuple(0{})", String::from_iter(others.iter().map(with_comma)));
        let (picked, from) = match &self.current {
            Current::All => return format!("SELECT {} FROM {table}", names(columns)),
            Current::Final => return format!("SELECT {} FROM {table} FINAL", names(columns)),
            Current::FinalAcrossPartitions => (format!("any({row})"), format!("{table} FINAL")),
            Current::Highest(version) => {
                // NULL is the lowest version and NaN the next, as for delivery.
                let version = quote_name(version);
                let is_number = format!("ifNull({version} = {version}, 0)");
                let order = format!("(isNotNull({version}), {is_number}, [{version}])");
                (format!("argMax({row}, {order})"), table)
            }
        };
        let member = |name: &String| {
            let at = others.iter().position(|other| *other == name);
            at.map(|at| format!("tupleElement(_weir_row, {})", at + 2))
        };
        let values = list(columns, |name| match member(name) {
            Some(value) => format!("{value} AS {}", quote_name(name)),
            None => quote_name(name),
        });
        let lives = self.deleted.as_ref().and_then(member).unwrap_or("0".into());
        format!(
            "SELECT {values} FROM (SELECT {identity}, {picked} AS _weir_row FROM {from} \
             GROUP BY {identity}) WHERE {lives} = 0"
        )
    }
}

fn with_comma(name: &&String) -> String {
    format!(", {}", quote_name(name))
}

#[cfg(test)]
mod tests {
    use weir_upstream::{ColumnDefault, ColumnInfo};

    use super::*;

    fn versioning(engine: &str, [partition, sorting]: [&str; 2], key: &str) -> Option<Versioning> {
        let column = |name: &str| ColumnInfo {
            name: name.into(),
            type_name: "UInt8".into(),
            default: ColumnDefault::None,
        };
        let table = TableInfo {
            engine: engine.split('(').next().unwrap().into(),
            engine_full: engine.into(),
            partition_key: partition.into(),
            sorting_key: sorting.into(),
            columns: ["day", "id", "rev", "gone"].map(column).into(),
            ..TableInfo::default()
        };
        let (columns, version) = key.split_once('@').map_or((key, None), |(a, b)| (a, Some(b)));
        let columns = columns.split(',').map(str::to_owned).collect();
        Versioning::of(&table, &Key { columns, version: version.map(Into::into), ..Key::default() })
    }

    #[test]
    fn a_plain_table_has_versions_only_if_they_are_configured() {
        assert_eq!(versioning("MergeTree", ["day", "id"], "id"), None);
        let found = versioning("MergeTree", ["day", "id"], "id@rev").unwrap();
        assert_eq!((found.current, found.collapses), (Current::Highest("rev".into()), false));
    }

    #[test]
    fn the_engine_names_its_version_and_its_tombstones_after_the_keeper_path() {
        let engine = "ReplicatedReplacingMergeTree('/a, b', '{replica}', rev, gone) ORDER BY id";
        let found = versioning(engine, ["day", "day, id"], "id,day").unwrap();
        assert_eq!(
            (found.engine_version.unwrap(), found.deleted.unwrap()),
            ("rev".into(), "gone".into())
        );
        assert_eq!((found.current, found.collapses, found.flaw), (Current::Final, true, None));
    }

    #[test]
    fn a_sorting_key_that_lacks_a_key_column_lets_one_key_replace_another() {
        let found = versioning("ReplacingMergeTree", ["", "id"], "id,rev").unwrap();
        assert_eq!((found.identity, found.crosses_keys), (vec!["id".to_owned()], true));
    }

    #[test]
    fn a_row_can_change_its_partition_only_under_a_version() {
        let flaw = |engine, key| versioning(engine, ["day", "id"], key).unwrap().flaw;
        assert!(flaw("ReplacingMergeTree", "id").is_some());
        assert_eq!(
            [flaw("ReplacingMergeTree(rev)", "id"), flaw("ReplacingMergeTree", "id@rev")],
            [None; 2]
        );
    }
}
