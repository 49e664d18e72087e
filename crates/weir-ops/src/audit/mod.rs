//! `weir audit`. It only reads.

mod arguments;
mod queries;
mod report;
mod table;

use anyhow::Context;
use weir_config::Config;

pub use self::arguments::Arguments;
use self::report::Report;
use crate::outcome::{Outcome, Usage};
use crate::output::print_json;
use crate::runtime::block_on;
use crate::shard::Shard;

pub fn run(arguments: &Arguments) -> anyhow::Result<Outcome> {
    let config = Config::load(&arguments.flags)?;
    let mut tables = arguments.tables.clone();
    if tables.is_empty() {
        let keyed =
            config.tables.listed().into_iter().filter(|(_, table)| table.policy.key().is_some());
        tables.extend(keyed.map(|(name, _)| name));
    }
    if tables.is_empty() {
        return Err(Usage("name a table, or give one a key with --key or --config".into()).into());
    }
    let report = block_on(async {
        let (shard, mut report) = (Shard::find(&config).await?, Report::default());
        for name in &tables {
            let audited = table::audit(&config, &shard, name, arguments).await;
            report.add(audited.with_context(|| name.to_string())?);
        }
        Ok(report)
    })?;
    if arguments.json { print_json(&report) } else { report.print() }?;
    Ok(Outcome::found(report.findings > 0))
}
