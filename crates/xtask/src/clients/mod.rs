//! Runs the suites of `tests/clients`: real client libraries, unchanged, against one weir.
//!
//! A suite's program gets the name of a case and weir's address. It starts its client up, fills
//! the table of that name, sends its first batch again, provokes an error and reads the rows
//! back. Bad data goes to the table's twin, `NAME_refused`, so that it is counted apart. What
//! ClickHouse then holds, and how it got there, is checked here.

mod build;
mod suites;
mod table;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use weir_testbed::{ClickHouse, Weir, installed};

use self::suites::{Case, SUITES, Suite, Wire};
use crate::setup;
use crate::shell::quietly;

/// Rows wait until a client's own query needs them, so the count of blocks does not depend on speed.
const HOLD_BATCHES: &str = "[batch]\nmax_delay = \"10m\"\n";
/// Ends a client that waits for a reply that never comes.
const CASE_TIMEOUT: &str = "180s";

#[derive(clap::Args, Default)]
pub struct Options {
    /// The suites to run, in place of all
    #[arg(value_parser = SUITES.map(|suite| suite.name))]
    suites: Vec<String>,
    /// Run this weir in place of a debug build of the checkout
    #[arg(long, value_name = "PATH")]
    weir: Option<PathBuf>,
}

pub fn run(options: Options) -> Result<()> {
    let suites = runnable(&options.suites)?;
    setup::clickhouse()?;
    let (binary, builds) = thread::scope(|scope| {
        let builds = Vec::from_iter(suites.iter().map(|suite| scope.spawn(|| suite.prepare())));
        let binary = options.weir.map_or_else(build::weir, Ok);
        let builds = builds.into_iter().map(|build| build.join().expect("a build panicked"));
        (binary, Vec::from_iter(builds))
    });
    let bed = Bed::start(&binary?, &suites);
    let mut failed = Vec::new();
    for (suite, built) in suites.iter().zip(builds) {
        if let Err(error) = built {
            println!("FAILED    {}: {error:#}", suite.name);
            failed.push(suite.name);
            continue;
        }
        let failures = suite.cases.iter().filter(|case| !bed.report(suite, case));
        failed.extend(failures.map(|case| case.name));
    }
    ensure!(failed.is_empty(), "failed: {}\nweir's log:\n{}", failed.join(", "), bed.weir.log());
    Ok(())
}

/// The suites whose toolchains are present. One that was asked for by name may not be left out.
fn runnable(names: &[String]) -> Result<Vec<&'static Suite>> {
    let wanted = |suite: &&Suite| names.is_empty() || names.iter().any(|name| name == suite.name);
    let mut suites = Vec::new();
    for suite in SUITES.iter().filter(wanted) {
        let Some(tool) = suite.tools.iter().find(|tool| installed::on_path(tool).is_none()) else {
            suites.push(suite);
            continue;
        };
        ensure!(names.is_empty(), "the {} suite needs `{tool}` on PATH", suite.name);
        println!("left out  {}: `{tool}` is not on PATH", suite.name);
    }
    Ok(suites)
}

struct Bed {
    weir: Weir,
    server: ClickHouse,
}

impl Bed {
    fn start(binary: &Path, suites: &[&Suite]) -> Self {
        let server = ClickHouse::start();
        server.query("CREATE DATABASE clients");
        let mut config = server.weir_config() + HOLD_BATCHES;
        for Case { name, table, .. } in suites.iter().flat_map(|suite| suite.cases) {
            for name in [name.to_string(), format!("{name}_refused")] {
                server.query(&table.definition(&name));
                config += &format!("[tables.\"clients.{name}\"]\nkey = [\"id\"]\n");
            }
        }
        Self { weir: Weir::start(binary, &config), server }
    }

    /// Runs the case, prints its outcome, and returns whether it passed.
    fn report(&self, suite: &Suite, case: &Case) -> bool {
        let start = Instant::now();
        let outcome = self.play(suite, case);
        match &outcome {
            Ok(()) => println!(
                "ok        {:<22}{} INSERTs in 1 block, {} rows, {:.1?}",
                case.name,
                case.table.inserts,
                case.table.rows,
                start.elapsed()
            ),
            Err(error) => println!("FAILED    {}: {error:#}", case.name),
        }
        outcome.is_ok()
    }

    fn play(&self, suite: &Suite, case: &Case) -> Result<()> {
        let port = match case.wire {
            Wire::Http => self.weir.http_port(),
            Wire::Native => self.weir.native_port(),
        };
        let mut client = Command::new("timeout");
        client.arg(CASE_TIMEOUT).args((suite.program)(&suite.output(), case.name)?);
        quietly(client.arg(case.name).arg(format!("127.0.0.1:{port}")).env("TZ", "UTC"))?;
        self.weir.flush();
        case.table.check_rows(case.name, &self.server)?;
        case.table.check_batching(case.name, &self.weir)
    }
}
