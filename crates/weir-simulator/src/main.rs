//! The soak: many seeds of the simulator, one seed with its trace, or the whole model.

use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use weir_simulator::{Scenario, model, run, search};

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
    /// Add an operator who pauses instances and tries a key out.
    #[arg(long)]
    operated: bool,
    /// Give the table `on_conflict`, and compare it with a plain map.
    #[arg(long, conflicts_with = "operated")]
    upserted: bool,
    /// Keep the journals in Redis, and have heirs adopt them.
    #[arg(long, conflicts_with_all = ["operated", "upserted"])]
    adopted: bool,
    /// Check the models in all their configurations instead. It needs spin and a C compiler.
    #[arg(long, conflicts_with = "replay")]
    model: bool,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let scenario = match arguments {
        Arguments { operated: true, .. } => Scenario::operated,
        Arguments { upserted: true, .. } => Scenario::upserted,
        Arguments { adopted: true, .. } => Scenario::adopted,
        _ => Scenario::new,
    };
    let passed = match arguments.replay {
        Some(seed) => replay(&scenario(seed)),
        None if arguments.model => check_model(),
        None => soak(arguments.from, arguments.from.saturating_add(arguments.seeds), scenario),
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn replay(scenario: &Scenario) -> bool {
    let report = run(scenario, true);
    println!("{scenario:?}\n{}", report.trace.join("\n"));
    report.violation.is_none()
}

fn check_model() -> bool {
    let of_delivery = model::QUICK.iter().chain(model::SLOW).map(|case| (model::DELIVERY, case));
    let of_retraction = model::OF_RETRACTION.iter().map(|case| (model::RETRACTION, case));
    let of_adoption = model::OF_ADOPTION.iter().map(|case| (model::ADOPTION, case));
    of_delivery.chain(of_retraction).chain(of_adoption).all(|(text, (switches, expected))| {
        let started = Instant::now();
        let checked = model::check(text, switches, *expected);
        match &checked {
            Ok(()) => println!("[{switches}] {expected:?}, in {:.1?}", started.elapsed()),
            Err(error) => eprintln!("{error}"),
        }
        checked.is_ok()
    })
}

fn soak(first: u64, end: u64, scenario: fn(u64) -> Scenario) -> bool {
    for start in (first..end).step_by(SEEDS_PER_REPORT as usize) {
        let stop = end.min(start.saturating_add(SEEDS_PER_REPORT));
        if let Some(failure) = search(start..stop, scenario) {
            eprintln!("{failure}");
            return false;
        }
        println!("seeds {first}..{stop} pass");
    }
    true
}
