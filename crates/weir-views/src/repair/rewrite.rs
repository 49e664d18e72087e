//! Removes duplicates by rewriting their partitions, for a server whose mutations cannot name a row.
//! weir's own INSERTs wait meanwhile.

use weir_upstream::{Error, TableInfo};

use super::duplicates::Duplicates;
use super::{Plan, Repair};
use crate::groups::{Filter, Target};
use crate::lock::Lock;
use crate::sql::{External, stored_columns, texts};
use crate::swap::{Marks, Spare};

/// On 24.8, a mutation that reads `_part_offset` fails for ever.
const OFFSETS_SINCE: [u64; 2] = [25, 5];

pub(super) fn is_needed(table: &TableInfo) -> bool {
    table.server_version < OFFSETS_SINCE
}

impl Repair<'_> {
    pub(super) async fn rewrite(
        &self,
        duplicates: &Duplicates<'_>,
        plan: &Plan,
        lock: &Lock,
    ) -> Result<(), Error> {
        let (server, target) = (self.server(), Target::new(self.lineage, self.root().0));
        let ids = Vec::from_iter(
            plan.partitions
                .iter()
                .filter(|partition| partition.rows_to_remove > 0)
                .map(|partition| &partition.id),
        );
        if ids.is_empty() {
            return Ok(());
        }
        let (columns, within) = (stored_columns(target.table), texts(&ids));
        // A copy would not keep the versions of a row in their order, so only the current one goes.
        let mut others = format!(
            "SELECT {columns} FROM {} WHERE _partition_id IN ({within})",
            duplicates.source(target.name)
        );
        let mut kept = Vec::new();
        for range in &plan.ranges {
            let repeated = duplicates.repeated(target.name, range);
            others +=
                &format!(" AND NOT ({} AND {} IN ({repeated}))", range.0, duplicates.identity);
            let copies = duplicates.copies(range, &format!("{columns}, _partition_id AS _weir_id"));
            kept.push(format!(
                "SELECT {columns} FROM ({copies}) WHERE _weir_copy = 1 AND _weir_id IN ({within})"
            ));
        }
        let spare = Spare::create(&target, server, lock).await?;
        let work = async {
            server.catch_up(target.name, target.table).await?;
            let marks = Marks::read(server, target.name).await?;
            for rows in [others].iter().chain(&kept) {
                spare.fill(rows, &Filter::plain("1".into()), &External::new()).await?;
            }
            for id in &ids {
                spare.swap(id, &marks).await?;
            }
            Ok(())
        };
        work.await.and(spare.remove().await)
    }
}
