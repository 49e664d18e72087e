//! `weir check`. It writes nothing and takes no lock, so it can run beside a serving weir.

mod disk;
mod grants;
mod keys;
mod replicas;
mod report;
mod reports;
mod routes;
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
use crate::sites::Sites;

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
    let sites = if reached { Some(Sites::read(config).await) } else { None };
    if let Some(Err(error)) = &sites {
        findings.fault("native", error.to_string());
    }
    let sites = sites.and_then(Result::ok);
    if let Some(Sites { configured: shard, .. }) = &sites {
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
        match &sites {
            Some(sites) => check_table(config, sites, name, &mut report).await,
            None => report.add(name.to_string(), None, Findings::default(), false),
        }
    }
    report
}

/// Adds an entry for each of the table's shards.
async fn check_table(config: &Arc<Config>, sites: &Sites, name: &TableName, report: &mut Report) {
    let all = sites.of(name).unwrap_or_else(|error| {
        let mut findings = Findings::default();
        routes::refuse(config, name, error.to_string(), &mut findings);
        report.add(name.to_string(), None, findings, true);
        Vec::new()
    });
    for site in all {
        let mut findings = Findings::default();
        let examining = async {
            let shard = sites.connect(&site).await?;
            routes::check(config, sites, (name, &shard), &mut findings).await?;
            table::check(config, &sites.topology, &shard, &site, &mut findings).await
        };
        let examined = examining.await;
        if let Err(error) = &examined {
            let fault = findings.fault("table", format!("{error:#}"));
            if site.address.is_some() {
                fault.fix("if weir knows the shard's servers by other names, set [clickhouse] address_map");
            }
        }
        report.add(name.to_string(), site.label(), findings, examined.unwrap_or(false));
    }
}
