//! What a repair would do, or has done.

use std::io;

use serde::Serialize;
use weir_views::repair::{Plan, ReportPlan, Snapshot};

use crate::audit::report::{GROUPS_SHOWN_MAX, difference_text};
use crate::output::{Screen, Tone, bytes, counted};
use crate::sites::on_shard;

#[derive(Default, Serialize)]
pub struct Report {
    pub tables: Vec<TableReport>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Clean,
    Planned,
    Repaired,
    Undone,
    Discarded,
}

#[derive(Serialize)]
pub struct TableReport {
    table: String,
    /// `cluster/number`.
    pub shard: Option<String>,
    state: State,
    /// The repair's, once it has started.
    id: Option<String>,
    snapshot: Vec<String>,
    plan: Option<Plan>,
    /// The ids of other repairs whose snapshots still exist.
    pub earlier: Vec<String>,
}

impl TableReport {
    pub fn new(state: State, snapshot: &Snapshot, plan: Option<Plan>) -> Self {
        let has_started = snapshot.is_open() || !matches!(state, State::Clean | State::Planned);
        let (table, id) = (snapshot.table.to_string(), has_started.then(|| snapshot.id.clone()));
        Self {
            table,
            shard: None,
            state,
            id,
            snapshot: snapshot.tables(),
            plan,
            earlier: Vec::new(),
        }
    }

    pub fn needs_operator(&self) -> bool {
        let mut reports = self.plan.iter().flat_map(|plan| &plan.reports);
        self.state == State::Planned || reports.any(|report| report.groups_in_doubt > 0)
    }

    fn show(&self, screen: &mut Screen) {
        screen.heading(&format!("Table {}{}", self.table, on_shard(&self.shard)));
        self.plan.iter().for_each(|plan| show_plan(plan, screen));
        let id = self.id.as_deref().unwrap_or_default();
        match self.state {
            State::Clean => screen.item(Tone::Good, "done", "nothing to repair"),
            State::Planned if id.is_empty() => {
                screen.item(Tone::Warning, "plan", "nothing was changed; add --yes to carry it out")
            }
            State::Planned => screen.item(
                Tone::Warning,
                "plan",
                &format!("the repair {id} was cut short; add --yes to finish it"),
            ),
            State::Repaired => {
                screen.item(
                    Tone::Good,
                    "done",
                    &format!("the repair {id} is verified on every replica"),
                );
                screen.item(Tone::Faint, "snapshot", &self.snapshot.join(", "));
                screen.advice(&format!(
                    "--undo {id} takes it back, and --discard-snapshot {id} frees the space"
                ));
            }
            State::Undone => {
                screen.item(Tone::Good, "done", &format!("the repair {id} is undone"));
                screen.advice(&format!("--discard-snapshot {id} frees the space"));
            }
            State::Discarded => {
                screen.item(Tone::Good, "done", &format!("the snapshot of {id} is dropped"))
            }
        }
        if !self.earlier.is_empty() {
            screen.item(
                Tone::Faint,
                "note",
                &format!("earlier repairs still have snapshots: {}", self.earlier.join(", ")),
            );
        }
    }
}

fn show_plan(plan: &Plan, screen: &mut Screen) {
    for partition in &plan.partitions {
        let (name, rows) = (&partition.partition, counted(partition.rows, "row"));
        screen.item(
            Tone::Bad,
            "duplicates",
            &format!("partition {name}: remove {} of {rows}", partition.rows_to_remove),
        );
        for sum in partition.sums.iter().filter(|_| partition.rows_to_remove > 0) {
            screen.item(
                Tone::Plain,
                "",
                &format!("sum({}): {} before, {} after", sum.column, sum.before, sum.after),
            );
        }
    }
    if plan.conflicting_keys > 0 {
        let keys = counted(plan.conflicting_keys, "key");
        screen.item(
            Tone::Warning,
            "conflicts",
            &format!("{keys} with copies that differ; the snapshot keeps every copy"),
        );
        plan.conflicts
            .iter()
            .take(GROUPS_SHOWN_MAX)
            .for_each(|key| screen.item(Tone::Plain, "", key));
    }
    plan.reports.iter().for_each(|report| show_report(report, screen));
    if plan.has_work() {
        screen.item(
            Tone::Faint,
            "disk",
            &format!("up to {} on each replica", bytes(plan.disk_bytes)),
        );
        plan.obstacles.iter().for_each(|obstacle| screen.item(Tone::Bad, "cannot", obstacle));
    }
}

fn show_report(report: &ReportPlan, screen: &mut Screen) {
    let (name, groups) = (&report.report, |count: usize| counted(count as u64, "group"));
    let list = |screen: &mut Screen, are_left: bool| {
        let shown = report.differences.iter().filter(|found| found.may_be_history == are_left);
        shown
            .take(GROUPS_SHOWN_MAX)
            .for_each(|found| screen.item(Tone::Plain, "", &difference_text(found)));
    };
    if let Some(reason) = &report.skipped {
        screen.item(Tone::Warning, "report", &format!("{name} is not recomputed: {reason}"));
    }
    if report.rows_to_add > 0 {
        screen.item(
            Tone::Bad,
            "report",
            &format!("{name}: add {}", counted(report.rows_to_add, "missing row")),
        );
    }
    if report.groups_with_duplicates > 0 {
        screen.item(
            Tone::Bad,
            "report",
            &format!(
                "{name}: recompute {} that counted duplicates",
                groups(report.groups_with_duplicates)
            ),
        );
    }
    if report.groups_that_differ > 0 {
        screen.item(
            Tone::Bad,
            "report",
            &format!("{name}: recompute {} unlike the table", groups(report.groups_that_differ)),
        );
        list(screen, false);
    }
    if report.groups_left > 0 {
        let text = format!(
            "{name}: leave {}, which may hold rows that the table no longer has",
            groups(report.groups_left)
        );
        screen.item(Tone::Warning, "report", &text);
        list(screen, true);
        screen.advice("if the table has all rows of these groups, add --force");
    }
}

impl Report {
    pub fn print(&self) -> io::Result<()> {
        let mut screen = Screen::default();
        self.tables.iter().for_each(|table| table.show(&mut screen));
        screen.print()
    }
}
