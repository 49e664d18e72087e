//! `weir audit`. It only reads.

mod queries;
mod report;
mod table;

use std::num::NonZeroU64;
use std::time::Duration;

use anyhow::Context;
use weir_upstream::TableName;

use self::report::Report;
use super::output::print_json;
use super::shard::Shard;
use super::{Outcome, Usage, block_on};
use crate::config::{Config, Flags, table_name};

#[derive(clap::Args)]
pub struct Arguments {
    /// The tables to read [default: those that have a key]
    #[arg(value_name = "DB.TABLE", value_parser = table_name)]
    tables: Vec<TableName>,
    /// Read only this partition, by its name or id in system.parts; repeat it for more
    #[arg(long, value_name = "PARTITION")]
    partition: Vec<String>,
    /// The most keys that one query groups. It bounds the server's memory: a larger partition is
    /// read several times
    #[arg(long, value_name = "KEYS", default_value = "20000000")]
    keys_per_query: NonZeroU64,
    /// How long one query may take
    #[arg(long, value_name = "SECONDS", default_value = "3600")]
    timeout: NonZeroU64,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags,
}

impl Arguments {
    fn query_time_max(&self) -> Duration {
        Duration::from_secs(self.timeout.get())
    }
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Outcome> {
    let config = Config::load(&arguments.flags)?;
    let mut tables = arguments.tables.clone();
    if tables.is_empty() {
        let keyed = config.tables.listed().into_iter().filter(|(_, of)| of.policy.key.is_some());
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
