//! What `weir check` found, and what follows from it for each promise.

use std::io;

use serde::Serialize;

use crate::output::{Screen, Tone, counted};
use crate::sites::on_shard;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    Note,
    Warning,
    Fault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Promise {
    Kept,
    Once,
    DropIn,
    FewParts,
    ExactReports,
}

impl Promise {
    pub const ALL: &[Self] =
        &[Self::Kept, Self::Once, Self::DropIn, Self::FewParts, Self::ExactReports];
}

#[derive(Serialize)]
pub struct Finding {
    level: Level,
    topic: &'static str,
    message: String,
    fix: Option<String>,
    /// The promises that a warning limits, or that a fault breaks.
    affects: &'static [Promise],
}

impl Finding {
    pub fn fix(&mut self, what_to_change: impl Into<String>) -> &mut Self {
        self.fix = Some(what_to_change.into());
        self
    }

    pub fn affects(&mut self, promises: &'static [Promise]) {
        self.affects = promises;
    }
}

#[derive(Default, Serialize)]
pub struct Findings(Vec<Finding>);

impl Findings {
    pub fn ok(&mut self, topic: &'static str, message: impl Into<String>) {
        self.add(Level::Ok, topic, message.into());
    }

    pub fn note(&mut self, topic: &'static str, message: impl Into<String>) -> &mut Finding {
        self.add(Level::Note, topic, message.into())
    }

    pub fn warning(&mut self, topic: &'static str, message: impl Into<String>) -> &mut Finding {
        self.add(Level::Warning, topic, message.into())
    }

    pub fn fault(&mut self, topic: &'static str, message: impl Into<String>) -> &mut Finding {
        self.add(Level::Fault, topic, message.into())
    }

    /// Says that all is well with a topic, unless something was found wrong with it.
    pub fn otherwise_ok(&mut self, topic: &'static str, message: impl Into<String>) {
        if !self.0.iter().any(|found| found.topic == topic && found.level >= Level::Warning) {
            self.ok(topic, message);
        }
    }

    fn add(&mut self, level: Level, topic: &'static str, message: String) -> &mut Finding {
        self.0.push_mut(Finding { level, topic, message, fix: None, affects: &[] })
    }

    fn show(&self, screen: &mut Screen) {
        for finding in &self.0 {
            let (tone, label) = match finding.level {
                Level::Ok => (Tone::Good, "ok"),
                Level::Note => (Tone::Faint, "note"),
                Level::Warning => (Tone::Warning, "warning"),
                Level::Fault => (Tone::Bad, "FAULT"),
            };
            screen.item(tone, label, &format!("{}: {}", finding.topic, finding.message));
            finding.fix.iter().for_each(|fix| screen.advice(fix));
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Holds,
    Limited,
    Fails,
    /// The table could not be examined.
    Unknown,
}

#[derive(Serialize)]
struct Promises {
    kept: Verdict,
    once: Verdict,
    drop_in: Verdict,
    few_parts: Verdict,
    exact_reports: Verdict,
}

#[derive(Serialize)]
struct TableReport {
    table: String,
    /// `cluster/number`.
    shard: Option<String>,
    promises: Promises,
    findings: Findings,
}

#[derive(Serialize)]
pub struct Report {
    pub faults: u64,
    pub warnings: u64,
    /// Those that concern no one table.
    findings: Findings,
    tables: Vec<TableReport>,
}

impl Report {
    pub fn new(findings: Findings) -> Self {
        let (faults, warnings) = (count(&findings, Level::Fault), count(&findings, Level::Warning));
        Self { faults, warnings, findings, tables: Vec::new() }
    }

    pub fn add(
        &mut self,
        table: String,
        shard: Option<String>,
        findings: Findings,
        examined: bool,
    ) {
        self.faults += count(&findings, Level::Fault);
        self.warnings += count(&findings, Level::Warning);
        let verdict = |promise| {
            let all = self.findings.0.iter().chain(&findings.0);
            match all
                .filter(|found| found.affects.contains(&promise))
                .map(|found| found.level)
                .max()
            {
                Some(Level::Fault) => Verdict::Fails,
                _ if !examined => Verdict::Unknown,
                Some(_) => Verdict::Limited,
                None => Verdict::Holds,
            }
        };
        let promises = Promises {
            kept: verdict(Promise::Kept),
            once: verdict(Promise::Once),
            drop_in: verdict(Promise::DropIn),
            few_parts: verdict(Promise::FewParts),
            exact_reports: verdict(Promise::ExactReports),
        };
        self.tables.push(TableReport { table, shard, promises, findings });
    }

    pub fn print(&self) -> io::Result<()> {
        let mut screen = Screen::default();
        screen.heading("Services");
        self.findings.show(&mut screen);
        for report in &self.tables {
            screen.heading(&format!("Table {}{}", report.table, on_shard(&report.shard)));
            report.findings.show(&mut screen);
            report.promises.show(&mut screen);
        }
        let (faults, warnings) = (counted(self.faults, "fault"), counted(self.warnings, "warning"));
        screen.heading(&format!("{faults}, {warnings}"));
        screen.print()
    }
}

impl Promises {
    fn show(&self, screen: &mut Screen) {
        let mut pieces = vec![(Tone::Strong, "  promises  ")];
        for (name, verdict) in [
            (" kept: ", self.kept),
            ("   once: ", self.once),
            ("   drop-in: ", self.drop_in),
            ("   few parts: ", self.few_parts),
            ("   exact reports: ", self.exact_reports),
        ] {
            pieces.push((Tone::Plain, name));
            pieces.push(match verdict {
                Verdict::Holds => (Tone::Good, "holds"),
                Verdict::Limited => (Tone::Warning, "limited"),
                Verdict::Fails => (Tone::Bad, "FAILS"),
                Verdict::Unknown => (Tone::Faint, "unknown"),
            });
        }
        screen.line(&pieces);
    }
}

fn count(findings: &Findings, level: Level) -> u64 {
    findings.0.iter().filter(|found| found.level == level).count() as u64
}
