//! The ways by which rows reach a table: through a `Distributed` or `Buffer` table, or a view.

use weir_catalog::authorization::Front;
use weir_catalog::{Destination, ShardingRule, bypass};
use weir_config::Config;
use weir_upstream::{ColumnDefault, Error, TableName};

use super::report::{Findings, Promise};
use crate::shard::Shard;
use crate::sites::Sites;

const TOPIC: &str = "route";

/// For a table whose INSERTs weir cannot batch.
pub fn refuse(config: &Config, name: &TableName, why: String, findings: &mut Findings) {
    match config.table(name).policy.key() {
        Some(_) => {
            findings.fault(TOPIC, format!("INSERTs will be refused: {why}")).affects(Promise::ALL)
        }
        None => findings
            .warning(TOPIC, format!("INSERTs pass through: {why}"))
            .affects(&[Promise::Once, Promise::FewParts]),
    }
}

/// `shard` has the table that stores the rows.
pub async fn check(
    config: &Config,
    sites: &Sites,
    (name, shard): (&TableName, &Shard),
    findings: &mut Findings,
) -> Result<(), Error> {
    config
        .tables
        .contradiction(name)
        .into_iter()
        .for_each(|why| refuse(config, name, why, findings));
    if let Some(bypass) = bypass(config, &sites.topology, name) {
        let message =
            format!("INSERTs will be refused: {} has a key, and {}", bypass.keyed, bypass.why);
        findings.fault(TOPIC, message).affects(Promise::ALL);
    }
    let Some(route) =
        sites.topology.routes.get(name).or(sites.sharding(name).map(|(route, _)| route))
    else {
        return Ok(());
    };
    let (settings, front_name) = (config.table(name), &route.fronts[0]);
    let (key, table) =
        (settings.policy.key(), sites.configured.cluster.any().await?.describe(front_name).await?);
    let destination =
        match Destination::read(&mut *shard.cluster.any().await?, &route.table, key).await {
            Err(Error::NoTable) => return Ok(()),
            destination => destination?,
        };
    let rule = route
        .sharding
        .as_ref()
        .map_or(ShardingRule::Any, |sharding| ShardingRule::new(sharding, &table));
    let ordinary = table
        .columns
        .iter()
        .filter(|it| matches!(it.default, ColumnDefault::None | ColumnDefault::Expression(_)));
    let front = Front { route, table: &table };
    let checked = front
        .check_route(&sites.topology, key.is_some())
        .and_then(|()| front.check_destination(&destination, &Vec::from_iter(ordinary)))
        .and_then(|()| front.pinned(&destination.table, &rule, key));
    let placed = match (&rule, &route.sharding) {
        (_, None) => String::new(),
        (ShardingRule::Any, _) => ", on a shard that weir picks".into(),
        (ShardingRule::Key { text, own: Some(_) }, _) => {
            format!(", on the shard that {text} picks")
        }
        (ShardingRule::Key { text, own: None }, _) => {
            format!(", on the shard that {text} picks, which the server computes for each INSERT")
        }
    };
    match checked {
        Ok(_) => findings
            .ok(TOPIC, format!("rows for {front_name} are written to {}{placed}", route.table)),
        Err(fallback) if front_name == name => refuse(config, name, fallback.detail, findings),
        Err(fallback) => drop(findings.warning(
            TOPIC,
            format!("INSERTs into {front_name} will be refused: {}", fallback.detail),
        )),
    }
    Ok(())
}
