//! Checks the models in `proto/` with spin, in the configurations that their heads list.

use std::path::Path;
use std::process::Command;

use Outcome::{BreaksExact, BreaksKept, BreaksOnce, Holds, Reaches};

pub const DELIVERY: &str = include_str!("../../../proto/delivery.pml");
pub const RETRACTION: &str = include_str!("../../../proto/retraction.pml");
pub const ADOPTION: &str = include_str!("../../../proto/adoption.pml");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// In every state that can be reached.
    Holds,
    BreaksOnce,
    BreaksKept,
    BreaksExact,
    /// An assertion fails that is there to show that a path is taken.
    Reaches,
}

/// Each takes seconds. `INSERTS=2` leaves no room for an abandoned INSERT beside two live ones.
pub const QUICK: &[(&str, Outcome)] = &[
    ("", Holds),
    ("DISK_LOSS INSERTS=2", Holds),
    ("ABSENCE NO_REDIS INSERTS=2", Holds),
    ("NO_CHECK", BreaksOnce),
    ("NO_CHECK FIXED_ID NO_REDIS", BreaksOnce),
    ("SKIP_UNREACHABLE", BreaksOnce),
    ("REOPEN", BreaksOnce),
    ("NO_INCARNATION", BreaksOnce),
    ("NO_IDENTITY DISK_LOSS", BreaksOnce),
    ("ONE_WITNESS", BreaksKept),
    ("NO_QUORUM DISK_LOSS", BreaksKept),
    ("ABSENCE NO_REDIS NO_ABSENCE_WAIT", BreaksOnce),
    ("ABSENCE NO_REDIS NO_ABSENCE_WATCH", BreaksOnce),
    ("ABSENCE NO_REDIS NO_ABSENCE_FETCH", BreaksOnce),
    ("ABSENCE NO_REDIS NO_PART_NAMES", BreaksKept),
    ("SILENT_LOSS", BreaksOnce),
    ("BYPASS_REDIS", BreaksOnce),
    ("REACH_FILTER", Reaches),
    ("REACH_RELEASE", Reaches),
    ("ABSENCE REACH_EXCUSE", Reaches),
];

pub const SLOW: &[(&str, Outcome)] = &[
    ("DISK_LOSS", Holds),
    ("DISK_LOSS REPLICAS=3 INSERTS=2", Holds),
    ("DISK_LOSS NO_REDIS", Holds),
    ("ALWAYS_LOOK SILENT_LOSS BYPASS_REDIS", Holds),
    ("FIXED_ID", Holds),
    ("ABSENCE", Holds),
    ("ABSENCE NO_REDIS REPLICAS=3 INSERTS=2", Holds),
    ("ABSENCE NO_REDIS DISK_LOSS INSERTS=2", Holds),
];

pub const OF_RETRACTION: &[(&str, Outcome)] = &[
    ("", Holds),
    ("NO_RETRACTION", BreaksOnce),
    ("NO_LOOK", BreaksExact),
    ("NO_QUIET", BreaksOnce),
    ("NO_FENCE", BreaksOnce),
    ("NO_SEND_FENCE", BreaksOnce),
    ("NO_GAP", BreaksExact),
];

pub const OF_ADOPTION: &[(&str, Outcome)] = &[
    ("", Holds),
    ("NO_COPY", BreaksKept),
    ("NO_CHECKPOINT", BreaksOnce),
    ("NO_FENCE", BreaksOnce),
    ("EARLY_FENCE", BreaksOnce),
    ("NO_WAIT", BreaksOnce),
    ("REACH_HEIR", Reaches),
];

/// Verifies a model with some switches. An error says what happened instead of `expected`.
pub fn check(model: &str, switches: &str, expected: Outcome) -> Result<(), String> {
    let directory = tempfile::tempdir().map_err(|error| error.to_string())?;
    let directory = directory.path();
    std::fs::write(directory.join("model.pml"), model).map_err(|error| error.to_string())?;
    // A counterexample with two INSERTs is also one with three, and is found much sooner.
    let bound = if expected == Holds { "" } else { "INSERTS=2" };
    let switches = format!("{switches} {bound}");
    let defines = switches.split_whitespace().map(|switch| format!("-D{switch}"));
    output(Command::new("spin").arg("-a").args(defines).arg("model.pml"), directory)?;
    // A counterexample is found in less time than optimising would take.
    let effort = if expected == Holds { "-O2" } else { "-O0" };
    let flags = [effort, "-w", "-DSAFETY", "-DNOREDUCE"];
    output(Command::new("cc").args(flags).args(["-o", "pan", "pan.c"]), directory)?;
    let report =
        output(Command::new(directory.join("pan")).args(["-m3000000", "-w24"]), directory)?;
    match outcome(&report) {
        Some(found) if found == expected => Ok(()),
        found => Err(format!("[{switches}] gives {found:?} and not {expected:?}:\n{report}")),
    }
}

/// `None` for a search that was cut short, or an error that is no assertion.
fn outcome(report: &str) -> Option<Outcome> {
    let complete = !["too small", "not completed"].iter().any(|sign| report.contains(sign));
    match report.lines().find(|line| line.contains("assertion violated")) {
        Some(line) if line.contains("acked") => Some(BreaksKept),
        Some(line) if line.contains("viewed") => Some(BreaksExact),
        Some(line) if line.contains("table") || line.contains("counted") => Some(BreaksOnce),
        Some(_) => Some(Reaches),
        None => (complete && report.contains("errors: 0")).then_some(Holds),
    }
}

fn output(command: &mut Command, directory: &Path) -> Result<String, String> {
    let program = command.get_program().display().to_string();
    let output = (command.current_dir(directory).output())
        .map_err(|error| format!("{program} cannot be run; is it installed? {error}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(text) } else { Err(format!("{program} failed:\n{text}")) }
}
