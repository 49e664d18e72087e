//! Whether a table may have lost rows that a report still counts.

use weir_formats::sql::clauses::{Engine, elements};
use weir_formats::sql::printed::References;
use weir_upstream::{Error, TableInfo};

use crate::groups::Target;
use crate::server::{Server, parts_of};
use crate::sql::External;

/// How likely it is that a group which holds more than the table gives is history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum History {
    None,
    /// Dropping a partition or deleting rows would look the same, and nothing shows that it was done.
    Possible,
    Likely,
    /// The table has no row at all for the slice.
    Certain,
}

impl Target<'_> {
    /// For a slice of `span` days, or one that is not by date. `is_first` if the table has no rows
    /// for the slice before it.
    pub(crate) async fn history(
        &self,
        server: &Server,
        span: Option<u64>,
        is_first: bool,
    ) -> Result<History, Error> {
        let (lineage, none, mut worst) = (self.lineage, External::new(), History::None);
        for name in lineage.inputs(self.name) {
            let table = &lineage.tables[name];
            let ttl = Engine::parse(&table.engine_full).ttl;
            let soon = span.map_or("1".into(), |days| {
                format!("delete_ttl_info_min < now() + INTERVAL {days} DAY")
            });
            let expiring =
                format!("FROM {} AND delete_ttl_info_min > 0 AND {soon}", parts_of(name));
            let expires = (is_first || span.is_none())
                && server.number("count()", &expiring, &none).await? > 0;
            let merges_rows = table.combines_rows()
                && lineage.versioning(name).is_none()
                && !lineage.targets.contains(name);
            let mutated = format!(
                "FROM system.mutations WHERE {} AND match(command, 'DELETE |_row_exists') \
                 AND command NOT LIKE '%_part_offset%'",
                name.condition("table")
            );
            let has_deletes = match server.number("count()", &mutated, &none).await {
                Err(Error::Refused(_)) => true,
                count => count? > 0,
            };
            let loses_some_rows = table.has_ttl
                && (ttl.is_empty() || ttl.contains(" WHERE ") || ttl.contains(" GROUP BY "));
            let goes_whole = elements(&table.partition_key).is_empty()
                || (span == Some(1) && is_split_by_time(table));
            worst = worst.max(match () {
                () if expires || merges_rows => History::Likely,
                () if has_deletes || loses_some_rows || !goes_whole => History::Possible,
                () => History::None,
            });
        }
        Ok(worst)
    }
}

/// Whether a partition is made of whole days.
fn is_split_by_time(table: &TableInfo) -> bool {
    const WHOLE_DAYS: [&str; 8] = [
        "todate",
        "toyyyymm",
        "toyyyymmdd",
        "tomonday",
        "toyear",
        "tostartofday",
        "tostartofweek",
        "tostartofmonth",
    ];
    let [element] = &elements(&table.partition_key)[..] else { return false };
    let read = References::of(element);
    WHOLE_DAYS.iter().any(|function| read.functions.contains(*function))
        || table.columns.iter().any(|column| {
            read.may_read(&column.name) && ["Date", "Date32"].contains(&&*column.type_name)
        })
}
