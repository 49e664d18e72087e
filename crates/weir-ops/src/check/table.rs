//! All checks of one table.

use std::sync::Arc;

use weir_config::{Config, TableConfig};
use weir_delivery::DeliveryMode;
use weir_upstream::{Error, TableInfo, TableName};

use super::grants::Grants;
use super::report::{Findings, Promise};
use super::{keys, replicas, reports, upserts, views};
use crate::shard::{Shard, number};

/// Returns whether the table was there to be examined.
pub async fn check(
    config: &Arc<Config>,
    shard: &Shard,
    table: &TableName,
    findings: &mut Findings,
) -> anyhow::Result<bool> {
    let settings = config.table(table);
    let copies = describe(shard, table, findings).await?;
    let Some((_, info)) = copies.first() else { return Ok(false) };
    if !info.is_merge_tree() {
        refuse_engine(info, settings.policy.key().is_some(), findings);
        return Ok(true);
    }
    keys::check_layout(info, settings.policy.key().is_some(), findings);
    if let Err(error) = replicas::check(shard, table, &copies, findings).await {
        findings
            .fault("replicas", format!("their state cannot be read. {error}"))
            .fix("see that weir's account has SELECT on system.replicas")
            .affects(&[Promise::Kept]);
    }
    if copies.len() == shard.names.len() {
        let user = &config.clickhouse.account.user;
        Grants { shard, user }.check_table(table, info, findings).await;
    }
    let fed = check_duplicates(shard, table, info, &settings, findings).await?;
    if settings.policy.upsert().is_some() {
        upserts::check(shard, table, info, &config.clickhouse.account.user, findings).await;
    }
    views::list(&fed, findings);
    reports::check(config, shard, table, findings).await?;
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

fn refuse_engine(info: &TableInfo, keyed: bool, findings: &mut Findings) {
    let engine = format!("weir batches only MergeTree tables, and this is a {}", info.engine);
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

/// Checks what keeps a repeated row from being counted twice: the key, or the deduplication
/// windows. Returns the views it feeds.
async fn check_duplicates(
    shard: &Shard,
    table: &TableName,
    info: &TableInfo,
    settings: &TableConfig,
    findings: &mut Findings,
) -> anyhow::Result<Vec<TableName>> {
    let (all, fed) = (views::all(shard).await?, views::fed_by(shard, table).await?);
    if let Some(key) = settings.policy.key() {
        keys::check(table, key, info, rows(shard, table).await.unwrap_or(0), findings);
    }
    match &settings.policy.mode {
        DeliveryMode::Enforce(key) => views::check_keyed(table, key.verify_all, &all, findings),
        mode => {
            if let DeliveryMode::Shadow(_) = mode {
                findings
                    .warning("key", "`dedup = \"shadow\"` counts duplicate keys, and stores them")
                    .fix("set `dedup = \"enforce\"` once the count looks right")
                    .affects(&[Promise::Once]);
            }
            views::check_windows(shard, table, info, &views::named(&all, &fed), findings).await;
        }
    }
    Ok(fed)
}

async fn rows(shard: &Shard, table: &TableName) -> Option<u64> {
    let from = format!("FROM system.parts WHERE {} AND active", table.condition("table"));
    let [rows] = shard.rows(&shard.names[0], ["sum(rows)"], &from).await.ok()?.pop()?;
    number(&rows).ok()
}
