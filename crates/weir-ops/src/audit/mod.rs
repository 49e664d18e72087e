//! `weir audit`. It only reads.

mod queries;
pub(crate) mod report;
pub(crate) mod table;

use std::sync::Arc;

use anyhow::Context;
use weir_config::Config;

use self::report::Report;
use crate::outcome::Outcome;
use crate::output::print_json;
use crate::runtime::block_on;
pub use crate::selection::Selection as Arguments;
use crate::shard::Shard;

pub fn run(arguments: &Arguments) -> anyhow::Result<Outcome> {
    let config = Arc::new(Config::load(&arguments.flags)?);
    let tables = arguments.tables(&config)?;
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
