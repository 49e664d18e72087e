//! What an audit found.

use std::io;

use serde::Serialize;
use weir_views::audit::{GroupDifference, ReportAudit};

use crate::output::{Screen, Tone, counted};
use crate::sites::on_shard;

pub const EXAMPLES_MAX: usize = 3;
/// Of each report. The JSON has more.
pub const GROUPS_SHOWN_MAX: usize = 20;

#[derive(Default, Serialize)]
pub struct Report {
    pub findings: u64,
    tables: Vec<TableReport>,
}

#[derive(Serialize)]
pub struct TableReport {
    pub table: String,
    /// `cluster/number`.
    pub shard: Option<String>,
    pub key: Vec<String>,
    /// Those that were read.
    pub replicas: Vec<String>,
    pub replicas_expected: usize,
    pub partitions: Vec<Partition>,
    /// Whether two rows with one key can lie in different partitions.
    #[serde(skip)]
    pub keys_can_stray: bool,
    pub across_partitions: Option<Duplicates>,
    /// With the last of a table's shards.
    pub across_shards: Option<Duplicates>,
    pub views_to_recompute: Vec<Recompute>,
    pub reports: Vec<ReportAudit>,
}

#[derive(Serialize)]
pub struct Partition {
    pub partition: String,
    pub id: String,
    pub rows: u64,
    /// `None` for a table without a key.
    pub duplicates: Option<Duplicates>,
    pub agreement: Agreement,
    pub replicas: Vec<Contents>,
}

#[derive(Default, Serialize)]
pub struct Duplicates {
    pub keys: u64,
    /// Rows beyond the first of their key.
    pub extra_rows: u64,
    pub examples: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Agreement {
    Agree,
    Disagree,
    /// They differed at every look, and rows kept coming.
    Changing,
}

#[derive(PartialEq, Eq, Serialize)]
pub struct Contents {
    pub replica: String,
    pub rows: u64,
    /// Of the keys.
    pub checksum: String,
}

#[derive(Serialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum Recompute {
    Duplicates { partition: String },
    Gap { partition: String },
}

/// A line of the report. It counts as a finding if its tone is bad.
struct Line(Tone, &'static str, String);

impl Duplicates {
    pub fn add(&mut self, more: Self) {
        self.keys += more.keys;
        self.extra_rows += more.extra_rows;
        self.examples.extend(more.examples);
        self.examples.truncate(EXAMPLES_MAX);
    }

    fn line(&self, place: &str) -> Option<Line> {
        let (keys, rows) = (counted(self.keys, "key"), counted(self.extra_rows, "extra row"));
        let text = format!("{place}: {keys} with {rows}, such as {}", self.examples.join(", "));
        (self.keys > 0).then_some(Line(Tone::Bad, "duplicates", text))
    }
}

impl Partition {
    fn lines(&self) -> impl Iterator<Item = Line> {
        let place = format!("partition {}", self.partition);
        let held = self.replicas.iter().map(|replica| {
            format!(
                "{} has {} (checksum {})",
                replica.replica,
                counted(replica.rows, "row"),
                replica.checksum
            )
        });
        let agreement = match self.agreement {
            Agreement::Agree => None,
            Agreement::Disagree => Some((Tone::Bad, Vec::from_iter(held).join(", "))),
            Agreement::Changing => Some((
                Tone::Warning,
                "not compared, since rows keep coming; pause the table".into(),
            )),
        };
        let duplicates = self.duplicates.as_ref().and_then(|found| found.line(&place));
        let agreement =
            agreement.map(|(tone, how)| Line(tone, "replicas", format!("{place}: {how}")));
        duplicates.into_iter().chain(agreement)
    }
}

impl TableReport {
    fn lines(&self) -> Vec<Line> {
        let mut lines = Vec::from_iter(self.partitions.iter().flat_map(Partition::lines));
        lines.extend(
            self.across_partitions
                .iter()
                .filter_map(|duplicates| duplicates.line("across partitions")),
        );
        lines.extend(
            self.across_shards.iter().filter_map(|duplicates| duplicates.line("across shards")),
        );
        let (read, expected) = (self.replicas.len(), self.replicas_expected);
        if read < expected {
            lines.push(Line(
                Tone::Bad,
                "replicas",
                format!("only {read} of {expected} were reached"),
            ));
        }
        lines.extend(self.views_to_recompute.iter().map(|views| {
            let (partition, why) = match views {
                Recompute::Duplicates { partition } => (partition, "they counted the duplicates"),
                Recompute::Gap { partition } => (partition, "they may have missed rows"),
            };
            Line(Tone::Bad, "views", format!("partition {partition}: {why}"))
        }));
        lines.extend(self.reports.iter().flat_map(|report| report_lines(report, read)));
        if self.key.is_empty() {
            let text = "no key is given, so duplicates were not looked for".into();
            lines.push(Line(Tone::Warning, "note", text));
        } else if self.keys_can_stray && self.across_partitions.is_none() {
            let text = "a key may also lie in two partitions; leave out --partition to look".into();
            lines.push(Line(Tone::Warning, "note", text));
        }
        lines
    }
}

/// `(day, 7): total is 30 and the table gives 20 (+10)`.
pub fn difference_text(difference: &GroupDifference) -> String {
    let values = difference.values.iter().map(|value| {
        let by = value.by.as_ref().map_or(String::new(), |by| format!(" ({by})"));
        format!("{} is {} and the table gives {}{by}", value.column, value.report, value.table)
    });
    format!("{}: {}", difference.group, Vec::from_iter(values).join("; "))
}

fn report_lines(audit: &ReportAudit, replicas: usize) -> Vec<Line> {
    let name = &audit.report;
    if let Some(reason) = &audit.not_compared {
        return vec![Line(Tone::Faint, "report", format!("{name} is not compared: {reason}"))];
    }
    let mut lines = vec![match audit.groups as u64 {
        0 if audit.slices_compared == 0 => {
            Line(Tone::Warning, "report", format!("{name} has nothing to compare in these days"))
        }
        0 => Line(Tone::Good, "report", format!("{name} equals the table")),
        groups => Line(
            Tone::Bad,
            "report",
            format!("{name} differs from the table in {}", counted(groups, "group")),
        ),
    }];
    for difference in
        audit.differences.iter().filter(|found| !found.may_be_history).take(GROUPS_SHOWN_MAX)
    {
        let place = match difference.replicas.len() < replicas {
            true => format!(", on {}", difference.replicas.join(", ")),
            false => String::new(),
        };
        lines.push(Line(Tone::Plain, "", difference_text(difference) + &place));
    }
    let notes = [
        (audit.slices_skipped, "day", "not compared; --days reaches further back"),
        (audit.history.len(), "day", "history, for which the table has no rows"),
        (
            audit.groups_with_history,
            "group",
            "above the table, probably by rows that it no longer has",
        ),
    ];
    for (count, noun, text) in notes.into_iter().filter(|(count, ..)| *count > 0) {
        lines.push(Line(
            Tone::Faint,
            "note",
            format!("{} of {name}: {text}", counted(count as u64, noun)),
        ));
    }
    lines
}

impl Report {
    pub fn add(&mut self, table: TableReport) {
        self.findings += table.lines().iter().filter(|line| line.0 == Tone::Bad).count() as u64;
        self.tables.push(table);
    }

    pub fn print(&self) -> io::Result<()> {
        let mut screen = Screen::default();
        for report in &self.tables {
            let rows =
                counted(report.partitions.iter().map(|partition| partition.rows).sum(), "row");
            let partitions = counted(report.partitions.len() as u64, "partition");
            screen.heading(&format!("Table {}{}", report.table, on_shard(&report.shard)));
            let read = format!("{rows} in {partitions}, on {}", report.replicas.join(", "));
            screen.item(Tone::Faint, "read", &read);
            for Line(tone, label, text) in report.lines() {
                screen.item(tone, label, &text);
            }
        }
        screen.heading(&counted(self.findings, "finding"));
        let is_wrong = |table: &TableReport| {
            table.lines().iter().any(|line| line.0 == Tone::Bad && line.1 != "replicas")
        };
        if self.tables.iter().any(is_wrong) {
            screen.advice("`weir repair`, with the same flags, shows how it would mend them");
        }
        if self
            .tables
            .iter()
            .any(|table| table.across_shards.as_ref().is_some_and(|found| found.keys > 0))
        {
            screen.advice("for a key on two shards, DELETE one of its rows first");
        }
        screen.print()
    }
}
