//! Takes a repair back, and keeps what has arrived since.

use weir_upstream::{Error, TableName, quote_text};

use super::duplicates::Duplicates;
use super::snapshot::{Member, Role};
use super::{Repair, RepairError, Snapshot};
use crate::compare::{Select, Sides};
use crate::groups::{Filter, Groups, Target};
use crate::lock::Lock;
use crate::sql::{External, stored_columns};
use crate::swap::{Marks, Spare};

impl Repair<'_> {
    /// It can be run again after a failure. The snapshot stays.
    pub async fn undo(&self, snapshot: &mut Snapshot) -> Result<(), RepairError> {
        if let Some(obstacle) = self.obstacles(0, false).await?.into_iter().next() {
            return Err(RepairError::Refused(obstacle));
        }
        for rows in snapshot.rows() {
            let lacks_key = || RepairError::Refused("the table's key is not given".into());
            self.restore_rows(&self.duplicates().ok_or_else(lacks_key)?, rows).await?;
        }
        for name in &self.lineage.targets {
            let is_start = |member: &&Member| {
                member.of == *name && matches!(member.role, Role::Before | Role::Created)
            };
            let mut members = Vec::from_iter(snapshot.members.iter().filter(is_start));
            members.sort_by_key(|member| std::cmp::Reverse(member.run));
            for member in members {
                let (before, after) = match member.role {
                    Role::Before => {
                        (Some(&member.name), snapshot.find(name, Role::After, member.run))
                    }
                    _ => (None, Some(&member.name)),
                };
                let target = Target::new(self.lineage, name);
                for [id, _] in self.server().partitions(&member.name).await? {
                    self.locked(async |lock| {
                        self.restore_groups(&target, lock, &id, [before, after]).await
                    })
                    .await?;
                }
            }
        }
        Ok(snapshot.close(self.server()).await?)
    }

    /// Attaches the copies that the table lacks, so that no view sees them.
    async fn restore_rows(
        &self,
        duplicates: &Duplicates<'_>,
        snapshot: &TableName,
    ) -> Result<(), RepairError> {
        let (server, none, target) =
            (self.server(), External::new(), Target::new(self.lineage, self.root().0));
        let (root, columns, hash) =
            (target.name.quoted(), stored_columns(target.table), duplicates.row_hash());
        for range in duplicates.ranges(server, snapshot, &[]).await? {
            let within = format!(
                "{} AND {} IN ({})",
                range.0,
                duplicates.identity,
                duplicates.repeated(snapshot, &range)
            );
            let numbered = format!(
                "{hash} AS _weir_hash, row_number() OVER (PARTITION BY {hash}) AS _weir_copy"
            );
            let missing = format!(
                "SELECT * FROM (SELECT {columns}, {numbered} FROM {} WHERE {within}) \
                 WHERE (_weir_hash, _weir_copy) NOT IN (SELECT {numbered} FROM {root} WHERE {within})",
                duplicates.source(snapshot)
            );
            let restore = async |lock: &Lock| {
                server.catch_up(target.name, target.table).await?;
                let spare = Spare::create(&target, server, lock).await?;
                let work = async {
                    spare.fill(&missing, &Filter::plain("1".into()), &none).await?;
                    for [id, _] in server.partitions(&spare.name).await? {
                        let sql = format!(
                            "ALTER TABLE {root} ATTACH PARTITION ID {} FROM {}",
                            quote_text(&id),
                            spare.name.quoted()
                        );
                        lock.execute(server, &sql, &[], &none).await?;
                    }
                    Ok(())
                };
                work.await.and(spare.remove().await)
            };
            self.locked(restore).await?;
            server.catch_up(target.name, target.table).await?;
            if let rows @ 1.. =
                server.number("count()", &format!("FROM ({missing})"), &none).await?
            {
                return Err(RepairError::Unverified(format!(
                    "{} still lacks {rows} rows of {snapshot}",
                    target.name
                )));
            }
        }
        Ok(())
    }

    /// A group that the repair changed gets its old rows back. If rows have reached it since, it is
    /// recomputed from the table, which has its duplicates again.
    async fn restore_groups(
        &self,
        target: &Target<'_>,
        lock: &Lock,
        partition: &str,
        tables: [Option<&TableName>; 2],
    ) -> Result<(), Error> {
        let (server, none) = (self.server(), External::new());
        let rows = |table: Option<&TableName>| match table {
            Some(table) => {
                format!("{} WHERE _partition_id = {}", target.rows_in(table), quote_text(partition))
            }
            None => format!("{} WHERE 0", target.rows_in(target.name)),
        };
        let ([before, after], now) = (tables.map(rows), rows(Some(target.name)));
        let unequal = async |present: &str, wanted: &str, among: Option<&Groups>| {
            if among.is_some_and(Groups::is_empty) {
                return Ok::<_, Error>(Groups::default());
            }
            let sides =
                Sides { present: present.into(), wanted: wanted.into(), ..Sides::default() };
            let filter = among.map_or(Filter::plain("1".into()), |groups| target.within(groups));
            Ok(target.compare(server, &sides, &filter, Select::Different).await?.groups)
        };
        target.catch_up(server).await?;
        let marks = Marks::read(server, target.name).await?;
        let changed = unequal(&now, &before, Some(&unequal(&before, &after, None).await?)).await?;
        if changed.is_empty() {
            return Ok(());
        }
        let reached = unequal(&now, &after, Some(&changed)).await?;
        let spare = Spare::create(target, server, lock).await?;
        let work = async {
            for (rows, groups) in
                [(&before, &changed.without(&reached)), (&target.wanted(), &reached)]
            {
                if !groups.is_empty() {
                    spare.fill(rows, &target.within(groups), &none).await?;
                }
            }
            spare.copy_others(partition, &changed).await?;
            spare.swap(partition, &marks).await.map(drop)
        };
        work.await.and(spare.remove().await)
    }
}
