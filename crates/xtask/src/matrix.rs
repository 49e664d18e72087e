//! `cargo xtask matrix`: the suites that use ClickHouse, on each of its versions.

use std::process::Output;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use weir_testbed::Version;

use crate::{setup, test};

/// The test programs that start a ClickHouse.
const SUITES: [&str; 6] = ["testbed", "columns", "weir_formats", "formats", "e2e", "drill"];

#[derive(clap::Args)]
pub struct Options {
    /// 24.8, 25.5, 25.8 or 26.11 [default: all four]
    #[arg(value_name = "VERSION")]
    versions: Vec<Version>,
    /// Run only this suite; may be repeated
    #[arg(long = "suite", value_name = "NAME", value_parser = SUITES)]
    suites: Vec<String>,
}

/// What one suite has reported on one version.
#[derive(Debug, Default, PartialEq, Eq)]
struct Verdict {
    passed: usize,
    ignored: usize,
    failed: Vec<String>,
}

pub fn run(Options { mut versions, mut suites }: Options) -> Result<()> {
    if versions.is_empty() {
        versions = Version::ALL.to_vec();
    }
    if suites.is_empty() {
        suites = SUITES.map(str::to_owned).to_vec();
    }
    setup::all()?;
    versions.iter().try_for_each(|&version| setup::server(version))?;
    let programs = test::build(&[])?;

    let (mut summary, mut failures) = (Vec::new(), Vec::new());
    for version in versions {
        for suite in &suites {
            let program = programs.iter().find(|program| program.name == *suite);
            let program = program.with_context(|| format!("there is no test program {suite}"))?;
            eprintln!("Running {suite} on ClickHouse {version}");
            let (mut command, start) = (program.command(false), Instant::now());
            let output = program.run(command.env(Version::VARIABLE, version.to_string()))?;
            let Verdict { passed, ignored, failed } = Verdict::of(&output);
            let (count, seconds) = (failed.len(), start.elapsed().as_secs());
            summary.push(format!(
                "{version:<9}{suite:<14}{passed:>8}{count:>8}{ignored:>9}{seconds:>9}"
            ));
            failures.extend(failed.iter().map(|name| format!("{version} {suite}: {name}")));
        }
    }
    println!("\nVersion  Suite           Passed  Failed  Ignored  Seconds\n{}", summary.join("\n"));
    println!("\n26.11 cannot replicate, so the tests with replicas use 25.5 in its rows.");
    ensure!(failures.is_empty(), "tests failed:\n  {}", failures.join("\n  "));
    Ok(())
}

impl Verdict {
    fn of(output: &Output) -> Self {
        let mut verdict = Self::read(&String::from_utf8_lossy(&output.stdout));
        if verdict.failed.is_empty() && (!output.status.success() || verdict.passed == 0) {
            let (status, passed) = (output.status, verdict.passed);
            verdict.failed.push(format!("the program ended with {status} after {passed} tests"));
        }
        verdict
    }

    fn read(report: &str) -> Self {
        let mut verdict = Self::default();
        let results =
            report.lines().filter_map(|line| line.strip_prefix("test ")?.split_once(" ... "));
        for (name, result) in results {
            match result {
                "ok" => verdict.passed += 1,
                _ if result.starts_with("ignored") => verdict.ignored += 1,
                _ => verdict.failed.push(name.to_owned()),
            }
        }
        verdict
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::{ExitStatus, Output};

    use super::Verdict;

    fn verdict(wait_status: i32, report: &str) -> Verdict {
        let status = ExitStatus::from_raw(wait_status);
        Verdict::of(&Output { status, stdout: report.into(), stderr: Vec::new() })
    }

    #[test]
    fn each_result_is_counted() {
        let report =
            "test a ... ok\ntest b ... FAILED\ntest c ... ignored, slow\ntest result: FAILED.";
        let expected = Verdict { passed: 1, ignored: 1, failed: vec!["b".to_owned()] };
        assert_eq!(verdict(101 << 8, report), expected);
    }

    #[test]
    fn a_program_that_is_killed_or_runs_nothing_has_failed() {
        assert_eq!(verdict(9, "test a ... ok\n").failed.len(), 1);
        assert_eq!(verdict(0, "running 0 tests\n").failed.len(), 1);
    }
}
