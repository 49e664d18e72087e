//! All checks of one table.

use std::sync::Arc;

use weir_catalog::{Destination, check_key};
use weir_config::Config;
use weir_delivery::DeliveryMode;
use weir_upstream::{Error, TableInfo, TableName, Topology};

use super::grants::Grants;
use super::report::{Findings, Promise};
use super::{keys, replicas, reports, upserts, views};
use crate::shard::{Shard, number};
use crate::sites::Site;

/// Returns whether the table was there to be examined.
pub async fn check(
    config: &Arc<Config>,
    topology: &Topology,
    shard: &Shard,
    site: &Site,
    findings: &mut Findings,
) -> anyhow::Result<bool> {
    let (table, settings) = (&site.table, config.table(&site.table));
    let (key, mut copies) = (settings.policy.key(), describe(shard, table, findings).await?);
    let Some((server, info)) = copies.first().cloned() else { return Ok(false) };
    let destination =
        Destination::complete(&mut *shard.session(server).await?, table, info, key).await?;
    let info = &destination.table;
    if let Some(Err(why)) = key.filter(|_| info.is_null()).map(|key| check_key(key, &destination)) {
        keys::refuse(&why, findings);
        return Ok(true);
    } else if let Err(why) = destination.check_engine() {
        refuse_engine(&why, key.is_some(), findings);
        return Ok(true);
    }
    keys::check_layout(info, key.is_some(), findings);
    let (stored, stored_info) = destination.stored();
    if stored != table {
        findings.ok(
            "lookup",
            format!(
                "a view stores its rows in {stored}{}",
                if key.is_some() { ", with their keys unchanged" } else { "" }
            ),
        );
        copies = describe(shard, stored, findings).await?;
    }
    if let Err(error) = replicas::check(shard, stored, &copies, findings).await {
        findings
            .fault("replicas", format!("their state cannot be read. {error}"))
            .fix("see that weir's account has SELECT on system.replicas")
            .affects(&[Promise::Kept]);
    }
    if copies.len() == shard.names.len() {
        let user = &config.clickhouse.account.user;
        Grants { shard, user }.check_table(table, info, findings).await;
    }
    if let Some(key) = key {
        keys::check(&destination, key, rows(shard, stored).await.unwrap_or(0), findings);
    }
    let fed = views::fed_by(shard, table).await?;
    match &settings.policy.mode {
        DeliveryMode::Enforce(key) => {
            views::check_keyed(config, topology, (stored, key.verify_all), findings)
        }
        mode => {
            if let DeliveryMode::Shadow(_) = mode {
                findings
                    .warning("key", "`dedup = \"shadow\"` counts duplicate keys, and stores them")
                    .fix("set `dedup = \"enforce\"` once the count looks right")
                    .affects(&[Promise::Once]);
            }
            let all = views::all(shard).await?;
            views::check_windows(shard, stored, stored_info, &views::named(&all, &fed), findings)
                .await;
        }
    }
    if settings.policy.upsert().is_some() {
        upserts::check(shard, table, info, &config.clickhouse.account.user, findings).await;
    }
    views::list(&fed, findings);
    reports::check(config, shard, &Site { table: stored.clone(), ..site.clone() }, findings)
        .await?;
    Ok(true)
}

async fn describe<'a>(
    shard: &'a Shard,
    table: &TableName,
    findings: &mut Findings,
) -> Result<Vec<(&'a str, TableInfo)>, Error> {
    let (mut copies, mut lacking) = (Vec::new(), Vec::new());
    for server in &shard.names {
        match shard.session(server).await?.describe(table).await {
            Err(Error::NoTable) => lacking.push(server.as_str()),
            info => copies.push((server.as_str(), info?)),
        }
    }
    if !lacking.is_empty() {
        findings
            .fault("table", format!("on {}, {}", lacking.join(", "), Error::NoTable))
            .fix("correct its name, create it, or grant INSERT and SELECT on it")
            .affects(if copies.is_empty() { &[] } else { &[Promise::Kept] });
    }
    Ok(copies)
}

fn refuse_engine(why: &str, keyed: bool, findings: &mut Findings) {
    let engine = format!("weir batches only rows that end in a MergeTree table, and {why}");
    match keyed {
        true => findings
            .fault("layout", format!("{engine}: INSERTs will be refused"))
            .fix("remove its `key`, or point clients at the MergeTree table behind it")
            .affects(Promise::ALL),
        false => findings
            .warning("layout", format!("{engine}: INSERTs pass through"))
            .affects(&[Promise::Once, Promise::FewParts]),
    }
}

async fn rows(shard: &Shard, table: &TableName) -> Option<u64> {
    let from = format!("FROM system.parts WHERE {} AND active", table.condition("table"));
    let [rows] = shard.rows(&shard.names[0], ["sum(rows)"], &from).await.ok()?.pop()?;
    number(&rows).ok()
}
