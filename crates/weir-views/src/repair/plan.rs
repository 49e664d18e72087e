//! What a repair would do. Working it out only reads.

use std::collections::BTreeMap;

use serde::Serialize;
use weir_upstream::{Error, number, quote_name, quote_text};

use super::duplicates::{Duplicates, Range};
use super::reports::ReportWork;
use super::{Repair, Snapshot};
use crate::audit::{GroupDifference, subtract};
use crate::measures::is_number;
use crate::server::parts_of;
use crate::sql::{External, list, names, text_at};

const CONFLICTS_MAX: usize = 1000;

#[derive(Default, Serialize)]
pub struct Plan {
    /// Those that hold a copy of a repeated key.
    pub partitions: Vec<PartitionPlan>,
    /// How many keys have copies that differ in content, and the first of them.
    pub conflicting_keys: u64,
    pub conflicts: Vec<String>,
    pub reports: Vec<ReportPlan>,
    /// On each replica, until the snapshot is discarded.
    pub disk_bytes: u64,
    /// Why the repair cannot start now.
    pub obstacles: Vec<String>,
    #[serde(skip)]
    pub(super) ranges: Vec<Range>,
    #[serde(skip)]
    pub(super) work: Vec<ReportWork>,
}

#[derive(Default, Serialize)]
pub struct PartitionPlan {
    pub partition: String,
    pub id: String,
    pub rows: u64,
    pub rows_to_remove: u64,
    pub sums: Vec<Sum>,
}

#[derive(Serialize)]
pub struct Sum {
    pub column: String,
    pub before: String,
    pub after: String,
}

#[derive(Default, Serialize)]
pub struct ReportPlan {
    pub report: String,
    /// Why it is not recomputed, if it is not.
    pub skipped: Option<String>,
    /// How many groups differ from the table as it is, and how many count rows that will go.
    pub groups_that_differ: usize,
    pub groups_with_duplicates: usize,
    /// For a view that keeps every row.
    pub rows_to_add: u64,
    /// The groups that stay as they are because they may hold history, and those of them for which
    /// nothing else shows that they do.
    pub groups_left: usize,
    pub groups_in_doubt: usize,
    /// The first of the groups that differ.
    pub differences: Vec<GroupDifference>,
}

impl Plan {
    pub fn has_work(&self) -> bool {
        let changes = |report: &ReportPlan| report.groups_that_differ > 0 || report.rows_to_add > 0;
        !self.partitions.is_empty() || self.reports.iter().any(changes)
    }
}

impl Repair<'_> {
    /// `snapshot` is that of a repair which was cut short, or a new one.
    pub async fn plan(&self, snapshot: &Snapshot) -> Result<Plan, Error> {
        let (mut plan, mut surplus) = (Plan::default(), Vec::new());
        if let Some(duplicates) = self.duplicates() {
            self.plan_duplicates(&duplicates, &mut plan).await?;
            let columns = names(self.lineage.read_columns(self.root().0));
            let rows = |range| {
                format!(
                    "SELECT {columns} FROM ({}) WHERE _weir_copy > 1",
                    duplicates.copies(range, &columns)
                )
            };
            surplus.extend(plan.ranges.iter().map(rows));
        }
        self.plan_reports(&mut plan, &surplus, snapshot).await?;
        plan.obstacles = self.obstacles(plan.disk_bytes, !plan.ranges.is_empty()).await?;
        Ok(plan)
    }

    async fn plan_duplicates(
        &self,
        duplicates: &Duplicates<'_>,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        let (server, (name, _), none) = (self.server(), self.root(), External::new());
        let (ranges, mut removed) =
            (duplicates.ranges(server, name, &self.partitions).await?, BTreeMap::<_, u64>::new());
        for (done, range) in ranges.iter().enumerate() {
            (self.progress)(done, ranges.len(), "looking for duplicates");
            let repeated = format!("FROM ({})", duplicates.repeated(name, range));
            if server.number("count()", &repeated, &none).await? == 0 {
                continue;
            }
            let from = format!(
                "FROM ({}) GROUP BY _weir_id",
                duplicates.copies(range, "_partition_id AS _weir_id")
            );
            let found = server.texts(["_weir_id", "countIf(_weir_copy > 1)"], &from, &none).await?;
            for [id, rows] in found {
                *removed.entry(id).or_default() += number(&rows)?;
            }
            let (keys, count) = duplicates.conflicts(server, range, CONFLICTS_MAX).await?;
            plan.conflicts.extend(keys.into_iter().take(CONFLICTS_MAX - plan.conflicts.len()));
            plan.conflicting_keys += count;
            plan.ranges.push(range.clone());
        }
        for (id, rows_to_remove) in removed {
            let from = format!("FROM {} AND partition_id = {}", parts_of(name), quote_text(&id));
            let figures = server
                .texts(["any(partition)", "sum(rows)", "sum(bytes_on_disk)"], &from, &none)
                .await?;
            let Some([partition, rows, bytes]) = figures.into_iter().next() else { continue };
            plan.disk_bytes += number(&bytes)?;
            let sums = self.sums(duplicates, &plan.ranges, &id).await?;
            plan.partitions.push(PartitionPlan {
                partition,
                id,
                rows: number(&rows)?,
                rows_to_remove,
                sums,
            });
        }
        Ok(())
    }

    /// Of each number in a partition that is part of no key.
    async fn sums(
        &self,
        duplicates: &Duplicates<'_>,
        ranges: &[Range],
        id: &str,
    ) -> Result<Vec<Sum>, Error> {
        let ((name, table), id) = (self.root(), quote_text(id));
        let key =
            Vec::from_iter(self.key.iter().flat_map(|key| key.columns.iter().chain(&key.version)));
        let summed = table.columns.iter().filter(|column| {
            let plain = column
                .type_name
                .strip_prefix("Nullable(")
                .and_then(|inner| inner.strip_suffix(')'));
            column.default.is_stored()
                && is_number(plain.unwrap_or(&column.type_name))
                && !key.contains(&&column.name)
        });
        let summed = Vec::from_iter(summed.map(|column| &column.name));
        if summed.is_empty() {
            return Ok(Vec::new());
        }
        let columns = names(&summed);
        let sums = list(&summed, |column| {
            format!("_CAST(ifNull(toString(sum({})), '0'), 'String')", quote_name(column))
        });
        let surplus = ranges.iter().filter(|range| range.0.contains(&id)).map(|range| {
            let copies = duplicates.copies(range, &format!("{columns}, _partition_id AS _weir_id"));
            format!("SELECT {columns} FROM ({copies}) WHERE _weir_copy > 1 AND _weir_id = {id}")
        });
        let surplus = crate::sql::union(surplus).unwrap_or_default();
        let all =
            format!("SELECT {sums} FROM {} WHERE _partition_id = {id}", duplicates.source(name));
        let before = self.server().select(&all, &External::new()).await?;
        let removed = self
            .server()
            .select(&format!("SELECT {sums} FROM ({surplus})"), &External::new())
            .await?;
        let sum = |(at, column): (usize, &String)| {
            let (before, removed) = (text_at(&before, at, 0), text_at(&removed, at, 0));
            let after = subtract(&before, if removed.is_empty() { "0" } else { &removed })
                .unwrap_or_default();
            Sum { column: column.clone(), after: after.trim_start_matches('+').into(), before }
        };
        Ok(summed.into_iter().enumerate().map(sum).collect())
    }
}
