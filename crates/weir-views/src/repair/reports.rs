//! Chooses the groups that a repair recomputes, and recomputes them.
//!
//! A group that holds more than the table gives may hold history. It is recomputed if the stored
//! duplicates and old versions account for the excess, or if the table cannot have lost rows of it.

use weir_upstream::{Error, TableName, quote_text};

use super::snapshot::Role;
use super::{Plan, Repair, RepairError, ReportPlan, Snapshot};
use crate::audit::LISTED_MAX;
use crate::compare::{Difference, Differences, Select, Sides};
use crate::groups::{Groups, Target};
use crate::history::History;
use crate::lock::Lock;
use crate::row_views::MissingRows;
use crate::server::parts_of;
use crate::slices::Slice;
use crate::sql::{External, texts, union};
use crate::swap::{Marks, Spare, overtaken, replacement};
use crate::upkeep::Upkeep;

pub(super) struct ReportWork {
    name: TableName,
    slices: Vec<Slice>,
    /// The groups that may hold history.
    left: Groups,
    /// The groups that count a duplicate, whether or not a comparison can see that.
    with_duplicates: Groups,
}

impl Repair<'_> {
    /// `surplus` are queries for the rows that will be removed.
    pub(super) async fn plan_reports(
        &self,
        plan: &mut Plan,
        surplus: &[String],
        snapshot: &Snapshot,
    ) -> Result<(), Error> {
        let (server, lineage, mut chosen) = (self.server(), self.lineage, Vec::new());
        for report in lineage.reports() {
            let mut entry = ReportPlan { report: report.name.to_string(), ..ReportPlan::default() };
            match report.upkeep {
                Upkeep::Exact => chosen.push((report.name, plan.reports.len())),
                Upkeep::Inexact { can_force: true, .. } if self.force => {
                    chosen.push((report.name, plan.reports.len()))
                }
                Upkeep::Inexact { reason, can_force } => {
                    entry.skipped = Some(
                        reason
                            + if can_force {
                                "; --force recomputes it with today's joined rows"
                            } else {
                                ""
                            },
                    );
                }
                Upkeep::EveryRow => {
                    entry.rows_to_add = self.add_missing_rows(&report.name, None).await?
                }
                Upkeep::Unchecked(_) => continue,
            }
            plan.reports.push(entry);
        }
        let removed = self.removed(snapshot).await?;
        let earlier = union(removed.iter().map(|[_, all]| all.clone()));
        let names = Vec::from_iter(chosen.iter().map(|(name, _)| name.clone()));
        let scope = self.scope(plan.partitions.iter().map(|partition| partition.id.clone()));
        let all = lineage.slices(server, &names, &scope, earlier.as_deref()).await?;
        for ((name, at), slices) in chosen.into_iter().zip(all) {
            let (target, entry) = (Target::new(lineage, &name), &mut plan.reports[at]);
            let (mut left, mut with_duplicates, mut changing) =
                (Groups::default(), Groups::default(), Groups::default());
            for rows in surplus.iter().filter_map(|rows| lineage.arriving(&name, rows, false)) {
                let more = target.groups_of(server, &rows, &External::new()).await?;
                with_duplicates.append(&more.without(&with_duplicates));
            }
            for (done, slice) in slices.list.iter().enumerate() {
                (self.progress)(done, slices.list.len(), &format!("{name} {}", slice.label));
                if slice.history == History::Certain && earlier.is_none() {
                    continue;
                }
                let found = target.lasting_differences(server, &slice.filter).await?;
                let kept = self.with_history(&target, slice.history, &found, &removed).await?;
                let is_kept = kept.membership(&found.groups);
                let shown =
                    found.details.iter().zip(is_kept).take(LISTED_MAX - entry.differences.len());
                entry
                    .differences
                    .extend(shown.map(|(detail, is_kept)| target.describe(detail, is_kept)));
                entry.groups_in_doubt +=
                    if slice.history == History::Possible { kept.len() } else { 0 };
                changing.append(&found.groups.without(&kept));
                left.append(&kept);
            }
            with_duplicates = with_duplicates.without(&left);
            (entry.groups_that_differ, entry.groups_left) = (changing.len(), left.len());
            entry.groups_with_duplicates = with_duplicates.len();
            changing.append(&with_duplicates);
            let ids = texts(changing.by_partition().keys().map(String::as_str).chain([""]));
            let from = format!("FROM {} AND partition_id IN ({ids})", parts_of(&name));
            plan.disk_bytes += server.number("sum(bytes_on_disk)", &from, &External::new()).await?;
            plan.work.push(ReportWork {
                name: name.clone(),
                slices: slices.list,
                left,
                with_duplicates,
            });
        }
        Ok(())
    }

    /// For the keys that earlier steps have repaired: their rows now, and before.
    async fn removed(&self, snapshot: &Snapshot) -> Result<Vec<[String; 2]>, Error> {
        let (Some(duplicates), mut all) = (self.duplicates(), Vec::new()) else {
            return Ok(Vec::new());
        };
        // A later run's snapshot has the same rows, less those that were removed in between.
        let mut tables =
            Vec::from_iter(snapshot.members.iter().filter(|member| member.role == Role::Rows));
        tables.sort_by_key(|member| member.run);
        let mut seen = Vec::new();
        for member in tables {
            let ids = self.server().partitions(&member.name).await?.into_iter().map(|[id, _]| id);
            let new = Vec::from_iter(ids.filter(|id| !seen.contains(id)));
            if !new.is_empty() {
                all.extend(duplicates.kept_and_all(self.server(), &member.name, &new).await?);
            }
            seen.extend(new);
        }
        Ok(all)
    }

    /// Those of the groups that differ which must stay as they are.
    async fn with_history(
        &self,
        target: &Target<'_>,
        history: History,
        found: &Differences,
        removed: &[[String; 2]],
    ) -> Result<Groups, Error> {
        let (lineage, root) = (self.lineage, self.root().0);
        let long = found.groups_where(|detail: &Difference| !detail.is_short);
        if long.is_empty() || history == History::None || (self.force && history < History::Certain)
        {
            return Ok(Groups::default());
        }
        let versions = lineage
            .versioning(root)
            .map(|_| [lineage.current_rows(root), lineage.stored_rows(root)]);
        let layer = |side: usize| {
            let rows = union(removed.iter().chain(&versions).map(|both| both[side].clone()));
            Vec::from_iter(rows.and_then(|rows| lineage.arriving(target.name, &rows, false)))
        };
        let sides = Sides { missing: layer(0), extra: layer(1), ..target.sides(target.wanted()) };
        Ok(target
            .compare(self.server(), &sides, &target.within(&long), Select::Unexplained)
            .await?
            .groups)
    }

    /// Counts the rows that a view lacks of the marked partitions, and adds them under a lock.
    async fn add_missing_rows(&self, name: &TableName, lock: Option<&Lock>) -> Result<u64, Error> {
        let (target, none, mut count) = (Target::new(self.lineage, name), External::new(), 0);
        for id in &self.marked {
            let rows = format!(
                "{} WHERE _partition_id = {}",
                self.lineage.stored_rows(self.root().0),
                quote_text(id)
            );
            let Some(rows) = self.lineage.arriving(name, &rows, false) else { continue };
            target.catch_up(self.server()).await?;
            let missing = MissingRows::new(&target, &rows, &none);
            count += missing.count(self.server()).await?.rows;
            if let Some(lock) = lock {
                missing.insert(self.server(), lock).await?;
            }
        }
        Ok(count)
    }

    pub(super) async fn repair_reports(
        &self,
        plan: &Plan,
        snapshot: &mut Snapshot,
    ) -> Result<(), RepairError> {
        for (done, report) in self.lineage.reports().iter().enumerate() {
            (self.progress)(done, plan.reports.len(), &format!("recomputing {}", report.name));
            if report.upkeep == Upkeep::EveryRow && !self.marked.is_empty() {
                self.locked(async |lock| self.add_missing_rows(&report.name, Some(lock)).await)
                    .await?;
            } else if let Some(work) = plan.work.iter().find(|work| work.name == report.name) {
                self.repair_report(work, snapshot).await?;
            }
        }
        Ok(())
    }

    async fn repair_report(
        &self,
        work: &ReportWork,
        snapshot: &mut Snapshot,
    ) -> Result<(), RepairError> {
        let (target, server) = (Target::new(self.lineage, &work.name), self.server());
        let (sides, removed) = (target.sides(target.wanted()), self.removed(snapshot).await?);
        // What a report before this one has lost is in no layer.
        let is_cascade = self
            .lineage
            .inputs(&work.name)
            .iter()
            .any(|input| self.lineage.targets.contains(input));
        let (mut groups, mut left) = (work.with_duplicates.clone(), work.left.clone());
        target.catch_up(server).await?;
        for slice in work
            .slices
            .iter()
            .filter(|slice| slice.history < History::Certain || !removed.is_empty())
        {
            let found = target.compare(server, &sides, &slice.filter, Select::Different).await?;
            if !is_cascade || slice.history == History::Certain {
                left.append(&self.with_history(&target, slice.history, &found, &removed).await?);
            }
            groups.append(&found.groups.without(&groups));
        }
        let groups = groups.without(&left);
        for (partition, groups) in groups.by_partition() {
            self.locked(async |lock| {
                self.replace(&target, lock, (&partition, &groups), snapshot).await
            })
            .await?;
        }
        for server in self.servers.iter().filter(|_| !groups.is_empty()) {
            target.catch_up(server).await?;
            if let Some(detail) =
                target.lasting_differences(server, &target.within(&groups)).await?.details.first()
            {
                let (name, group) = (&work.name, &detail.group);
                return Err(RepairError::Unverified(format!(
                    "on {}, the group {group} of {name} differs",
                    server.name
                )));
            }
        }
        Ok(())
    }

    async fn replace(
        &self,
        target: &Target<'_>,
        lock: &Lock,
        (partition, groups): (&str, &Groups),
        snapshot: &mut Snapshot,
    ) -> Result<(), Error> {
        let (server, of) = (self.server(), (target.name, target.table));
        let spare = Spare::create(target, server, lock).await?;
        let work = async {
            // They are created first, so that a direct INSERT has the least time to get in between.
            let existed = Marks::read(server, target.name).await?.has(partition);
            let after = snapshot
                .table(server, of, if existed { Role::After } else { Role::Created })
                .await?;
            let before = snapshot.table(server, of, Role::Before).await?;
            target.catch_up(server).await?;
            let marks = Marks::read(server, target.name).await?;
            if marks.has(partition) != existed {
                return Err(overtaken(target.name));
            }
            spare.fill(&target.wanted(), &target.within(groups), &External::new()).await?;
            spare.copy_others(partition, groups).await?;
            // An undo goes by the partitions of `before`, so that comes last.
            self.link(&after, partition, &spare.name).await?;
            self.link(&before, partition, target.name).await?;
            spare.swap(partition, &marks).await.map(drop)
        };
        work.await.and(spare.remove().await)
    }

    /// Makes a partition of `to` the same as that of `from`.
    async fn link(&self, to: &TableName, partition: &str, from: &TableName) -> Result<(), Error> {
        let action = replacement(self.server(), partition, from).await?;
        let settings = [("max_partition_size_to_drop", "0"), ("alter_sync", "1")];
        self.server().execute(&format!("ALTER TABLE {} {action}", to.quoted()), &settings).await
    }
}
