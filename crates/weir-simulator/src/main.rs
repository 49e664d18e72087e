//! The soak: many seeds of the simulator, or one seed with its trace.

use std::process::ExitCode;

use clap::Parser;
use weir_simulator::{Scenario, run, search};

const SEEDS_PER_REPORT: u64 = 10_000;

/// Runs weir's delivery against simulated faults.
#[derive(Parser)]
struct Arguments {
    /// How many seeds to run.
    #[arg(default_value_t = 2000)]
    seeds: u64,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Run this one seed, and print its scenario and every step.
    #[arg(long, value_name = "SEED")]
    replay: Option<u64>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let passed = match arguments.replay {
        Some(seed) => replay(seed),
        None => soak(arguments.from, arguments.from.saturating_add(arguments.seeds)),
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn replay(seed: u64) -> bool {
    let scenario = Scenario::new(seed);
    let report = run(&scenario, true);
    println!("{scenario:?}\n{}", report.trace.join("\n"));
    report.violation.is_none()
}

fn soak(first: u64, end: u64) -> bool {
    for start in (first..end).step_by(SEEDS_PER_REPORT as usize) {
        let stop = end.min(start.saturating_add(SEEDS_PER_REPORT));
        if let Some(failure) = search(start..stop, Scenario::new) {
            eprintln!("{failure}");
            return false;
        }
        println!("seeds {first}..{stop} pass");
    }
    true
}
