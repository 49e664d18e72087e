//! `weir check`. It writes nothing and takes no lock, so it can run beside a serving weir.

mod disk;
mod grants;
mod keys;
mod replicas;
mod report;
mod reports;
mod services;
mod table;
mod upserts;
mod views;

use std::io::{Write, stdout};
use std::sync::Arc;

use weir_config::{Config, Flags, table_name};
use weir_upstream::TableName;

use self::grants::Grants;
use self::report::{Findings, Report};
use crate::outcome::Outcome;
use crate::output::{counted, print_json};
use crate::runtime::block_on;
use crate::shard::Shard;

#[derive(clap::Args)]
pub struct Arguments {
    /// The tables to check [default: those of the configuration]
    #[arg(value_name = "DB.TABLE", value_parser = table_name)]
    tables: Vec<TableName>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Exit with status 3 on a warning too
    #[arg(long)]
    strict: bool,
    /// Only load the configuration and the files that it names, and connect to nothing
    #[arg(long, conflicts_with_all = ["tables", "json", "strict"])]
    offline: bool,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Outcome> {
    let config = Arc::new(Config::load(&arguments.flags)?);
    if arguments.offline {
        block_on(async { config.redis.iter().try_for_each(|redis| redis.store().map(drop)) })?;
        let tables = counted(config.tables.listed().len() as u64, "table");
        writeln!(stdout(), "The configuration loads, and lists {tables}.")?;
        return Ok(Outcome::Clean);
    }
    let tables = match &arguments.tables[..] {
        [] => config.tables.listed().into_keys().collect(),
        named => named.to_vec(),
    };
    let report = block_on(async { Ok(check(&config, &tables).await) })?;
    if arguments.json { print_json(&report) } else { report.print() }?;
    Ok(Outcome::found(report.faults > 0 || (arguments.strict && report.warnings > 0)))
}

async fn check(config: &Arc<Config>, tables: &[TableName]) -> Report {
    let mut findings = Findings::default();
    let reached = services::check_addresses(config, &mut findings).await;
    let shard = if reached { Some(Shard::find(config).await) } else { None };
    if let Some(Err(error)) = &shard {
        findings.fault("native", error.to_string());
    }
    let shard = shard.and_then(Result::ok);
    if let Some(shard) = &shard {
        services::check_servers(shard, &mut findings).await;
        Grants { shard, user: &config.clickhouse.account.user }.check_system(&mut findings).await;
    }
    services::check_redis(config, &mut findings).await;
    services::check_listeners(config, &mut findings);
    disk::check(config, &mut findings);
    if tables.is_empty() {
        findings.note("tables", "none is listed").fix("name one: weir check DB.TABLE");
    }
    let mut report = Report::new(findings);
    for name in tables {
        let mut findings = Findings::default();
        let examined = match &shard {
            Some(shard) => table::check(config, shard, name, &mut findings).await,
            None => Ok(false),
        };
        if let Err(error) = &examined {
            findings.fault("table", format!("{error:#}"));
        }
        report.add(name.to_string(), findings, examined.unwrap_or(false));
    }
    report
}
