//! The real pipeline: a Kafka broker, a Connect worker, clickhouse-kafka-connect, weir, Redis and
//! ClickHouse.

mod broker;
mod case;
mod feed;
mod java;
mod pair;
mod pipeline;
mod records;
mod relay;
mod rig;
mod scenarios;
mod wait;
mod worker;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use self::rig::Rig;
use self::scenarios::Scenario;
use crate::binary::WeirBinary;
use crate::setup;

#[derive(clap::Args)]
pub struct Options {
    /// The connector: the jar in the `lib` directory of its release archive
    #[arg(long, value_name = "PATH")]
    jar: PathBuf,
    #[command(flatten)]
    weir: WeirBinary,
    /// Run only these
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<Scenario>,
}

pub fn run(Options { jar, weir, scenarios }: Options) -> Result<()> {
    ensure!(jar.is_file(), "there is no file {}", jar.display());
    ensure!(
        jar.extension().is_some_and(|extension| extension == "jar"),
        "{} is not a jar: unpack the release archive and name the file in its lib directory",
        jar.display()
    );
    let weir = weir.path()?;
    setup::all()?;
    let rig = Rig::start(&jar, weir)?;

    let is_chosen = |scenario: &&Scenario| scenarios.is_empty() || scenarios.contains(scenario);
    let mut failed = Vec::new();
    for scenario in Scenario::value_variants().iter().filter(is_chosen) {
        println!("\n{scenario}");
        if let Err(error) = scenario.run(&rig) {
            println!("  FAILED: {error:#}");
            failed.push(scenario.to_string());
        }
    }
    let logs = rig.directory.display();
    ensure!(failed.is_empty(), "failed: {}. The JVMs' logs are in {logs}", failed.join(", "));
    println!("\nAll passed.");
    Ok(())
}
